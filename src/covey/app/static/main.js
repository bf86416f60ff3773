// Routing, the navigation bar, and dropped files. The URL names the page, so each tab has its own.

import { addAssignmentFile, renderAssignment } from "./assignment.js";
import { enqueueAction, hasWaitingAction, session, stopPage } from "./client.js";
import { renderComparison } from "./comparison.js";
import { $, callApi } from "./dom.js";
import { openFile, renderHome } from "./home.js";
import { patchChildren } from "./patch.js";
import { loadDetails, renderResult } from "./result.js";
import { renderTable } from "./table.js";
import { createLink, element, openForm } from "./widgets.js";

const PAGES = {
  table: ["Columns", renderTable],
  result: ["Groups", renderResult],
  comparison: ["Comparison", renderComparison],
  assignment: ["New rows", renderAssignment],
};
let page = null; // The open document, or null on the start page.

session.render = async ({ isBusy = false } = {}) => {
  const id = +new URLSearchParams(location.search).get("page");
  const isKnown = session.documents.some((entry) => entry.id === id),
    newPage = isKnown ? await callApi("document", { id }) : null;
  if (hasWaitingAction()) return;
  page = newPage;
  const content = page ? PAGES[page.kind][1](page) : renderHome(),
    previousId = $("main").firstChild?.id;
  patchChildren($("main"), [content]);
  patchChildren($("#steps"), renderSteps());
  document.title = [page?.view?.title, page?.filename, "Covey"].filter(Boolean).join(" · ");
  if (previousId && previousId !== content.id) {
    $("#dialog").close();
    scrollTo(0, 0);
    $("main h1").focus();
  }
  if (page?.kind === "result" && !isBusy) loadDetails(page);
};

// Each step links to the latest page of its kind for the current table.
function renderSteps() {
  const tableId = (page ?? session.documents.at(-1))?.table_id;
  const steps = Object.entries(PAGES).map(([kind, [title]]) => {
    if (kind === page?.kind) return createLink(page.id, { ariaCurrent: "page" }, title);
    const target = session.documents.findLast(
      (entry) => entry.kind === kind && (!tableId || [tableId, null].includes(entry.table_id)),
    );
    if (target) return createLink(target.id, {}, title);
    return ["table", "result"].includes(kind) && element("span", title);
  });
  return [
    createLink(null, { ariaCurrent: page ? null : "page" }, "Start"),
    ...steps.filter(Boolean),
  ];
}

$("#quit").onclick = () => {
  const text =
    "Download what you want to keep first. Covey removes its copies of your files, and the results.";
  openForm("Quit Covey?", element("p", text), "Quit", async () => {
    await callApi("quit").catch(() => {}); // The server may stop before it answers.
    stopPage("Covey has stopped. You can close this tab.");
  });
};

addEventListener("dragover", (event) => {
  if (!event.dataTransfer.types.includes("Files")) return;
  event.preventDefault();
  document.body.classList.add("dragging");
});
addEventListener("dragleave", () => document.body.classList.remove("dragging"));
addEventListener("drop", (event) => {
  document.body.classList.remove("dragging");
  const files = [...event.dataTransfer.files];
  if (!files.length) return;
  event.preventDefault();
  if (page?.kind !== "assignment") return void openFile(files[0]);
  const slot = (files.length === 1 && event.target.closest(".slot")?.slot) || undefined;
  for (const file of files) addAssignmentFile(page, file, slot);
});
addEventListener("popstate", () => enqueueAction());

// A new tab starts at the file that the command named, if that is all there is.
enqueueAction(async () => {
  const { documents } = await callApi("state");
  if (!location.search && !sessionStorage.getItem("visited") && documents.length === 1) {
    history.replaceState(null, "", `?page=${documents[0].id}`);
  }
  sessionStorage.setItem("visited", true);
});
