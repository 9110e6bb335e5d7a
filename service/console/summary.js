// An assessment in words and counts. The network tab and the report show the same parts.

import { severity } from "./assessment.js";
import { tally, verdictLegend } from "./colouring.js";
import { button, h, hint, notes, table } from "./dom.js";
import { verdictTag } from "./marks.js";
import { count, plural } from "./numbers.js";

const MOST_NAMED = 6;

function listed(names) {
  const rest = names.length - MOST_NAMED;
  return names.slice(0, MOST_NAMED).join(", ") + (rest > 0 ? ` and ${count(rest)} more` : "");
}

function warnings({ fields, question }) {
  const explained = fields.warnings.map((text) => (text.includes("missing reading(s) enter") ? `${text} ${question.missing}` : text));
  return [...explained, ...question.warnings];
}

/** Unfamiliar input, with the answer's warnings, among which is its likely cause. */
function unfamiliarNotice(assessment) {
  const { answers, unfamiliarSnapshots: snapshots } = assessment;
  const times = listed(snapshots.map((snapshot) => assessment.snapshotName(snapshot)));
  const when = answers.length > 1 ? ` in ${count(snapshots.length)} of ${count(answers.length)} snapshots: ${times}` : "";
  return h(
    "div.unfamiliar",
    h("h2", "Unfamiliar input: this is not an all-clear"),
    h("p", `The readings are unlike the training data${when}. The model may be far from the truth there, whatever is proven about its answer.`),
    h("ul", warnings(assessment).map((text) => h("li", text))),
    oddNodes(assessment),
  );
}

function oddNodes({ answers }) {
  const nodes = new Set(answers.flatMap(({ fields }) => fields.unfamiliar_nodes ?? []));
  const names = [...nodes].map((node) => (typeof node === "string" ? node : `Node ${node}`));
  return nodes.size > 0 && h("p", h("strong", "Unfamiliar readings at: "), `${listed(names)}.`);
}

/** What the counts cover, and what they leave out. */
function coverage(assessment) {
  const { answers, items, names, question, ofItem, ofOutput, isForecast } = assessment;
  const unlimited = names.filter((_, output) => ofOutput[output].verdict === "none");
  const limited = names.length - unlimited.length;
  const sizes = [
    plural(ofItem.filter(({ verdict }) => severity(verdict) > 0).length, items.noun),
    answers.length > 1 && plural(answers.length, "snapshot"),
    limited > 1 && plural(limited, isForecast ? "step" : "output"),
  ];
  const without = ofItem.filter(({ verdict }) => verdict === "none").length;
  const skipped = [...unlimited, without > 0 && plural(without, items.noun)].filter(Boolean);
  return hint(
    `Counted over ${sizes.filter(Boolean).join(", ")}, from ${question.source}.`,
    skipped.length > 0 && ` No limit, so not judged: ${listed(skipped)}.`,
  );
}

/** With `step`, a forecast has the counts of that step above those of all steps. */
function verdicts(assessment, step) {
  const { question, names, answers, counts, hasVerdicts, isForecast } = assessment;
  if (!question.words) return null;
  const condition = `If ${question.words}`;
  if (!hasVerdicts) return h("p", `${condition}, each prediction stays in its proven range. `, h("strong", "Enter a limit to get verdicts."));
  const hasSteps = isForecast && names.length > 1;
  if (hasSteps && step != null) {
    const own = tally(answers[0].rows.map((_, item) => answers[0].verdict(item, step)));
    return [
      h("p", `${condition}, is the prediction for ${names[step]} ${question.goal}?`),
      verdictLegend(own, false, ".verdicts"),
      h("div.all-steps", h("strong", `All ${count(names.length)} steps:`), verdictLegend(counts, false, "")),
      coverage(assessment),
    ];
  }
  const always = answers.length > 1 ? " in every snapshot" : hasSteps ? " at every step" : "";
  const asked = names.length ? `is the prediction ${question.goal}` : "does the predicted class stay the same";
  return [h("p", `${condition}, ${asked}${always}?`), verdictLegend(counts, !names.length, ".verdicts"), coverage(assessment)];
}

function undrawn({ items, question, hasVerdicts }) {
  const text = `Only the ${plural(items.positions.length, items.noun)} on the map are judged, and the others may fail. The command lipserve predict judges them all.`;
  return !items.areAll && (hasVerdicts || Boolean(question.goal)) && h("p.note", text);
}

/** The verdicts of all snapshots and limited outputs, and every warning of the answer. `output` is the one on the map. */
export function summary(assessment, output) {
  const judged = [verdicts(assessment, output), undrawn(assessment)];
  if (assessment.unfamiliarSnapshots.length) return [unfamiliarNotice(assessment), judged];
  const odd = oddNodes(assessment);
  return [
    odd && h("div.unfamiliar", odd),
    judged,
    notes(warnings(assessment)),
    assessment.fields.unfamiliar == null && hint("This model cannot tell whether the readings are like its training data."),
  ];
}

/** The worst check of each of the `most` worst items. With `onPick`, their names are buttons. */
export function concernsTable(assessment, most, onPick) {
  const { answers, items, names, ranked, hasVerdicts, isForecast } = assessment;
  const columns = [
    answers.length > 1 && ["Snapshot", (_, { snapshot }) => assessment.snapshotName(snapshot)],
    names.length > 1 && [isForecast ? "Ahead" : "Output", (_, { output }) => names[output]],
    ["Predicted", (answer, { item, output }) => answer.predicted(item, output)],
    names.length
      ? ["Proven range", (answer, { item, output }) => answer.range(item, output)]
      : ["Proven radius", (answer, { item }) => answer.radius(item)],
    hasVerdicts && names.length > 0 && ["Limit", (answer, { item, output }) => answer.limitText(item, output)],
    hasVerdicts && ["Verdict", (_, { verdict }) => verdictTag(verdict)],
  ].filter(Boolean);
  const row = (check) => [
    onPick ? button(items.name(check.item), () => onPick(check), ".quiet") : items.name(check.item),
    ...columns.map(([, cell]) => cell(answers[check.snapshot], check)),
  ];
  const checks = ranked.slice(0, most).filter(({ verdict }) => !hasVerdicts || severity(verdict) > 0);
  return table("Look at these first", [items.areGraphs ? "Graph" : "Node", ...columns.map(([title]) => title)], checks.map(row));
}
