// The contingencies tab of a power_flow model: the controls of an analysis, and the job that runs it.

import { url, post } from "./api.js";
import { contingencyResults } from "./contingency-table.js";
import { card, disclosure, errorMessage, field, fill, form, h, hint, link } from "./dom.js";
import { filePicker } from "./file-picker.js";
import { parseNumberInput } from "./format.js";
import { jobStatus } from "./job.js";

/** How often the chosen files are checked for a change on disk. */
const WATCH_MILLISECONDS = 1000;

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
function analysisControls(onChange) {
  const text = (attributes) => h("input", { oninput: onChange, ...attributes });
  const schedule = filePicker("Schedule", "A table with bus, p_mw, q_mvar and perhaps time. What it leaves out is as in the case.", { onChange, remove: "Back to the case's schedule" });
  const limitTable = filePicker("File of limits", "A table with bus, and vm_pu_min or vm_pu_max.", { onChange });
  const share = text({ value: 2 });
  const setpoints = text({ value: 0 });
  const lowest = text({ placeholder: "as in the case" });
  const highest = text({ placeholder: "as in the case" });
  const ratings = text({ placeholder: "as in the case" });
  const outages = text({ placeholder: "none" });
  const listed = text({ placeholder: "every branch in turn" });
  const prove = h("input", { type: "checkbox", checked: true, onchange: onChange });

  function voltageLimit(input, name) {
    const limit = parseNumberInput(input.value, name, null);
    return limit == null ? undefined : { vm_pu: limit };
  }

  async function read() {
    const relative = parseNumberInput(share.value, "The error of the injections") / 100;
    const absolute = parseNumberInput(setpoints.value, "The error of the set-points", 0);
    const contingencies = listOf(listed.value).map((joined) => listOf(joined, "+"));
    const fields = {
      tolerance: { relative: { p_mw: relative, q_mvar: relative }, ...(absolute && { absolute: { vm_setpoint_pu: absolute } }) },
      limits: { min: voltageLimit(lowest, "The lowest voltage"), max: voltageLimit(highest, "The highest voltage"), branches: ratingsOf(ratings.value) },
      outages: listOf(outages.value),
      contingencies: contingencies.length ? contingencies : "n-1",
      prove: prove.checked,
    };
    return { fields, files: { readings: await schedule.contents(), limits: await limitTable.contents() } };
  }

  const group = (title, ...children) => h("fieldset", h("legend", title), children);
  const element = h(
    "div.analysis",
    group("Which readings?", schedule.element),
    group("How wrong can they be?", h("div.inline", field("Injections, ± %", share), field("Set-points, ± pu", setpoints)), h("label.every", prove, " Prove it for the AC power flow"), hint("Without the proof, each status is a quicker estimate.")),
    group(
      "What must hold?",
      h("div.inline", field("Lowest voltage, pu", lowest), field("Highest voltage, pu", highest)),
      disclosure("Ratings, and limits for single buses", field("Ratings in MVA", ratings, "Such as 17=120, 23=80."), limitTable.element),
      disclosure("Which outages?", field("Branches already out", outages, "Their ids, with commas."), field("Contingencies", listed, "With commas. A plus joins branches: 17, 23, 17+23.")),
    ),
  );
  return { element, read, checkFiles: () => Promise.all([schedule.unchanged(), limitTable.unchanged()]) };
}

function submit(model, { fields, files }, signal) {
  const document = { model: model.id, ...fields };
  const chosen = Object.entries(files).filter(([, file]) => file);
  if (!chosen.length) return post("contingencies", document, signal);
  const body = new FormData();
  body.append("document", new File([JSON.stringify(document)], "document.json"));
  for (const [name, file] of chosen) body.append(name, file);
  return post("contingencies", body, signal);
}

export function contingenciesTab({ model }, signal) {
  const results = h("div");
  let shown = null;

  /** No status stays on the page once the controls that produced it have changed. */
  function clear() {
    shown?.abort();
    shown = null;
    fill(results);
  }

  async function run() {
    clear();
    shown = new AbortController();
    const current = AbortSignal.any([signal, shown.signal]);
    const job = await submit(model, await controls.read(), current);
    if (current.aborted) return;
    const outcome = h("div");
    const onEnd = async (ended) => ended.result && fill(outcome, await contingencyResults(ended, current));
    fill(results, card(null, jobStatus(job, current, { onEnd }), hint("This analysis has ", link(url`#/jobs/${job.id}`, "a page of its own"), ".")), outcome);
  }

  function onStaleFile(error) {
    clear();
    fill(results, errorMessage(error));
  }

  const controls = analysisControls(clear);
  const watch = setInterval(() => shown && controls.checkFiles().catch(onStaleFile), WATCH_MILLISECONDS);
  signal.addEventListener("abort", () => clearInterval(watch));
  return [h("section.card", { "aria-label": "The question" }, form("Check the outages", run, controls.element)), results];
}
