import {
  appendSvg,
  computeTicks,
  createScale,
  FOREGROUND,
  formatTick,
  getColor,
  plot,
  resetSvg,
} from "./draw.js";
import {
  $,
  addOptions,
  callApi,
  config,
  countClusters,
  createSlider,
  dataset,
  enqueueJob,
  formatCount,
  formatNumber,
  setStatus,
} from "./common.js";

const svg = $("#dendrogram"),
  HEIGHT = 290;
let result = null,
  cutHeight = null,
  y = null; // If cutHeight is null, the slider's k sets the cut.
const k = createSlider("#cut", () => {
  cutHeight = null;
  enqueueJob(updateView);
});

async function updateView() {
  const { points } = dataset,
    linkage = $("#linkage").value;
  const cut = cutHeight === null ? { k: Math.min(k.value, points.length) } : { height: cutHeight };
  result = points.length > 1 ? await callApi("linkage", { points, linkage, ...cut }) : null;
  $("#linkage-description").textContent =
    `The distance between two groups is ${config.linkages[linkage]}.`;
  if (result && cutHeight !== null) {
    const clusterCount = countClusters(result.labels);
    k.setProperties({ max: Math.max(20, clusterCount), value: clusterCount });
  }
  drawView();
}

function drawView() {
  plot.drawAxes();
  plot.drawPoints(result?.labels);
  const [width] = resetSvg(svg, () => HEIGHT);
  $("#inversions").textContent = result?.inversions.length ? describeInversions() : "";
  if (!result) return setStatus("linkage", "Add points.", "A tree needs at least 2.");
  const { merges, leaves, labels, cut, max_height: maxHeight } = result,
    clusterCount = countClusters(labels);
  const x = createScale(-0.5, leaves.length - 0.5, 36, width - 4);
  y = createScale(0, maxHeight, HEIGHT - 6, 10);
  for (const value of computeTicks(0, maxHeight, 6)) {
    appendSvg(svg, "path", { class: "grid", d: `M34 ${y(value)}H${width}` });
    appendSvg(svg, "text", { x: 30, y: y(value) + 4, "text-anchor": "end" }, formatTick(value));
  }
  const nodes = [];
  leaves.forEach((row, position) => (nodes[row] = { x: x(position), y: y(0), label: labels[row] }));
  for (const [left, right, height] of merges) {
    const [a, b] = [nodes[left], nodes[right]],
      label = a.label === b.label ? a.label : -1;
    nodes.push({ x: (a.x + b.x) / 2, y: y(height), label });
    const d = `M${a.x} ${a.y}V${y(height)}H${b.x}V${b.y}`;
    const style = { fill: "none", stroke: getColor(label), "stroke-width": 1.3 };
    appendSvg(svg, "path", { class: "merge", d, ...style });
  }
  for (const index of result.inversions) {
    const { x: cx, y: cy } = nodes[leaves.length + index],
      [height, distance] = merges[index].slice(2).map(formatNumber);
    const ring = appendSvg(svg, "circle", { cx, cy, r: 3.5, fill: "white", stroke: FOREGROUND });
    appendSvg(ring, "title", {}, `Merged at ${distance}, drawn at ${height}`);
  }
  const mergeCount = leaves.length - clusterCount;
  const cutLine = appendSvg(svg, "g", { class: "cut", transform: `translate(0 ${y(cut)})` });
  appendSvg(cutLine, "path", {
    d: `M34 0H${width}`,
    stroke: FOREGROUND,
    "stroke-width": 2,
    "stroke-dasharray": "6 4",
  });
  appendSvg(cutLine, "rect", {
    x: width - 58,
    y: -10,
    width: 58,
    height: 20,
    rx: 10,
    fill: FOREGROUND,
  });
  appendSvg(
    cutLine,
    "text",
    { x: width - 29, y: 4, "text-anchor": "middle" },
    "↕ drag",
  ).style.fill = "white";
  const requestedCount = Math.min(k.value, leaves.length);
  const detail =
    clusterCount === requestedCount
      ? "Tall branches are well apart."
      : `No straight cut gives ${requestedCount}, because merges at one height part together.`;
  setStatus(
    "linkage",
    `${formatCount(clusterCount, "group")}.`,
    `The cut at ${formatNumber(cut)} keeps ${mergeCount} of ${formatCount(merges.length, "merge")}. ${detail}`,
  );
}

function describeInversions() {
  const [height, distance] = result.merges[result.inversions.at(-1)].slice(2).map(formatNumber);
  return `Circles mark ${formatCount(result.inversions.length, "inversion")}. When two groups merge,
    their new centre can be nearer to a third group than they were to each other, so the next merge
    is lower: the last one is at ${distance}, after one at ${height}. It is drawn level with that
    earlier merge, which it depends on.`;
}

function handleDrag(event) {
  if (!result) return;
  if (event.type === "pointerdown") svg.setPointerCapture(event.pointerId);
  if (!svg.hasPointerCapture(event.pointerId)) return;
  cutHeight = Math.max(0, y.invert(event.clientY - svg.getBoundingClientRect().top));
  enqueueJob(updateView);
}

svg.addEventListener("pointerdown", handleDrag);
svg.addEventListener("pointermove", handleDrag);
addOptions(
  $("#linkage"),
  Object.fromEntries(Object.keys(config.linkages).map((name) => [name, name])),
);
$("#linkage").value = "average";
$("#linkage").onchange = () => {
  cutHeight = null;
  enqueueJob(updateView);
};

export default {
  updateView,
  drawView,
  resetView() {
    cutHeight = null;
    k.setProperties({ max: 20, value: dataset.k });
  },
};
