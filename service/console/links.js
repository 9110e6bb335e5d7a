// Links to the pages of models, data sets, jobs and feeds.

import { url } from "./api.js";
import { link } from "./dom.js";
import { datasetName, jobName, modelName } from "./labels.js";

/** Several versions may have the same weights, and so the same id. Only `name:version` tells them apart. */
export const modelReference = (model) => (model.name ? modelName(model) : (model.id ?? model.model));

export const modelPath = (model, tab) => url`#/models/${modelReference(model)}` + (tab ? `/${tab}` : "");
export const modelLink = (model) => link(modelPath(model), modelName(model));
export const datasetLink = (dataset) => link(url`#/data/${dataset.id}`, datasetName(dataset));
export const jobLink = (job) => link(url`#/jobs/${job.id}`, jobName(job));
export const feedLink = (feed) => link(url`#/live/${feed.name}`, feed.name);
