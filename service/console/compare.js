// Two models side by side, with a warning wherever their figures do not compare.

import { url, list } from "./api.js";
import { chart } from "./charts.js";
import { curveAxes, curveTable, curveTraces, finishedAttacks } from "./attack-curves.js";
import { card, field, fill, h, heading, hint, latestOnly, link, notes, errorMessage, select, table } from "./dom.js";
import { BLUE, RED } from "./marks.js";
import { formatDown } from "./format.js";
import { bestBaseline, boundText } from "./scores.js";
import { loadModelContext } from "./model-context.js";
import { clipped, modelName, formatTime, score, scoreName, shortId, taskName } from "./labels.js";

const ROWS = [
  ["Predicts", ({ model }) => taskName(model)],
  ["Data set", ({ model }) => (model.dataset ? link(url`#/data/${model.dataset}`, shortId(model.dataset)) : "None")],
  ["Proven bound (lower is steadier)", ({ certificate }) => h("strong", boundText(certificate.lipschitz_bound))],
  ["Factor that a search reached", ({ certificate }) => formatDown(certificate.attained)],
  ["On test data", ({ model }) => [h("strong", score(model, model.metrics.test)), ` ${scoreName(model)}${model.imported ? ", as claimed" : ""}`]],
  ["Best simple alternative", ({ model }) => score(model, bestBaseline(model)?.metrics)],
  ["Made", ({ model }) => formatTime(model.created)],
];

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
  const setting = ({ options, dataset, nodes, clean }) => [dataset, nodes, Object.keys(clean), SETTING.map((name) => options[name])];
  const results = resultsByModel[0].flatMap((left) => resultsByModel[1].map((right) => [left, right])).find((both) => same(both, setting));
  if (!results || !sameUnits(pair)) {
    const links = pair.map(({ model }) => link(url`#/models/${model.id}/attack`, `Test ${modelName(model)}`, ".button"));
    return [hint("To see their curves together, run the same stress test on both. They must measure errors in the same units."), h("div.actions", links)];
  }
  const names = pair.map(({ model }) => clipped(modelName(model), 24));
  const traces = results.flatMap((result, index) => curveTraces(result, { name: names[index], colour: [BLUE, RED][index], open: index }));
  return [
    chart("Proven and attacked scores of both models", { height: 360 }).show({ traces, ...curveAxes(results[0]) }),
    hint("Only the marked sizes are proven, not the lines between them."),
    results.map((result, index) => [h("h3", names[index]), curveTable(result)]),
  ];
}

function comparison(pair, jobs) {
  const head = ["Model", ...pair.map(({ model }) => link(url`#/models/${model.id}`, modelName(model)))];
  const differing = Object.keys(pair[0].model.options).filter((name) => !same(pair, ({ model }) => model.options[name]));
  const options = differing.map((name) => [h("code", name), ...pair.map(({ model }) => clipped(String(model.options[name] ?? "–")))]);
  const rows = ROWS.map(([name, cell]) => [name, ...pair.map(cell)]);
  const tables = h("div.even", table("Comparison", head, rows), options.length > 0 && [h("h3", "Options that differ"), table("Options that differ", null, options)]);
  return h("div.columns", card("Side by side", notes(comparisonWarnings(pair)), tables), card("Under attack", attacks(pair, jobs)));
}

function missing(id) {
  throw new Error(`There is no model “${id}”. Open Compare again, and pick two from the list.`);
}

export async function comparePage(signal, first, second) {
  const [models, jobs] = await Promise.all([list("models", signal), finishedAttacks(signal)]);
  const title = heading("Compare two models", "A lower bound gives narrower proven ranges. See what it costs in accuracy.");
  if (models.length < 2) return [title, card(null, h("p", "This takes two models."), link("#/", "Pick a data set to train on", ".button"))];
  const named = (id) => id && (models.find((model) => model.id === id) ?? missing(id));
  const sibling = (of) => models.find((model) => model !== of && model.dataset === of.dataset);
  const left = named(first) || models.find(sibling) || models[0];
  const right = named(second) || sibling(left) || models.find((model) => model !== left);
  const content = h("div");

  const show = latestOnly(async (isLatest) => {
    const ids = choices.map((choice) => choice.value);
    try {
      const pair = await Promise.all(ids.map((id) => loadModelContext(id, signal)));
      if (!isLatest()) return;
      history.replaceState(null, "", url`#/compare/${ids[0]}/${ids[1]}`);
      fill(content, comparison(pair, jobs));
    } catch (error) {
      if (isLatest()) fill(content, errorMessage(error));
    }
  });

  function onchange() {
    fill(content, hint("Loading…"));
    show();
  }

  const choices = [left, right].map(({ id }) => select(models.map((model) => [model.id, modelName(model)]), id, { onchange }));
  await show();
  return [title, card(null, h("div.columns", field("First model", choices[0]), field("Second model", choices[1]))), content];
}
