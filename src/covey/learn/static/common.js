// State, API client and controls shared by all views. The server does all the clustering.

import { $, callApi, createElement } from "./dom.js";

export * from "./dom.js";
export const dataset = { points: [], axes: [], k: 3 };

// Returns the state that was stored under `key` before a reload, or null. `getState` supplies
// the state to store when the page is left.
export function persistState(key, getState) {
  const stored = JSON.parse(sessionStorage.getItem(key));
  addEventListener("pagehide", () =>
    sessionStorage.setItem(key, JSON.stringify(getState() ?? stored)),
  );
  return stored;
}

export const config = await callApi("setup");

const pendingJobs = new Set();
let isRunning = false;

// Jobs run sequentially, and a job that is already pending is not queued twice. This throttles a
// dragged slider to the server's speed and keeps responses in order.
export async function enqueueJob(job) {
  pendingJobs.add(job);
  if (isRunning) return;
  isRunning = true;
  $("main").ariaBusy = true;
  for (const nextJob of pendingJobs) {
    pendingJobs.delete(nextJob);
    const busyTimer = setTimeout(() => ($("#busy").hidden = false), 1500);
    $("#error").textContent = "";
    try {
      await nextJob();
    } catch (error) {
      $("#error").textContent = error.message;
    }
    clearTimeout(busyTimer);
    $("#busy").hidden = true;
  }
  isRunning = false;
  $("main").ariaBusy = false;
}

export const formatNumber = (value) =>
  value.toLocaleString("en", { maximumFractionDigits: Math.abs(value) < 1000 ? 2 : 0 });
export const countClusters = (labels) => Math.max(-1, ...labels) + 1;

export function addOptions(select, titles) {
  select.append(...Object.entries(titles).map(([value, title]) => new Option(title, value)));
}

export function setStatus(viewName, headline, detail = "") {
  $(`#${viewName}-view .status`).replaceChildren(createElement("b", {}, headline), " ", detail);
}

export function createSlider(selector, onChange) {
  const input = $(selector);
  const updateOutput = () => (input.previousElementSibling.value = formatNumber(+input.value));
  input.addEventListener("restore", updateOutput);
  input.addEventListener("input", () => {
    updateOutput();
    onChange();
  });
  updateOutput();
  return {
    get value() {
      return +input.value;
    },
    setProperties(properties) {
      Object.assign(input, properties);
      updateOutput();
    },
    // `value` and `max` are in 240ths of the x range, so that they suit any units.
    setLength(value, max) {
      const step = (dataset.axes[0][2] - dataset.axes[0][1]) / 240;
      this.setProperties({ step, min: 2 * step, max: max * step, value: value * step });
    },
  };
}

// Playback buttons. They use aria-disabled, because `disabled` would drop the keyboard focus.
export function createPlayer(viewName, onSeek) {
  let timer = null;
  const state = { index: 0, lastIndex: 0, seek, pause };
  const createButton = (text, onclick, className = "") =>
    createElement("button", { onclick, className }, text);
  const makeStepHandler = (offset) => () => {
    pause();
    seek(state.index + offset);
  };
  const restartButton = createButton("Restart", makeStepHandler(-Infinity));
  const backButton = createButton("Back", makeStepHandler(-1));
  const nextButton = createButton("Step", makeStepHandler(1), "primary");
  const playButton = createButton("Play", togglePlayback);
  $(`#${viewName}-view .player`).append(restartButton, backButton, nextButton, playButton);

  function seek(index, lastIndex = state.lastIndex) {
    Object.assign(state, { index: Math.max(0, Math.min(index, lastIndex)), lastIndex });
    restartButton.ariaDisabled = backButton.ariaDisabled = state.index === 0;
    nextButton.ariaDisabled = state.index === lastIndex;
    if (state.index === lastIndex) pause();
    onSeek();
  }
  function pause() {
    clearInterval(timer);
    timer = null;
    playButton.textContent = "Play";
  }
  function togglePlayback() {
    if (timer) return pause();
    playButton.textContent = "Pause";
    timer = setInterval(() => seek(state.index + 1), 700);
    seek(state.index === state.lastIndex ? 0 : state.index + 1);
  }
  addEventListener("hashchange", pause);
  return Object.assign(state, { nextButton });
}
