// Loads the `context` that a model's views share: `{ model, certificate, dataset }`. An imported model may have no data set.

import { url, get } from "./api.js";
import { GRID_COLUMNS, isPowerFlow } from "./labels.js";

export async function loadModelContext(reference, signal) {
  const model = await get(url`models/${reference}`, signal);
  const [certificate, dataset] = await Promise.all([
    get(url`certificate/${model.id}`, signal),
    model.dataset && get(url`datasets/${model.dataset}`, signal),
  ]);
  // A power_flow model has its own columns, whatever those of the history that it was trained round.
  return { model, certificate, dataset: dataset && isPowerFlow(model) ? { ...dataset, ...GRID_COLUMNS } : dataset };
}
