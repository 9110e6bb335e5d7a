// The network tab: a question, the map of its answer, and the picked node. Every verdict comes from the server.

import { Items } from "./answer.js";
import { at, get, list } from "./api.js";
import { Assessment } from "./assessment.js";
import { colourings } from "./colouring.js";
import { detailPanel } from "./detail.js";
import { button, card, field, fill, form, h, hint, latestOnly, link, newId, problem, select } from "./dom.js";
import { drawingNote, networkMap } from "./map.js";
import { PLAIN } from "./marks.js";
import { questionControls } from "./question.js";
import { concernsTable, summary } from "./summary.js";
import { viewControls } from "./view.js";
import { describeData, short } from "./words.js";

const MOST_LISTED = 8;
const MOST_SUGGESTED = 2000;
/** How long typing must pause before the question is sent. */
const PAUSE_MILLISECONDS = 120;
/** How often the chosen files are checked for a change on disk. */
const WATCH_MILLISECONDS = 1000;

function concerns(assessment, onCheck) {
  const undecided = assessment.hasVerdicts && " “Undecided” means that neither answer could be proven.";
  return assessment.answers[0].certified && card("Look at these first", concernsTable(assessment, MOST_LISTED, onCheck), hint(assessment.fields.scope, undecided));
}

function finder(items, pickItem) {
  const names = h("datalist", { id: newId() }, items.ids?.length <= MOST_SUGGESTED && items.ids.map((value) => h("option", { value })));
  const input = h("input", { list: names.id, placeholder: items.ids ? "id" : "number", oninput: () => input.setCustomValidity("") });
  const find = (event) => {
    event.preventDefault();
    const item = items.find(input.value.trim());
    input.setCustomValidity(item < 0 && input.value ? `No ${items.noun} on the map is called that.` : "");
    if (item >= 0) pickItem(item);
    else input.reportValidity();
  };
  return h("form", { onsubmit: find, onchange: find }, field(`Find a ${items.noun}`, input), names);
}

