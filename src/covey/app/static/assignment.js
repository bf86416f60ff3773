// The page that puts new rows into a saved model's groups, and shows drift and who moved.

import { config, enqueueAction, enqueueJob, ignoreJobError, runJob, uploadFile } from "./client.js";
import { formatCount } from "./dom.js";
import { createDownload } from "./downloads.js";
import { createField, createFieldGroup, createMessage, listFields } from "./fields.js";
import { openRowsDialog } from "./rows.js";
import { createButton, createFilePicker, createReport, element, openDialog } from "./widgets.js";

const SECTIONS = ["reading", "assignment", "output"],
  MAX_LISTED_COLUMNS = 8;

// `slot` is "model_path", "path" or "earlier". A dropped file's is inferred from its name.
export function addAssignmentFile(
  { id },
  file,
  slot = /\.covey$/i.test(file.name) ? "model_path" : "path",
) {
  return enqueueAction(async () => {
    const fields = { [slot]: await uploadFile(file) };
    const body = slot === "earlier" ? { id, changes: fields } : { id, changes: {}, ...fields };
    await runJob("assign", body).catch(ignoreJobError);
  });
}

export function renderAssignment(assignment) {
  const { id, view, error, options } = assignment;
  const form = {
    options,
    names: view?.column_names ?? [],
    sourceNames: [],
    setOption: (name, value) => enqueueJob("assign", { id, changes: { [name]: value } }),
    hasOption: (name) => SECTIONS.includes(config.fields[name].section),
  };
  const createSlot = (slot, title, filename, hint) =>
    element(
      `div.slot.${filename ? "filled" : ""}`,
      { slot },
      element("b", title),
      element("p.hint", filename ?? hint),
      createFilePicker(
        filename ? "Change" : "Choose a file",
        (file) => addAssignmentFile(assignment, file, slot),
        {
          ariaLabel: title,
        },
      ),
    );
  const names = view?.model_columns ?? [],
    moreText =
      names.length > MAX_LISTED_COLUMNS ? ` and ${names.length - MAX_LISTED_COLUMNS} more` : "";
  const rowsHint = names.length
    ? `Drop a file with ${names.slice(0, MAX_LISTED_COLUMNS).join(", ")}${moreText}.`
    : "Drop the new file, such as next month's.";
  const modelText =
    assignment.model_filename &&
    [assignment.model_filename, view && formatCount(view.model_k, "group")]
      .filter(Boolean)
      .join(" · ");
  const settingNames = [...listFields("reading"), ...listFields("assignment")];
  return element(
    "div.assignment-page",
    { id: `assignment-${id}` },
    element("h1", { tabIndex: -1 }, "Put new rows into your groups"),
    element(
      "div.tiles",
      { id: "slots" },
      createSlot(
        "model_path",
        "Saved model",
        modelText,
        "Drop the .covey file that you downloaded.",
      ),
      createSlot("path", "New rows", assignment.filename, rowsHint),
      createSlot(
        "earlier",
        "Earlier labelled file",
        options.earlier,
        "Optional, to see who moved.",
      ),
    ),
    error && createMessage(error, form, "error", { isError: true }),
    modelText &&
      !view &&
      !error &&
      element(
        "div",
        createButton("Assign the rows", () => enqueueJob("assign", { id, changes: {} })),
      ),
    view?.html && [renderOutcome(assignment), options.earlier && renderMoves(assignment, form)],
    view?.notes?.length > 0 &&
      element(
        "details.group",
        { id: "notes" },
        element("summary", "Notes", element("span.count", view.notes.length)),
        view.notes.map((note, index) => createMessage(note, form, `note${index}`)),
      ),
    assignment.filename &&
      createFieldGroup("reading-settings", "Reading the file", settingNames, form),
  );
}

function renderOutcome(assignment) {
  const { id, version, view } = assignment;
  const openDownloads = () =>
    openDialog(
      "Download",
      [
        createDownload(
          assignment,
          "labels",
          "Labelled file",
          "The new rows, each with its group.",
          "format",
        ),
        view.moves?.moved > 0 &&
          createDownload(assignment, "moves", "List of moves", "Everyone who changed group."),
      ],
      { style: "medium" },
    );
  return element(
    "section.panel.padded",
    { id: "outcome" },
    element(
      "div.row",
      element("h2", view.title),
      element("span.spacer"),
      createButton("See rows", () => openRowsDialog(assignment)),
      createButton("Download", openDownloads, { style: "primary" }),
    ),
    element(
      `div.notice.offer.${view.has_drift ? "problem" : ""}`,
      element("p", view.drift_text),
      view.has_drift &&
        createButton("Find the groups again", () => enqueueJob("refit", { id, version })),
    ),
    createReport("shares", version, view.html),
  );
}

function renderMoves({ version, view }, form) {
  const counts = [
    ["moved", "changed group"],
    ["stayed", "stayed"],
    ["arrived", "are new"],
    ["left", "are gone"],
  ];
  const options = { id_column: view.id_column, ...form.options };
  return element(
    "section.panel.padded",
    { id: "moves" },
    element("h2", "Who moved"),
    view.moves_error
      ? createMessage(view.moves_error, form, "moves-error", {
          isError: true,
          extraNames: ["id_column"],
        })
      : [
          element(
            "div.figures",
            counts.map(([key, text]) =>
              element("p", element("b", view.moves[key].toLocaleString("en")), " ", text),
            ),
            createField("id_column", { ...form, options }),
          ),
          createReport("transitions", version, view.moves_html),
        ],
  );
}
