"use strict";

const FULL_WIDTH = 900;
const isTouchScreen = matchMedia("(pointer: coarse)").matches;
const config = {
  displaylogo: false,
  showSendToCloud: false,
  displayModeBar: isTouchScreen ? false : "hover",
  modeBarButtons: [["zoom2d", "pan2d", "resetScale2d", "toImage"]],
};

// Renders at the current width. Below FULL_WIDTH, marker sizes and the height are scaled down.
function renderChart(chart) {
  const width = chart.clientWidth;
  if (width === chart.renderedWidth) return;
  chart.renderedWidth = width;
  const { data, layout } = JSON.parse(chart.nextElementSibling.textContent);
  if (chart.parentElement.querySelector(".legend")) {
    const scale = Math.min(1, Math.sqrt(width / FULL_WIDTH));
    for (const { marker } of data) {
      const isMap = Array.isArray(marker.size);
      marker.size = isMap ? marker.size.map((size) => size * scale ** 1.5) : marker.size * scale ** 0.5;
    }
    layout.height = Math.round(layout.height * scale ** 0.7);
    chart.style.minHeight = `${layout.height}px`;
  }
  // On a touch screen, dragging must scroll the page instead of zooming the chart.
  Plotly.react(chart, data, { ...layout, width, dragmode: isTouchScreen ? false : "zoom" }, config);
}

function renderAllCharts() {
  document.querySelectorAll(".chart").forEach(renderChart);
}

// Print layout happens after scripts have run, so apply the print width and render beforehand.
function setPrinting(isPrinting) {
  document.body.classList.toggle("printing", isPrinting);
  renderAllCharts();
}

addEventListener("resize", renderAllCharts);
addEventListener("beforeprint", () => setPrinting(true));
addEventListener("afterprint", () => setPrinting(false));
renderAllCharts();
