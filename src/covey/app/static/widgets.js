// Buttons, links, dialogs and file pickers.

import { CancelledError, enqueueAction, setLocation, showToast } from "./client.js";
import { $, ConnectionError, createElement } from "./dom.js";

// Returns a constructor for a tag with classes, as in `element("p.hint", "Text")`.
export function element(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const hasProperties = children[0]?.constructor === Object;
  const created = createElement(tag, hasProperties ? children.shift() : {}, ...children);
  if (classes.length) created.classList.add(...classes.filter(Boolean));
  return created;
}

// A button with a `disabledReason` stays focusable, and says why it does nothing.
export function createButton(text, onClick, { style = "", disabledReason, ...properties } = {}) {
  const onclick = disabledReason ? () => showToast(disabledReason) : onClick;
  const state = disabledReason ? { ariaDisabled: true, title: disabledReason } : {};
  return element(`button.${style}`, { type: "button", onclick, ...state, ...properties }, text);
}

export const openPage = (documentId) => enqueueAction(() => setLocation(documentId));

export function createLink(documentId, properties, ...children) {
  const onclick = (event) => {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    openPage(documentId);
  };
  const href = documentId ? `?page=${documentId}` : "./";
  return element("a", { href, onclick, ...properties }, ...children);
}

// `choices` holds pairs of a value and its text.
export function createSelect(choices, value, onChange, properties = {}) {
  const options = choices.map(([key, text]) => element("option", { value: key }, text));
  const onchange = ({ target }) => onChange(target.value);
  const select = element("select", { onchange, ...properties }, options);
  return Object.assign(select, { value: value ?? "" });
}

export function createFilePicker(text, onFile, { style = "", ...properties } = {}) {
  const onchange = ({ target }) => {
    const [file] = target.files;
    target.value = ""; // So that the same file can be chosen again.
    if (file) onFile(file);
  };
  const input = element("input.visually-hidden", { type: "file", onchange, ...properties });
  return element(`label.button.${style}`, text, input);
}

export function openDialog(title, content, { style = "", actions = [] } = {}) {
  const dialog = $("#dialog");
  dialog.className = style;
  dialog.replaceChildren(
    element(
      "form",
      { autocomplete: "off", onsubmit: (event) => event.preventDefault() },
      element("h2", { id: "dialog-title" }, title),
      content,
      element(
        "div.dialog-footer",
        element("p.error", { id: "dialog-error", role: "alert" }),
        element(
          "div.row.actions",
          createButton(actions.length ? "Cancel" : "Close", () => dialog.close()),
          actions,
        ),
      ),
    ),
  );
  dialog.showModal();
  return dialog.firstChild;
}

// Runs `action`, and shows its error in the open dialog.
export function enqueueDialogAction(action) {
  return enqueueAction(async () => {
    $("#dialog-error").textContent = "";
    try {
      await action();
    } catch (error) {
      if (error instanceof ConnectionError || error instanceof CancelledError) throw error;
      $("#dialog-error").textContent = error.message;
    }
  });
}

// The dialog closes when `onSubmit` succeeds, and otherwise keeps what was typed.
export function openForm(title, content, submitText, onSubmit) {
  const actions = [element("button.primary", submitText)];
  const form = openDialog(title, content, { actions });
  form.onsubmit = (event) => {
    event.preventDefault();
    enqueueDialogAction(async () => {
      if (!$("#dialog").open) return; // Submitted twice.
      await onSubmit(form.elements);
      $("#dialog").close();
    });
  };
  form.querySelector("input[type=text]")?.select();
}

// Holds markup that the server rendered and escaped with the report's own code.
export function createReport(id, markupKey, html, style = "") {
  const content = element("div.covey", { innerHTML: html });
  return element(`div.report.${style}`, { id, markupKey }, content);
}
