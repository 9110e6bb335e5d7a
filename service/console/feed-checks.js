// The nodes and branches of a feed's latest prediction, each against its limit.

import { severity } from "./assessment.js";
import { h } from "./dom.js";
import { formatNearest, interval, percent, plural } from "./format.js";
import { clipped, dataTime } from "./labels.js";
import { describeLimits } from "./limits.js";
import { verdictTag, worstNotice } from "./marks.js";

/** The `what`, `predicted`, `proven` and `limit` of an output as text, and how far past its limit it may be. */
function figuresOf(what, predicted, lower, upper, [min, max]) {
  const excess = Math.max((min ?? -Infinity) - lower, upper - (max ?? Infinity)) / (Math.abs(max ?? min) || 1);
  return { what, predicted: formatNearest(predicted, 4), proven: lower == null ? "–" : interval(lower, upper), limit: describeLimits(min, max), excess: excess || 0 };
}

const worstFirst = (one, other) => severity(other.verdict) - severity(one.verdict) || other.excess - one.excess || 0;

/** Of the output of a node that does worst. */
export function nodeFigures(prediction, row) {
  const outputs = prediction.predictions[row].map((predicted, output) => {
    const entry = (array) => array?.[row][output];
    const time = prediction.timestamps?.[output];
    const what = time ? dataTime(time) : (prediction.target_names?.[output] ?? `Step ${output + 1}`);
    const limits = [entry(prediction.limits?.min), entry(prediction.limits?.max)];
    return { verdict: entry(prediction.verdict), ...figuresOf(what, predicted, entry(prediction.lower), entry(prediction.upper), limits) };
  });
  return outputs.sort(worstFirst)[0];
}

/** Each node and branch that has a limit, worst first. A node has its `row`. */
export function rankedChecks({ prediction, worst_verdicts: { node, branch } }, names) {
  if (!prediction) return [];
  const { branches } = prediction;
  const branchFigures = (row) => figuresOf("MVA", branches.mva[row], branches.lower[row], branches.upper[row], [null, branches.rating[row]]);
  const checks = [
    ...names.map((name, row) => node[name] && { ...nodeFigures(prediction, row), name, row, verdict: node[name] }),
    ...(branches?.ids ?? []).map((id, row) => branch[id] && { ...branchFigures(row), name: `Branch ${id}`, verdict: branch[id] }),
  ];
  return checks.filter(Boolean).sort(worstFirst);
}

export const FEED_CHECK_COLUMNS = [
  { title: "Where", cell: ({ name }) => name, key: ({ name }) => name },
  { title: "Verdict", cell: ({ verdict }) => verdictTag(verdict), key: ({ verdict }) => -severity(verdict), isSorted: true },
  ...Object.entries({ what: "What", predicted: "Predicted", proven: "Proven range", limit: "Limit" }).map(([name, title]) => ({ title, cell: (check) => check[name] })),
];

export function worstOfFeed([worst]) {
  return worst && worst.verdict !== "within" && worstNotice(worst.verdict, verdictTag(worst.verdict), " at ", h("strong", worst.name), ` (${worst.what}): ${worst.proven}, against ${worst.limit}.`);
}

/** What the verdicts assume. */
export function feedCondition({ tolerance }) {
  const { absolute, relative, l2, faulty } = tolerance ?? {};
  const sizes = (size, format) => (typeof size === "number" ? format(size) : Object.entries(size).filter(([, one]) => one != null).map(([name, one]) => `${format(one)} (${name})`).join(", "));
  const errors = [absolute && sizes(absolute, (size) => `±${size}`), relative && sizes(relative, percent)].filter(Boolean);
  const conditions = [
    errors.length > 0 && `every reading is off by up to ${clipped(errors.join(" plus "), 160)}`,
    l2 && `the errors have a total of up to ${l2}`,
    faulty && `at most ${plural(faulty, "sensor")} may be broken`,
  ];
  return `The verdicts hold if ${conditions.filter(Boolean).join(", and ") || "the readings are exact"}.`;
}
