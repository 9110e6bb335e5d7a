// The ways to colour the map. Each gives a mark for every item, and the legend that explains the marks.

import { h } from "./dom.js";
import { PLAIN, RAMP, VERDICTS, categoryMark, swatch } from "./marks.js";
import { count, digitsFor, down, extent, near, up } from "./numbers.js";

const MOST_IN_LEGEND = 35;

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

function byClass(answer) {
  const { classes, predictions } = answer.fields;
  const [places, marks] = [new Map(classes.map((label, place) => [label, place])), classes.map((_, place) => categoryMark(place))];
  const chosen = answer.rows.map((row) => places.get(predictions[row]));
  const totals = tally(chosen);
  const entries = marks.slice(0, MOST_IN_LEGEND).map((mark, place) => entry(mark, answer.className(place), totals.get(place) ?? 0));
  const undecided = totals.has(undefined) && entry(PLAIN, "too close to call", totals.get(undefined));
  const rest = classes.length > MOST_IN_LEGEND && h("li", "Further classes repeat these marks.");
  return { marks: chosen.map((place) => marks[place] ?? PLAIN), legend: h("ul.legend", entries, undecided, rest) };
}

/** With `capped`, the top twentieth share one colour, so that a few huge values do not flatten the rest. */
function byValue(values, spell, capped) {
  const [least, highest] = extent(values);
  const most = capped ? Float64Array.from(values).sort()[Math.floor(0.95 * values.length)] : highest;
  const mark = (value) => RAMP[Math.round((RAMP.length - 1) * Math.min((value - least) / (most - least) || 0, 1))];
  const [bar, digits] = [h("span.ramp"), digitsFor(least, most)];
  bar.style.background = `linear-gradient(to right, ${RAMP.map(({ colour }) => colour)})`;
  return { marks: values.map(mark), legend: h("div.legend", spell(least, digits), bar, spell(most, digits), most < highest && " or more") };
}

/** The colourings that this answer allows, as [name, title, make]. The first is the most telling. */
export function colourings(assessment, { snapshot, output }) {
  const answer = assessment.answers[snapshot];
  const several = assessment.answers.length * assessment.outputs.length > 1;
  const { predictions, radius, lower, upper } = answer.fields;
  const each = (array) => answer.rows.map((_, item) => answer.entry(array, item, output));
  const widths = () => answer.rows.map((row) => upper[row][output] - lower[row][output]);
  return [
    assessment.hasVerdicts && ["verdict", "Verdict", () => byVerdict(answer.rows.map((_, item) => answer.verdict(item, output)), output == null)],
    assessment.hasVerdicts && several && ["worst", "Worst verdict of all", () => byVerdict(assessment.ofItem.map(({ verdict }) => verdict), output == null)],
    ["prediction", "Prediction", () => (output == null ? byClass(answer) : byValue(each(predictions), near))],
    output == null && answer.certified && ["radius", "Radius: the error it can take", () => byValue(each(radius), down, true)],
    output != null && lower && ["width", "Width of the proven range", () => byValue(widths(), up)],
  ].filter(Boolean);
}
