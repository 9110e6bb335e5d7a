// Forms and buttons that send something, and the fields for numbers.

import { field, fill, h } from "./dom.js";
import { kept } from "./form-state.js";
import { parseNumberInput } from "./format.js";
import { errorMessage } from "./messages.js";

/**
 * An event handler that runs `work` once at a time, and shows its failure in `output`.
 * `work` may give the address of a page, which opens unless the user has left in the meantime.
 */
export function guarded(output, work) {
  let running = false;
  return async (event) => {
    event.preventDefault();
    if (running) return;
    const source = event.submitter ?? event.currentTarget;
    running = true;
    source.ariaBusy = "true";
    fill(output);
    try {
      const next = await work();
      if (typeof next === "string" && output.isConnected) location.hash = next;
    } catch (error) {
      if (error.name !== "AbortError") fill(output, errorMessage(error)).scrollIntoView({ block: "nearest" });
    } finally {
      running = false;
      source.ariaBusy = null;
    }
  };
}

/** A refusal is about the fields as they were sent, so it goes when one of them changes. */
export function form(action, work, ...children) {
  const output = h("div");
  return h("form", { onsubmit: guarded(output, work), oninput: () => fill(output) }, children, output, h("div.actions", h("button.primary", action)));
}

/**
 * `read(empty)` gives the number, as `parseNumberInput` does. `name` is its name in an address or a draft.
 *
 * The input is plain text, because a browser's own input for numbers may read 0,5 as 5.
 */
export function numberField(name, label, { help, ...attributes } = {}) {
  const input = kept(name, h("input", attributes));
  return { element: field(label, input, help), read: (empty) => parseNumberInput(input.value, `“${label}”`, empty) };
}
