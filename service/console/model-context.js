// Loads the `context` that a model's views share: `{ model, certificate, dataset }`. An imported model may have no data set.

import { url, get } from "./api.js";

export async function loadModelContext(reference, signal) {
  const model = await get(url`models/${reference}`, signal);
  const [certificate, dataset] = await Promise.all([
    get(url`certificate/${model.id}`, signal),
    model.dataset && get(url`datasets/${model.dataset}`, signal),
  ]);
  return { model, certificate, dataset };
}
