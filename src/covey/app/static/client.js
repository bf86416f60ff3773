// The connection to the server. Actions run one at a time, and the page is redrawn after the last.

import { $, callApi, ConnectionError } from "./dom.js";

export const config = await callApi("setup");
export const session = { revision: -1, documents: [], render: null, isStopped: false };

const PROGRESS_DELAY_MS = 400,
  IDLE_POLL_MS = 1500,
  TOAST_MS = 8000;
let queue = Promise.resolve(),
  pendingCount = 0,
  toastTimer = null;

export class CancelledError extends Error {}

export function showToast(text) {
  $("#toast").textContent = text;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => $("#toast").replaceChildren(), TOAST_MS);
}

export function stopPage(message) {
  session.isStopped = true;
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
  $("#top").inert = true;
  $("main").replaceChildren(Object.assign(document.createElement("h1"), { textContent: message }));
}

function reportError(error) {
  if (error instanceof ConnectionError) stopPage(error.message);
  else showToast(error.message);
}

// Resolves once the action has run and, if no other is waiting, the page is up to date.
export function enqueueAction(action = () => {}) {
  pendingCount += 1;
  $("main").ariaBusy = true;
  queue = queue.then(async () => {
    try {
      if (!session.isStopped) await action();
    } catch (error) {
      reportError(error);
    }
    if (pendingCount === 1 && !session.isStopped) await refreshPage().catch(reportError);
    $("main").ariaBusy = --pendingCount > 0;
  });
  return queue;
}

// Whether another action is waiting, so that the controls are ahead of the server.
export const hasWaitingAction = () => pendingCount > 1;

async function refreshPage() {
  for (;;) {
    const { job, ...state } = await callApi("state");
    Object.assign(session, state);
    if (!job) return session.render();
    // The job was started by another tab, or before a reload.
    await session.render({ isBusy: true });
    const { outcome, error } = await watchJob(job);
    const isThisTabsJob = sessionStorage.getItem("job") === String(job.id);
    if (isThisTabsJob && error) showToast(error.text);
    if (isThisTabsJob && outcome.document) setLocation(outcome.document);
  }
}

export function setLocation(documentId) {
  const search = documentId ? `?page=${documentId}` : "";
  if (search !== location.search) history.pushState(null, "", search || location.pathname);
}

// Runs a job to its end. Its outcome may name a page, which is opened even if the job failed.
export async function runJob(name, body) {
  const started = await callApi(name, body);
  sessionStorage.setItem("job", started.id);
  const { outcome, error, is_cancelled: isCancelled } = await watchJob(started);
  if (outcome.document && name !== "configure") setLocation(outcome.document);
  if (error) throw Object.assign(new Error(error.text), { options: error.options });
  if (isCancelled) throw new CancelledError("Cancelled. Nothing was lost.");
  return outcome;
}

// For a job whose error the server keeps, and its page shows.
export const enqueueJob = (name, body) =>
  enqueueAction(() => runJob(name, body).catch(ignoreJobError));

export function ignoreJobError(error) {
  if (!error.options) throw error;
}

async function watchJob(job) {
  const startTime = performance.now();
  try {
    while (!job.is_finished) {
      const { id } = job;
      if (performance.now() - startTime > PROGRESS_DELAY_MS) {
        showProgress(job, () => callApi("cancel", { job: id }));
      }
      job = await callApi("job", { job: id });
    }
  } finally {
    $("#progress").close();
  }
  return job;
}

function showProgress({ title, stage, fraction, seconds, is_blocking, is_compiling }, onCancel) {
  const dialog = $("#progress"),
    bar = dialog.querySelector("progress");
  $("#progress-title").textContent = title;
  if ($("#progress-stage").textContent !== stage) $("#progress-stage").textContent = stage;
  $("#progress-time").textContent = seconds > 1 ? `${stage && "· "}${seconds} s` : "";
  $("#progress-note").hidden = !is_compiling;
  if (fraction === null) bar.removeAttribute("value");
  else bar.value = fraction;
  $("#cancel").onclick = onCancel;
  dialog.oncancel = (event) => event.preventDefault(); // A stray Escape must not end a long run.
  if (dialog.open) return;
  if (is_blocking) dialog.showModal();
  else dialog.open = true; // Unlike show(), this leaves the focus where it is.
}

export async function uploadFile(file) {
  if (file.size > config.max_upload_bytes) {
    throw new Error(
      `${file.name} is ${(Math.ceil(file.size / 1e7) / 100).toFixed(2)} GB, and the limit is ` +
        `${config.max_upload_bytes / 1e9} GB. Remove columns or rows, or save it as Parquet.`,
    );
  }
  const request = new XMLHttpRequest(); // fetch does not report upload progress.
  const job = { title: `Opening ${file.name}`, stage: "", seconds: 0, is_blocking: true };
  const startTime = performance.now();
  request.upload.onprogress = ({ loaded, total }) => {
    if (performance.now() - startTime < PROGRESS_DELAY_MS) return;
    showProgress({ ...job, fraction: loaded / (total || 1) }, () => request.abort());
  };
  request.open("POST", `upload?name=${encodeURIComponent(file.name)}`);
  request.responseType = "json";
  request.send(file);
  const eventType = await new Promise((resolve) => {
    request.onload = request.onerror = request.onabort = ({ type }) => resolve(type);
  });
  $("#progress").close();
  if (eventType === "abort") throw new CancelledError("Cancelled.");
  if (request.status === 200) return request.response.file;
  throw new Error(
    request.response?.error ?? `${file.name} could not be opened. Choose a file, not a folder.`,
  );
}

export async function downloadFile({ id, version }, name, changes = {}) {
  const { file, filename } = await runJob("export", { id, version, name, changes });
  const href = `download/${file}?name=${encodeURIComponent(filename)}`;
  Object.assign(document.createElement("a"), { href, download: filename }).click();
}

// Picks up what other tabs do.
setInterval(async () => {
  if (pendingCount || document.hidden || session.isStopped) return;
  const state = await callApi("state").catch(reportError);
  if (state && !pendingCount && (state.job || state.revision !== session.revision)) enqueueAction();
}, IDLE_POLL_MS);
