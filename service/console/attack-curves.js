// The result of an attack job (a “stress test” on the page): the certified and the attacked score at each budget.

import { list } from "./api.js";
import { chart } from "./charts.js";
import { hint, notes, table } from "./dom.js";
import { BLUE, GREY, RED } from "./marks.js";
import { count, formatNearest, percent, plural, formatUp } from "./format.js";
import { shortId } from "./labels.js";

/** The stress tests that have finished, newest first. */
export async function finishedAttacks(signal) {
  return (await list("jobs", signal)).filter((job) => job.kind === "attack" && job.result);
}

function metricOf(result) {
  if ("accuracy" in result.clean) {
    return { key: "accuracy", title: "Accuracy", promise: "Proven: at least", proven: (share) => percent(share, -1), found: percent };
  }
  return { key: "rmse", title: "Typical error (RMSE)", promise: "Proven: at most", proven: formatUp, found: formatNearest };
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
  return chart("Proven and attacked score, by size of error", size).show({ traces: [...curveTraces(result), clean], ...curveAxes(result) });
}

/** If there are more than `maxRows` budgets, evenly spaced ones are shown. */
export function curveTable(result, maxRows = Infinity) {
  const { key, promise: certifiedLabel, proven: formatCertified, found: formatAttacked } = metricOf(result);
  const all = rowsOf(result);
  const rows = all.length > maxRows ? Array.from({ length: maxRows }, (_, index) => all[Math.round((index * (all.length - 1)) / (maxRows - 1))]) : all;
  const cells = rows.map((row) => [String(row.epsilon), formatCertified(row[`certified_${key}`]), formatAttacked(row[`attacked_${key}`])]);
  return table("Stress test", [sizeName(result), certifiedLabel, "Attack reached"], [["None", "", formatAttacked(result.clean[key])], ...cells]);
}

export function attackScope(result) {
  const snapshots = result.snapshots ? ` in ${plural(result.snapshots, "snapshot")}` : "";
  const aimed = result.options.target_class == null ? "" : " The attack aimed at one class only.";
  return (
    `On the labels of ${count(result.nodes)} nodes or graphs${snapshots} of ${shortId(result.dataset)}, with errors at ` +
    `${plural(result.attacked_nodes, "node")}.${aimed} Only the marked sizes are proven, not the lines between them.`
  );
}

/** For broken sensors: how far an output moves on average, when it faces its own worst ones. */
function halfWidthTable(result) {
  const cells = rowsOf(result).map((row) => [String(row.epsilon), formatUp(row.certified_half_width), formatNearest(row.attacked_half_width)]);
  return table("How far a prediction moves", ["Broken sensors", "Proven: at most ±", "Attack reached ±"], cells);
}

export const attackCurves = (result) => [curveChart(result, { height: 340 }), curveTable(result), result.options.faulty && halfWidthTable(result), hint(attackScope(result)), notes(result.warnings)];
