// Loads models: the list of their versions, and the `context` that a model's views share: `{ model, certificate, dataset }`.
// An imported model may have no data set.

import { get, list, url } from "./api.js";
import { GRID_COLUMNS, isPowerFlow, modelName, shortId } from "./labels.js";
import { modelReference } from "./links.js";

/** A record for each version of each name, and for each model that has no name. */
export async function listVersions(signal) {
  return (await list("models", signal)).flatMap((model) => (model.names.length ? model.names.toReversed().map((label) => ({ ...model, ...label })) : [model]));
}

/** A job's request has only its model's id. This adds `modelNames`, where the model has any. */
export async function withModelNames(jobs, signal) {
  // A key that may only train can follow a job, but cannot list the models.
  const models = await list("models", signal).catch(() => []);
  const names = new Map(models.filter((model) => model.name).map((model) => [model.id, model.names.map(modelName)]));
  return jobs.map((job) => ({ ...job, modelNames: names.get(job.request.model) }));
}

export const findVersion = (versions, reference) => versions.find((model) => [modelReference(model), model.id, shortId(model.id), model.current && model.name].includes(reference));

export async function loadModelContext(reference, signal) {
  const model = await get(url`models/${reference}`, signal);
  const [certificate, dataset] = await Promise.all([
    get(url`certificate/${model.id}`, signal),
    model.dataset && get(url`datasets/${model.dataset}`, signal),
  ]);
  // A power_flow model has its own columns, whatever those of the history that it was trained round.
  return { model, certificate, dataset: dataset && isPowerFlow(model) ? { ...dataset, ...GRID_COLUMNS } : dataset };
}
