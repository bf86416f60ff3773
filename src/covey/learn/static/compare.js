import { appendSvg, createScale, drawMarker } from "./draw.js";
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

const VERDICTS = {
  distinct: "Covey's verdict: distinct groups.",
  overlapping: "Covey's verdict: groups that overlap.",
  none: "Covey's verdict: slices, not natural groups.",
};
const k = createSlider("#compare-k", () => enqueueJob(updateView));

function clearView(headline, detail) {
  $("#tiles").replaceChildren();
  setStatus("compare", headline, detail);
}

// The verdict is about the clusters shown. It does not say that the points have no groups.
function describeScalingEffect({ axis, k, verdict }) {
  const [dominant, ignored] = [axis, 1 - axis].map((index) => dataset.axes[index][0]);
  const outcome =
    verdict === "none"
      ? "With scaling, Covey finds no natural groups."
      : `With scaling, the same points form ${k} ${verdict} groups.`;
  return `Unscaled, ${dominant} makes up over 99% of the squared distances, so most methods cannot see
    ${ignored}. The verdict judges only the split shown, not the data. ${outcome}`;
}

async function updateView() {
  const { points, axes } = dataset;
  if (new Set(points.map(String)).size < 2) {
    return clearView(
      "Add points.",
      "Comparing needs at least 2, in different places. Click on the plot in another view, or take a new sample.",
    );
  }
  let result;
  try {
    result = await callApi("compare", { points, k: k.value, scale: $("#scale").checked });
  } catch (error) {
    return clearView("No comparison.", error.message);
  }
  const [x, y] = [
    createScale(...axes[0].slice(1), 0, 400),
    createScale(...axes[1].slice(1), 300, 0),
  ];
  $("#tiles").replaceChildren(
    ...result.tiles.map(({ method, summary, labels }) => {
      const tile = createElement("figure", { className: "card" }),
        isAutomatic = method === "auto";
      const svg = appendSvg(tile, "svg", { viewBox: "0 0 400 300", "aria-hidden": true });
      points.forEach(([px, py], i) =>
        drawMarker(svg, [x(px), y(py)], labels[i], labels[i] < 0 ? 0.9 : 1.5),
      );
      const noiseCount = labels.filter((label) => label < 0).length;
      const noun = isAutomatic && result.verdict === "none" ? "slice" : "group";
      tile.append(
        createElement(
          "figcaption",
          {},
          createElement("b", {}, isAutomatic ? "Covey's choice" : method),
          createElement(
            "em",
            {},
            formatCount(countClusters(labels), noun),
            noiseCount ? `, ${noiseCount} noise` : "",
          ),
          isAutomatic ? `by ${summary}, without being told k` : summary,
        ),
      );
      return tile;
    }),
  );
  const effect = result.scaling_effect;
  setStatus(
    "compare",
    VERDICTS[result.verdict],
    effect ? describeScalingEffect(effect) : result.evidence,
  );
}

$("#scale").onchange = () => enqueueJob(updateView);

export default {
  updateView,
  drawView() {},
  resetView: () => k.setProperties({ value: dataset.k }),
};
