// Several groupings side by side. Any of them opens as a result.

import { config, downloadFile, enqueueAction, runJob } from "./client.js";
import { createButton, createReport, element, openForm } from "./widgets.js";

export function openCompareDialog({ id, options }) {
  const createBound = (name, text, value) =>
    element(
      "label.field",
      text,
      element("input", { type: "number", name, value, min: 2, required: true }),
    );
  const [low, high] = options.k?.match(/^(\d+)\s*-\s*(\d+)$/)?.slice(1) ?? [3, 8];
  const methods = ["auto", ...Object.keys(config.methods)].map((value) => {
    const checked = value === (options.method ?? "auto");
    const checkbox = element("input", { type: "checkbox", name: "methods", value, checked });
    return element(
      "label",
      { title: config.methods[value] ?? "" },
      checkbox,
      value === "auto" ? "Automatic" : value,
    );
  });
  const content = [
    element(
      "p.hint",
      "See the groups for each number side by side, and how they split as it grows.",
    ),
    element(
      "div.fields",
      createBound("low", "Fewest groups", low),
      createBound("high", "Most groups", high),
    ),
    element("details", element("summary", "Methods"), element("div.checkboxes", methods)),
  ];
  openForm("Compare groupings", content, "Compare", (inputs) =>
    runJob("compare", {
      id,
      changes: { k: `${inputs.low.value}-${inputs.high.value}`, like: null },
      methods: [...inputs.methods].filter(({ checked }) => checked).map(({ value }) => value),
    }),
  );
}

export function renderComparison(comparison) {
  const { id, version, view } = comparison,
    report = createReport("comparison", version, view.html, "comparison");
  const createOpener = ({ label: candidate, k, method }, text) =>
    createButton(text, () => enqueueAction(() => runJob("select", { id, version, candidate })), {
      ariaLabel: `Open ${k} groups by ${method}`,
    });
  report.querySelector("h1").tabIndex = -1;
  report.querySelectorAll(".card > h3").forEach((heading, index) => {
    heading.after(createOpener(view.candidates[index], "Open"));
  });
  const download = () => enqueueAction(() => downloadFile(comparison, "report"));
  return element(
    "div.sheet",
    { id: `comparison-${id}` },
    element(
      "div.toolbar",
      element("span.hint", "Open"),
      view.candidates.slice(0, 12).map((candidate) => {
        const isUnique = view.candidates.filter(({ k }) => k === candidate.k).length === 1;
        return createOpener(candidate, isUnique ? `${candidate.k} groups` : candidate.label);
      }),
      element("span.spacer"),
      createButton("Download this page", download),
    ),
    report,
  );
}
