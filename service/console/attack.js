// The stress test of a model: the form that starts one, and the results so far.

import { post } from "./api.js";
import { inputUnits } from "./certificate.js";
import { attackCurves, finishedAttacks } from "./attack-curves.js";
import { card, field, fill, form, h, hint, disclosure, numberInput, select } from "./dom.js";
import { jobStatus } from "./job.js";
import { extent, parseNumberInput, round } from "./format.js";
import { optionFields, parseOption } from "./options.js";
import { formatTime } from "./labels.js";

const NORMS = [["linf", "Every reading is off by up to"], ["l2", "All errors together have a total of"]];
const BROKEN = ["faulty", "Some sensors break"];
const EFFORTS = [["pgd", "Quick: one attack"], ["best", "Thorough: every attack"]];

/** Sizes of a few percent of the readings' range, in the model's units. */
function suggestedBudgets({ model, certificate, dataset }, norm) {
  const spans = dataset.feature_ranges.map(({ min, max }, column) => (max - min) / certificate.input_scale[column]);
  const varying = spans.filter((size) => size > 0).sort((a, b) => a - b);
  const span = varying[(varying.length - 1) >> 1] ?? 1;
  const scored = model.metrics.test?.nodes ?? dataset.nodes;
  const middle = round(norm === "l2" ? 0.03 * span * Math.sqrt(scored) : (0.03 * span) / Math.sqrt(dataset.features));
  return (norm === "l2" ? [0.5, 1, 2, 5, 10] : [0.25, 0.5, 1, 2]).map((factor) => Number((factor * middle).toPrecision(3))).join(", ");
}

export async function attackTab(context, signal) {
  const { model } = context;
  const [all, options] = await Promise.all([finishedAttacks(signal), optionFields("AttackRequest", ["model", "epsilons", "norm", "faulty", "faulty_range"], { method: "as above" })]);
  const jobs = all.filter((job) => job.result.model === model.id);
  const results = h("div");
  const running = h("div");

  function showResults() {
    if (!jobs.length) return fill(results, hint("No stress test of this model has finished yet."));
    const curves = h("div", attackCurves(jobs[0].result));
    const choice = select(jobs.map((job, index) => [index, formatTime(job.created)]), 0, { onchange: () => fill(curves, attackCurves(jobs[choice.value].result)) });
    return fill(results, jobs.length > 1 && field("Test of", choice), curves);
  }

  function onEnd(job) {
    if (!job.result) return;
    jobs.unshift(job);
    showResults();
  }

  const suggested = () => (context.dataset ? suggestedBudgets(context, norm.value) : "0.5, 1, 2");
  // An input follows its `defaultValue` only until the user types in it.
  const canBreak = !model.classes && !model.options.pooling && model.options.architecture !== "equilibrium";
  const initial = model.options.faults ? "faulty" : model.classes ? "l2" : "linf";
  const norm = select(canBreak ? [...NORMS, BROKEN] : NORMS, initial, { onchange: arrange });
  const budgets = h("input", { value: suggested(), required: true });
  const effort = select(EFFORTS, "pgd");
  const faulty = numberInput({ min: 1, max: 8, step: 1, value: model.options.faults || 1, required: true });
  const readings = extent((context.dataset?.feature_ranges ?? []).flatMap(({ min, max }) => [min, max]));
  const ends = readings.map((value) => h("input", { value: Number.isFinite(value) ? value : 0 }));
  const forBudgets = h(
    "div",
    field("Sizes to try", budgets, `With commas. ${inputUnits(context)}`),
    field("Effort", effort, "It only changes how hard the attack tries. The proof is the same."),
  );
  const forFaults = h("div", field("Most sensors that break", faulty), field("Lowest that they read", ends[0]), field("Highest that they read", ends[1]));

  function arrange() {
    budgets.defaultValue = suggested();
    forBudgets.hidden = norm.value === "faulty";
    forFaults.hidden = !forBudgets.hidden;
  }

  function threat() {
    if (forBudgets.hidden) return { faulty: faulty.valueAsNumber, faulty_range: ends.map((end) => parseNumberInput(end.value, "What a broken sensor reads")) };
    return { norm: norm.value, method: effort.value, epsilons: parseOption(budgets.value, { type: "array", items: { type: "number" } }) };
  }

  async function send() {
    const job = await post("attack", { model: model.id, ...threat(), ...options.values() });
    running.append(jobStatus(job, signal, { onEnd }));
  }

  arrange();
  const fields = [field("Kind of error", norm), forBudgets, forFaults, disclosure("All attack options", options.element)];
  const introduction = "lipserve proves a score that no errors of a given size can pass, and then attacks the model to see how close real errors get. The worst case lies between the two.";
  return h("div.columns.lopsided", card("How bad can it get?", h("p", introduction), form("Run the stress test", send, fields), running), card("Proven and attacked", showResults()));
}
