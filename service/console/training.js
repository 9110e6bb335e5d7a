// The forms that train a model on a data set. Each keeps what was typed, for the next try.

import { post, url } from "./api.js";
import { card, disclosure, field, h, hint, select } from "./dom.js";
import { keepAsDraft, kept } from "./form-state.js";
import { form, numberField } from "./forms.js";
import { duration, featureName } from "./labels.js";
import { optionFields } from "./options.js";
import { promotionField } from "./versions.js";

const SCENARIO_OPTIONS = ["scenarios", "training_outages", "load_range", "load_noise", "dispatch_noise", "setpoint_noise"];
const POWER_FLOW_OPTIONS = [...SCENARIO_OPTIONS, "hidden", "hops", "lipschitz_bound", "epochs", "seed"];
const BOUND_MODES = [["auto", "Choose for me"], ["fixed", "Set a limit (quicker)"], ["none", "No limit"]];
const NAME_HELP = "Letters, digits, dots and dashes.";

async function startTraining(dataset, name, promote, options) {
  const job = await post("train", { dataset: dataset.id, name: name.value.trim() || null, promote: promote.value(), ...options });
  return url`#/jobs/${job.id}`;
}

function forecastFields(dataset) {
  const help = dataset.time?.step_seconds && `A step is ${duration(dataset.time.step_seconds)}.`;
  const past = numberField("window", "Steps to look back", { value: 12, help });
  const ahead = numberField("horizon", "Steps to forecast", { value: 3, help });
  const faults = numberField("faults", "Broken sensors to survive", { value: 0, help: "With 1 or more, verdicts can stand whatever that many sensors read." });
  const target = kept("target", select(Array.from({ length: Math.min(dataset.features, 1000) }, (_, column) => [column, featureName(dataset, column)])));
  return {
    element: [past.element, ahead.element, dataset.features > 1 && field("Reading to forecast", target), faults.element],
    values: () => ({ window: past.read(), horizon: ahead.read(), target: Number(target.value), faults: faults.read() }),
  };
}

async function generalForm(dataset) {
  const forecast = dataset.snapshots > 1 && !dataset.classes && !dataset.targets ? forecastFields(dataset) : null;
  const name = kept("name", h("input", { placeholder: "such as highway" }));
  const promote = promotionField();
  const bound = numberField("bound", "Largest factor", { value: 2, help: "The total change in the answers stays under this many times the total error in the readings." });
  const boundMode = kept("sensitivity", select(BOUND_MODES, "auto", { onchange: () => (bound.element.hidden = boundMode.value !== "fixed") }));
  bound.element.hidden = true;
  const isMixed = dataset.features > 1 || dataset.targets > 1;
  const units = kept("units", select([["raw", "The data's own units"], ["standard", "Standard deviations"]], isMixed ? "standard" : "raw"));
  const ownFields = ["dataset", "graph", "name", "promote", "lipschitz_bound", ...SCENARIO_OPTIONS, ...(forecast ? ["window", "horizon", "target", "faults"] : [])];
  const options = await optionFields("TrainRequest", ownFields, { defaults: { input_scale: "as above", output_scale: "as above", init: "none", defence: "none" } });

  const start = () =>
    startTraining(dataset, name, promote, {
      lipschitz_bound: boundMode.value === "fixed" ? bound.read() : { auto: "auto", none: null }[boundMode.value],
      input_scale: units.value,
      ...(!dataset.classes && { output_scale: units.value }),
      ...forecast?.values(),
      ...options.values(),
    });

  const fields = [
    field("Name", name, NAME_HELP),
    promote.element,
    field("Sensitivity to bad readings", boundMode, "A lower limit gives narrower proven ranges, and may cost accuracy. “Choose for me” tries several."),
    bound.element,
    field("Measure errors in", units, "Standard deviations suit columns whose units differ."),
    forecast?.element,
  ];
  const trainer = form("Start training", start, h("div.fields", fields), disclosure("All training options", options.element));
  return card("Train a model", keepAsDraft(trainer, `training ${dataset.id}`));
}

async function powerFlowForm(dataset) {
  const name = kept("name", h("input", { placeholder: "such as grid" }));
  const options = await optionFields("TrainRequest", (option) => !POWER_FLOW_OPTIONS.includes(option), { labels: { lipschitz_bound: "Largest factor" } });
  const promote = promotionField("Earlier version of that grid");
  const start = () => startTraining(dataset, name, promote, { task: "power_flow", ...options.values() });
  const about = hint(`It learns from power flows that are solved round ${dataset.snapshots > 1 ? "these readings" : "the case's schedule"}, with branches out. It can then check every outage.`);
  const fields = h("div.fields", field("Name of the grid", name, NAME_HELP), promote.element);
  const trainer = form("Train on the case", start, about, fields, disclosure("Options for the scenarios and the network", options.element));
  return card("Train a power-flow model", keepAsDraft(trainer, `power flow ${dataset.id}`));
}

export async function trainingForms(dataset) {
  const isCaseAlone = dataset.case_sha256 && dataset.snapshots === 1 && !dataset.targets;
  return [!isCaseAlone && (await generalForm(dataset)), dataset.case_sha256 && (await powerFlowForm(dataset))];
}
