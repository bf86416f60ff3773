import { appendSvg, drawMarker, getColor, plot } from "./draw.js";
import {
  $,
  callApi,
  countClusters,
  createElement,
  createSlider,
  dataset,
  enqueueJob,
  formatCount,
  setStatus,
} from "./common.js";

let result = null;
const radius = createSlider("#radius", () => enqueueJob(updateView)),
  minSamples = createSlider("#min-samples", () => enqueueJob(updateView));

const ROLES = {
  core: {
    size: 1,
    description: "The minimum or more lie within the radius, counting the point itself.",
  },
  border: {
    size: 1,
    description: "Too few lie within the radius, but one of them is a core point.",
  },
  noise: { size: 0.6, description: "No core point lies within the radius." },
};
const drawRoleMarker = (role, parent, position, label, size) =>
  drawMarker(
    parent,
    position,
    role === "noise" ? -1 : label,
    size * ROLES[role].size,
    role === "border",
  );

async function updateView() {
  const request = { points: dataset.points, radius: radius.value, min_samples: minSamples.value };
  result = dataset.points.length ? await callApi("dbscan", request) : { labels: [], core_rows: [] };
  result.radius = request.radius;
  drawView();
}

function drawView() {
  const layer = plot.drawAxes(),
    { labels } = result,
    coreRows = new Set(result.core_rows),
    regions = [];
  const roles = labels.map((label, i) =>
    coreRows.has(i) ? "core" : label < 0 ? "noise" : "border",
  );
  for (const i of coreRows) {
    regions[labels[i]] ??= appendSvg(layer, "g", { fill: getColor(labels[i]), opacity: 0.14 });
    plot.drawDisc(regions[labels[i]], plot.toPixels(dataset.points[i]), result.radius);
  }
  roles.forEach((role, i) =>
    drawRoleMarker(role, layer, plot.toPixels(dataset.points[i]), labels[i], plot.markerSize),
  );
  $("#roles").replaceChildren(
    ...Object.entries(ROLES).map(([role, { description }]) => {
      const item = createElement("li"),
        count = roles.filter((pointRole) => pointRole === role).length;
      drawRoleMarker(role, appendSvg(item, "svg", { "aria-hidden": true }), [10, 12], 0, 1.4);
      item.append(
        createElement(
          "span",
          {},
          createElement("b", {}, `${formatCount(count, `${role} point`)}. `),
          description,
        ),
      );
      return item;
    }),
  );
  if (!labels.length) setStatus("dbscan", "Add points.");
  else
    setStatus(
      "dbscan",
      `${formatCount(countClusters(labels), "group")}.`,
      "DBSCAN is not told how many.",
    );
}

export default { updateView, drawView, resetView: () => radius.setLength(11, 60) };
