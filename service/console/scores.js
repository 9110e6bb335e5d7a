// How good a model is: against the baselines, and against the other bounds that were tried.

import { chart } from "./charts.js";
import { card, facts, h, hint, disclosure, notes, table } from "./dom.js";
import { BLUE, GREEN, GREY, INK } from "./marks.js";
import { formatNearest, percent, formatUp } from "./format.js";
import { clipped, isPowerFlow, score, scoreName } from "./labels.js";

export const BASELINES = { persistence: "Repeat the last value", node_mean: "Always the usual value", ridge: "Linear fit (ridge)", linear_path: "The linear path alone", dc_power_flow: "DC power flow" };

const comparableScore = (model, metrics) => (model.classes ? metrics?.accuracy : -(metrics?.rmse ?? NaN));

export function bestBaseline(model) {
  const scored = Object.entries(model.baselines).filter(([, parts]) => Number.isFinite(comparableScore(model, parts.test)));
  const [name, parts] = scored.sort(([, a], [, b]) => comparableScore(model, b.test) - comparableScore(model, a.test))[0] ?? [];
  return name && { name: BASELINES[name] ?? name, metrics: parts.test };
}

export const boundText = (bound) => (bound == null ? "No certificate" : `× ${formatUp(bound)}`);

export function headline(model) {
  const baseline = bestBaseline(model);
  const test = model.metrics.test;
  const figures = [
    ["Proven bound", boundText(model.lipschitz_bound)],
    [`${scoreName(model)} on test data`, test && score(model, test)],
    [`Best simple alternative: ${baseline?.name.toLowerCase()}`, baseline && score(model, baseline.metrics)],
  ];
  const beaten = baseline && comparableScore(model, baseline.metrics) >= comparableScore(model, test);
  return [facts(figures, "tiles"), beaten && h("p.note", "A simple alternative does at least as well as this model on the test data.")];
}

/** In regression there is also a column for each of the first `outputs` outputs. */
export function scoreTable(model, outputs) {
  const { test } = model.metrics;
  if (!test) return hint("There is no test score: no labelled data was held out for one.");
  const perOutput = test.per_output?.length > 1 ? test.per_output.slice(0, outputs) : [];
  const names = perOutput.map(({ name }, index) => clipped(name ?? `${model.options.window ? "Step" : "Output"} ${index + 1}`, 16));
  const row = (name, metrics) => [name, score(model, metrics), ...perOutput.map((_, index) => formatNearest(metrics?.per_output?.[index]?.rmse))];
  const baselineRows = Object.entries(model.baselines).map(([name, parts]) => row(BASELINES[name] ?? name, parts.test));
  return [
    table("Scores on test data", ["On test data", model.classes ? "Accuracy" : "RMSE", ...names], [row(h("strong", "This model"), test), ...baselineRows]),
    hint(
      model.classes ? "Higher is better. " : "RMSE is the typical error, in the data's own units. Lower is better. ",
      model.imported ? "These are the imported file's own claims." : "These are measured, not proven.",
    ),
  ];
}

function sweep(model) {
  const name = model.classes ? "Accuracy, held-out data" : "Held-out error, in deviations";
  const shown = (row) => (model.classes ? percent(row.validation_score) : formatNearest(row.validation_score));
  const points = (rows) => ({
    x: rows.map((row) => row.lipschitz_bound),
    y: rows.map((row) => row.validation_score),
    hovertext: rows.map((row) => `Limit ${row.lipschitz_bound}: ${shown(row)}`),
  });
  const limited = model.sweep.filter((row) => row.lipschitz_bound != null).sort((a, b) => a.lipschitz_bound - b.lipschitz_bound);
  const limits = [...new Set(limited.map((row) => row.lipschitz_bound))];
  const kinds = [...new Set(limited.map((row) => row.weights))];
  const traces = kinds.map((kind, index) => ({
    name: kinds.length > 1 ? `${kind} weights` : "With a limit",
    ...points(limited.filter((row) => row.weights === kind)),
    mode: "lines+markers",
    marker: { size: 8, symbol: index ? "square" : "circle" },
    line: { color: index ? GREEN : BLUE },
  }));
  const unconstrained = model.sweep[0];
  const kept = model.sweep.find((row) => row.chosen);
  const span = [limits[0] / 1.3, limits.at(-1) * 1.3];
  traces.push({ name: "No limit", x: span, y: span.map(() => unconstrained.validation_score), line: { color: GREY, dash: "dash" } });
  if (kept.lipschitz_bound != null) {
    traces.push({ name: "Kept", ...points([kept]), mode: "markers", marker: { size: 18, symbol: "circle-open", color: INK, line: { width: 2 } } });
  }
  const x = { title: "Limit on the bound (lower is steadier)", type: "log", dtick: "D2", minorloglabels: "complete" };
  const rows = model.sweep.map((row) => [String(row.lipschitz_bound ?? "None"), row.weights, shown(row), row.chosen ? "Kept" : ""]);
  return [
    hint(
      "Several limits were tried. Of the models that lost little accuracy, the one with the best guarantees was kept",
      kept.lipschitz_bound == null ? ": the one with no limit, whose bound is still proven." : ".",
    ),
    limited.length > 0 && chart("Accuracy against bound").show({ traces, x, y: { title: name, tickformat: model.classes ? ".1%" : "" } }),
    disclosure("As a table", table("Models tried", ["Limit", "Weights", name, "Choice"], rows)),
  ];
}

export function accuracyTab({ model }) {
  const parts = Object.entries({ train: "Training", validation: "Held out, to choose the model", test: "Test" });
  const options = Object.entries(model.options).filter(([, value]) => value != null);
  return h(
    "div.columns",
    card(
      "Against simple alternatives",
      headline(model),
      scoreTable(model, 12),
      notes(model.warnings),
      disclosure("On each part of the data", table("Scores by part", ["Data", scoreName(model)], parts.map(([part, name]) => [name, score(model, model.metrics[part])]))),
      disclosure("Options as used", facts(options.map(([name, value]) => [h("code", name), JSON.stringify(value)]))),
    ),
    card("Accuracy against bound", model.sweep.length ? sweep(model) : hint(isPowerFlow(model) ? "The grid's equations set most of this model's bound, so no other was tried. Its test data has outages that it was not trained on." : "No other bound was tried for this model. Train with “Choose for me” to see what each bound costs in accuracy.")),
  );
}
