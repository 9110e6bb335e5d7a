// A model with its certificate and its data set, which is null for one that was imported without.

import { at, get } from "./api.js";

export async function loadSubject(reference, signal) {
  const model = await get(at`models/${reference}`, signal);
  const [certificate, dataset] = await Promise.all([
    get(at`certificate/${model.id}`, signal),
    model.dataset && get(at`datasets/${model.dataset}`, signal),
  ]);
  return { model, certificate, dataset };
}
