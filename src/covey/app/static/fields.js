// A control for each entry of the option table, and messages with the controls that resolve them.

import { config, enqueueAction, uploadFile } from "./client.js";
import { createButton, createFilePicker, createSelect, element } from "./widgets.js";

const CHOICE_TEXTS = {
  ".": "Point, as in 1.5",
  ",": "Comma, as in 1,5",
  xlsx: "Excel",
  csv: "CSV",
};
const PLACEHOLDERS = { k: "Automatic", min_size: "No limit", max_size: "No limit" };
const HINTS = {
  k: "A number, or a range such as 3-8.",
  min_size: "",
  max_size: "",
  method: "",
  metric: "How the difference between two rows is measured.",
  per: "Summarise transactions, for example by customer.",
  scale: "With no, columns that have large numbers dominate.",
  kinds: "",
  describe: "Columns to report for each group, such as a region.",
  pivot: "Add how each customer's spend divides, as by department.",
  aggregate: "Add a column's sum, mean, count or last value.",
  reference_date: "Count recency up to this date, as in 2025-12-31.",
  missing: "Separate several with commas.",
  weights: "A weight of 2 counts a column twice.",
  encoding: "Change it if letters such as é look wrong.",
};
const SUGGESTIONS = {
  encoding: [
    "utf-8",
    "windows-1252",
    "windows-1250",
    "windows-1251",
    "utf-16",
    "shift_jis",
    "gb18030",
  ],
  separator: [",", ";", "tab", "space", "|"],
};

export const listFields = (section) =>
  Object.keys(config.fields).filter((name) => config.fields[name].section === section);

// `form` has the current `options`, the column `names` and `sourceNames`, and `setOption`.
// `prefix` keeps ids unique if an option is on the page twice.
export function createField(name, form, prefix = "field") {
  const field = config.fields[name],
    id = `${prefix}-${name}`,
    hint = HINTS[name] ?? (name.endsWith("_column") ? "" : field.help),
    suggestions = name === "sheet" ? form.sheetNames : SUGGESTIONS[name];
  const control = createControl(field, form, { id, name });
  if (hint)
    (control.querySelector(`#${id}`) ?? control).setAttribute("aria-describedby", `${id}-hint`);
  if (suggestions) control.setAttribute("list", `${id}-list`);
  const label = element("label", { htmlFor: id }, field.label);
  return element(
    "div.field",
    field.control === "checkbox" ? element("div", control, " ", label) : [label, control],
    hint && element("p.hint", { id: `${id}-hint` }, hint),
    suggestions &&
      element(
        "datalist",
        { id: `${id}-list` },
        suggestions.map((value) => element("option", { value })),
      ),
  );
}

function createControl(field, form, properties) {
  const value = form.options[field.name],
    setValue = (newValue) => form.setOption(field.name, newValue);
  const isOfSource = field.section === "transactions" || field.name === "describe",
    names = isOfSource ? form.sourceNames : form.names;
  const toChoices = (items) => items.map((item) => [item, item]);
  const createAdder = (chosen, onAdd) => {
    const choices = toChoices(names.filter((name) => !chosen.includes(name)));
    return createSelect([["", "Add a column…"], ...choices], "", onAdd, properties);
  };
  switch (field.control) {
    case "checkbox": {
      const onchange = ({ target }) => setValue(target.checked);
      return element("input", { type: "checkbox", checked: !!value, onchange, ...properties });
    }
    case "tristate": {
      const choices = [
        ["", "Automatic"],
        ["true", "Yes"],
        ["false", "No"],
      ];
      return createSelect(choices, value, (text) => setValue(JSON.parse(text || null)), properties);
    }
    case "choice": {
      const describe = (choice) =>
        field.name === "method" ? `${choice}: ${config.methods[choice]}` : CHOICE_TEXTS[choice];
      const choices = field.choices.map((choice) => [choice, describe(choice) ?? choice]);
      return createSelect([["", "Automatic"], ...choices], value, setValue, properties);
    }
    case "column": {
      const choices = toChoices([...new Set([...names, value].filter(Boolean))]);
      const emptyText = field.name.endsWith("_column") ? "Automatic" : "None";
      return createSelect([["", emptyText], ...choices], value, setValue, properties);
    }
    case "columns": {
      const chosen = value ?? [];
      const items = chosen.map((name) =>
        createItem(name, null, () => setValue(chosen.filter((other) => other !== name))),
      );
      return element(
        "div.items",
        createAdder(chosen, (name) => setValue([...chosen, name])),
        items,
      );
    }
    case "pairs": {
      const entries = Object.entries(value ?? {}),
        setPair = (name, item) => setValue({ ...value, [name]: item });
      const items = entries.map(([name, item]) => {
        const onchange = ({ target }) => setPair(name, target.value),
          ariaLabel = `${field.label}: ${name}`;
        const input = element("input", { type: "text", value: item, ariaLabel, onchange });
        const others = entries.filter(([other]) => other !== name);
        return createItem(name, input, () => setValue(Object.fromEntries(others)));
      });
      const addPair = (name) => setPair(name, field.name === "kinds" ? "category" : field.example);
      return element("div.items", createAdder(Object.keys(value ?? {}), addPair), items);
    }
    case "file": {
      const onFile = (file) => enqueueAction(async () => void setValue(await uploadFile(file)));
      return element(
        "div.items",
        createFilePicker(value ? "Choose another…" : "Choose a file…", onFile, properties),
        value && createItem(value, null, () => setValue(null)),
      );
    }
    default:
      return element("input", {
        type: "text",
        inputMode: field.control === "number" ? "decimal" : "text",
        value: value ?? "",
        placeholder: PLACEHOLDERS[field.name] ?? "Automatic",
        onchange: ({ target }) => setValue(target.value.trim() || target.value),
        ...properties,
      });
  }
}

function createItem(name, control, onRemove) {
  const properties = { style: "quiet", ariaLabel: `Remove ${name}` };
  return element(
    "div.item",
    element("span", name),
    control,
    createButton("×", onRemove, properties),
  );
}

// `message.options` names the options that the message mentions.
export function createMessage(message, form, prefix, { isError = false, extraNames = [] } = {}) {
  const names = [...new Set([...message.options, ...extraNames])].filter(
    (name) => form.hasOption?.(name) ?? true,
  );
  return element(
    isError ? "div.notice.problem" : "div.notice",
    { id: prefix },
    element("p", { role: isError ? "alert" : null }, message.text),
    names.length > 0 &&
      element(
        "div.fields",
        names.map((name) => createField(name, form, prefix)),
      ),
  );
}

export function createFieldGroup(id, title, names, form) {
  const changedCount = names.filter((name) => name in form.options).length;
  return element(
    "details.group",
    { id },
    element("summary", title, changedCount > 0 && element("span.count", `${changedCount} set`)),
    element(
      "div.fields",
      names.map((name) => createField(name, form)),
    ),
  );
}
