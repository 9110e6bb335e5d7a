// Display names for models, tasks, times and scores.

import { formatNearest, percent, plural } from "./format.js";

const TASKS = {
  forecast: "Forecast",
  node_classification: "A class for each node",
  node_regression: "Numbers for each node",
  graph_classification: "A class for each graph",
  graph_regression: "Numbers for each graph",
  power_flow: "Power flow",
};

export const GRID_COLUMNS = { feature_names: ["p_mw", "q_mvar", "vm_setpoint_pu", "is_pq", "is_pv", "is_slack"], target_names: ["vm_pu", "va_degree"] };
export const JOB_NAMES = { evaluate: "Back-test", attack: "Stress test", contingencies: "Contingencies" };

export const shortId = (id) => id.slice(0, 10);
export const modelName = (model) => (model.name ? `${model.name}:${model.version}` : shortId(model.id ?? model.model));
export const taskName = (model) => TASKS[model.options.task];
export const formatTime = (iso) => new Date(iso).toLocaleString("en-GB", { dateStyle: "medium", timeStyle: "short" });
/** A time of the user's data, which stays in its own zone. */
export const dataTime = (iso) => iso.replace("T", " ").replace(/( \d\d:\d\d):00(?![.\d])/, "$1");
export const clipped = (text, maxLength = 40) => (text.length > maxLength ? `${text.slice(0, maxLength - 1)}…` : text);
export const featureName = (dataset, column) => dataset.feature_names?.[column] ?? `Reading ${column + 1}`;

export const outageName = (outages) => (outages.length ? clipped(outages.map((id) => (/^\d+$/.test(id) ? `Branch ${id}` : id)).join(" + "), 60) : "Intact grid");
export const isPowerFlow = (model) => model.options.task === "power_flow";

export function describeData(dataset) {
  const graphs = dataset.graphs > 1 ? `${plural(dataset.graphs, "graph")}, ` : "";
  const rest = dataset.snapshots > 1 ? plural(dataset.snapshots, "snapshot") : plural(dataset.features, "feature");
  return `${graphs}${plural(dataset.nodes, "node")}, ${rest}`;
}

export function duration(seconds) {
  const [size, unit] = [[86400, "d"], [3600, "h"], [60, "min"]].find(([size]) => seconds % size === 0) ?? [1, "s"];
  return `${seconds / size} ${unit}`;
}

export const outputsOf = (model) => (model.classes ? "class scores" : model.options.window ? "forecasts" : isPowerFlow(model) ? "predicted voltages" : "predictions");
export const scoreName = (model) => (model.classes ? "Accuracy" : "Typical error (RMSE)");
export const score = (model, metrics) => (model.classes ? percent(metrics?.accuracy) : isPowerFlow(model) ? `${formatNearest(metrics?.per_output[0].rmse)} pu` : formatNearest(metrics?.rmse));
