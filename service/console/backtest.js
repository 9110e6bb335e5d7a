// The form that starts a back-test: some models, scored on the labels of one data set.

import { formData, list, post, url } from "./api.js";
import { card, disclosure, field, h, heading, hint, link, select } from "./dom.js";
import { keepInAddress, kept } from "./form-state.js";
import { form, numberField } from "./forms.js";
import { datasetName, describeData, modelName, timeSpan } from "./labels.js";
import { modelReference } from "./links.js";
import { findVersion, listVersions } from "./model-context.js";
import { readingsPicker } from "./readings-picker.js";

const COVERAGES = [["", "90%, or what the model has"], ...[50, 80, 95, 99].map((share) => [share / 100, `${share}%`])];

/** The chosen model, and the current version of its name if that is another. */
function modelChoices(models, chosen) {
  const boxes = models.map((model) => {
    const isRival = model.current && model.name === chosen.name;
    return h("input", { type: "checkbox", value: modelReference(model), checked: model === chosen || Boolean(isRival) });
  });
  const labels = models.map((model, index) => h("label", boxes[index], " ", modelName(model), " ", model.current && h("span.chip", "current")));
  const values = () => boxes.filter((box) => box.checked).map((box) => box.value);
  // The order of the list changes as models are added, so the address has them sorted.
  const get = () => values().sort().join(",");
  const set = (text) => boxes.forEach((box) => (box.checked = text.split(",").includes(box.value)));
  return { element: h("fieldset", h("legend", "Models"), kept("models", h("div.fields.choices", labels), { get, set })), values };
}

const datasetText = (dataset) => `${datasetName(dataset)}: ${describeData(dataset)}${dataset.time ? `, ${timeSpan(dataset.time)}` : ""}`;

/** An object of the fields that are filled in, or null if none is. */
function numbers(fields) {
  const given = Object.entries(fields).map(([name, { read }]) => [name, read(null)]).filter(([, value]) => value != null);
  return given.length ? Object.fromEntries(given) : null;
}

function moment({ value }) {
  const text = value.trim();
  return /^-?\d{1,7}$/.test(text) ? Number(text) : text || null;
}

export async function backtestPage({ signal, address }, reference) {
  const [models, datasets] = await Promise.all([listVersions(signal), list("datasets", signal)]);
  const title = heading("Back-test", "See how models would have done on other data, beside the simple alternatives.");
  if (!models.length || !datasets.length) return [title, card(null, h("p", "This takes a model and a data set."), link("#/upload", "Upload your files", ".button"))];
  const chosen = findVersion(models, reference) ?? models[0];
  // The form's defaults follow from this model, so the address names it.
  address.path = url`#/backtest/${modelReference(chosen)}`;
  const choices = modelChoices(models, chosen);
  const dataset = kept("dataset", select(datasets.map((one) => [one.id, datasetText(one)]), chosen.dataset));
  const readings = await readingsPicker("Or new readings", "Readings over time, in the form that the first model was trained on.", { name: "file", multiple: true });
  const start = kept("start", h("input", { placeholder: "such as 2024-03-05 07:00" }));
  const end = kept("end", h("input"));
  const limitInputs = { min: numberField("min", "Alarm below"), max: numberField("max", "Alarm above") };
  const toleranceInputs = { absolute: numberField("tolerance", "Each reading may be off by") };
  const target = kept("target", h("input", { placeholder: "all" }));
  const coverage = kept("coverage", select(COVERAGES, ""));

  async function upload(files, model) {
    const { dataset: own, options } = findVersion(models, model);
    const targets = (options.task === "node_regression" && datasets.find((one) => one.id === own)?.target_names) || [];
    const body = formData([...files.map((file) => ["series", file]), ...targets.map((name) => ["target", name]), ...readings.options()]);
    return (await post(url`datasets?like=${model}`, body)).id;
  }

  function limits() {
    const sides = numbers(limitInputs);
    const name = target.value.trim();
    return sides && name ? Object.fromEntries(Object.entries(sides).map(([side, value]) => [side, { [name]: value }])) : sides;
  }

  async function run() {
    const names = choices.values();
    if (!names.length) throw new Error("No model is marked. Mark at least one.");
    const asked = { start: moment(start), end: moment(end), limits: limits(), tolerance: numbers(toleranceInputs), coverage: Number(coverage.value) || null };
    const files = await readings.all();
    const data = files.length ? await upload(files, names[0]) : dataset.value;
    return url`#/jobs/${(await post("evaluate", { models: names, dataset: data, ...asked })).id}`;
  }

  const fields = [
    choices.element,
    h("div.columns", field("Data set", dataset), readings.element),
    h("div.fields", field("From", start, "A date, a time, or a snapshot's position."), field("To", end)),
    h("div.fields", Object.values({ ...limitInputs, ...toleranceInputs }).map(({ element }) => element)),
    hint("With a limit, the result counts the alarms that were caught, missed and false. With an error size too, it counts the verdicts."),
    disclosure("More options", h("div.fields", field("Target that the limits are for", target), field("Statistical band", coverage))),
  ];
  return [title, card(null, keepInAddress(form("Run the back-test", run, fields), address))];
}
