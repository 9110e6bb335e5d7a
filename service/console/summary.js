// Summarises an assessment in sentences and counts. The network tab and the report show the same parts.

import { severity } from "./assessment.js";
import { tally, verdictLegend } from "./colouring.js";
import { button, h, hint } from "./dom.js";
import { count, plural } from "./format.js";
import { sensorBadge, verdictTag, worstNotice } from "./marks.js";
import { notes } from "./messages.js";
import { inFormWords } from "./words.js";

const MAX_NAMED = 6;

function listed(names) {
  const rest = names.length - MAX_NAMED;
  return names.slice(0, MAX_NAMED).join(", ") + (rest > 0 ? ` and ${count(rest)} more` : "");
}

function warnings({ fields, request }) {
  const explained = fields.warnings.map((text) => (/missing reading\(s\) (enter|are filled)/.test(text) ? `${text} ${request.missing}` : text));
  return [...explained.map((text) => inFormWords(text, "predict")), ...request.warnings];
}

/** Unfamiliar input, with the response's warnings, which give its likely cause. */
function unfamiliarNotice(assessment) {
  const { bySnapshot, unfamiliarSnapshots: snapshots } = assessment;
  const times = listed(snapshots.map((snapshot) => assessment.snapshotName(snapshot)));
  const when = bySnapshot.length > 1 ? ` in ${count(snapshots.length)} of ${count(bySnapshot.length)} snapshots: ${times}` : "";
  return h(
    "div.unfamiliar",
    h("h2", "Unfamiliar input: this is not an all-clear"),
    h("p", `The readings are unlike the training data${when}. The model may be far from the truth there, whatever is proven about its answer.`),
    h("ul", warnings(assessment).map((text) => h("li", text))),
    unfamiliarNodeList(assessment),
  );
}

function unfamiliarNodeList({ bySnapshot }) {
  const nodes = new Set(bySnapshot.flatMap(({ fields }) => fields.unfamiliar_nodes ?? []));
  const names = [...nodes].map((node) => (typeof node === "string" ? node : `Node ${node}`));
  return nodes.size > 0 && h("p", h("strong", "Unfamiliar readings at: "), `${listed(names)}.`);
}

/** The sensors of a forecast that are silent, and those that look broken. */
function sensorList({ bySnapshot: [{ sensorStates }], items }) {
  return Object.entries({ suspect: "Look broken: ", filled: "No reading, so filled in: " }).map(([state, title]) => {
    const names = [...sensorStates].filter(([, own]) => own === state).map(([item]) => items.name(item));
    return names.length > 0 && h("p.sensors", sensorBadge(state), " ", h("strong", title), `${listed(names)}.`);
  });
}

/** What the counts cover, and what they leave out. */
function coverage(assessment) {
  const { bySnapshot, items, names, request, worstByItem, worstByOutput, isForecast } = assessment;
  const unlimited = names.filter((_, output) => worstByOutput[output].verdict === "none");
  const limited = names.length - unlimited.length;
  const sizes = [
    plural(worstByItem.filter(({ verdict }) => severity(verdict) > 0).length, items.noun),
    bySnapshot.length > 1 && plural(bySnapshot.length, "snapshot"),
    limited > 1 && plural(limited, isForecast ? "step" : "output"),
  ];
  const without = worstByItem.filter(({ verdict }) => verdict === "none").length;
  const skipped = [...unlimited, without > 0 && plural(without, items.noun)].filter(Boolean);
  return hint(
    `Counted over ${sizes.filter(Boolean).join(", ")}, from ${request.source}.`,
    !names.length && " “Proven stable” means that no such errors can change the class, and “undecided” that some might.",
    skipped.length > 0 && ` No limit, so not judged: ${listed(skipped)}.`,
  );
}

/** With `step`, a forecast has the counts of that step above those of all steps. */
function verdicts(assessment, step) {
  const { request, names, bySnapshot, counts, hasVerdicts, isForecast } = assessment;
  if (!request.toleranceText) return null;
  const condition = `If ${request.toleranceText}`;
  if (!hasVerdicts) return h("p", `${condition}, each prediction stays in its proven range. `, h("strong", "Enter a limit to get verdicts."));
  const hasSteps = isForecast && names.length > 1;
  if (hasSteps && step != null) {
    const stepCounts = tally(bySnapshot[0].rows.map((_, item) => bySnapshot[0].verdict(item, step)));
    return [
      h("p", `${condition}, is the prediction for ${names[step]} ${request.limitsText}?`),
      verdictLegend(stepCounts, false, ".verdicts"),
      h("div.all-steps", h("strong", `All ${count(names.length)} steps:`), verdictLegend(counts, false, "")),
      coverage(assessment),
    ];
  }
  const always = bySnapshot.length > 1 ? " in every snapshot" : hasSteps ? " at every step" : "";
  const claim = names.length ? `is the prediction ${request.limitsText}` : "does the predicted class stay the same";
  return [h("p", `${condition}, ${claim}${always}?`), verdictLegend(counts, !names.length, ".verdicts"), coverage(assessment)];
}

/** What is wrong, where, and how sure that is, in one line. */
function worstCheck(assessment, onPick) {
  const { ranked, bySnapshot, items } = assessment;
  const failing = ranked.filter(({ verdict }) => severity(verdict) >= severity("undecided"));
  if (!failing.length) return null;
  const [check] = failing;
  const { item, output } = check;
  const prediction = bySnapshot[check.snapshot];
  const place = assessment.place(check);
  const figures = output == null ? `class ${prediction.predicted(item)}, radius ${prediction.radius(item)}` : `${prediction.range(item, output)}, against ${prediction.limitText(item, output)}`;
  const others = failing.length > 1 && ` Also not proven safe: ${listed(failing.slice(1).map((other) => items.name(other.item)))}.`;
  return worstNotice(check.verdict, verdictTag(check.verdict), " at ", button(items.name(item), () => onPick(check), ".quiet"), place && ` (${place})`, `: ${figures}.`, others);
}

function undrawn({ items, request, hasVerdicts }) {
  const text = `Only the ${plural(items.positions.length, items.noun)} on the map are judged, and the others may fail. The command lipserve predict judges them all.`;
  return !items.areAll && (hasVerdicts || Boolean(request.limitsText)) && h("p.note", text);
}

/** The verdicts of all snapshots and limited outputs, and every warning of the response. `output` is the one on the map. With `onPick`, the worst comes first. */
export function summary(assessment, output, onPick) {
  const verdictParts = [onPick && worstCheck(assessment, onPick), verdicts(assessment, output), undrawn(assessment), sensorList(assessment)];
  if (assessment.unfamiliarSnapshots.length) return [unfamiliarNotice(assessment), verdictParts];
  const unfamiliarList = unfamiliarNodeList(assessment);
  return [
    unfamiliarList && h("div.unfamiliar", unfamiliarList),
    verdictParts,
    notes(warnings(assessment)),
    assessment.fields.unfamiliar == null && hint("This model cannot tell whether the readings are like its training data."),
  ];
}
