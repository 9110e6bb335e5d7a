// The ways to colour the map. Each gives a mark for every item, and the legend that explains the marks.

import { h } from "./dom.js";
import { count, digitsFor, extent, formatDown, formatNearest, formatUp, isNumber, plural } from "./format.js";
import { withUnit } from "./labels.js";
import { PLAIN, RAMP, VERDICTS, categoryMark, swatch } from "./marks.js";

const MAX_IN_LEGEND = 35;

const entry = (mark, text, total) => h("li", swatch(mark), h("strong", count(total)), " ", text);

export function tally(keys) {
  const totals = new Map();
  for (const key of keys) totals.set(key, (totals.get(key) ?? 0) + 1);
  return totals;
}

/** `totals` maps verdicts to counts. Those with no limit are left out, unless `withNone` is set. */
export function verdictLegend(totals, classes, kind, withNone = false) {
  const passed = classes ? "stable" : "within";
  const nominal = totals.has(`unfamiliar_${passed}`) && `unfamiliar_${passed}`;
  const verdicts = [(totals.has(passed) || !nominal) && passed, nominal, "undecided", !classes && "outside"];
  const shown = withNone ? [...verdicts, "none"].filter((name) => totals.has(name)) : verdicts.filter(Boolean);
  return h(`ul.legend${kind}`, shown.map((name) => entry(VERDICTS[name], VERDICTS[name].text.toLowerCase(), totals.get(name) ?? 0)));
}

function byVerdict(verdicts, classes) {
  return { marks: verdicts.map((verdict) => VERDICTS[verdict]), legend: verdictLegend(tally(verdicts), classes, "", true) };
}

function byClass(prediction) {
  const { classes, predictions } = prediction.fields;
  const indexByLabel = new Map(classes.map((label, index) => [label, index]));
  const marks = classes.map((_, index) => categoryMark(index));
  const chosen = prediction.rows.map((row) => indexByLabel.get(predictions[row]));
  const totals = tally(chosen);
  const classEntry = (mark, text, total) => h("li", swatch(mark), h("strong", text), ` (${plural(total, prediction.items.noun)})`);
  const title = (name) => (isNumber(name) ? `Class ${name}` : name);
  const entries = marks.slice(0, MAX_IN_LEGEND).map((mark, index) => classEntry(mark, title(prediction.className(index)), totals.get(index) ?? 0));
  const undecided = totals.has(undefined) && classEntry(PLAIN, "Too close to call", totals.get(undefined));
  const rest = classes.length > MAX_IN_LEGEND && h("li", "Further classes repeat these marks.");
  return { marks: chosen.map((index) => marks[index] ?? PLAIN), legend: h("ul.legend", h("li", "Predicted class:"), entries, undecided, rest) };
}

/** With `capped`, the top twentieth share one colour, so that a few huge values do not flatten the rest. */
export function byValue(values, title, format, capped) {
  const [min, highest] = extent(values);
  const cap = capped ? Float64Array.from(values).sort()[Math.floor(0.95 * values.length)] : highest;
  const mark = (value) => RAMP[Math.round((RAMP.length - 1) * Math.min((value - min) / (cap - min) || 0, 1))];
  const bar = h("span.ramp");
  const digits = digitsFor(min, cap);
  bar.style.background = `linear-gradient(to right, ${RAMP.map(({ colour }) => colour)})`;
  return { marks: values.map(mark), legend: h("div.legend", h("span", `${title}:`), format(min, digits), bar, format(cap, digits), cap < highest && " or more") };
}

/** The colourings that this prediction allows, as [name, title, make]. The first is the default. */
export function colourings(assessment, { snapshot, output }) {
  const prediction = assessment.bySnapshot[snapshot];
  const several = assessment.bySnapshot.length * assessment.outputs.length > 1;
  const { predictions, radius, lower, upper } = prediction.fields;
  const valuesOf = (array) => prediction.rows.map((_, item) => prediction.entry(array, item, output));
  const widths = () => prediction.rows.map((row) => upper[row][output] - lower[row][output]);
  return [
    assessment.hasVerdicts && ["verdict", "Verdict", () => byVerdict(prediction.rows.map((_, item) => prediction.verdict(item, output)), output == null)],
    assessment.hasVerdicts && several && ["worst", "Worst verdict of all", () => byVerdict(assessment.worstByItem.map(({ verdict }) => verdict), output == null)],
    ["prediction", "Prediction", () => (output == null ? byClass(prediction) : byValue(valuesOf(predictions), withUnit(assessment.names[output]), formatNearest))],
    output == null && prediction.certified && ["radius", "Radius: the error it can take", () => byValue(valuesOf(radius), "Radius, where more is safer", formatDown, true)],
    output != null && lower && ["width", "Width of the proven range", () => byValue(widths(), "Width", formatUp)],
  ].filter(Boolean);
}
