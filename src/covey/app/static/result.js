// The page of a result: the report, with controls to select and edit its groups.

import { enqueueAction, runJob, showToast } from "./client.js";
import { openCompareDialog } from "./comparison.js";
import { $, callApi, ConnectionError, formatCount } from "./dom.js";
import { openDownloadDialog } from "./downloads.js";
import { createField, listFields } from "./fields.js";
import { patchChildren } from "./patch.js";
import { openRowsDialog } from "./rows.js";
import { createButton, createReport, element, openForm } from "./widgets.js";

const selection = { version: null, ids: new Set() };
const detailsByVersion = new Map();
let chartScripts = null;
// Drawing blocks the page, so a chart waits until it is in view. The report defines `renderChart`.
const chartObserver = new IntersectionObserver((entries) => {
  for (const { target, isIntersecting } of entries) if (isIntersecting) renderChart(target);
});

export function renderResult(result) {
  const { id, version, view } = result;
  if (selection.version !== version) Object.assign(selection, { version, ids: new Set() });
  const overview = createReport("overview", version, view.html);
  overview.querySelector("h1").tabIndex = -1;
  for (const row of overview.querySelectorAll("tr[data-cluster]")) addCheckbox(row, result);
  return element(
    "div.sheet",
    { id: `result-${id}` },
    element("div.toolbar", { id: "toolbar" }, createTools(result)),
    element("div.variants", { id: "variants" }, createVariants(result)),
    overview,
    element("div.report", { id: "details", markupKey: "details" }),
  );
}

// Loads the sections below the overview. Edits do not wait for them.
export async function loadDetails(result) {
  const container = $("#details"),
    { version } = result;
  if (container.version === version) return;
  container.version = version;
  container.ariaBusy = true;
  try {
    chartScripts ??= loadScript("plotly.js").then(() => loadScript("report-page.js"));
    const [{ html }] = await Promise.all([fetchDetails(result), chartScripts]);
    if (container.version !== version || !container.isConnected) return;
    chartObserver.disconnect();
    container.querySelectorAll(".chart").forEach((chart) => Plotly.purge(chart));
    container.replaceChildren(element("div.covey", { innerHTML: html }));
    container.querySelector("#repeat-this-run")?.remove(); // The download dialog has it.
    container.querySelector("nav [href='#repeat-this-run']")?.remove();
    container.querySelectorAll(".chart").forEach((chart) => chartObserver.observe(chart));
    container.ariaBusy = false;
  } catch (error) {
    if (container.version !== version || error instanceof ConnectionError) return;
    container.version = null; // The next redraw tries again.
    container.replaceChildren(element("p.hint", error.message));
  }
}

function fetchDetails({ id, version }) {
  if (!detailsByVersion.has(version)) {
    const request = callApi("details", { id, version });
    detailsByVersion.set(version, request);
    request.catch(() => detailsByVersion.delete(version));
  }
  return detailsByVersion.get(version);
}

const loadScript = (src) =>
  new Promise((onload, onerror) =>
    document.head.append(element("script", { src, onload, onerror })),
  );

function addCheckbox(row, result) {
  const { id, name } = result.view.clusters.find(({ id }) => id === +row.dataset.cluster);
  const onchange = ({ target }) => {
    selection.ids[target.checked ? "add" : "delete"](id);
    patchChildren($("#toolbar"), createTools(result));
  };
  const checked = selection.ids.has(id);
  const checkbox = element("input", {
    type: "checkbox",
    ariaLabel: `Select ${name}`,
    checked,
    onchange,
  });
  const cell = row.firstElementChild;
  cell.replaceChildren(element("label.selector", checkbox, element("span", [...cell.childNodes])));
}

