// The network tab: the request controls, the map of the prediction, and the picked node. Every verdict comes from the server.

import { Items } from "./prediction.js";
import { url, get, list } from "./api.js";
import { Assessment } from "./assessment.js";
import { colourings } from "./colouring.js";
import { detailPanel } from "./detail.js";
import { button, card, field, fill, form, h, hint, latestOnly, link, newId, errorMessage, select } from "./dom.js";
import { drawingNote, networkMap } from "./map.js";
import { PLAIN, SENSOR_STATES, sensorBadge } from "./marks.js";
import { requestControls } from "./request.js";
import { worstChecksTable, summary } from "./summary.js";
import { viewControls } from "./view-controls.js";
import { describeData, shortId } from "./labels.js";

const MAX_LISTED = 8;
const MAX_SUGGESTED = 2000;
/** How long typing must pause before the request is sent. */
const PAUSE_MILLISECONDS = 120;
/** How often the chosen files are checked for a change on disk. */
const WATCH_MILLISECONDS = 1000;

function worstChecksCard(assessment, onCheck) {
  const undecided = assessment.hasVerdicts && " “Undecided” means that neither answer could be proven.";
  return assessment.bySnapshot[0].certified && card("Look at these first", worstChecksTable(assessment, MAX_LISTED, onCheck), hint(assessment.fields.scope, undecided));
}

