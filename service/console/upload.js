// The form that turns the user's files into a data set.

import { url, post } from "./api.js";
import { card, field, form, h, heading, hint, disclosure } from "./dom.js";
import { filePicker } from "./file-picker.js";
import { optionFields } from "./options.js";

const FILES = {
  series: ["Readings over time", "A column per sensor, or a row per time and sensor: CSV, Excel, Parquet, HDF5 or npz, also zipped. Choose several files to join them."],
  edges: ["Connections", "Rows of from, to and a weight or a distance; or a matrix."],
  nodes: ["Table of sensors", "Optional: ids with latitude and longitude, for the map. With no readings over time, a row of features and a label per node."],
  grid: ["Power grid case", "MATPOWER or pandapower, in place of the connections and the table. It is enough alone."],
};

/** The warnings of the latest upload. A stored data set keeps those of its first. */
export const latestWarnings = new Map();

function open(dataset) {
  latestWarnings.set(dataset.id, dataset.warnings);
  location.hash = url`#/data/${dataset.id}`;
}

let cachedForm = null;

/** The form outlives the page, so that a wrong guess can be corrected without choosing the files again. */
export async function uploadPage() {
  return (cachedForm ??= await build());
}

/** Each value has a field of its own, since a comma or a space may be part of one. */
function markerFields() {
  const inputs = [h("input")];
  const add = h("button.quiet", { type: "button", onclick: addField }, "Add another value");

  function addField() {
    const input = h("input");
    inputs.push(input);
    add.before(field(`Value ${inputs.length} that means “no reading”`, input));
    input.focus();
  }

  return {
    element: h("div", field("Value that means “no reading”", inputs[0], "Such as 0 or -1, if a sensor that is off reports that."), add),
    texts: () => inputs.map((input) => ["missing_value", input.value]),
  };
}

async function build() {
  const files = Object.entries(FILES).map(([name, [label, help]]) => [name, filePicker(label, help, { multiple: name === "series" })]);
  const graphFile = filePicker("JSON or npz file");
  const target = h("input");
  const missing = markerFields();
  const options = await optionFields("Files", ["target", "missing_value"]);

  async function send() {
    const body = new FormData();
    for (const [name, picker] of files) {
      for (const file of await picker.allUnchanged()) body.append(name, file);
    }
    for (const pair of [["target", target.value], ...missing.texts(), ...options.texts()]) body.append(...pair);
    open(await post("datasets", body));
  }

  async function sendGraphFile() {
    const file = await graphFile.unchanged();
    if (!file) throw new Error("No file is chosen. Choose a JSON or npz file.");
    open(await post("datasets", file));
  }

  return [
    heading("Upload your files", "Two files are enough: the readings, and how the sensors are connected."),
    card(
      null,
      form(
        "Upload",
        send,
        h("div.columns", files.map(([, picker]) => h("div.drop", picker.element))),
        h(
          "div.columns",
          field("Columns to predict", target, "Their names, with commas. Leave it empty to forecast the readings themselves."),
          missing.element,
        ),
        disclosure("More ways to read the files", hint("Each is worked out from the files, unless you set it."), options.element),
      ),
    ),
    card(
      null,
      disclosure(
        "Or send a whole graph in one file",
        form("Upload the graph", sendGraphFile, graphFile.element),
      ),
    ),
  ];
}
