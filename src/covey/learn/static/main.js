// Routing and data set selection. A view exports `updateView`, which calls the API, and `drawView`.
// It may also export `resetView`, and `handleClick`, which returns true if it consumed the click.

import compare from "./compare.js";
import dbscan from "./dbscan.js";
import { plot } from "./draw.js";
import kmeans from "./kmeans.js";
import linkage from "./linkage.js";
import meanshift from "./meanshift.js";
import practice from "./quiz.js";
import {
  $,
  addOptions,
  callApi,
  config,
  dataset,
  enqueueJob,
  formatCount,
  persistState,
} from "./common.js";

const views = { kmeans, linkage, dbscan, meanshift, compare, practice };
const ARROW_DIRECTIONS = {
  ArrowLeft: [-1, 0],
  ArrowRight: [1, 0],
  ArrowUp: [0, 1],
  ArrowDown: [0, -1],
};
let activeView = kmeans,
  seed = 0;

async function showView() {
  const name = Object.keys(views).find((name) => location.hash === `#${name}`) ?? "kmeans";
  activeView = views[name];
  for (const element of document.querySelectorAll("[data-views]")) {
    element.hidden = !element.dataset.views.split(" ").includes(name);
  }
  for (const link of document.querySelectorAll("nav a")) {
    link.ariaCurrent = link.hash === `#${name}` ? "page" : null;
  }
  $("#count").textContent = `${formatCount(dataset.points.length, "point")}.`;
  $("#action").textContent = "add a point";
  await activeView.updateView();
}

async function loadDataset() {
  Object.assign(dataset, await callApi("dataset", { name: $("#dataset").value, seed }));
  await resetViews(dataset.lesson);
}

async function resetViews(lesson, controlValues = {}) {
  $("#lesson").textContent = dataset.lesson = lesson;
  for (const otherView of Object.values(views)) otherView.resetView?.();
  for (const [id, properties] of Object.entries(controlValues)) {
    Object.assign($(`#${id}`), properties).dispatchEvent(new Event("restore"));
  }
  await showView();
}

function handlePick(point) {
  if (point.some((value, i) => value < dataset.axes[i][1] || value > dataset.axes[i][2])) return;
  if (activeView.handleClick?.(point)) return;
  enqueueJob(() => {
    if (dataset.points.length >= config.max_points) {
      throw new Error(`The page holds up to ${config.max_points} points.`);
    }
    dataset.points.push(point);
    return showView();
  });
}

plot.svg.addEventListener("click", ({ clientX, clientY }) => {
  const { left, top } = plot.svg.getBoundingClientRect();
  handlePick([plot.x.invert(clientX - left), plot.y.invert(clientY - top)]);
});
plot.svg.addEventListener("keydown", (event) => {
  const stride = event.shiftKey ? 0.1 : 0.02;
  if (event.key in ARROW_DIRECTIONS)
    plot.moveCursor(...ARROW_DIRECTIONS[event.key].map((direction) => direction * stride));
  else if (event.key === "Enter" || event.key === " ") handlePick(plot.getCursorPoint());
  else return;
  event.preventDefault();
});
$("#dataset").onchange = () => {
  seed = 0;
  enqueueJob(loadDataset);
};
$("#resample").onclick = () => {
  seed += 1;
  enqueueJob(loadDataset);
};
$("#clear").onclick = () =>
  enqueueJob(() => {
    dataset.points = [];
    return resetViews("Your own points. New sample brings the data set back.");
  });

let width = innerWidth; // Ignore height changes, which mobile browsers fire on scroll.
addEventListener("resize", () => {
  if (width !== (width = innerWidth)) enqueueJob(activeView.drawView);
});
addEventListener("hashchange", () => enqueueJob(showView));
addOptions($("#dataset"), config.datasets);

function getControlValues() {
  const controls = document.querySelectorAll("#dataset, #linkage, #scale, [type=range]");
  return Object.fromEntries(
    [...controls].map(({ id, max, value, checked }) => [id, { max, value, checked }]),
  );
}

const stored = persistState("data", () =>
  dataset.axes.length ? { dataset, seed, controlValues: getControlValues() } : null,
);
if (stored) {
  seed = stored.seed;
  Object.assign(dataset, stored.dataset);
}
enqueueJob(stored ? () => resetViews(dataset.lesson, stored.controlValues) : loadDataset);
