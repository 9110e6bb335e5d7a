// The overview: how to start, and the models, data sets and jobs that there are.

import { url, list } from "./api.js";
import { button, card, fill, h, heading, link, table } from "./dom.js";
import { statusTag } from "./job.js";
import { count, formatUp } from "./format.js";
import { JOB_NAMES, describeData, modelName, formatTime, score, shortId, taskName } from "./labels.js";

const STEPS = [
  ["Upload", "Your readings and your network, as CSV files or a grid case."],
  ["Train", "lipserve fits a model whose answers cannot swing wildly."],
  ["Ask", "Say how wrong the sensors may be, and get a proven range for each prediction."],
];
const FIRST_ROWS = 8;

function listing(title, head, items, row) {
  if (!items.length) return null;
  const content = h("div", table(title, head, items.slice(0, FIRST_ROWS).map(row)));
  const showAll = () => fill(content, table(title, head, items.map(row))).querySelectorAll("a")[FIRST_ROWS].focus();
  if (items.length > FIRST_ROWS) content.append(button(`Show ${count(items.length - FIRST_ROWS)} more`, showAll, ".quiet"));
  return card(title, content);
}

const modelRow = (model) => [
  [link(url`#/models/${model.id}`, modelName(model)), model.current && h("span.chip", "current")],
  taskName(model),
  model.metrics.test ? `${score(model, model.metrics.test)} ${model.classes ? "right" : "RMSE"}${model.imported ? " (claimed)" : ""}` : "–",
  model.lipschitz_bound == null ? "No certificate" : `× ${formatUp(model.lipschitz_bound)}`,
  formatTime(model.created),
];
const dataRow = (dataset) => [link(url`#/data/${dataset.id}`, shortId(dataset.id)), describeData(dataset), formatTime(dataset.created)];
const jobRow = (job) => [
  link(url`#/jobs/${job.id}`, job.kind === "train" ? `Train ${job.request.name ?? ""}` : JOB_NAMES[job.kind]),
  statusTag(job.status),
  formatTime(job.created),
];

export async function homePage(signal) {
  const [models, datasets, jobs] = await Promise.all([list("models", signal), list("datasets", signal), list("jobs", signal, 1)]);
  const lead = "Train a model of your road network or power grid, with a proof of how far bad readings can move it.";
  return [
    heading("Predictions that you can check", lead, link("#/upload", "Upload your files", ".button.primary")),
    !models.length && h("ol.steps", STEPS.map(([title, text]) => h("li.card", h("h2", title), h("p", text)))),
    listing("Models", ["Model", "Predicts", "On test data", "Proven bound", "Made"], models, modelRow),
    h("div.columns", listing("Data sets", ["Data set", "Holds", "Uploaded"], datasets, dataRow), listing("Jobs", ["Job", "State", "Started"], jobs, jobRow)),
  ];
}
