// The figures that a model is scored by. Targets may differ in their units, so each has a figure of its own.

import { formatNearest, formatUp, percent } from "./format.js";
import { clipped, unitOf } from "./labels.js";

export const BASELINES = { persistence: "Repeat the last value", node_mean: "Always the usual value", ridge: "Linear fit (ridge)", linear_path: "The linear path alone", dc_power_flow: "DC power flow" };

const MAX_LISTED = 3;
const ACCURACY = { title: "Accuracy", value: (metrics) => metrics?.accuracy, text: (metrics) => percent(metrics?.accuracy), sign: -1 };

function rmseOf(name, part) {
  const value = (metrics) => part(metrics)?.rmse;
  const text = (metrics) => [formatNearest(value(metrics)), value(metrics) != null && unitOf(name)].filter(Boolean).join(" ");
  return { name, title: name ? `RMSE of ${clipped(name, 24)}` : "Typical error (RMSE)", value, text, sign: 1 };
}

/** Each has a `title`, `value(metrics)`, `text(metrics)` with its unit, and the `sign` that makes lower better. */
export function measuresOf(model) {
  if (model.classes) return [ACCURACY];
  const outputs = model.options.window ? [] : (Object.values(model.metrics).find(Boolean)?.per_output ?? []);
  if (outputs.length < 2) return [rmseOf(outputs[0]?.name, (metrics) => metrics)];
  return outputs.map(({ name }, index) => rmseOf(name ?? `target ${index + 1}`, (metrics) => metrics?.per_output?.[index]));
}

/** The baseline that does best on the test data by this measure, as its `name` and `metrics`. */
export function bestBaseline(model, { value, sign }) {
  const scored = Object.entries(model.baselines).filter(([, parts]) => Number.isFinite(value(parts.test)));
  const [name, parts] = scored.sort(([, a], [, b]) => sign * (value(a.test) - value(b.test)))[0] ?? [];
  return name && { name: BASELINES[name] ?? name, metrics: parts.test };
}

/** For a list of models. */
export function testScore(model) {
  const { test } = model.metrics;
  if (!test) return "–";
  const measures = measuresOf(model);
  const figures = measures.slice(0, MAX_LISTED).map(({ name, text }) => (measures.length > 1 && !unitOf(name) ? `${text(test)} (${clipped(name, 16)})` : text(test)));
  return `${figures.join(", ")}${measures.length > MAX_LISTED ? ", …" : ""} ${model.classes ? "right" : "RMSE"}${model.imported ? " (claimed)" : ""}`;
}

export const boundText = (bound) => (bound == null ? "No certificate" : `× ${formatUp(bound)}`);
