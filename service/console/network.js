// The network tab: the request controls, the map of the prediction, and the picked node. Every verdict comes from the server.

import { Address } from "./address.js";
import { get, list, url } from "./api.js";
import { Assessment } from "./assessment.js";
import { colourings } from "./colouring.js";
import { detailPanel } from "./detail.js";
import { button, card, field, fill, h, hint, link, newId, refill, select } from "./dom.js";
import { WATCH_MILLISECONDS } from "./file-picker.js";
import { keepInAddress } from "./form-state.js";
import { form } from "./forms.js";
import { datasetName, describeData } from "./labels.js";
import { drawingNote, networkMap } from "./map.js";
import { PLAIN, SENSOR_STATES, sensorBadge } from "./marks.js";
import { errorMessage } from "./messages.js";
import { Items } from "./prediction.js";
import { requestControls } from "./request.js";
import { summary } from "./summary.js";
import { latestOnly, pause, repeat } from "./timing.js";
import { verdictList, worstChecksTable } from "./verdict-list.js";
import { viewControls } from "./view-controls.js";
import { inFormWords } from "./words.js";

const MAX_LISTED = 8;
const MAX_SUGGESTED = 2000;
/** How long typing must pause before the request is sent. */
const PAUSE_MILLISECONDS = 120;

function worstChecksCard(assessment, onCheck) {
  if (!assessment.bySnapshot[0].certified) return null;
  const remark = assessment.hasVerdicts ? " “Undecided” means that neither answer could be proven." : " With no limit, those that may be furthest from the network's median come first.";
  const explanation = hint(inFormWords(assessment.fields.scope ?? "", "predict"), remark);
  return card("Look at these first", worstChecksTable(assessment, MAX_LISTED, onCheck), explanation, assessment.hasVerdicts && verdictList(assessment, onCheck));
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

/** `context.assessment` is the result for the current state of the controls, or null while there is none. `context.question` is their address. */
async function explorer(context, dataset, { signal, address }) {
  const drawing = await get(url`datasets/${dataset.id}/drawing`, signal);
  const items = new Items(drawing, dataset, context.model);
  const status = h("div.summary.from-response", { role: "status" });
  const choices = h("div.from-response");
  const legend = h("div.from-response");
  const below = h("div.from-response");
  const screenReaderText = h("span.unseen", { role: "status" });
  const colourBy = h("select", { onchange: chooseColouring });
  const view = { snapshot: 0, output: null, node: null };
  let viewer = null;
  /** The colouring, the node and the output that the user chose, which are kept across requests. */
  let preferred = address.get("colour");
  let picked = address.get("node") == null ? null : items.nodeOf(items.find(address.get("node")));
  let chosenOutput = null;
  /** The snapshot and the output that the address names. They apply to the first answer only. */
  let opening = new Address(address.hash);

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

  function chooseColouring() {
    preferred = colourBy.value;
    address.update({ colour: preferred });
    paint();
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
    if ("output" in changes) refill(status, () => summary(context.assessment, view.output, pickCheck));
    viewer.show(view);
    paint();
    showNode(view.node);
  }

  function choose(changes) {
    chosenOutput = changes.output ?? chosenOutput;
    updateView(changes);
    if (context.assessment) address.update({ snapshot: context.assessment.isStacked ? view.snapshot : null, output: view.output });
  }

  function remember(node) {
    picked = node;
    address.update({ node: items.name(items.itemOfNode[node]) });
    return node;
  }

  const pick = (node) => showNode(remember(node));
  const pickItem = (item) => pick(items.nodeOf(item));

  function pickCheck({ snapshot, output, item }) {
    choose({ snapshot, output, node: remember(items.nodeOf(item)) });
    detail.element.scrollIntoView({ block: "nearest" });
  }

  function show(assessment) {
    const { snapshot, output, item } = assessment.firstCheckToShow(chosenOutput);
    const named = opening && { snapshot: opening.position("snapshot", assessment.bySnapshot.length), output: opening.position("output", controls.names.length) };
    if (!opening) address.update({ snapshot: null, output: null });
    opening = null;
    context.assessment = assessment;
    viewer = viewControls(assessment, choose);
    fill(choices, viewer.element);
    fill(below, worstChecksCard(assessment, pickCheck));
    results.ariaBusy = "false";
    updateView({ snapshot: named?.snapshot ?? snapshot, output: named?.output ?? output, node: picked ?? items.nodeOf(item) });
  }

  function showFailure(error) {
    fill(status, errorMessage(error, onChange), button("Try again", onChange));
    for (const part of [choices, legend, below]) fill(part);
    detail.show(null);
    results.ariaBusy = "false";
  }

  const sendRequest = latestOnly(async (isLatest) => {
    const isWanted = () => isLatest() && !signal.aborted;
    try {
      await pause(PAUSE_MILLISECONDS);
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

  const controls = await requestControls(context, dataset, items.ids, signal, { onChange, onOutput: (output) => choose({ output }) });
  const map = networkMap(drawing, { onPick: pick, describe });
  const detail = detailPanel(context, dataset, controls.names, signal, { onPick: pick, onCheck: pickCheck, onRanked: map.highlight });
  const tools = h("div.toolbar", field("Colour by", colourBy), legend, finder(items, pickItem));
  const help = hint(drawingNote(drawing, dataset), " Click a node, or focus the map and use the arrow keys.");
  const overview = card(null, h("p.hint.waiting", "Predicting…"), status, choices, map.element, tools, help, screenReaderText);
  const results = h("div.results", h("div.explorer", overview, detail.element), below);
  repeat(signal, WATCH_MILLISECONDS, () => context.assessment && controls.checkFiles().catch(onChange));
  context.question = address;
  keepInAddress(controls.element, address);
  onChange();
  return [controls.element, results];
}

export async function networkTab(context, visit) {
  const { signal, address } = visit;
  if (context.dataset) return explorer(context, context.dataset, visit);
  const fitting = (await list("datasets", signal)).filter((dataset) => dataset.features === context.certificate.input_scale.length);
  const choice = select(fitting.map((dataset) => [dataset.id, `${datasetName(dataset)}: ${describeData(dataset)}`]), address.get("dataset"), { onchange: close });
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
    address.update({ dataset: choice.value });
    fill(content, await explorer(context, await get(url`datasets/${choice.value}`, datasetSignal), { signal: datasetSignal, address }));
  }

  if (fitting.some(({ id }) => id === address.get("dataset"))) await open();
  const choicesOffered = fitting.length ? form("Predict", open, field("Data set", choice)) : link("#/upload", "Upload one", ".button");
  return [card(null, h("p", "This model was imported without a network of its own, so it needs a data set with its features."), choicesOffered), content];
}
