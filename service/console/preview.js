// Beside the upload form: how its files would be read, with a control at each guess.

import { post } from "./api.js";
import { button, field, h, hint, refill, table } from "./dom.js";
import { enter } from "./form-state.js";
import { count, formatNearest, plural } from "./format.js";
import { clipped, dataTime, describeData, timeSpan } from "./labels.js";
import { errorMessage } from "./messages.js";
import { latestOnly } from "./timing.js";
import { READER_LABELS, inFormWords } from "./words.js";

/** Larger files are sent for a preview only on request. */
const AUTOMATIC_BYTES = 25e6;

function firstRows(label, { columns, rows, targets }) {
  const head = columns.map((title, column) => clipped(title, 20) + (targets.includes(column) ? " (to predict)" : ""));
  const cell = (value, column) => {
    if (value == null) return h("span.unproven", "missing");
    if (typeof value === "number") return formatNearest(value, 6);
    return column === 0 && columns[0] === "time" ? dataTime(value) : clipped(value, 20);
  };
  return rows.length > 0 && h("div.sample", h("h3", label), table(label, head, rows.map((row) => row.map(cell))));
}

function contentsOf({ summary, readings, edges }) {
  const { time } = summary;
  const links = plural(summary.edges, summary.directed ? "one-way link" : "link");
  return [
    h("p", h("strong", `${describeData(summary)}, ${links}`), time && `, from ${timeSpan(time)}`, `. Missing readings: ${count(summary.missing_readings)}.`),
    firstRows("The first readings", readings),
    firstRows("The first links", edges),
  ];
}

/** A second control for an option, which passes its changes on to the form's own. */
function correction(option, original) {
  const control = original.cloneNode(true);
  for (const name of ["id", "aria-describedby", "data-kept"]) control.removeAttribute(name);
  control.addEventListener("change", () => enter(original, control.value));
  original.addEventListener("change", () => (control.value = original.value));
  control.value = original.value;
  return field(`Change: ${READER_LABELS[option] ?? option}`, control);
}

/**
 * `body()` gives the upload's form, and `bytes()` the size of its files, or null if there is none.
 * `controls` has the form's control for each reader option.
 */
export function filePreview({ body, bytes, controls, onAccept }) {
  const corrections = new Map([...controls].map(([option, control]) => [option, correction(option, control)]));
  const content = h("div");
  const element = h("section.card.preview", { "aria-label": "Preview" }, h("h2", "How the files are read"), content);
  let isRequested = false;

  function view(answer) {
    // Each control appears once, at the first note that names its option.
    const unplaced = new Set(corrections.keys());
    const place = (options) => h("div.fields", options.filter((option) => unplaced.delete(option)).map((option) => corrections.get(option)));
    const wording = ({ text, options }) => inFormWords(options.length ? text.replace(/ If that is wrong, .*$/, "") : text, "datasets");
    const problem = answer.problem && [errorMessage(new Error(wording(answer.problem))), place(answer.problem.options)];
    const guesses = answer.notes.map((note) => h("li", h("p", wording(note)), place(note.options)));
    const settled = [...unplaced].filter((option) => controls.get(option).value.trim());
    return [
      problem || contentsOf(answer),
      guesses.length > 0 && [h("h3", "Guesses and warnings"), h("ul.guesses", guesses)],
      settled.length > 0 && [h("h3", "Set by you"), place(settled)],
      !problem && h("div.actions", button("Upload as shown", onAccept)),
    ];
  }

  function request() {
    isRequested = true;
    refresh();
  }

  const load = latestOnly(async (isLatest) => {
    let build = () => hint("Choose your files to see their first rows and every guess. Nothing is stored until you upload.");
    try {
      if (bytes() > AUTOMATIC_BYTES && !isRequested) {
        build = () => [hint("These files are large, and a preview sends them in full."), button("Show the preview", request)];
      } else if (bytes() != null) {
        const answer = await post("datasets/preview", await body());
        build = () => view(answer);
      }
    } catch (error) {
      // An option that the server refuses must stay in reach.
      build = () => [errorMessage(error, refresh), h("div.fields", [...corrections].map(([option, control]) => controls.get(option).value.trim() && control))];
    }
    if (!isLatest()) return;
    refill(content, build);
    element.ariaBusy = "false";
  });

  function refresh() {
    element.ariaBusy = "true";
    load();
  }

  refresh();
  return { element, refresh };
}
