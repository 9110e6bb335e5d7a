// The contingencies tab of a power_flow model: the controls of an analysis, and the job that runs it.

import { formData, get, post, url } from "./api.js";
import { contingencyResults } from "./contingency-table.js";
import { disclosure, field, fill, h, hint, link } from "./dom.js";
import { WATCH_MILLISECONDS, filePicker } from "./file-picker.js";
import { keepInAddress, kept } from "./form-state.js";
import { parseNumberInput } from "./format.js";
import { form, numberField } from "./forms.js";
import { jobStatus } from "./job.js";
import { errorMessage } from "./messages.js";
import { readingsPicker } from "./readings-picker.js";
import { repeat } from "./timing.js";

const listOf = (text, separator = ",") => text.split(separator).map((item) => item.trim()).filter(Boolean);

function ratingsOf(text) {
  const pairs = listOf(text).map((pair) => {
    const [branch, mva, ...rest] = pair.split("=");
    if (mva == null || rest.length) throw new Error(`“${pair}” is no rating. Enter a branch and its MVA, such as 17=120.`);
    return [branch.trim(), { max: parseNumberInput(mva, `The rating of “${branch.trim()}”`) }];
  });
  if (new Map(pairs).size < pairs.length) throw new Error("A branch has two ratings. Keep one.");
  return pairs.length ? Object.fromEntries(pairs) : undefined;
}

/** `read()` gives the fields of POST /contingencies and its files. `onChange` is called when any control changes. */
async function analysisControls(onChange) {
  const text = (name, placeholder) => kept(name, h("input", { placeholder, oninput: onChange }));
  const number = (name, label, attributes) => numberField(name, label, { ...attributes, oninput: onChange });
  const scheduleHelp = "A table with bus, p_mw, q_mvar and perhaps time. What it leaves out is as in the case.";
  const schedule = await readingsPicker("Schedule", scheduleHelp, { name: "file", onChange, remove: "Back to the case's schedule" });
  const limitTable = filePicker("File of limits", "A table with bus, and vm_pu_min or vm_pu_max.", { name: "limits_file", onChange });
  const share = number("injections", "Injections, ± %", { value: 2 });
  const setpoints = number("setpoints", "Set-points, ± pu", { value: 0 });
  const lowest = number("min", "Lowest voltage, pu", { placeholder: "as in the case" });
  const highest = number("max", "Highest voltage, pu", { placeholder: "as in the case" });
  const ratings = text("ratings", "as in the case");
  const outages = text("outages", "none");
  const listed = text("contingencies", "every branch in turn");
  const prove = kept("prove", h("input", { type: "checkbox", checked: true, onchange: onChange }));
  const voltageLimit = (input) => (input.read(null) == null ? undefined : { vm_pu: input.read() });

  async function read() {
    const relative = share.read() / 100;
    const absolute = setpoints.read(0);
    const contingencies = listOf(listed.value).map((joined) => listOf(joined, "+"));
    const fields = {
      tolerance: { relative: { p_mw: relative, q_mvar: relative }, ...(absolute && { absolute: { vm_setpoint_pu: absolute } }) },
      limits: { min: voltageLimit(lowest), max: voltageLimit(highest), branches: ratingsOf(ratings.value) },
      outages: listOf(outages.value),
      contingencies: contingencies.length ? contingencies : "n-1",
      prove: prove.checked,
    };
    return { fields, parts: [["readings", await schedule.contents()], ["limits", await limitTable.contents()], ...schedule.options()] };
  }

  const group = (title, ...children) => h("fieldset", h("legend", title), children);
  const element = h(
    "div.analysis",
    group("Which readings?", schedule.element),
    group("How wrong can they be?", h("div.inline", share.element, setpoints.element), h("label.every", prove, " Prove it for the AC power flow"), hint("Without the proof, each status is a quicker estimate.")),
    group(
      "What must hold?",
      h("div.inline", lowest.element, highest.element),
      disclosure("Ratings, and limits for single buses", field("Ratings in MVA", ratings, "Such as 17=120, 23=80."), limitTable.element),
      disclosure("Which outages?", field("Branches already out", outages, "Their ids, with commas."), field("Contingencies", listed, "With commas. A plus joins branches: 17, 23, 17+23.")),
    ),
  );
  return { element, read, checkFiles: () => Promise.all([schedule.check(), limitTable.check()]) };
}

function submit(model, { fields, parts }, signal) {
  const request = { model: model.id, ...fields };
  if (!parts.some(([, part]) => part)) return post("contingencies", request, signal);
  return post("contingencies", formData([["document", new File([JSON.stringify(request)], "document.json")], ...parts]), signal);
}

/** The address names the job beside the controls that produced it, so a reload shows its result again. */
export async function contingenciesTab({ model }, { signal, address }) {
  const results = h("div");
  let shown = null;

  /** No status stays on the page once the controls that produced it have changed. */
  function clear() {
    if (shown) address.update({ job: null, row: null, status: null });
    shown?.abort();
    shown = null;
    fill(results);
  }

  /** `find(signal)` gives the job. */
  async function show(find) {
    clear();
    shown = new AbortController();
    const current = AbortSignal.any([signal, shown.signal]);
    const job = await find(current);
    if (current.aborted) return;
    if (job.kind !== "contingencies" || job.request.model !== model.id) throw new Error("The job that the address names is no analysis of this model.");
    address.update({ job: job.id });
    const outcome = h("div");
    const onEnd = async (ended) => ended.result && fill(outcome, await contingencyResults(ended, { signal: current, address }));
    fill(results, h("section.card.job-line", jobStatus(job, current, { onEnd }), hint("This analysis has ", link(url`#/jobs/${job.id}`, "a page of its own"), ".")), outcome);
  }

  function showFailure(error) {
    clear();
    fill(results, errorMessage(error));
  }

  const controls = await analysisControls(clear);
  const run = () => show(async (current) => submit(model, await controls.read(), current));
  const question = keepInAddress(form("Check the outages", run, controls.element), address);
  if (address.get("job")) await show((current) => get(url`jobs/${address.get("job")}`, current)).catch(showFailure);
  repeat(signal, WATCH_MILLISECONDS, () => shown && controls.checkFiles().catch(showFailure));
  return [h("section.card", { "aria-label": "The question" }, question), results];
}
