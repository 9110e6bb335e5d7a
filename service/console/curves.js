// The result of a stress test: the proven curve and the attacked one. The truth lies between them.

import { list } from "./api.js";
import { chart } from "./charts.js";
import { hint, notes, table } from "./dom.js";
import { BLUE, GREY, RED } from "./marks.js";
import { count, near, percent, plural, up } from "./numbers.js";
import { short } from "./words.js";

/** The stress tests that have finished, newest first. */
export async function finishedAttacks(signal) {
  return (await list("jobs", signal)).filter((job) => job.kind === "attack" && job.result);
}

function sides(result) {
  if ("accuracy" in result.clean) {
    return { key: "accuracy", title: "Accuracy", promise: "Proven: at least", proven: (share) => percent(share, -1), found: percent };
  }
  return { key: "rmse", title: "Typical error (RMSE)", promise: "Proven: at most", proven: up, found: near };
}

const rowsOf = (result) => result.curve.toSorted((one, other) => one.epsilon - other.epsilon);
const sizeName = (result) => (result.options.norm === "linf" ? "Error on every reading" : "Total error");

export function curveAxes(result) {
  const { key, title } = sides(result);
  return { x: { title: sizeName(result), rangemode: "tozero" }, y: { title, tickformat: key === "accuracy" ? ".0%" : "" } };
}

/** With a `name` and a `colour`, both curves are marked as one model's. */
export function curveTraces(result, { name, colour, open } = {}) {
  const [{ key, promise, proven, found }, rows] = [sides(result), rowsOf(result)];
  const curve = (label, field, spell, symbol, line) => ({
    name: name ? `${name} · ${label}` : label,
    x: rows.map((row) => row.epsilon),
    y: rows.map((row) => row[field]),
    hovertext: rows.map((row) => `Error ${row.epsilon}. ${label} ${spell(row[field])}`),
    mode: "lines+markers",
    marker: { size: 9, symbol: open ? `${symbol}-open` : symbol },
    line,
  });
  const attacked = curve("Attack reached", `attacked_${key}`, found, "diamond", { color: colour ?? RED, dash: "dash" });
  if (rows.every((row) => row[`certified_${key}`] == null)) return [attacked];
  const between = name ? {} : { fill: "tonexty", fillcolor: "rgba(0,114,178,0.08)" };
  return [curve(promise, `certified_${key}`, proven, "circle", { color: colour ?? BLUE }), { ...attacked, ...between }];
}

export function curveChart(result, size) {
  const ends = [0, rowsOf(result).at(-1).epsilon];
  const clean = { name: "No errors", showlegend: !size.small, x: ends, y: ends.map(() => result.clean[sides(result).key]), line: { color: GREY, dash: "dot" } };
  return chart("Proven and attacked score, by size of error", size).show({ traces: [...curveTraces(result), clean], ...curveAxes(result) });
}

/** With more than `most` sizes, an even choice of them. */
export function curveTable(result, most = Infinity) {
  const [{ key, promise, proven, found }, all] = [sides(result), rowsOf(result)];
  const rows = all.length > most ? Array.from({ length: most }, (_, place) => all[Math.round((place * (all.length - 1)) / (most - 1))]) : all;
  const cells = rows.map((row) => [String(row.epsilon), proven(row[`certified_${key}`]), found(row[`attacked_${key}`])]);
  return table("Stress test", [sizeName(result), promise, "Attack reached"], [["None", "", found(result.clean[key])], ...cells]);
}

export function attackScope(result) {
  const snapshots = result.snapshots ? ` in ${plural(result.snapshots, "snapshot")}` : "";
  const aimed = result.options.target_class == null ? "" : " The attack aimed at one class only.";
  return (
    `On the labels of ${count(result.nodes)} nodes or graphs${snapshots} of ${short(result.dataset)}, with errors at ` +
    `${plural(result.attacked_nodes, "node")}.${aimed} Only the marked sizes are proven, not the lines between them.`
  );
}

export const attackCurves = (result) => [curveChart(result, { height: 340 }), curveTable(result), hint(attackScope(result)), notes(result.warnings)];