/** `subject.assessment` is the answer to the controls as they now stand, and null whenever there is none. */
async function explorer(subject, dataset, signal) {
  const drawing = await get(at`datasets/${dataset.id}/drawing`, signal);
  const items = new Items(drawing, dataset, subject.model);
  const status = h("div.summary.answered", { role: "status" });
  const choices = h("div.answered");
  const legend = h("div.answered");
  const below = h("div.answered");
  const spoken = h("span.unseen", { role: "status" });
  const colourBy = h("select", { onchange: () => paint((preferred = colourBy.value)) });
  const view = { snapshot: 0, output: null, node: null };
  let viewer = null;
  /** The colouring, the node and the output that the user chose, which outlast a new answer. */
  let preferred = null;
  let picked = null;
  let chosenOutput = null;

  const describe = (node) => subject.assessment?.answers[view.snapshot].describe(items.ofNode[node], view.output) ?? items.name(items.ofNode[node]);

  function paint() {
    const { assessment } = subject;
    if (!assessment) return map.colour(items.ofNode.map(() => PLAIN));
    const ways = colourings(assessment, view);
    const [name, , make] = ways.find(([way]) => way === preferred) ?? ways[0];
    const { marks, legend: key } = make();
    const unfamiliar = assessment.answers[view.snapshot].unfamiliarNodes;
    const unlimited = assessment.hasVerdicts && assessment.ofOutput[view.output]?.verdict === "none";
    fill(colourBy, ways.map(([value, title]) => h("option", { value, selected: value === name }, title)));
    fill(
      legend,
      key,
      unfamiliar.length > 0 && h("div.legend", h("span.dashed"), "unfamiliar readings"),
      unlimited && hint(`Enter a limit to get verdicts for ${controls.names[view.output]}.`),
    );
    map.colour(items.ofNode.map((item) => marks[item] ?? PLAIN), unfamiliar);
  }

  function showNode(node) {
    view.node = node;
    map.highlight(node);
    fill(spoken, describe(node));
    if (subject.assessment) detail.show({ assessment: subject.assessment, ...view });
  }

  function look(changes) {
    Object.assign(view, changes);
    if (!subject.assessment) return;
    if ("output" in changes) fill(status, summary(subject.assessment, view.output));
    viewer.show(view);
    paint();
    showNode(view.node);
  }

  function choose(changes) {
    chosenOutput = changes.output ?? chosenOutput;
    look(changes);
  }

  const pick = (node) => showNode((picked = node));
  const pickItem = (item) => pick(items.ofNode.indexOf(item));

  function pickCheck({ snapshot, output, item }) {
    picked = items.ofNode.indexOf(item);
    choose({ snapshot, output, node: picked });
  }

  function show(assessment) {
    const { snapshot, output, item } = assessment.opening(chosenOutput);
    subject.assessment = assessment;
    viewer = viewControls(assessment, choose);
    fill(choices, viewer.element);
    fill(below, concerns(assessment, pickCheck));
    results.ariaBusy = "false";
    look({ snapshot, output, node: picked ?? items.ofNode.indexOf(item) });
  }

  function showFailure(error) {
    fill(status, problem(error), button("Try again", onChange));
    for (const part of [choices, legend, below]) fill(part);
    detail.show(null);
    results.ariaBusy = "false";
  }

  const ask = latestOnly(async (isLatest) => {
    const isWanted = () => isLatest() && !signal.aborted;
    try {
      await new Promise((resolve) => setTimeout(resolve, PAUSE_MILLISECONDS));
      if (!isWanted()) return;
      const question = await controls.read();
      if (!isWanted()) return;
      controls.showTitle(question.title);
      const assessment = await Assessment.of(question, items, controls.names, subject);
      if (isWanted()) show(assessment);
    } catch (error) {
      if (!isWanted()) return;
      withdraw();
      showFailure(error);
    }
  });

  /** The style sheet hides the old answer while `results` is busy, so that the page keeps its layout. */
  function withdraw() {
    subject.assessment = null;
    results.ariaBusy = "true";
    fill(spoken);
    detail.suspend();
    map.highlight(picked);
    paint();
  }

  function onChange() {
    withdraw();
    ask();
  }

  const controls = questionControls(subject, dataset, items.ids, signal, { onChange, onOutput: (output) => choose({ output }) });
  const map = networkMap(drawing, { onPick: pick, describe });
  const detail = detailPanel(subject, dataset, controls.names, signal, { onPick: pick, onCheck: pickCheck, onRanked: map.highlight });
  const tools = h("div.toolbar", field("Colour by", colourBy), legend, finder(items, pickItem));
  const help = hint(drawingNote(drawing, dataset), " Click a node, or focus the map and use the arrow keys.");
  const overview = card(null, h("p.hint.waiting", "Predicting…"), status, choices, map.element, tools, help, spoken);
  const results = h("div.results", h("div.explorer", overview, detail.element), below);
  const watch = setInterval(() => subject.assessment && controls.checkFiles().catch(onChange), WATCH_MILLISECONDS);
  signal.addEventListener("abort", () => clearInterval(watch));
  onChange();
  return [controls.element, results];
}

export async function networkTab(subject, signal) {
  if (subject.dataset) return explorer(subject, subject.dataset, signal);
  const fitting = (await list("datasets", signal)).filter((dataset) => dataset.features === subject.certificate.input_scale.length);
  const choice = select(fitting.map((dataset) => [dataset.id, `${short(dataset.id)}: ${describeData(dataset)}`]), null, { onchange: close });
  const content = h("div");
  let opened = null;

  function close() {
    opened?.abort();
    subject.assessment = null;
    fill(content);
  }

  async function open() {
    close();
    opened = new AbortController();
    const own = AbortSignal.any([signal, opened.signal]);
    fill(content, await explorer(subject, await get(at`datasets/${choice.value}`, own), own));
  }

  const ways = fitting.length ? form("Predict", open, field("Data set", choice)) : link("#/upload", "Upload one", ".button");
  return [card(null, h("p", "This model was imported without a network of its own, so it needs a data set with its features."), ways), content];
}
