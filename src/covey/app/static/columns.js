// The list of a table's columns, each with its values, kind and role.

import { config, enqueueAction, enqueueJob } from "./client.js";
import { formatCount } from "./dom.js";
import { createButton, createSelect, element } from "./widgets.js";

const PAGE_SIZE = 100,
  MIN_SEARCHABLE_COUNT = 16;
// A kind without an entry is shown by its name.
const KIND_TEXTS = {
  number: "Number",
  category: "Category",
  ordinal: "Ordered scale",
  multilabel: "Several choices",
  date: "Date",
  cyclic: "Time or angle",
  location: "Location",
  vector: "List of numbers",
  text: "Free text",
  id: "Identifier",
  constant: "Constant",
};
const ROLES = [
  ["use", "Use"],
  ["describe", "Describe only"],
  ["ignore", "Leave out"],
];
const filter = { tableId: null, text: "", limit: PAGE_SIZE };

export function getRole({ name, role }, { options, is_inspected: isInspected }) {
  if (isInspected) return role;
  return ["describe", "ignore"].find((key) => options[key]?.includes(name)) ?? role;
}

export function renderColumns(table) {
  if (filter.tableId !== table.id)
    Object.assign(filter, { tableId: table.id, text: "", limit: PAGE_SIZE });
  const { columns } = table.inspection,
    matches = columns.filter(({ name }) => name.toLowerCase().includes(filter.text.toLowerCase()));
  const setFilter = (changes) => enqueueAction(() => void Object.assign(filter, changes));
  const search = element("input", {
    type: "text",
    value: filter.text,
    placeholder: "Find a column",
    ariaLabel: "Find a column",
    oninput: ({ target }) => setFilter({ text: target.value }),
  });
  const headings = ["Column", "Values", "Kind", "Role"].map((text) =>
    element("th", { scope: "col" }, text),
  );
  const hiddenCount = matches.length - filter.limit;
  return element(
    "section.panel",
    { id: "columns", ariaLabel: "Columns" },
    element(
      "div.panel-heading",
      element(
        "p.hint",
        element("b", "Use"),
        " forms the groups. ",
        element("b", "Describe only"),
        " is for outcomes, such as who responded.",
      ),
      columns.length >= MIN_SEARCHABLE_COUNT && search,
    ),
    element(
      "table.column-list",
      element("thead", element("tr", headings)),
      element(
        "tbody",
        matches.slice(0, filter.limit).map((column) => renderColumn(column, table)),
      ),
    ),
    hiddenCount > 0 &&
      createButton(
        `Show more (${formatCount(hiddenCount, "column")} left)`,
        () => setFilter({ limit: filter.limit + PAGE_SIZE }),
        { style: "quiet" },
      ),
  );
}

function renderColumn(column, table) {
  const { name, bars, caption, missing, reason } = column,
    role = getRole(column, table);
  const configure = (change) => enqueueJob("configure", { id: table.id, column: name, ...change });
  const roleSelect = createSelect(ROLES, role, (value) => configure({ role: value }), {
    ariaLabel: `Role of ${name}`,
  });
  const isUnusable = ["id", "constant"].includes(column.kind);
  for (const option of roleSelect.options)
    option.disabled = isUnusable && option.value !== "ignore";
  const isOwnChoice = [table.options.describe, table.options.ignore].flat().includes(name);
  const maxHeight = Math.max(...(bars ?? []));
  return element(
    `tr.${role}`,
    element(
      "th",
      { scope: "row" },
      name,
      missing ? element("p.hint", `${missing} missing`) : null,
      role !== "use" && !isOwnChoice && reason && element("p.hint", reason),
    ),
    element(
      "td",
      bars &&
        element(
          "div.bars",
          { ariaHidden: true },
          bars.map((count) => element("i", { style: `height:${(100 * count) / maxHeight}%` })),
        ),
      element("p.hint.caption", { title: caption }, caption),
    ),
    element(
      "td",
      createKindControls(column, table, (kind) => configure({ kind })),
    ),
    element("td", roleSelect),
  );
}

function createKindControls({ name, kind, levels }, { options }, setKind) {
  const setting = Object.hasOwn(options.kinds ?? {}, name) ? options.kinds[name] : "",
    [chosenKind, order] = setting.split(/:(.*)/);
  const kinds = config.kinds.filter((key) => key !== "constant" || key === kind);
  const choices = kinds.map((key) => [key, KIND_TEXTS[key] ?? key]);
  if (setting || !kind) choices.unshift(["", "Automatic"]);
  const onSelect = (value) =>
    setKind(value === "ordinal" && levels ? `ordinal:${levels.join("<")}` : value);
  return [
    createSelect(choices, chosenKind || kind, onSelect, { ariaLabel: `Kind of ${name}` }),
    chosenKind === "ordinal" &&
      order &&
      element(
        "label.hint",
        "Order, low to high",
        element("input", {
          type: "text",
          value: order,
          onchange: ({ target }) => setKind(`ordinal:${target.value}`),
        }),
      ),
  ];
}
