// The network tab: a question, the map of its answer, and the picked node. Every verdict comes from the server.

import { Answer, Items } from "./answer.js";
import { at, get, list } from "./api.js";
import { colourings, verdictCounts } from "./colouring.js";
import { detailPanel } from "./detail.js";
import { button, card, field, fill, form, h, hint, latestOnly, link, newId, notes, problem, select, table } from "./dom.js";
import { drawingNote, networkMap } from "./map.js";
import { PLAIN, verdictTag } from "./marks.js";
import { questionControls } from "./question.js";
import { describeData, short } from "./words.js";

const [MOST_LISTED, MOST_SUGGESTED] = [8, 2000];

function summary(answer, output, names) {
  const { words, limits } = answer.question;
  if (!words) return null;
  const condition = `If ${words}`;
  if (!answer.judges(output)) return h("p", `${condition}, each prediction stays in its proven range. `, h("strong", "Enter a limit to get verdicts."));
  if (output == null) return [h("p", `${condition}, does the predicted class stay the same?`), verdictCounts(answer, output)];
  const [least, most] = [limits.min[output], limits.max[output]];
  const goal = [least != null && `at least ${least}`, most != null && `at most ${most}`].filter(Boolean).join(" and ");
  return [h("p", `${condition}, is the prediction${names.length > 1 ? ` for ${names[output]}` : ""} ${goal}?`), verdictCounts(answer, output)];
}

/** The range of a missing reading is always sent, in case one is missing, so the warning that none was is left out. */
function remarks({ fields, question }) {
  const warnings = fields.warnings.filter((text) => !text.startsWith("faulty_range covers nothing"));
  return warnings.map((text) => (text.includes("missing reading(s) enter") ? `${text} ${question.missing}` : text));
}

function concerns(answer, output, order, pickItem) {
  const columns = [
    ["Predicted", (item) => answer.predicted(item, output)],
    output == null && answer.certified && ["Proven radius", (item) => answer.radius(item)],
    output != null && answer.fields.lower && ["Proven range", (item) => answer.range(item, output)],
    answer.judges(output) && ["Verdict", (item) => verdictTag(answer.verdict(item, output))],
  ].filter(Boolean);
  const row = (item) => [button(answer.items.name(item), () => pickItem(item), ".quiet"), ...columns.map(([, cell]) => cell(item))];
  const head = [answer.items.areGraphs ? "Graph" : "Node", ...columns.map(([title]) => title)];
  const undecided = answer.judges(output) && " “Undecided” means that neither answer could be proven.";
  return answer.certified && card("Look at these first", table("Look at these first", head, order.slice(0, MOST_LISTED).map(row)), hint(answer.fields.scope, undecided));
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

async function explorer(subject, dataset, signal) {
  const drawing = await get(at`datasets/${dataset.id}/drawing`, signal);
  const items = new Items(drawing, dataset, subject.model);
  const [status, legend, below, spoken] = [h("div.summary", { role: "status" }), h("div"), h("div"), h("span.unseen", { role: "status" })];
  const colourBy = h("select", { onchange: () => paint((preferred = colourBy.value)) });
  let [answer, picked, preferred] = [null, null, null];

  function pick(node) {
    picked = node;
    map.highlight(node);
    if (answer) fill(spoken, answer.describe(items.ofNode[node], controls.output()));
    if (answer) detail.show({ answer, node, output: controls.output() });
  }

  const pickItem = (item) => pick(items.ofNode.indexOf(item));

  function paint() {
    const ways = answer ? colourings(answer, controls.output()) : [];
    const [name, , make] = ways.find(([way]) => way === preferred) ?? ways[0] ?? [];
    const { marks, legend: key } = make?.() ?? {};
    fill(colourBy, ways.map(([value, title]) => h("option", { value, selected: value === name }, title)));
    fill(legend, key);
    map.colour(items.ofNode.map((item) => marks?.[item] ?? PLAIN));
  }

  function show() {
    paint();
    if (!answer) return;
    const output = controls.output();
    const order = answer.byConcern(output);
    fill(status, summary(answer, output, controls.names));
    fill(below, notes(remarks(answer)), concerns(answer, output, order, pickItem));
    pick(picked ?? items.ofNode.indexOf(order[0]));
  }

  // While the slider moves, each answer is shown with its own question in words, and dimmed until it is the latest.
  const ask = latestOnly(async (isLatest) => {
    try {
      const question = controls.read();
      controls.showTitle(await question.title());
      answer = await Answer.to(question, items);
    } catch (error) {
      answer = null;
      fill(status, problem(error));
      fill(below);
      detail.show(null);
    }
    if (signal.aborted) return;
    show();
    if (isLatest()) results.ariaBusy = "false";
  });

  function onChange() {
    results.ariaBusy = "true";
    ask();
  }

  const controls = questionControls(subject, dataset, signal, { onChange, onOutput: show });
  const describe = (node) => answer?.describe(items.ofNode[node], controls.output()) ?? items.name(items.ofNode[node]);
  const map = networkMap(drawing, { onPick: pick, describe });
  const detail = detailPanel(subject, dataset, controls.names, signal, { onPick: pick, onRanked: map.highlight });
  const tools = h("div.toolbar", field("Colour by", colourBy), legend, finder(items, pickItem));
  const overview = card(null, status, map.element, tools, hint(drawingNote(drawing, dataset), " Click a node, or focus the map and use the arrow keys."), spoken);
  const results = h("div.results", h("div.explorer", overview, detail.element), below);
  fill(status, hint("Predicting…"));
  paint();
  onChange();
  return [controls.element, results];
}

export async function networkTab(subject, signal) {
  if (subject.dataset) return explorer(subject, subject.dataset, signal);
  const fitting = (await list("datasets", signal)).filter((dataset) => dataset.features === subject.certificate.input_scale.length);
  const [choice, content] = [select(fitting.map((dataset) => [dataset.id, `${short(dataset.id)}: ${describeData(dataset)}`])), h("div")];
  const open = async () => fill(content, await explorer(subject, await get(at`datasets/${choice.value}`, signal), signal));
  const ways = fitting.length ? form("Predict", open, field("Data set", choice)) : link("#/upload", "Upload one", ".button");
  return [card(null, h("p", "This model was imported without a network of its own, so it needs a data set with its features."), ways), content];
}
