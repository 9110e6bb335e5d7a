// The form that starts a back-test: some models, scored on the labels of one data set.

import { url, list, post } from "./api.js";
import { card, disclosure, field, form, h, heading, hint, link, select } from "./dom.js";
import { filePicker } from "./file-picker.js";
import { parseNumberInput } from "./format.js";
import { dataTime, describeData, modelName, shortId } from "./labels.js";

const COVERAGES = [["", "90%, or what the model has"], ...[50, 80, 95, 99].map((share) => [share / 100, `${share}%`])];

/** The chosen model, and the current version of its name if that is another. */
function modelChoices(models, chosen) {
  const boxes = models.map((model) => {
    const isRival = model.current && model.name === chosen.name;
    return h("input", { type: "checkbox", value: model.name ? modelName(model) : model.id, checked: model === chosen || Boolean(isRival) });
  });
  const labels = models.map((model, index) => h("label", boxes[index], " ", modelName(model), " ", model.current && h("span.chip", "current")));
  return {
    element: h("fieldset", h("legend", "Models"), h("div.fields.choices", labels)),
    values: () => boxes.filter((box) => box.checked).map((box) => box.value),
  };
}

function datasetText(dataset) {
  const span = dataset.time ? `, ${dataTime(dataset.time.start)} to ${dataTime(dataset.time.end)}` : "";
  return `${shortId(dataset.id)}: ${describeData(dataset)}${span}`;
}

/** An object of the inputs that are filled in, or null if none is. `inputs` has [name, input, label] triples. */
function numbers(inputs) {
  const given = inputs.map(([name, input, label]) => [name, parseNumberInput(input.value, `“${label}”`, null)]).filter(([, value]) => value != null);
  return given.length ? Object.fromEntries(given) : null;
}

function moment({ value }) {
  const text = value.trim();
  return /^-?\d{1,7}$/.test(text) ? Number(text) : text || null;
}

export async function backtestPage(signal, chosenId) {
  const [models, datasets] = await Promise.all([list("models", signal), list("datasets", signal)]);
  const title = heading("Back-test", "See how models would have done on other data, beside the simple alternatives.");
  if (!models.length || !datasets.length) return [title, card(null, h("p", "This takes a model and a data set."), link("#/upload", "Upload your files", ".button"))];
  const chosen = models.find((model) => model.id === chosenId) ?? models[0];
  const choices = modelChoices(models, chosen);
  const dataset = select(datasets.map((one) => [one.id, datasetText(one)]), chosen.dataset);
  const readings = filePicker("Or new readings", "Readings over time, in the form that the first model was trained on.", { multiple: true });
  const start = h("input", { placeholder: "such as 2024-03-05 07:00" });
  const end = h("input");
  const limitInputs = [["min", h("input"), "Alarm below"], ["max", h("input"), "Alarm above"]];
  const toleranceInputs = [["absolute", h("input"), "Each reading may be off by"]];
  const target = h("input", { placeholder: "all" });
  const coverage = select(COVERAGES, "");

  async function upload(files, model) {
    const body = new FormData();
    for (const file of files) body.append("series", file);
    const { dataset: own, options } = models.find((one) => [one.id, modelName(one)].includes(model));
    const targets = options.task === "node_regression" && datasets.find((one) => one.id === own)?.target_names;
    for (const name of targets || []) body.append("target", name);
    return (await post(url`datasets?like=${model}`, body)).id;
  }

  function limits() {
    const sides = numbers(limitInputs);
    const name = target.value.trim();
    return sides && name ? Object.fromEntries(Object.entries(sides).map(([side, value]) => [side, { [name]: value }])) : sides;
  }

  async function send() {
    const names = choices.values();
    if (!names.length) throw new Error("No model is marked. Mark at least one.");
    const asked = { start: moment(start), end: moment(end), limits: limits(), tolerance: numbers(toleranceInputs), coverage: Number(coverage.value) || null };
    const files = await readings.allUnchanged();
    const data = files.length ? await upload(files, names[0]) : dataset.value;
    location.hash = url`#/jobs/${(await post("evaluate", { models: names, dataset: data, ...asked })).id}`;
  }

  const fields = [
    choices.element,
    h("div.columns", field("Data set", dataset), readings.element),
    h("div.fields", field("From", start, "A date, a time, or a snapshot's position."), field("To", end)),
    h("div.fields", [...limitInputs, ...toleranceInputs].map(([, input, label]) => field(label, input))),
    hint("With a limit, the result counts the alarms that were caught, missed and false. With an error size too, it counts the verdicts."),
    disclosure("More options", h("div.fields", field("Target that the limits are for", target), field("Statistical band", coverage))),
  ];
  return [title, card(null, form("Run the back-test", send, fields))];
}
