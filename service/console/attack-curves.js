// The result of an attack job (a “stress test” on the page): the certified and the attacked score at each budget.

import { list } from "./api.js";
import { chart } from "./charts.js";
import { h, hint, table } from "./dom.js";
import { count, formatNearest, formatUp, percent, plural } from "./format.js";
import { clipped, shortId, unitOf, withUnit } from "./labels.js";
import { BLUE, GREY, RED } from "./marks.js";
import { measuresOf } from "./measures.js";
import { notes } from "./messages.js";

const METHODS = { pgd: "projected gradient descent", apgd: "APGD", smooth: "the smooth attack", best: "every method in turn" };

/** The stress tests, newest first. */
export const listAttacks = async (signal) => (await list("jobs", signal)).filter((job) => job.kind === "attack");

export const finishedAttacks = async (signal) => (await listAttacks(signal)).filter((job) => job.result);

/** A result for each target, since one error over several units would mean nothing. Each has its `target`'s name. */
export function byTarget(result) {
  return result.per_target?.map(({ name, clean, curve }, index) => ({ ...result, clean, curve, target: name ?? `Target ${index + 1}` })) ?? [result];
}

/** An earlier release, or a model with very many targets, gives only the pooled error. */
export const pooledNotice = (model, { result }) => measuresOf(model).length > 1 && !result.per_target && hint("These errors pool all targets, whatever their units.");

export const targetHeading = ({ target }) => target && h("h3", withUnit(target));

function metricOf(result) {
  if ("accuracy" in result.clean) {
    return { key: "accuracy", title: "Accuracy", promise: "Proven: at least", proven: (share) => percent(share, -1), found: percent };
  }
  return { key: "rmse", title: unitOf(result.target) ? `RMSE in ${unitOf(result.target)}` : "Typical error (RMSE)", promise: "Proven: at most", proven: formatUp, found: formatNearest };
}

const rowsOf = (result) => result.curve.toSorted((a, b) => a.epsilon - b.epsilon);
const sizeName = ({ options }) => (options.faulty ? "Broken sensors" : options.norm === "linf" ? "Error on every reading" : "Total error");

export function curveAxes(result) {
  const { key, title } = metricOf(result);
  return { x: { title: sizeName(result), rangemode: "tozero" }, y: { title, tickformat: key === "accuracy" ? ".0%" : "" } };
}

/** With a `name` and a `colour`, both curves are marked as one model's. */
export function curveTraces(result, { name, colour, open } = {}) {
  const { key, promise: certifiedLabel, proven: formatCertified, found: formatAttacked } = metricOf(result);
  const rows = rowsOf(result);
  const curve = (label, field, format, symbol, line) => ({
    name: name ? `${name} · ${label}` : label,
    x: rows.map((row) => row.epsilon),
    y: rows.map((row) => row[field]),
    hovertext: rows.map((row) => `Error ${row.epsilon}. ${label} ${format(row[field])}`),
    mode: "lines+markers",
    marker: { size: 9, symbol: open ? `${symbol}-open` : symbol },
    line,
  });
  const attacked = curve("Attack reached", `attacked_${key}`, formatAttacked, "diamond", { color: colour ?? RED, dash: "dash" });
  if (rows.every((row) => row[`certified_${key}`] == null)) return [attacked];
  const between = name ? {} : { fill: "tonexty", fillcolor: "rgba(0,114,178,0.08)" };
  return [curve(certifiedLabel, `certified_${key}`, formatCertified, "circle", { color: colour ?? BLUE }), { ...attacked, ...between }];
}

export function curveChart(result, size) {
  const ends = [0, rowsOf(result).at(-1).epsilon];
  const clean = { name: "No errors", showlegend: !size.small, x: ends, y: ends.map(() => result.clean[metricOf(result).key]), line: { color: GREY, dash: "dot" } };
  return chart(`Proven and attacked ${result.target ?? "score"}, by size of error`, size).show({ traces: [...curveTraces(result), clean], ...curveAxes(result) });
}

/** If there are more than `maxRows` budgets, evenly spaced ones are shown. */
export function curveTable(result, maxRows = Infinity) {
  const { key, promise: certifiedLabel, proven: formatCertified, found: formatAttacked } = metricOf(result);
  const all = rowsOf(result);
  const rows = all.length > maxRows ? Array.from({ length: maxRows }, (_, index) => all[Math.round((index * (all.length - 1)) / (maxRows - 1))]) : all;
  const cells = rows.map((row) => [String(row.epsilon), formatCertified(row[`certified_${key}`]), formatAttacked(row[`attacked_${key}`])]);
  return table(result.target ? `Stress test of ${result.target}` : "Stress test", [sizeName(result), certifiedLabel, "Attack reached"], [["None", "", formatAttacked(result.clean[key])], ...cells]);
}

function threatText({ faulty, faulty_range: range, norm }) {
  if (!faulty) return norm === "linf" ? "Each reading was off by up to the size, in the certificate's units." : "The errors had the size as their total, in the certificate's units.";
  const isPair = Array.isArray(range) && range.every(Number.isFinite);
  return `Up to ${plural(faulty, "sensor")} broke, and read anything ${isPair ? `from ${range.join(" to ")}` : `in ${clipped(JSON.stringify(range), 80)}`}.`;
}

/** A result that an earlier release stored has no `steps`. */
function methodText({ options: { faulty, method, restarts, seed, target_class: aim }, steps = {} }) {
  if (faulty) return "The attack searched for the most harmful sensors.";
  const runs = Object.entries(steps).map(([name, total]) => `${plural(total, "step")} of ${name}`);
  const settings = [...runs, `${plural(restarts, "run")} for each size`, `seed ${seed}`];
  return `The attack was ${METHODS[method] ?? method}, with ${settings.join(", ")}.${aim == null ? "" : ` It aimed at the class ${clipped(String(aim))} only.`}`;
}

/** How the test was run, with what it takes to run it again. */
export function attackMethod({ id, result }) {
  const snapshots = result.snapshots ? ` in ${plural(result.snapshots, "snapshot")}` : "";
  const scored = `It scored the labels of ${count(result.nodes)} nodes or graphs${snapshots} of ${shortId(result.dataset)}, with errors at ${plural(result.attacked_nodes, "node")}.`;
  const pooled = result.per_target ? " It aimed at all targets together." : "";
  return hint(`${threatText(result.options)} ${methodText(result)}${pooled} ${scored} Only the marked sizes are proven, not the lines between them. Job `, h("code", id), ".");
}

/** For broken sensors: how far an output moves on average, when it faces its own worst ones. */
function halfWidthTable(result) {
  const cells = rowsOf(result).map((row) => [String(row.epsilon), formatUp(row.certified_half_width), formatNearest(row.attacked_half_width)]);
  return table("How far a prediction moves", ["Broken sensors", "Proven: at most ±", "Attack reached ±"], cells);
}

export function attackCurves(job) {
  const { result } = job;
  const curves = byTarget(result).map((part) => [targetHeading(part), curveChart(part, { height: result.per_target ? 260 : 340 }), curveTable(part)]);
  return [curves, result.options.faulty && !result.per_target && halfWidthTable(result), attackMethod(job), notes(result.warnings, "attack")];
}
