// A data set: what was understood, and the form that trains a model on it.

import { url, get, post } from "./api.js";
import { card, facts, field, fill, form, h, heading, hint, link, disclosure, notes, numberInput, errorMessage, select, table } from "./dom.js";
import { drawingNote, networkMap } from "./map.js";
import { count, formatNearest } from "./format.js";
import { optionFields } from "./options.js";
import { latestWarnings } from "./upload.js";
import { promotionField } from "./versions.js";
import { dataTime, describeData, duration, featureName } from "./labels.js";

const MAX_ROWS = 12;
const SCENARIO_OPTIONS = ["scenarios", "training_outages", "load_range", "load_noise", "dispatch_noise", "setpoint_noise"];
const POWER_FLOW_OPTIONS = [...SCENARIO_OPTIONS, "promote", "hidden", "hops", "lipschitz_bound", "epochs", "seed"];

function datasetSummary(dataset) {
  const { time, classes } = dataset;
  const rangeRow = (name, { min, max, missing }) => [name, formatNearest(min, 4), formatNearest(max, 4), count(missing)];
  const rows = [
    ...dataset.feature_ranges.slice(0, MAX_ROWS).map((range, column) => rangeRow(featureName(dataset, column), range)),
    ...(dataset.target_ranges ?? []).slice(0, MAX_ROWS).map((range, column) => rangeRow(`${range.name ?? `Target ${column + 1}`} (to predict)`, range)),
  ];
  const warnings = latestWarnings.get(dataset.id) ?? dataset.warnings;
  const figures = [
    ["Nodes", count(dataset.nodes)],
    [dataset.directed ? "One-way links" : "Links", count(dataset.edges)],
    ["Snapshots", count(dataset.snapshots)],
    ["Graphs", dataset.graphs > 1 && count(dataset.graphs)],
    ["Missing readings", count(dataset.missing_readings)],
  ];
  return card(
    "What was understood",
    facts(figures, "tiles"),
    facts([
      ["Time", time && `${dataTime(time.start)} to ${dataTime(time.end)}${time.step_seconds ? `, every ${duration(time.step_seconds)}` : ""}`],
      ["Classes", classes && classes.slice(0, 30).join(", ") + (classes.length > 30 ? ", …" : "")],
      ["Without a label", dataset.unlabelled ? count(dataset.unlabelled) : null],
    ]),
    table("Columns", ["Column", "Lowest", "Highest", "Missing"], rows),
    dataset.features > MAX_ROWS && hint(`These are the first ${MAX_ROWS} of ${count(dataset.features)} features.`),
    warnings.length > 0 && [h("h3", "Check these"), notes(warnings), hint("If a guess is wrong, ", link("#/upload", "upload again"), " with the option that it names.")],
  );
}

function preview(dataset, signal) {
  const content = h("div", hint("Drawing the network…"));
  const draw = (drawing) => fill(content, networkMap(drawing).element, hint(drawingNote(drawing, dataset)));
  get(url`datasets/${dataset.id}/drawing`, signal).then(draw, (error) => fill(content, errorMessage(error)));
  return card("The network", content);
}

async function trainingForm(dataset) {
  const isForecast = dataset.snapshots > 1 && !dataset.classes && !dataset.targets;
  const name = h("input", { placeholder: "such as highway" });
  const promote = promotionField();
  const bound = numberInput({ min: 0, value: 2 });
  const boundField = field("Largest factor", bound, "The total change in the answers stays under this many times the total error in the readings.");
  const boundModes = [["auto", "Choose for me"], ["fixed", "Set a limit (quicker)"], ["none", "No limit"]];
  const boundMode = select(boundModes, "auto", { onchange: () => (boundField.hidden = boundMode.value !== "fixed") });
  boundField.hidden = true;
  const mixed = dataset.features > 1 || dataset.targets > 1;
  const units = select([["raw", "The data's own units"], ["standard", "Standard deviations"]], mixed ? "standard" : "raw");
  const [past, ahead] = [12, 3].map((value) => numberInput({ min: 1, step: 1, value, required: true }));
  const faults = numberInput({ min: 0, max: 4, step: 1, value: 0, required: true });
  const target = select(Array.from({ length: Math.min(dataset.features, 1000) }, (_, column) => [column, featureName(dataset, column)]));
  const ownFields = ["dataset", "graph", "name", "promote", "lipschitz_bound", ...SCENARIO_OPTIONS, ...(isForecast ? ["window", "horizon", "target", "faults"] : [])];
  const options = await optionFields("TrainRequest", ownFields, { input_scale: "as above", output_scale: "as above", init: "none", defence: "none" });

  async function send() {
    if (boundMode.value === "fixed" && !bound.value) throw new Error("The largest factor is empty. Enter a number, such as 2.");
    const request = {
      dataset: dataset.id,
      name: name.value.trim() || null,
      promote: promote.value(),
      lipschitz_bound: { auto: "auto", fixed: bound.valueAsNumber, none: null }[boundMode.value],
      input_scale: units.value,
      ...(!dataset.classes && { output_scale: units.value }),
      ...(isForecast && { window: past.valueAsNumber, horizon: ahead.valueAsNumber, target: Number(target.value), faults: faults.valueAsNumber }),
      ...options.values(),
    };
    location.hash = url`#/jobs/${(await post("train", request)).id}`;
  }

  const step = dataset.time?.step_seconds && `A step is ${duration(dataset.time.step_seconds)}.`;
  const fields = [
    field("Name", name, "Letters, digits, dots and dashes."),
    promote.element,
    field("Sensitivity to bad readings", boundMode, "A lower limit gives narrower proven ranges, and may cost accuracy. “Choose for me” tries several."),
    boundField,
    field("Measure errors in", units, "Standard deviations suit columns whose units differ."),
    isForecast && [field("Steps to look back", past, step), field("Steps to forecast", ahead, step), dataset.features > 1 && field("Reading to forecast", target)],
    isForecast && field("Broken sensors to survive", faults, "With 1 or more, verdicts can stand whatever that many sensors read."),
  ];
  return card("Train a model", form("Start training", send, h("div.fields", fields), disclosure("All training options", options.element)));
}

async function powerFlowForm(dataset) {
  const name = h("input", { placeholder: "such as grid" });
  const options = await optionFields("TrainRequest", (option) => option === "promote" || !POWER_FLOW_OPTIONS.includes(option));
  const promote = promotionField("Earlier version of that grid");

  async function send() {
    const request = { dataset: dataset.id, name: name.value.trim() || null, promote: promote.value(), task: "power_flow", ...options.values() };
    location.hash = url`#/jobs/${(await post("train", request)).id}`;
  }

  const about = hint(`It learns from power flows that are solved round ${dataset.snapshots > 1 ? "these readings" : "the case's schedule"}, with branches out. It can then check every outage.`);
  const fields = h("div.fields", field("Name of the grid", name, "Letters, digits, dots and dashes."), promote.element);
  return card("Train a power-flow model", form("Train on the case", send, about, fields, disclosure("Options for the scenarios and the network", options.element)));
}

export async function datasetPage(signal, id) {
  const dataset = await get(url`datasets/${id}`, signal);
  const isCaseAlone = dataset.case_sha256 && dataset.snapshots === 1 && !dataset.targets;
  const training = [!isCaseAlone && (await trainingForm(dataset)), dataset.case_sha256 && (await powerFlowForm(dataset))];
  return [heading("Your data", [describeData(dataset), " · ", h("code", dataset.id)]), h("div.columns", datasetSummary(dataset), preview(dataset, signal)), training];
}
