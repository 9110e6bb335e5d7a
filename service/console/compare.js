// Two models side by side, with a warning wherever their figures do not compare.

import { url } from "./api.js";
import { byTarget, curveAxes, curveTable, curveTraces, finishedAttacks, targetHeading } from "./attack-curves.js";
import { chart } from "./charts.js";
import { card, field, fill, h, heading, hint, link, select, table } from "./dom.js";
import { formatDown } from "./format.js";
import { clipped, formatTime, isPowerFlow, modelName, taskName } from "./labels.js";
import { datasetLink, modelLink, modelPath, modelReference } from "./links.js";
import { BLUE, RED } from "./marks.js";
import { bestBaseline, boundText, measuresOf } from "./measures.js";
import { errorMessage, notes } from "./messages.js";
import { findVersion, listVersions, loadModelContext } from "./model-context.js";
import { latestOnly } from "./timing.js";

const FIRST_ROWS = [
  ["Predicts", ({ model }) => taskName(model)],
  ["Data set", ({ dataset }) => (dataset ? datasetLink(dataset) : "None")],
  ["Proven bound (lower is steadier)", ({ certificate }) => h("strong", boundText(certificate.lipschitz_bound))],
  ["Factor that a search reached", ({ certificate }) => formatDown(certificate.attained)],
];

/** Two rows for each measure that either model has. */
function scoreRows(pair) {
  const titles = new Set(pair.flatMap(({ model }) => measuresOf(model).slice(0, 6).map(({ title }) => title)));
  const cell = (title, text) => ({ model }) => {
    const measure = measuresOf(model).find((one) => one.title === title);
    return measure ? text(model, measure) : "–";
  };
  return [...titles].flatMap((title) => [
    [`${title} on test data`, cell(title, (model, { text }) => [h("strong", text(model.metrics.test)), model.imported && ", as claimed"])],
    ["Best simple alternative", cell(title, (model, measure) => measure.text(bestBaseline(model, measure)?.metrics))],
  ]);
}

/** The options in which two stress tests must agree. */
const SETTING = ["norm", "faulty_range", "nodes", "attacked_nodes", "snapshots", "target_class"];

function same([left, right], part) {
  return JSON.stringify(part(left)) === JSON.stringify(part(right));
}

const sameUnits = (pair) => same(pair, ({ certificate }) => certificate.input_scale);

function comparisonWarnings(pair) {
  const target = ({ model: { dataset, options } }) => [dataset, options.task, options.horizon, options.target];
  const split = ({ model, dataset }) => (dataset?.snapshots > 1 ? null : model.options.seed);
  return [
    !same(pair, target) && "These models differ in their data or in what they predict, so their scores do not compare.",
    same(pair, target) && !same(pair, split) && "Their seeds differ, so they may have been tested on different nodes.",
    !(sameUnits(pair) && same(pair, ({ certificate }) => [[...new Set(certificate.output_scale)], certificate.trusted_features])) &&
      "Their bounds are in different units or cover different readings, so they do not compare.",
  ].filter(Boolean);
}

function attacks(pair, jobs) {
  const resultsByModel = pair.map(({ model }) => jobs.map((job) => job.result).filter((result) => result.model === model.id));
  const setting = ({ options, dataset, nodes, clean, per_target: targets }) => [dataset, nodes, Object.keys(clean), targets?.map(({ name }) => name), SETTING.map((name) => options[name])];
  const results = resultsByModel[0].flatMap((left) => resultsByModel[1].map((right) => [left, right])).find((both) => same(both, setting));
  if (pair.some(({ model }) => isPowerFlow(model))) return hint("A power-flow model has no stress test. Check its contingencies instead.");
  if (!results || !sameUnits(pair)) {
    const links = pair.map(({ model }) => link(modelPath(model, "attack"), `Test ${modelName(model)}`, ".button"));
    return [hint("To see their curves together, run the same stress test on both. They must measure errors in the same units."), h("div.actions", links)];
  }
  const names = pair.map(({ model }) => clipped(modelName(model), 24));
  const [left, right] = results.map(byTarget);
  const curves = left.map((part, target) => curvesOfBoth([part, right[target]], names));
  return [curves, hint("Only the marked sizes are proven, not the lines between them.")];
}

function curvesOfBoth(results, names) {
  const traces = results.flatMap((result, index) => curveTraces(result, { name: names[index], colour: [BLUE, RED][index], open: index }));
  return [
    targetHeading(results[0]),
    chart("Proven and attacked scores of both models", { height: 360 }).show({ traces, ...curveAxes(results[0]) }),
    results.map((result, index) => [h("h3", names[index]), curveTable(result)]),
  ];
}

function comparison(pair, jobs) {
  const head = ["Model", ...pair.map(({ model }) => modelLink(model))];
  const differing = Object.keys(pair[0].model.options).filter((name) => !same(pair, ({ model }) => model.options[name]));
  const options = differing.map((name) => [h("code", name), ...pair.map(({ model }) => clipped(String(model.options[name] ?? "–")))]);
  const rows = [...FIRST_ROWS, ...scoreRows(pair), ["Made", ({ model }) => formatTime(model.created)]].map(([name, cell]) => [name, ...pair.map(cell)]);
  const tables = h("div.even", table("Comparison", head, rows), options.length > 0 && [h("h3", "Options that differ"), table("Options that differ", null, options)]);
  return h("div.columns", card("Side by side", notes(comparisonWarnings(pair)), tables), card("Under attack", attacks(pair, jobs)));
}

function missing(id) {
  throw new Error(`There is no model “${id}”. Open Compare again, and pick two from the list.`);
}

export async function comparePage({ signal, address }, first, second) {
  const [models, jobs] = await Promise.all([listVersions(signal), finishedAttacks(signal)]);
  const title = heading("Compare two models", "A lower bound gives narrower proven ranges. See what it costs in accuracy.");
  if (models.length < 2) return [title, card(null, h("p", "This takes two models."), link("#/", "Pick a data set to train on", ".button"))];
  const named = (id) => id && (findVersion(models, id) ?? missing(id));
  const sibling = (of) => models.find((model) => model !== of && model.dataset === of.dataset);
  const left = named(first) || models.find(sibling) || models[0];
  const right = named(second) || sibling(left) || models.find((model) => model !== left);
  const content = h("div");

  const show = latestOnly(async (isLatest) => {
    const ids = choices.map((choice) => choice.value);
    try {
      const pair = await Promise.all(ids.map((id) => loadModelContext(id, signal)));
      if (!isLatest()) return;
      address.path = url`#/compare/${ids[0]}/${ids[1]}`;
      address.update({});
      fill(content, comparison(pair, jobs));
    } catch (error) {
      if (isLatest()) fill(content, errorMessage(error, onChange));
    }
  });

  function onChange() {
    fill(content, hint("Loading…"));
    show();
  }

  const choices = [left, right].map((chosen) => select(models.map((model) => [modelReference(model), modelName(model)]), modelReference(chosen), { onchange: onChange }));
  await show();
  return [title, card(null, h("div.columns", field("First model", choices[0]), field("Second model", choices[1]))), content];
}
