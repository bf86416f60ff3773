import { appendSvg, drawCurve } from "./draw.js";
import {
  $,
  addOptions,
  callApi,
  config,
  createElement,
  enqueueJob,
  persistState,
} from "./common.js";

let currentRequest = null,
  question = null,
  correctCount = 0,
  totalCount = 0;

const listInputs = (selector) => [...document.querySelectorAll(`${selector} :is(input, textarea)`)];
const getValues = (selector) =>
  listInputs(selector).map(({ value, checked }) => ({ value, checked }));
const setValues = (selector, values) =>
  listInputs(selector).forEach((input, index) => Object.assign(input, values[index]));
const stored = persistState(
  "quiz",
  () =>
    question && {
      request: currentRequest,
      counts: [correctCount, totalCount],
      answers: getValues("#parts"),
      criteria: getValues("#solution"),
      isSubmitted: $("#check").disabled,
    },
);

async function restoreSet({ request, counts, answers, criteria, isSubmitted }) {
  [$("#seed").value, $("#topic").value] = [request.seed, request.topic ?? ""];
  await loadQuestion(request);
  setValues("#parts", answers);
  if (isSubmitted) await submitAnswer();
  setValues("#solution", criteria);
  [correctCount, totalCount] = counts;
  addScore(0, 0);
}

function startSet(seed) {
  $("#seed").value = seed;
  [correctCount, totalCount] = [0, 0];
  return loadQuestion({ seed, index: 0, topic: $("#topic").value || null });
}
const startRandomSet = () => startSet(Math.floor(Math.random() * 1e6));

async function loadQuestion(request) {
  question = await callApi("question", request);
  currentRequest = request;
  $("#number").textContent = `Question ${currentRequest.index + 1}`;
  $("#title").textContent = question.title;
  $("#prompt").textContent = question.prompt;
  $("#command").textContent =
    `covey learn quiz --seed ${currentRequest.seed}${currentRequest.topic ? ` --topic ${currentRequest.topic}` : ""}`;
  const freeTextField = createElement(
    "label",
    {},
    "Your answer",
    createElement("textarea", { rows: 5 }),
  );
  $("#parts").replaceChildren(
    ...(question.parts.length ? question.parts.map(createPartField) : [freeTextField]),
  );
  $("#solution").replaceChildren();
  $("#check").textContent = question.parts.length ? "Check" : "Show the mark points";
  setCheckEnabled(true);
  addScore(0, 0);
  drawView();
}

function createPartField({ label, choices }, index) {
  const name = `part${index}`;
  if (!choices.length)
    return createElement(
      "div",
      {},
      createElement("label", {}, label, createElement("input", { type: "text", name })),
    );
  return createElement(
    "fieldset",
    {},
    createElement("legend", {}, label),
    ...choices.map((value) =>
      createElement(
        "label",
        { className: "choice" },
        createElement("input", { type: "radio", name, value }),
        " ",
        value,
      ),
    ),
  );
}

function drawView() {
  const createRow = (cells, index) =>
    createElement("tr", {}, ...cells.map((cell) => createElement(index ? "td" : "th", {}, cell)));
  $("#question-data").replaceChildren(
    ...(question.table.length
      ? [createElement("table", {}, ...question.table.map(createRow))]
      : []),
  );
  if (question.curve.length)
    drawCurve(appendSvg($("#question-data"), "svg", { role: "img" }), question.curve, 220);
}

function setCheckEnabled(isEnabled) {
  $("#check").hidden = $("#check").disabled = !isEnabled;
  $("#next").classList.toggle("primary", !isEnabled);
}

function addScore(correctDelta, totalDelta) {
  [correctCount, totalCount] = [correctCount + correctDelta, totalCount + totalDelta];
  $("#score").textContent = totalCount ? `Marks: ${correctCount} of ${totalCount}` : "";
}

async function submitAnswer() {
  if ($("#check").disabled) return;
  if (question.parts.length) await gradeAnswers();
  else showRubric();
  setCheckEnabled(false);
  ($("#solution input") ?? $("#next")).focus();
}

async function gradeAnswers() {
  const form = new FormData($("#question"));
  const answers = question.parts.map((_, index) => form.get(`part${index}`) ?? "");
  const { results, solution_steps: solutionSteps } = await callApi("grade", {
    ...currentRequest,
    answers,
  });
  results.forEach(({ is_correct: isCorrect, answer }, index) =>
    $("#parts").children[index].append(
      createElement(
        "p",
        { className: isCorrect ? "correct" : "incorrect", role: "status" },
        isCorrect ? "✓ Right." : `✗ The answer is ${answer}.`,
      ),
    ),
  );
  for (const input of document.querySelectorAll("#parts input")) input.disabled = true;
  $("#solution").append(
    createElement("h2", {}, "Working"),
    ...solutionSteps.map((line) => createElement("p", {}, line)),
  );
  addScore(results.filter((result) => result.is_correct).length, results.length);
}

function showRubric() {
  const onchange = ({ target }) => addScore(target.checked ? 1 : -1, 0);
  $("#solution").append(
    createElement("h2", {}, "Tick each point that you made"),
    ...question.rubric.map((criterion) =>
      createElement(
        "label",
        { className: "criterion" },
        createElement("input", { type: "checkbox", onchange }),
        criterion,
      ),
    ),
  );
  addScore(0, question.rubric.length);
}

const topic = $("#topic");
addOptions(topic, {
  "": "everything",
  ...Object.fromEntries(config.topics.map((name) => [name, name])),
});
topic.onchange = $("#seed").onchange = () =>
  enqueueJob(() => startSet(Math.floor($("#seed").value)));
$("#new-set").onclick = () => enqueueJob(startRandomSet);
// Enter submits only a complete answer. Until then it moves to the next empty part.
$("#parts").onkeydown = (event) => {
  if (event.key !== "Enter" || event.target.tagName !== "INPUT") return;
  const form = new FormData($("#question")),
    inputs = listInputs("#parts"),
    start = inputs.indexOf(event.target) + 1;
  const emptyInput = [...inputs.slice(start), ...inputs.slice(0, start)].find(
    ({ name }) => !form.get(name)?.trim(),
  );
  if (!emptyInput) return;
  event.preventDefault();
  emptyInput.focus();
};
$("#question").onsubmit = (event) => {
  event.preventDefault();
  enqueueJob(submitAnswer);
};
$("#next").onclick = () =>
  enqueueJob(async () => {
    await loadQuestion({ ...currentRequest, index: currentRequest.index + 1 });
    $("#title").focus();
  });

function updateView() {
  if (question) return drawView();
  return stored ? restoreSet(stored) : startRandomSet();
}

export default { updateView, drawView };
