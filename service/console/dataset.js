// A data set: what was understood, and what can be done with it.

import { get, url } from "./api.js";
import { renameButton } from "./dataset-name.js";
import { deleteButton, goHome } from "./deletion.js";
import { card, facts, fill, h, heading, hint, link, table } from "./dom.js";
import { count, formatNearest } from "./format.js";
import { describeData, featureName, timeSpan } from "./labels.js";
import { modelLink } from "./links.js";
import { drawingNote, networkMap } from "./map.js";
import { errorMessage, notes } from "./messages.js";
import { listVersions } from "./model-context.js";
import { trainingForms } from "./training.js";
import { latestUpload } from "./upload.js";

const MAX_ROWS = 12;

function datasetSummary(dataset) {
  const { time, classes } = dataset;
  const rangeRow = (name, { min, max, missing }) => [name, formatNearest(min, 4), formatNearest(max, 4), count(missing)];
  const rows = [
    ...dataset.feature_ranges.slice(0, MAX_ROWS).map((range, column) => rangeRow(featureName(dataset, column), range)),
    ...(dataset.target_ranges ?? []).slice(0, MAX_ROWS).map((range, column) => rangeRow(`${range.name ?? `Target ${column + 1}`} (to predict)`, range)),
  ];
  const upload = latestUpload(dataset.id);
  const { warnings } = upload?.dataset ?? dataset;
  const remedy = upload?.form ? link(url`#/upload/${dataset.id}`, "correct the upload") : link("#/upload", "upload the files again");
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
      ["Time", time && timeSpan(time)],
      ["Classes", classes && classes.slice(0, 30).join(", ") + (classes.length > 30 ? ", …" : "")],
      ["Without a label", dataset.unlabelled ? count(dataset.unlabelled) : null],
    ]),
    table("Columns", ["Column", "Lowest", "Highest", "Missing"], rows),
    dataset.features > MAX_ROWS && hint(`These are the first ${MAX_ROWS} of ${count(dataset.features)} features.`),
    warnings.length > 0 && [h("h3", "Check these"), notes(warnings, "datasets")],
    (warnings.length > 0 || upload?.form) && hint("If something was misread, ", remedy, "."),
  );
}

function drawingCard(dataset, signal) {
  const content = h("div", hint("Drawing the network…"));
  const draw = (drawing) => fill(content, networkMap(drawing).element, hint(drawingNote(drawing, dataset)));
  const load = () => get(url`datasets/${dataset.id}/drawing`, signal).then(draw, (error) => fill(content, errorMessage(error, load)));
  load();
  return card("The network", content);
}

function modelsOn(dataset, versions) {
  const own = versions.filter((model) => model.dataset === dataset.id);
  return own.length > 0 && hint("Models on it: ", own.slice(0, MAX_ROWS).map((model, index) => [index > 0 && ", ", modelLink(model)]), own.length > MAX_ROWS && ", …");
}

export async function datasetPage({ signal }, id) {
  const [dataset, versions] = await Promise.all([get(url`datasets/${id}`, signal), listVersions(signal)]);
  const title = h("span", dataset.name ?? "Your data");

  function onRenamed({ name }) {
    dataset.name = name;
    fill(title, name ?? "Your data");
  }

  return [
    heading(title, [describeData(dataset), " · ", h("code", dataset.id)], renameButton(dataset, onRenamed), deleteButton("data set", dataset, goHome)),
    modelsOn(dataset, versions),
    h("div.columns", datasetSummary(dataset), drawingCard(dataset, signal)),
    await trainingForms(dataset),
  ];
}
