// SVG drawing in CSS pixels, without scaling, so that text stays readable on small screens.

import { $, config, dataset, formatNumber } from "./common.js";

const { colors, shapes } = config.marker_styles;
export const FOREGROUND = "#1c2430",
  GRAY = "#8a93a0";
export const getColor = (label) => (label < 0 ? GRAY : colors[label % colors.length]);

export function appendSvg(parent, tag, attributes = {}, text = "") {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.textContent = text;
  return parent.appendChild(element);
}

export function resetSvg(svg, getHeight) {
  const width = svg.getBoundingClientRect().width,
    height = getHeight(width);
  svg.replaceChildren();
  svg.setAttribute("viewBox", `0 0 ${width} ${height}`);
  return [width, height];
}

export function createScale(low, high, from, to) {
  const slope = (to - from) / (high - low || 1);
  const project = (value) => from + (value - low) * slope;
  return Object.assign(project, {
    slope: Math.abs(slope),
    invert: (pixel) => low + (pixel - from) / slope,
  });
}

export function computeTicks(low, high, maxCount) {
  const unit = 10 ** Math.floor(Math.log10((high - low) / maxCount || 1));
  const step =
    unit * [1, 2, 5, 10].find((multiplier) => (high - low) / (multiplier * unit) <= maxCount);
  const first = Math.ceil(low / step);
  return Array.from({ length: Math.floor(high / step) - first + 1 }, (_, i) => (first + i) * step);
}

export const formatTick = (value) => (value >= 1000 ? `${value / 1000}k` : formatNumber(value));

// After the colors wrap around, the shapes are offset so that clusters stay distinguishable.
export function drawMarker(parent, [x, y], label, size = 1, isHollow = false) {
  const shape = Math.max(0, label + Math.floor(label / colors.length)) % shapes.length;
  return appendSvg(parent, "path", {
    class: "marker",
    d: shapes[label < 0 ? 0 : shape],
    transform: `translate(${x} ${y}) scale(${size})`,
    fill: isHollow ? "white" : getColor(label),
    stroke: isHollow ? getColor(label) : "white",
    "stroke-width": isHollow ? 1.5 : 0.5,
  });
}

export function drawCross(parent, label, size = 1) {
  const group = appendSvg(parent, "g", { class: "cross", "stroke-linecap": "round" });
  for (const [stroke, width] of [
    ["white", 11],
    [FOREGROUND, 7.5],
    [getColor(label), 4],
  ]) {
    const transform = `scale(${size})`;
    appendSvg(group, "path", { d: "M-8-8L8 8M-8 8L8-8", transform, stroke, "stroke-width": width });
  }
  return group;
}

export function animateMove(element, from, to) {
  element.style.transform = `translate(${from[0]}px, ${from[1]}px)`;
  if (String(from) === String(to)) return;
  getComputedStyle(element).transform; // Forces a style flush, so the transition starts at `from`.
  element.classList.add("animated");
  element.style.transform = `translate(${to[0]}px, ${to[1]}px)`;
}

// The main scatter plot. The axes have equal scales unless the data set's units differ.
export const plot = {
  svg: $("#plot"),
  cursor: [0.5, 0.5], // The keyboard cursor, as fractions of the axis ranges.

  drawAxes() {
    const { svg } = this,
      [[xName, ...xRange], [yName, ...yRange]] = dataset.axes;
    const [width, height] = resetSvg(svg, (width) => (width - 40) * 0.75 + 42);
    const [left, right, top, bottom] = [26, width - 14, 20, height - 22];
    const [x, y] = [createScale(...xRange, left, right), createScale(...yRange, bottom, top)];
    for (const value of computeTicks(...xRange, 6)) {
      appendSvg(svg, "path", { class: "grid", d: `M${x(value)} ${top}V${bottom}` });
      appendSvg(
        svg,
        "text",
        { x: x(value), y: height - 5, "text-anchor": "middle" },
        formatTick(value),
      );
    }
    for (const value of computeTicks(...yRange, 7)) {
      appendSvg(svg, "path", { class: "grid", d: `M${left} ${y(value)}H${right}` });
      appendSvg(
        svg,
        "text",
        { x: left - 6, y: y(value) + 4, "text-anchor": "end" },
        formatTick(value),
      );
    }
    appendSvg(svg, "text", { x: left, y: 12 }, `↑ ${yName}`);
    appendSvg(svg, "text", { x: right - 4, y: bottom - 6, "text-anchor": "end" }, `${xName} →`);
    const box = { x: left, y: top, width: right - left, height: bottom - top };
    appendSvg(svg, "rect", { ...box, fill: "none", stroke: "#dde1e7" });
    const viewBox = Object.values(box).join(" ");
    this.layer = appendSvg(svg, "svg", { ...box, viewBox });
    Object.assign(this, { x, y, markerSize: width < 500 ? 0.85 : 1.2 });
    const d = "M-14 0h9M5 0h9M0-14v9M0 5v9";
    this.cursorElement = appendSvg(svg, "path", {
      class: "cursor",
      d,
      stroke: FOREGROUND,
      "stroke-width": 2,
    });
    this.moveCursor(0, 0);
    return this.layer;
  },

  toPixels([x, y]) {
    return [this.x(x), this.y(y)];
  },
  drawPoints(labels = []) {
    dataset.points.forEach((point, i) =>
      drawMarker(this.layer, this.toPixels(point), labels[i] ?? -1, this.markerSize),
    );
  },
  drawDisc(parent, [cx, cy], radius, attributes) {
    const [rx, ry] = [radius * this.x.slope, radius * this.y.slope];
    return appendSvg(parent, "ellipse", { cx, cy, rx, ry, ...attributes });
  },
  getCursorPoint() {
    return dataset.axes.map(([, low, high], i) => low + this.cursor[i] * (high - low));
  },
  moveCursor(...offsets) {
    this.cursor = this.cursor.map((fraction, i) =>
      Math.max(0.02, Math.min(0.98, fraction + offsets[i])),
    );
    this.cursorElement.setAttribute(
      "transform",
      `translate(${this.toPixels(this.getCursorPoint())})`,
    );
  },
};

// Plots `values` against k = 1, 2, ...
export function drawCurve(svg, values, height, selectedK = null) {
  const [width] = resetSvg(svg, () => height);
  svg.ariaLabel = values.map((value, i) => `k ${i + 1}: ${formatNumber(value)}`).join(", ");
  const x = createScale(1, 8, 20, width - 24),
    y = createScale(0, Math.max(...values), height - 22, 20);
  const positions = values.map((value, i) => [x(i + 1), y(value)]);
  appendSvg(svg, "path", { d: `M0 ${height - 22}H${width}`, stroke: "#dde1e7" });
  appendSvg(svg, "polyline", {
    points: positions.join(" "),
    fill: "none",
    stroke: GRAY,
    "stroke-width": 2,
  });
  positions.forEach(([cx, cy], i) => {
    const text = values[i] >= 1000 ? `${(values[i] / 1000).toFixed(1)}k` : values[i].toFixed(2);
    appendSvg(svg, "circle", {
      cx,
      cy,
      r: i + 1 === selectedK ? 6 : 3.5,
      fill: i + 1 === selectedK ? getColor(0) : FOREGROUND,
    });
    appendSvg(svg, "text", { x: cx + 7, y: cy - 11, "text-anchor": "middle" }, text);
    appendSvg(svg, "text", { x: cx, y: height - 5, "text-anchor": "middle" }, i ? i + 1 : "k = 1");
  });
}
