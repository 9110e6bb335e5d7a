// How good a model is: against the baselines, and against the other bounds that were tried.

import { chart } from "./charts.js";
import { card, disclosure, facts, h, hint, table } from "./dom.js";
import { formatNearest, percent } from "./format.js";
import { clipped, isPowerFlow } from "./labels.js";
import { BLUE, GREEN, GREY, INK } from "./marks.js";
import { BASELINES, bestBaseline, boundText, measuresOf } from "./measures.js";
import { notes } from "./messages.js";

const MAX_HEADLINED = 3;

export function headline(model) {
  const { test } = model.metrics;
  const measures = test ? measuresOf(model) : [];
  const rivals = measures.map((measure) => bestBaseline(model, measure));
  const figures = measures.slice(0, MAX_HEADLINED).flatMap(({ name, title, text }, index) => [
    [`${title} on test data`, text(test)],
    [`Best simple alternative${measures.length > 1 ? ` for ${clipped(name, 24)}` : ""}: ${rivals[index]?.name.replace(/^[A-Z](?=[a-z])/, (capital) => capital.toLowerCase())}`, rivals[index] && text(rivals[index].metrics)],
  ]);
  const beaten = measures.filter(({ value, sign }, index) => rivals[index] && sign * (value(rivals[index].metrics) - value(test)) <= 0);
  const where = measures.length > 1 ? `, for ${clipped(beaten.map(({ name }) => name).join(", "), 80)}` : "";
  return [
    facts([["Proven bound", boundText(model.lipschitz_bound)], ...figures], "tiles"),
    beaten.length > 0 && h("p.note", `A simple alternative does at least as well as this model on the test data${where}.`),
  ];
}

/** It has a column for each of the first `outputs` targets, or steps of a forecast. */
export function scoreTable(model, outputs) {
  const { test } = model.metrics;
  if (!test) return hint("There is no test score: no labelled data was held out for one.");
  const measures = measuresOf(model);
  const steps = model.options.window && test.per_output?.length > 1 ? test.per_output.slice(0, outputs) : [];
  const columns = [
    ...measures.slice(0, outputs),
    ...steps.map(({ name }, index) => ({ title: clipped(name ?? `Step ${index + 1}`, 16), text: (metrics) => formatNearest(metrics?.per_output?.[index]?.rmse) })),
  ];
  const row = (name, metrics) => [name, ...columns.map(({ text }) => text(metrics))];
  const baselineRows = Object.entries(model.baselines).map(([name, parts]) => row(BASELINES[name] ?? name, parts.test));
  return [
    table("Scores on test data", ["On test data", ...columns.map(({ title }) => title)], [row(h("strong", "This model"), test), ...baselineRows]),
    hint(
      model.classes ? "Higher is better. " : "RMSE is the typical error, in the data's own units. Lower is better. ",
      measures.length > outputs && `These are the first ${outputs} of ${measures.length} targets. `,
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
  const measures = measuresOf(model).slice(0, 12);
  const options = Object.entries(model.options).filter(([, value]) => value != null);
  return h(
    "div.columns",
    card(
      "Against simple alternatives",
      headline(model),
      scoreTable(model, 12),
      notes(model.warnings, "train"),
      disclosure("On each part of the data", table("Scores by part", ["Data", ...measures.map(({ title }) => title)], parts.map(([part, name]) => [name, ...measures.map(({ text }) => text(model.metrics[part]))]))),
      disclosure("Options as used", facts(options.map(([name, value]) => [h("code", name), JSON.stringify(value)]))),
    ),
    card("Accuracy against bound", model.sweep.length ? sweep(model) : hint(isPowerFlow(model) ? "The grid's equations set most of this model's bound, so no other was tried. Its test data has outages that it was not trained on." : "No other bound was tried for this model. Train with “Choose for me” to see what each bound costs in accuracy.")),
  );
}