function finder(items, pickItem) {
  const names = h("datalist", { id: newId() }, items.ids?.length <= MAX_SUGGESTED && items.ids.map((value) => h("option", { value })));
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

/** `context.assessment` is the result for the current state of the controls, or null while there is none. */
async function explorer(context, dataset, signal) {
  const drawing = await get(url`datasets/${dataset.id}/drawing`, signal);
  const items = new Items(drawing, dataset, context.model);
  const status = h("div.summary.from-response", { role: "status" });
  const choices = h("div.from-response");
  const legend = h("div.from-response");
  const below = h("div.from-response");
  const screenReaderText = h("span.unseen", { role: "status" });
  const colourBy = h("select", { onchange: () => paint((preferred = colourBy.value)) });
  const view = { snapshot: 0, output: null, node: null };
  let viewer = null;
  /** The colouring, the node and the output that the user chose, which are kept across requests. */
  let preferred = null;
  let picked = null;
  let chosenOutput = null;

  const describe = (node) => context.assessment?.bySnapshot[view.snapshot].describe(items.itemOfNode[node], view.output) ?? items.name(items.itemOfNode[node]);

  function paint() {
    const { assessment } = context;
    if (!assessment) return map.colour(items.itemOfNode.map(() => PLAIN));
    const choicesOffered = colourings(assessment, view);
    const [name, , make] = choicesOffered.find(([option]) => option === preferred) ?? choicesOffered[0];
    const { marks, legend: key } = make();
    const { unfamiliarNodes: unfamiliar, sensorStates } = assessment.bySnapshot[view.snapshot];
    const unlimited = assessment.hasVerdicts && assessment.worstByOutput[view.output]?.verdict === "none";
    fill(colourBy, choicesOffered.map(([value, title]) => h("option", { value, selected: value === name }, title)));
    fill(
      legend,
      key,
      unfamiliar.length > 0 && h("div.legend", h("span.dashed"), "unfamiliar readings"),
      [...new Set(sensorStates.values())].map((state) => h("div.legend", sensorBadge(state), SENSOR_STATES[state].text)),
      unlimited && hint(`Enter a limit to get verdicts for ${controls.names[view.output]}.`),
    );
    map.colour(items.itemOfNode.map((item) => marks[item] ?? PLAIN), unfamiliar, sensorStates);
  }

  function showNode(node) {
    view.node = node;
    map.highlight(node);
    fill(screenReaderText, describe(node));
    if (context.assessment) detail.show({ assessment: context.assessment, ...view });
  }

  function updateView(changes) {
    Object.assign(view, changes);
    if (!context.assessment) return;
    if ("output" in changes) fill(status, summary(context.assessment, view.output));
    viewer.show(view);
    paint();
    showNode(view.node);
  }

  function choose(changes) {
    chosenOutput = changes.output ?? chosenOutput;
    updateView(changes);
  }

  const pick = (node) => showNode((picked = node));
  const pickItem = (item) => pick(items.itemOfNode.indexOf(item));

  function pickCheck({ snapshot, output, item }) {
    picked = items.itemOfNode.indexOf(item);
    choose({ snapshot, output, node: picked });
  }

  function show(assessment) {
    const { snapshot, output, item } = assessment.firstCheckToShow(chosenOutput);
    context.assessment = assessment;
    viewer = viewControls(assessment, choose);
    fill(choices, viewer.element);
    fill(below, worstChecksCard(assessment, pickCheck));
    results.ariaBusy = "false";
    updateView({ snapshot, output, node: picked ?? items.itemOfNode.indexOf(item) });
  }

  function showFailure(error) {
    fill(status, errorMessage(error), button("Try again", onChange));
    for (const part of [choices, legend, below]) fill(part);
    detail.show(null);
    results.ariaBusy = "false";
  }

  const sendRequest = latestOnly(async (isLatest) => {
    const isWanted = () => isLatest() && !signal.aborted;
    try {
      await new Promise((resolve) => setTimeout(resolve, PAUSE_MILLISECONDS));
      if (!isWanted()) return;
      const request = await controls.read();
      if (!isWanted()) return;
      controls.showTitle(request.title);
      const assessment = await Assessment.of(request, items, controls.names, context);
      if (isWanted()) show(assessment);
    } catch (error) {
      if (!isWanted()) return;
      clearResult();
      showFailure(error);
    }
  });

  /** The style sheet hides the old result while `results` is busy, so that the page keeps its layout. */
  function clearResult() {
    context.assessment = null;
    results.ariaBusy = "true";
    fill(screenReaderText);
    detail.suspend();
    map.highlight(picked);
    paint();
  }

  function onChange() {
    clearResult();
    sendRequest();
  }

  const controls = requestControls(context, dataset, items.ids, signal, { onChange, onOutput: (output) => choose({ output }) });
  const map = networkMap(drawing, { onPick: pick, describe });
  const detail = detailPanel(context, dataset, controls.names, signal, { onPick: pick, onCheck: pickCheck, onRanked: map.highlight });
  const tools = h("div.toolbar", field("Colour by", colourBy), legend, finder(items, pickItem));
  const help = hint(drawingNote(drawing, dataset), " Click a node, or focus the map and use the arrow keys.");
  const overview = card(null, h("p.hint.waiting", "Predicting…"), status, choices, map.element, tools, help, screenReaderText);
  const results = h("div.results", h("div.explorer", overview, detail.element), below);
  const watch = setInterval(() => context.assessment && controls.checkFiles().catch(onChange), WATCH_MILLISECONDS);
  signal.addEventListener("abort", () => clearInterval(watch));
  onChange();
  return [controls.element, results];
}

export async function networkTab(context, signal) {
  if (context.dataset) return explorer(context, context.dataset, signal);
  const fitting = (await list("datasets", signal)).filter((dataset) => dataset.features === context.certificate.input_scale.length);
  const choice = select(fitting.map((dataset) => [dataset.id, `${shortId(dataset.id)}: ${describeData(dataset)}`]), null, { onchange: close });
  const content = h("div");
  let opened = null;

  function close() {
    opened?.abort();
    context.assessment = null;
    fill(content);
  }

  async function open() {
    close();
    opened = new AbortController();
    const datasetSignal = AbortSignal.any([signal, opened.signal]);
    fill(content, await explorer(context, await get(url`datasets/${choice.value}`, datasetSignal), datasetSignal));
  }

  const choicesOffered = fitting.length ? form("Predict", open, field("Data set", choice)) : link("#/upload", "Upload one", ".button");
  return [card(null, h("p", "This model was imported without a network of its own, so it needs a data set with its features."), choicesOffered), content];
}
