// The start page: open a file or a sample, or return to earlier work.

import {
  config,
  enqueueAction,
  enqueueJob,
  ignoreJobError,
  runJob,
  session,
  uploadFile,
} from "./client.js";
import { createButton, createFilePicker, createLink, element } from "./widgets.js";

const KIND_TEXTS = { table: "Columns", assignment: "New rows" };

export const openFile = (file) =>
  enqueueAction(async () => runJob("open", { file: await uploadFile(file) }).catch(ignoreJobError));

export function renderHome() {
  const samples = Object.entries(config.samples).map(([sample, [title, description]]) =>
    createButton(
      [element("b", `Sample: ${title.toLowerCase()}`), element("span.hint", description)],
      () => enqueueJob("open", { sample }),
      { style: "tile" },
    ),
  );
  const modelTile = createButton(
    [
      element("b", "Use a saved model"),
      element("span.hint", "Put new rows into the groups you found before."),
    ],
    () => enqueueJob("start_assignment", {}),
    { style: "tile" },
  );
  const links = session.documents
    .toReversed()
    .map(({ id, kind, filename, title }) =>
      element(
        "li",
        createLink(id, {}, element("b", title || KIND_TEXTS[kind]), element("span.hint", filename)),
      ),
    );
  return element(
    "div.home",
    { id: "home" },
    element("h1", { tabIndex: -1 }, "Find the groups in your table"),
    element(
      "p.lead",
      "Covey finds them, says whether they are real, and explains each one. Your file stays on this computer.",
    ),
    element(
      "div.drop-zone",
      element("b", "Drop a file here"),
      createFilePicker("Choose a file", openFile, { style: "primary" }),
      element(
        "p.hint",
        `Excel, CSV, Parquet or JSON, up to ${config.max_upload_bytes / 1e9} GB. One row per customer, or one per purchase.`,
      ),
    ),
    element("div.tiles", samples, modelTile),
    links.length > 0 && [element("h2", "Your work so far"), element("ul.history", links)],
  );
}