function createTools(result) {
  const { id, version, view } = result,
    selected = view.clusters.filter(({ id }) => selection.ids.has(id));
  const moveInHistory = (offset) => () =>
    enqueueAction(() => callApi("history", { id, version, offset }));
  const merge = () =>
    enqueueAction(async () => {
      await runJob("edit", { id, version, merge: selected.map(({ id }) => id) });
      showToast(`Merged ${selected.length} groups into one.`);
    });
  const download = () =>
    enqueueAction(async () => openDownloadDialog(result, await fetchDetails(result)));
  return [
    createButton(
      "Rename",
      () => openRenameDialog(result, selected.length ? selected : view.clusters),
      {
        disabledReason: !view.clusters.length && "There is no group to rename.",
      },
    ),
    createButton("Merge", merge, {
      disabledReason: selected.length < 2 && "Tick two or more groups to merge them.",
    }),
    createButton("Split", () => openSplitDialog(result, selected[0]), {
      disabledReason: selected.length !== 1 && "Tick one group to split it.",
    }),
    createButton("See rows", () => openRowsDialog(result, selected[0]?.id)),
    createButton("Undo", moveInHistory(-1), {
      style: "quiet",
      disabledReason: !result.can_undo && "There is nothing to undo.",
    }),
    createButton("Redo", moveInHistory(1), {
      style: "quiet",
      disabledReason: !result.can_redo && "There is nothing to redo.",
    }),
    element("span.spacer"),
    createButton("Assign new rows", () =>
      enqueueAction(() => runJob("start_assignment", { id, version })),
    ),
    createButton("Download", download, { style: "primary" }),
  ];
}

function createVariants(result) {
  const { id, version, view, levels } = result;
  const selectLevel = (level) => enqueueAction(() => runJob("edit", { id, version, level }));
  const levelButtons = levels.map((level) =>
    createButton(level, () => level === view.level || selectLevel(level), {
      ariaPressed: level === view.level,
      ariaLabel: `Level with ${formatCount(level, "group")}`,
    }),
  );
  return [
    levels.length > 1 && [
      element("span.hint", "Coarser or finer"),
      element("div.segmented", { role: "group", ariaLabel: "Levels" }, levelButtons),
    ],
    createButton("Change number or sizes…", () => openRerunDialog(result), { style: "quiet" }),
    createButton("Compare…", () => openCompareDialog(result), { style: "quiet" }),
    element("span.spacer"),
    view.clusters.length > 0 && element("span.hint", "Tick groups to merge or split them."),
  ];
}

function openRenameDialog({ id, version }, clusters) {
  const fields = clusters.map((cluster) =>
    element(
      "label.field",
      `Group ${cluster.id}, ${formatCount(cluster.size, "row")}`,
      element("input", {
        type: "text",
        name: `name${cluster.id}`,
        value: cluster.name,
        required: true,
      }),
    ),
  );
  openForm("Rename", fields, "Rename", async (inputs) => {
    const changes = clusters
      .map((cluster) => [cluster.id, inputs[`name${cluster.id}`].value, cluster.name])
      .filter(([, name, oldName]) => name !== oldName);
    if (changes.length) await runJob("edit", { id, version, rename: Object.fromEntries(changes) });
  });
}

function openSplitDialog({ id, version }, cluster) {
  const input = element("input", {
    type: "number",
    name: "k",
    value: 2,
    min: 2,
    max: cluster.size,
    required: true,
  });
  const content = [
    element(
      "p.hint",
      `“${cluster.name}” has ${formatCount(cluster.size, "row")}. The other groups stay as they are.`,
    ),
    element("label.field", "Number of parts", input),
  ];
  openForm("Split a group", content, "Split", ({ k }) =>
    runJob("edit", { id, version, split: cluster.id, k: k.valueAsNumber }),
  );
}

function openRerunDialog({ id, options }) {
  const names = listFields("main"),
    form = { options, setOption() {} };
  const content = [
    element("p.hint", "This makes a new result. The present one stays under Start."),
    names.map((name) => createField(name, form, "rerun")),
  ];
  openForm("Change number or sizes", content, "Find the groups", (inputs) =>
    runJob("run", {
      id,
      changes: Object.fromEntries(names.map((name) => [name, inputs[name].value.trim()])),
    }),
  );
}
