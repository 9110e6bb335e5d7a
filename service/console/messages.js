// Errors and warnings, as the page shows them.

import { h } from "./dom.js";
import { pause } from "./timing.js";
import { inFormWords } from "./words.js";

const RECHECK_MILLISECONDS = 2000;

async function whenOver(error, message, retry) {
  do {
    await pause(RECHECK_MILLISECONDS);
    if (!message.isConnected) return;
  } while (!(await error.isOver()));
  if (!message.isConnected) return;
  if (retry) retry();
  else message.replaceWith(h("p.note", { role: "status" }, "The service answers again, so you can try once more."));
}

/** The message of an outage does not outlast it. `retry` is then called, and must replace the message. */
export function errorMessage(error, retry) {
  const message = h("p.problem", { role: "alert" }, error.message);
  if (error.isOver) whenOver(error, message, retry);
  return message;
}

/** With the `route` that the texts came from, they name the fields of its form. */
export const notes = (texts, route) => texts.length > 0 && h("ul.notes", texts.map((text) => h("li", inFormWords(text, route))));
