// The overview: how to start, and the feeds, models, data sets and jobs that there are. It refreshes by itself.

import { list } from "./api.js";
import { field, fill, h, heading, link } from "./dom.js";
import { FEEDS } from "./feeds.js";
import { keepInAddress, kept } from "./form-state.js";
import { statusTag } from "./job.js";
import { JOB_STATES, datasetName, describeData, formatTime, jobName, modelName, taskName } from "./labels.js";
import { datasetLink, jobLink, modelLink } from "./links.js";
import { Listing } from "./listing.js";
import { boundText, testScore } from "./measures.js";
import { listVersions, withModelNames } from "./model-context.js";

const STEPS = [
  ["Upload", "Your readings and your network, as CSV files or a grid case."],
  ["Train", "lipserve fits a model whose answers cannot swing wildly."],
  ["Ask", "Say how wrong the sensors may be, and get a proven range for each prediction."],
];
const MAX_JOBS = 200;

const made = (title) => ({ title, cell: ({ created }) => formatTime(created), key: ({ created }) => created });

const MODELS = {
  title: "Models",
  noun: "model",
  load: listVersions,
  words: (model) => [modelName(model), model.id, taskName(model), model.dataset],
  columns: [
    { title: "Model", cell: (model) => [modelLink(model), model.current && h("span.chip", "current")], key: modelName },
    { title: "Predicts", cell: taskName, key: taskName },
    { title: "On test data", cell: testScore },
    { title: "Proven bound", cell: (model) => boundText(model.lipschitz_bound), key: (model) => model.lipschitz_bound },
    made("Made"),
  ],
};

const DATASETS = {
  title: "Data sets",
  noun: "data set",
  load: (signal) => list("datasets", signal),
  words: (dataset) => [dataset.name, dataset.id, describeData(dataset)],
  columns: [{ title: "Data set", cell: datasetLink, key: datasetName }, { title: "Holds", cell: describeData, key: ({ nodes }) => nodes }, made("Uploaded")],
};

const JOBS = {
  title: "Jobs",
  noun: "job",
  load: async (signal) => withModelNames(await list("jobs", signal, MAX_JOBS), signal),
  limit: MAX_JOBS,
  words: (job) => [jobName(job), job.id, JOB_STATES[job.status], job.request.model, job.request.dataset],
  columns: [{ title: "Job", cell: jobLink, key: jobName }, { title: "State", cell: (job) => statusTag(job.status), key: (job) => job.status }, made("Started")],
};

export async function homePage({ signal, address }) {
  const search = kept("search", h("input", { type: "search", placeholder: "a name, an id or a kind", oninput: () => lists.forEach((one) => one.search(search.value)) }));
  const searchField = h("div.search", field("Search", search));
  const steps = h("ol.steps", { hidden: true }, STEPS.map(([title, text]) => h("li.card", h("h2", title), h("p", text))));
  const problems = h("div");

  /** Each list loads alone, so that the jobs, which need Redis, cannot take the others with them. */
  function onUpdate() {
    const messages = new Map(lists.filter(({ problem }) => problem).map(({ problem }) => [problem.textContent, problem]));
    const wanted = [...messages.values()];
    if (wanted.length !== problems.children.length || wanted.some((message) => !message.isConnected)) fill(problems, wanted);
    steps.hidden = !models.isEmpty;
    searchField.hidden = lists.every((one) => one.isEmpty);
  }

  const lists = [FEEDS, MODELS, DATASETS, JOBS].map((kind) => new Listing(kind, signal, onUpdate));
  const [feeds, models, datasets, jobs] = lists;
  keepInAddress(searchField, address);
  await Promise.all(lists.map((one) => one.refresh()));
  const lead = "Train a model of your road network or power grid, with a proof of how far bad readings can move it.";
  const title = heading("Predictions that you can check", lead, link("#/upload", "Upload your files", ".button.primary"));
  return [title, problems, steps, searchField, feeds.element, models.element, h("div.columns.top", datasets.element, jobs.element)];
}
