// The page of a table: reading problems, its columns, the settings and the button that runs.

import { config, enqueueAction, enqueueJob, ignoreJobError, runJob } from "./client.js";
import { getRole, renderColumns } from "./columns.js";
import { openCompareDialog } from "./comparison.js";
import { $, formatCount } from "./dom.js";
import { createField, createFieldGroup, createMessage, listFields } from "./fields.js";
import { openFile } from "./home.js";
import { createButton, createFilePicker, element } from "./widgets.js";

const MAX_NOTES = 50;
const ROW_OPTIONS = ["ignore", "describe", "kinds"]; // Set in each column's row.

export function renderTable(table) {
  const { id, inspection, options, error } = table,
    columns = inspection?.columns ?? [];
  const form = {
    options,
    names: columns.map(({ name }) => name),
    sourceNames: inspection?.source_names ?? [],
    sheetNames: inspection?.sheet_names,
    setOption: (name, value) => enqueueJob("configure", { id, changes: { [name]: value } }),
  };
  const rowsText = formatCount(inspection?.row_count ?? 0, "row");
  const facts = [
    inspection?.per ? `${rowsText}, one per ${inspection.per}` : rowsText,
    formatCount(columns.length, "column"),
  ];
  return element(
    `div.table-page.${columns.length ? "" : "unread"}`,
    { id: `table-${id}` },
    element(
      "div.page-heading",
      element("h1", { tabIndex: -1 }, table.filename),
      element("p.hint", columns.length ? facts.join(" · ") : "This file has not been read."),
    ),
    element(
      "div.content",
      error && createMessage(error, form, "error", { isError: true }),
      !columns.length && element("div", createFilePicker("Choose another file", openFile)),
      !error && !table.is_inspected && renderUnread(id),
      renderTransactionOffer(table, form),
      renderNotes(inspection?.notes ?? [], form),
      columns.length > 0 && renderColumns(table),
      renderSettings(form, id),
    ),
    columns.length > 0 && renderRunPanel(table, form),
  );
}

function renderUnread(id) {
  return element(
    "div.notice.offer",
    { id: "unread" },
    element("p", "The file has not been read with these settings."),
    createButton("Read it", () => enqueueJob("configure", { id, changes: {} })),
  );
}

function renderTransactionOffer({ inspection, options }, { setOption }) {
  const customer = options.per ?? inspection?.suggested_per;
  if (!customer) return null;
  const [text, buttonText, value] = options.per
    ? [`Transactions are summarised to one row per ${customer}.`, "Use the rows as they are", null]
    : [
        `These look like transactions, with several rows per ${customer}. Group the customers instead?`,
        "Make one row per customer",
        customer,
      ];
  return element(
    "div.notice.offer",
    { id: "transactions" },
    element("p", text),
    createButton(buttonText, () => setOption("per", value), { style: value ? "primary" : "" }),
  );
}

// A note that mentions an option is a guess that the user can overrule.
function renderNotes(notes, form) {
  if (!notes.length) return null;
  const checks = notes.filter(({ options }) => options.length),
    others = notes.filter((note) => !checks.includes(note));
  return [
    checks.length > 0 &&
      element(
        "details.group.checks",
        { id: "checks", open: checks.length < 3 },
        element("summary", "Worth a check", element("span.count", checks.length)),
        checks.slice(0, MAX_NOTES).map((note, index) => createMessage(note, form, `note${index}`)),
      ),
    others.length > 0 &&
      element(
        "details.group",
        { id: "notes" },
        element("summary", "What Covey tidied up", element("span.count", others.length)),
        element(
          "ul",
          others.slice(0, MAX_NOTES).map(({ text }) => element("li", text)),
        ),
      ),
  ];
}

function renderSettings(form, id) {
  const { options } = form;
  const methodNames = listFields("method").filter((name) => {
    const { methods } = config.fields[name];
    return !methods.length || methods.includes(options.method) || name in options;
  });
  const transactionNames = options.per
    ? listFields("transactions").toSpliced(1, 0, "describe")
    : ["per"];
  const otherNames = listFields("other").filter((name) => !ROW_OPTIONS.includes(name));
  const changes = Object.fromEntries(Object.keys(options).map((name) => [name, null]));
  return element(
    "section.settings",
    { id: "settings" },
    element("h2", "More settings"),
    createFieldGroup("reading-settings", "Reading the file", listFields("reading"), form),
    form.names.length > 0 && [
      createFieldGroup("transaction-settings", "Transactions", transactionNames, form),
      createFieldGroup("method-settings", "Method", methodNames, form),
      createFieldGroup("other-settings", "Everything else", otherNames, form),
    ],
    Object.keys(options).length > 0 &&
      createButton("Reset all settings", () => enqueueJob("configure", { id, changes }), {
        style: "quiet",
      }),
  );
}

function renderRunPanel(table, form) {
  const countRole = (role) =>
    table.inspection.columns.filter((column) => getRole(column, table) === role).length;
  const counts = [
    `${formatCount(countRole("use"), "column")} used`,
    countRole("describe") && `${countRole("describe")} described`,
    countRole("ignore") && `${countRole("ignore")} left out`,
  ];
  const onsubmit = async (event) => {
    event.preventDefault();
    // The values are sent again, so that an invalid one stops the run.
    const inputs = [...event.target.querySelectorAll("input")];
    const changes = Object.fromEntries(inputs.map(({ name, value }) => [name, value.trim()]));
    await enqueueAction(() => runJob("run", { id: table.id, changes }).catch(ignoreJobError));
    $("#error")?.scrollIntoView({ block: "center" });
  };
  return element(
    "form.panel.run-panel",
    { id: "run-panel", autocomplete: "off", ariaLabel: "Find the groups", onsubmit },
    listFields("main").map((name) => createField(name, form)),
    element("button.primary.large", "Find the groups"),
    createButton("Compare several…", () => openCompareDialog(table)),
    element("p.hint", counts.filter(Boolean).join(", ")),
  );
}
