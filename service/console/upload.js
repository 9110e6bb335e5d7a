// The form that turns the user's files into a data set.

import { formData, post, send, url } from "./api.js";
import { DATASET_NAME_HELP, datasetNameInput, renameDataset } from "./dataset-name.js";
import { button, card, disclosure, field, fill, h, heading, hint } from "./dom.js";
import { filePicker } from "./file-picker.js";
import { form } from "./forms.js";
import { datasetName } from "./labels.js";
import { optionFields } from "./options.js";
import { filePreview } from "./preview.js";
import { FILE_LABELS, READER_LABELS } from "./words.js";

const FILE_HELP = {
  series: "A column per sensor, or a row per time and sensor: CSV, Excel, Parquet, HDF5 or npz, also zipped. Choose several files to join them.",
  edges: "Rows of from, to and a weight or a distance; or a matrix.",
  nodes: "Optional: ids with latitude and longitude, for the map. With no readings over time, a row of features and a label per node.",
  grid: "MATPOWER or pandapower, in place of the connections and the table. It is enough alone.",
};

/** The answer to the latest upload, and for tables its `form`, which still has their files. */
let latest = null;

/** A stored data set keeps the warnings of its first upload, so its page prefers those of this one. */
export const latestUpload = (id) => (latest?.dataset.id === id ? latest : null);

export function forgetUpload() {
  latest = null;
}

/** Returns the address of the data set's page. */
function rememberUpload(dataset, uploadForm) {
  latest = { dataset, form: uploadForm };
  return url`#/data/${dataset.id}`;
}

const store = (content, name) => post(name ? url`datasets?name=${name}` : "datasets", content);

/** Each value has a field of its own, since a comma or a space may be part of one. */
function markerFields() {
  const inputs = [h("input")];
  const add = button("Add another value", addField, ".quiet");

  function addField() {
    const input = h("input");
    inputs.push(input);
    add.before(field(`Value ${inputs.length} that means “no reading”`, input));
    input.focus();
  }

  return {
    element: h("div", field(READER_LABELS.missing_value, inputs[0], "Such as 0 or -1, if a sensor that is off reports that."), add),
    first: inputs[0],
    texts: () => inputs.map((input) => ["missing_value", input.value]),
  };
}

async function tablesForm() {
  const onChange = () => preview.refresh();
  const pickers = Object.entries(FILE_LABELS).map(([role, label]) => [role, filePicker(label, FILE_HELP[role], { multiple: role === "series", onChange })]);
  const name = datasetNameInput();
  const target = h("input");
  const missing = markerFields();
  const options = await optionFields("Files", ["target", "missing_value"], { labels: READER_LABELS });
  const replace = h("input", { type: "checkbox", checked: true });
  const replacement = h("div");
  let earlier = null;

  async function body() {
    const files = await Promise.all(pickers.map(async ([role, picker]) => (await picker.all()).map((file) => [role, file])));
    return formData([...files.flat(), ["target", target.value], ...missing.texts(), ...options.texts()]);
  }

  /** Makes the next upload a correction of `dataset`. */
  function correct(dataset) {
    earlier = dataset;
    fill(replacement, dataset && h("label.every", replace, ` Delete the earlier upload, ${datasetName(dataset)}, if this one differs`));
  }

  /** The name is given last, since the earlier upload may still have it. */
  async function storeCorrection(content, chosenName) {
    const dataset = await store(content);
    if (dataset.id !== earlier.id && replace.checked) {
      await send("DELETE", url`datasets/${earlier.id}`);
      correct(null);
    }
    return chosenName ? { ...(await renameDataset(dataset, chosenName)), warnings: dataset.warnings } : dataset;
  }

  async function upload() {
    const dataset = await (earlier ? storeCorrection : store)(await body(), name.value.trim());
    return rememberUpload(dataset, { element, correct });
  }

  const readerFields = h(
    "div",
    { onchange: onChange },
    h("div.fields.wide", field(READER_LABELS.target, target, "Their names, with commas. Leave it empty to forecast the readings themselves."), missing.element),
    disclosure("More ways to read the files", hint("Each is worked out from the files, unless you set it."), options.element),
  );
  const files = h("div.fields.wide", pickers.map(([, picker]) => h("div.drop", picker.element)));
  const uploadForm = form("Upload", upload, files, field("Name of the data set", name, DATASET_NAME_HELP), readerFields, replacement);
  const preview = filePreview({
    body,
    bytes: () => (pickers.some(([, picker]) => picker.describe()) ? pickers.reduce((sum, [, picker]) => sum + picker.size(), 0) : null),
    controls: new Map([["target", target], ["missing_value", missing.first], ...options.controls]),
    onAccept: () => uploadForm.requestSubmit(),
  });
  const element = h("div.columns.top", card(null, uploadForm), preview.element);
  return element;
}

function graphForm() {
  const picker = filePicker("JSON or npz file");
  const name = datasetNameInput();

  async function upload() {
    const [file] = await picker.all();
    if (!file) throw new Error("No file is chosen. Choose a JSON or npz file.");
    return rememberUpload(await store(file, name.value.trim()));
  }

  return card(null, disclosure("Or send a whole graph in one file", form("Upload the graph", upload, h("div.fields.wide", picker.element, field("Name of the graph", name, DATASET_NAME_HELP)))));
}

/** The form starts empty. With the id of the latest upload, it is that upload's form again, to correct a guess. */
export async function uploadPage(_visit, correctedId) {
  const corrected = latestUpload(correctedId);
  if (!corrected?.form) return [heading("Upload your files", "Two files are enough: the readings, and how the sensors are connected."), await tablesForm(), graphForm()];
  corrected.form.correct(corrected.dataset);
  return [heading("Correct the upload", "The form has the files and the options that you sent."), corrected.form.element];
}
