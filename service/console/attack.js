// The stress test of a model: the form that starts one, and the results so far.

import { post } from "./api.js";
import { attackCurves, listAttacks, pooledNotice } from "./attack-curves.js";
import { inputUnits } from "./certificate.js";
import { card, disclosure, field, fill, h, hint, refill, select } from "./dom.js";
import { keepInAddress, kept } from "./form-state.js";
import { extent, round } from "./format.js";
import { form, numberField } from "./forms.js";
import { jobStatus } from "./job.js";
import { formatTime } from "./labels.js";
import { optionFields, parseOption } from "./options.js";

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

/** `onStarted` is given each new job. */
async function attackForm(context, onStarted) {
  const { model } = context;
  const options = await optionFields("AttackRequest", ["model", "epsilons", "norm", "faulty", "faulty_range"], { defaults: { method: "as above" } });
  const suggested = () => (context.dataset ? suggestedBudgets(context, norm.value) : "0.5, 1, 2");
  const canBreak = !model.classes && !model.options.pooling && model.options.architecture !== "equilibrium";
  const initial = model.options.faults ? "faulty" : model.classes ? "l2" : "linf";
  const norm = kept("kind", select(canBreak ? [...NORMS, BROKEN] : NORMS, initial, { onchange: arrange }));
  const budgets = kept("sizes", h("input", { value: suggested() }));
  const effort = kept("effort", select(EFFORTS, "pgd"));
  const faulty = numberField("broken", "Most sensors that break", { value: model.options.faults || 1 });
  const [lowest, highest] = extent((context.dataset?.feature_ranges ?? []).flatMap(({ min, max }) => [min, max]));
  const ends = [numberField("low", "Lowest that they read", { value: lowest }), numberField("high", "Highest that they read", { value: highest })];
  const forBudgets = h(
    "div",
    field("Sizes to try", budgets, `With a comma and a space between them. ${inputUnits(context)}`),
    field("Effort", effort, "It only changes how hard the attack tries. The proof is the same."),
  );
  const forFaults = h("div", faulty.element, h("fieldset", h("legend", "What they may read"), ends.map(({ element }) => element)));

  function arrange() {
    // An input follows its `defaultValue` only until the user types in it.
    budgets.defaultValue = suggested();
    forBudgets.hidden = norm.value === "faulty";
    forFaults.hidden = !forBudgets.hidden;
  }

  function threat() {
    if (forBudgets.hidden) return { faulty: faulty.read(), faulty_range: ends.map((end) => end.read()) };
    return { norm: norm.value, method: effort.value, epsilons: parseOption(budgets.value, { type: "array", items: { type: "number" } }, "Sizes to try") };
  }

  const start = async () => onStarted(await post("attack", { model: model.id, ...threat(), ...options.values() }));
  arrange();
  return form("Run the stress test", start, field("Kind of error", norm), forBudgets, forFaults, disclosure("All attack options", options.element));
}

/** The tests come from the service, so a reload finds those that are still running. */
export async function attackTab(context, { signal, address }) {
  const jobs = (await listAttacks(signal)).filter((job) => job.request.model === context.model.id);
  const finished = jobs.filter((job) => job.result);
  const results = h("div");
  const running = h("div");

  function showResults(id) {
    const job = finished.find((one) => one.id === id) ?? finished[0];
    const gone = id && !jobs.some((one) => one.id === id) && h("p.note", "The stress test that the address names has been deleted.");
    if (!job) return fill(results, gone, hint("No stress test of this model has finished yet."));
    const choice = select(finished.map((one) => [one.id, formatTime(one.created)]), job.id, { "aria-label": "Test of", onchange: () => choose(choice.value) });
    return refill(results, () => [gone, finished.length > 1 && field("Test of", choice), pooledNotice(context.model, job), attackCurves(job)]);
  }

  function choose(id) {
    address.update({ job: id });
    showResults(id);
  }

  function onEnd(job) {
    if (!job.result) return;
    finished.unshift(job);
    choose(job.id);
  }

  const follow = (job) => running.append(jobStatus(job, signal, { onEnd }));

  function onStarted(job) {
    jobs.unshift(job);
    address.update({ job: job.id });
    follow(job);
  }

  const starter = keepInAddress(await attackForm(context, onStarted), address);
  // A test that has failed since the address was written is shown too, with its error.
  jobs.filter((job) => !job.finished || (!job.result && job.id === address.get("job"))).forEach(follow);
  const introduction = "lipserve proves a score that no errors of a given size can pass, and then attacks the model to see how close real errors get. The worst case lies between the two.";
  return h("div.columns.lopsided", card("How bad can it get?", h("p", introduction), starter, running), card("Proven and attacked", showResults(address.get("job"))));
}
