import { animateMove, appendSvg, drawCross, FOREGROUND, plot } from "./draw.js";
import {
  $,
  callApi,
  createPlayer,
  createSlider,
  dataset,
  enqueueJob,
  formatCount,
  setStatus,
} from "./common.js";

const MAX_LARGE_CROSSES = 10;
let result = null,
  previousIndex = 0;
const bandwidth = createSlider("#bandwidth", () => enqueueJob(updateView)),
  player = createPlayer("meanshift", drawView);

async function updateView() {
  const request = { points: dataset.points, bandwidth: bandwidth.value };
  const isFinished = player.index > 0 && player.index === player.lastIndex; // If so, skip to the new final state.
  player.pause();
  result = dataset.points.length
    ? await callApi("meanshift", request)
    : { labels: [], paths: [], modes: [] };
  result.bandwidth = request.bandwidth;
  result.paths.sort((a, b) => b.length - a.length);
  const lastIndex = result.paths[0]?.length ?? 0;
  player.seek((previousIndex = isFinished ? lastIndex : 0), lastIndex);
}

function drawView() {
  const layer = plot.drawAxes(),
    { paths, modes } = result,
    isFinished = player.index === player.lastIndex;
  const getPosition = (path, index) => plot.toPixels(path[Math.min(index, path.length - 1)]);
  plot.drawPoints(isFinished ? result.labels : []);
  for (const path of paths) {
    const points = path
      .slice(0, player.index + 1)
      .map((point) => plot.toPixels(point))
      .join(" ");
    appendSvg(layer, "polyline", { points, fill: "none", stroke: FOREGROUND, opacity: 0.5 });
  }
  for (const path of isFinished ? [] : paths) {
    const marker = appendSvg(layer, "g");
    if (path === paths[0]) {
      const windowStyle = {
        fill: "#0072b2",
        "fill-opacity": 0.1,
        stroke: "#0072b2",
        "stroke-width": 1.5,
      };
      plot.drawDisc(marker, [0, 0], result.bandwidth, windowStyle);
    }
    appendSvg(marker, "circle", { r: 4.5 * plot.markerSize, fill: FOREGROUND, stroke: "white" });
    animateMove(marker, getPosition(path, previousIndex), getPosition(path, player.index));
  }
  const sizes = modes.map((_, label) => result.labels.filter((other) => other === label).length);
  (isFinished ? modes : []).forEach((mode, label) => {
    const cross = drawCross(layer, label, modes.length > MAX_LARGE_CROSSES ? 0.5 : 1);
    animateMove(cross, plot.toPixels(mode), plot.toPixels(mode));
  });
  const singletonCount = sizes.filter((size) => size === 1).length;
  previousIndex = player.index;
  $("#step-index").textContent = player.index;
  $("#moving-count").textContent =
    `${paths.filter((path) => path.length > player.index + 1).length} of ${paths.length}`;
  if (!paths.length) setStatus("meanshift", "Add points.");
  else if (isFinished)
    setStatus(
      "meanshift",
      `Finished: ${formatCount(modes.length, "peak")}.`,
      "Every point climbs, and joins its nearest peak. Peaks within a bandwidth count as one." +
        (singletonCount ? ` Peaks with a single point: ${singletonCount}.` : ""),
    );
  else if (player.index)
    setStatus(
      "meanshift",
      "Climbing.",
      "Each climber moved to the mean of the points in its window, which lies towards denser ground.",
    );
  else
    setStatus(
      "meanshift",
      "Start.",
      "The dark points will climb. Each has a window around it, and one of those is drawn.",
    );
}

export default {
  updateView,
  drawView,
  resetView() {
    bandwidth.setLength(28, 80);
    player.index = 0;
  },
};
