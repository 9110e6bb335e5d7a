// Display names for models, data sets, jobs, tasks, times and units.

import { plural } from "./format.js";

const TASKS = {
  forecast: "Forecast",
  node_classification: "A class for each node",
  node_regression: "Numbers for each node",
  graph_classification: "A class for each graph",
  graph_regression: "Numbers for each graph",
  power_flow: "Power flow",
};

export const GRID_COLUMNS = { feature_names: ["p_mw", "q_mvar", "vm_setpoint_pu", "is_pq", "is_pv", "is_slack"], target_names: ["vm_pu", "va_degree"] };
export const JOB_STATES = { queued: "Waiting for a worker", running: "Running", succeeded: "Finished", failed: "Failed", cancelled: "Cancelled" };
const JOB_NAMES = { train: "Training", evaluate: "Back-test", attack: "Stress test", contingencies: "Contingencies" };
const UNITS = { pu: "pu", degree: "degrees", deg: "degrees", mw: "MW", mvar: "Mvar", mva: "MVA", kw: "kW", kv: "kV", ka: "kA", hz: "Hz", mph: "mph", kmh: "km/h", percent: "%" };

export const shortId = (id) => id.slice(0, 10);
export const modelName = (model) => (model.name ? `${model.name}:${model.version}` : shortId(model.id ?? model.model));
/** A name as it is, or an id in short. */
export const referenceText = (reference) => (/^m-[0-9a-f]{32}$/.test(reference) ? shortId(reference) : reference);
export const datasetName = (dataset) => dataset.name ?? shortId(dataset.id);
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

export function jobName({ kind, request, result, modelNames }) {
  const subject = kind === "train" ? (result?.version ? modelName(result) : request.name) : (request.names ?? modelNames ?? [request.model]).map(referenceText).join(", ");
  return subject ? `${JOB_NAMES[kind]} of ${clipped(subject)}` : JOB_NAMES[kind];
}

export const timeSpan = (time) => `${dataTime(time.start)} to ${dataTime(time.end)}${time.step_seconds ? `, every ${duration(time.step_seconds)}` : ""}`;

export function ago(iso) {
  const seconds = Math.max((Date.now() - new Date(iso)) / 1000, 0);
  const [size, unit] = [[86400, "day"], [3600, "hour"], [60, "minute"]].find(([size]) => seconds >= size) ?? [1, "second"];
  return `${plural(Math.floor(seconds / size), unit)} ago`;
}

/** The unit that a column's name ends in, as in vm_pu, or undefined. */
export function unitOf(name) {
  const ending = /(?:^|_)([a-z]+)$/i.exec(name ?? "")?.[1].toLowerCase();
  return Object.hasOwn(UNITS, ending) ? UNITS[ending] : undefined;
}

export const withUnit = (name) => (unitOf(name) ? `${name}, in ${unitOf(name)}` : name);
