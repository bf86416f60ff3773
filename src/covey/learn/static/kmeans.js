import {
  animateMove,
  appendSvg,
  drawCross,
  drawCurve,
  FOREGROUND,
  getColor,
  plot,
} from "./draw.js";
import {
  $,
  callApi,
  createPlayer,
  createSlider,
  dataset,
  enqueueJob,
  formatCount,
  formatNumber,
  setStatus,
} from "./common.js";

let centers = [],
  isPlacing = false,
  result = null,
  elbowCurve = [],
  previousCenters = null,
  hasSeenEnd = false; // Whether the current result was stepped to its last state.
const k = createSlider("#k", () => resetCenters(false));
const player = createPlayer("kmeans", drawView);

function resetCenters(isManual) {
  [centers, isPlacing] = [[], isManual];
  enqueueJob(updateView);
}

function samplePoints(points, count) {
  const remaining = [...points];
  return Array.from(
    { length: count },
    () => remaining.splice(Math.random() * remaining.length, 1)[0],
  );
}

async function updateView() {
  const { points } = dataset,
    distinct = [...new Map(points.map((p) => [String(p), p])).values()];
  const hasEnoughPoints = distinct.length >= k.value;
  if (centers.length === k.value) isPlacing = false;
  else if (hasEnoughPoints && !isPlacing) centers = samplePoints(distinct, k.value);
  result = previousCenters = null;
  hasSeenEnd = false;
  player.pause();
  if (hasEnoughPoints && !isPlacing) result = await callApi("kmeans", { points, centers });
  player.seek(0, result ? result.steps.length - 1 : 0);
  elbowCurve = points.length ? (await callApi("elbow", { points })).curve : [];
  drawCurve($("#elbow"), elbowCurve, 130, k.value);
}

function drawView() {
  const step = result?.steps[player.index] ?? { labels: [], centers },
    layer = plot.drawAxes();
  step.labels.forEach((label, i) => {
    if (label < 0) return;
    const d = `M${plot.toPixels(dataset.points[i])}L${plot.toPixels(step.centers[label])}`;
    appendSvg(layer, "path", { d, stroke: getColor(label), opacity: 0.22 });
  });
  for (const i of step.iteration > 1 ? (step.changed ?? []) : []) {
    const [cx, cy] = plot.toPixels(dataset.points[i]);
    appendSvg(layer, "circle", {
      cx,
      cy,
      r: 8 * plot.markerSize,
      fill: "none",
      stroke: FOREGROUND,
    });
  }
  plot.drawPoints(step.labels);
  step.centers.forEach((center, label) => {
    const trail = result?.steps
      .slice(0, player.index + 1)
      .map((pastStep) => plot.toPixels(pastStep.centers[label]));
    const points = trail?.join(" ") ?? "";
    appendSvg(layer, "polyline", {
      points,
      fill: "none",
      stroke: FOREGROUND,
      "stroke-dasharray": "3 3",
    });
    animateMove(
      drawCross(layer, label),
      plot.toPixels(previousCenters?.[label] ?? center),
      plot.toPixels(center),
    );
  });
  previousCenters = step.centers;
  drawCurve($("#elbow"), elbowCurve, 130, k.value);
  $("#iteration").textContent = step.iteration || "–";
  $("#cost").textContent = step.iteration ? formatNumber(step.cost) : "–";
  $("#place-centers").ariaPressed = isPlacing;
  $("#action").textContent = isPlacing ? "place a centre" : "add a point";
  player.nextButton.textContent =
    step.phase === "assign" && player.index < player.lastIndex ? "Update" : "Assign";
  hasSeenEnd ||= result !== null && player.index === player.lastIndex;
  const isKnownStuck = hasSeenEnd && result.lower_cost !== null;
  $("#redraw").classList.toggle("primary", isKnownStuck);
  setStatus("kmeans", ...describeStep(step, isKnownStuck));
}

function describeStep(step, isKnownStuck) {
  if (isPlacing) return [`Place centre ${centers.length + 1} of ${k.value}.`, "Click on the plot."];
  if (!result) return ["Add points.", `k-means needs at least ${k.value}, in different places.`];
  if (player.index === 0 && isKnownStuck)
    return [
      "The same start.",
      "These centres will get stuck in the same way. Choose Re-draw centres or Place centres.",
    ];
  if (player.index === 0)
    return ["Start.", "The crosses are the centres. No point has a group yet."];
  if (player.index === player.lastIndex) {
    const reason = step.phase === "assign" ? "No point changed group" : "No centre moved";
    if (result.lower_cost === null)
      return ["Finished.", `${reason}, so another round would change nothing.`];
    return [
      "Finished, but stuck.",
      `${reason}, yet a better start reaches ${formatNumber(result.lower_cost)}. Choose Re-draw centres to try another.`,
    ];
  }
  if (step.phase === "update") {
    const relocationText = step.empty_count ? " One that had none jumped to a far point." : "";
    return ["Updated.", `Each centre moved to the mean of its points.${relocationText}`];
  }
  const changeText =
    step.iteration > 1 ? ` ${formatCount(step.changed.length, "ringed point")} changed group.` : "";
  return ["Assigned.", `Each point joined its nearest centre.${changeText}`];
}

$("#redraw").onclick = () => resetCenters(false);
$("#place-centers").onclick = () => {
  resetCenters(!isPlacing);
  if (isPlacing) plot.svg.focus();
};

export default {
  updateView,
  drawView,
  resetView() {
    k.setProperties({ value: dataset.k });
    [centers, isPlacing] = [[], false];
  },
  handleClick(point) {
    if (!isPlacing) return false;
    if (centers.length < k.value) centers.push(point);
    enqueueJob(updateView);
    return true;
  },
};
