// A job while it runs: its state, its curves, and the button that cancels it.

import { events, get, post, url } from "./api.js";
import { attackCurves } from "./attack-curves.js";
import { backtestResult } from "./backtest-result.js";
import { chart } from "./charts.js";
import { contingencyResults } from "./contingency-table.js";
import { deleteButton, goHome } from "./deletion.js";
import { button, card, facts, fill, h, heading, hint, link } from "./dom.js";
import { count, extent, formatNearest, formatUp } from "./format.js";
import { guarded } from "./forms.js";
import { JOB_STATES, formatTime, jobName, modelName } from "./labels.js";
import { modelPath } from "./links.js";
import { BLUE, GREEN, ORANGE } from "./marks.js";
import { errorMessage, notes } from "./messages.js";
import { withModelNames } from "./model-context.js";
import { headline } from "./scores.js";
import { inFormWords } from "./words.js";

const REDRAW_MILLISECONDS = 600;
const MAX_POINTS = 4000;

export const statusTag = (status) => h(`span.chip.${status}`, JOB_STATES[status]);

/** Follows a job. `onProgress` gets each report, and `onEnd` the whole job. */
export function jobStatus(job, signal, { onProgress, onEnd }) {
  const state = h("span", { role: "status" }, statusTag(job.status));
  const stage = h("span.hint");
  const output = h("div");
  const bar = h("progress", { "aria-label": "Progress of this stage" });
  const cancel = button("Cancel", guarded(output, () => post(url`jobs/${job.id}/cancel`)));

  async function follow() {
    let shown = job.status;
    for await (const event of events(job.id, signal)) {
      fill(stage, event.lost && "The connection is lost. Trying again…");
      if (event.status && event.status !== shown && (event.finished || !job.finished)) fill(state, statusTag((shown = event.status)));
      if (event.progress) {
        const { epoch, epochs, step, steps, epsilon } = event.progress;
        bar.value = (epoch ?? step) / (epochs || steps || 1);
        const where = epochs != null ? `round ${count(epoch)} of at most ${count(epochs)}` : epsilon != null ? `error size ${epsilon}` : `${job.kind === "contingencies" ? "row" : "step"} ${count(step)} of ${count(steps)}`;
        fill(stage, `${event.progress.stage}: ${where}`);
        onProgress?.(event.progress);
      }
      if (event.finished) {
        for (const part of [bar, cancel, stage]) part.remove();
        fill(output, event.error && errorMessage(new Error(inFormWords(event.error, job.kind))));
        await onEnd(event);
      }
    }
  }

  follow().catch((error) => signal.aborted || fill(output, errorMessage(error)));
  return h("div", h("div.status", state, bar, stage, !job.finished && cancel), output);
}

function scaleFor(values) {
  const [min, max] = extent(values);
  return min > 0 && max > 20 * min ? { type: "log", minorloglabels: "complete" } : { type: "linear", rangemode: "tozero" };
}

function trainingCurves() {
  const loss = chart("Loss by round of training");
  const bound = chart("Estimated bound by round of training");
  const latest = h("div");
  let reports = [];
  let start = 0;
  let timer = null;

  function draw() {
    timer = null;
    const line = (key, name, style) => ({
      name,
      x: reports.map((report) => report?.round),
      y: reports.map((report) => report?.[key]),
      mode: reports.length < 30 ? "lines+markers" : "lines",
      line: style,
    });
    const x = { title: "Round" };
    const last = reports.at(-1);
    const traces = [line("loss", "Training data", { color: BLUE }), line("validation_loss", "Held-out data", { color: ORANGE, dash: "dash" })];
    const bounds = line("lipschitz_bound", "Bound", { color: GREEN });
    loss.show({ traces, x, y: { title: "Loss", ...scaleFor(traces[1].y) } });
    bound.show({ traces: [bounds], x, y: { title: "Factor", ...scaleFor(bounds.y) } });
    const figures = [["Loss", formatNearest(last.loss)], ["Loss on held-out data", formatNearest(last.validation_loss)], ["Bound (an estimate)", formatUp(last.lipschitz_bound)]];
    fill(latest, facts(figures, "tiles"));
  }

  function add(progress) {
    if (progress.stage === "solving scenarios") return;
    const last = reports.at(-1);
    if (last && last.stage !== progress.stage) {
      start = last.round + 1;
      reports.push(null);
    }
    if (reports.length > MAX_POINTS) reports = reports.filter((report, index) => !report || index % 2 === 0);
    reports.push({ ...progress, round: start + progress.epoch });
    timer ??= setTimeout(draw, reports.length > 1 ? REDRAW_MILLISECONDS : 0);
    element.hidden = false;
  }

  const element = h(
    "div.columns",
    { hidden: true },
    card("Loss", hint("How far the model is from the right answers. Lower is better. Each piece of a line is one model tried."), loss),
    card("Bound", hint("How much bad readings can be amplified. This is an estimate: the proof comes when training ends."), bound),
  );
  return { element, latest, add };
}

function trained(result) {
  const open = link(modelPath(result), "Open the model", ".button.primary");
  const { promotion } = result;
  const outcome = promotion && h("p.note", h("strong", promotion.promoted ? "It is now the current version. " : "It was not made current. "), promotion.reason);
  return card(`${modelName(result)} is ready`, headline(result), outcome, notes(result.warnings, "train"), h("div.actions", open));
}

export async function jobPage(visit, id) {
  const { signal } = visit;
  const [job] = await withModelNames([await get(url`jobs/${id}`, signal)], signal);
  const isTraining = job.kind === "train";
  const outcome = h("div");
  const curves = trainingCurves();

  async function onEnd(ended) {
    const { result, request } = ended;
    curves.latest.remove();
    if (!result) fill(outcome, isTraining && link(url`#/data/${request.dataset}`, "Back to the data", ".button"));
    else if (isTraining) fill(outcome, trained(result));
    else if (job.kind === "contingencies") fill(outcome, await contingencyResults(ended, visit), link(url`#/models/${result.model}`, "Open the model", ".button"));
    else if (job.kind === "evaluate") fill(outcome, backtestResult(ended, visit));
    else fill(outcome, card("Result", attackCurves(ended), link(url`#/models/${result.model}`, "Open the model", ".button")));
  }

  const status = jobStatus(job, signal, { onProgress: isTraining ? curves.add : null, onEnd });
  const lead = [`Started ${formatTime(job.created)}. It goes on if you leave this page. `, h("code", job.id)];
  return [heading(jobName(job), lead, deleteButton("job", job, goHome)), card(null, status, curves.latest), outcome, curves.element];
}
