// The result of an evaluation job (a “back-test” on the page): the scores, and the predictions against the truth.

import { get, url } from "./api.js";
import { chart } from "./charts.js";
import { card, field, fill, h, hint, link, select, table } from "./dom.js";
import { count, formatNearest, percent } from "./format.js";
import { clipped, dataTime, referenceText, shortId, unitOf } from "./labels.js";
import { GREY, INK, categoryMark } from "./marks.js";
import { BASELINES } from "./measures.js";
import { errorMessage, notes } from "./messages.js";
import { latestOnly } from "./timing.js";

const WORST_NODES = 10;
const DASHES = ["dot", "dash", "dashdot"];

const modelLabel = (scores) => referenceText(scores.name);
const moment = (time) => (typeof time === "string" ? dataTime(time) : `snapshot ${time}`);

/** Each model and then each baseline, with its label and the style of its line. */
function contendersOf(result) {
  return [
    ...result.models.map((scores, index) => ({ ...scores, label: modelLabel(scores), line: { color: categoryMark(index).colour } })),
    ...Object.values(result.baselines).map((scores, index) => ({ ...scores, label: BASELINES[scores.name] ?? scores.name, line: { color: GREY, dash: DASHES[index % 3] } })),
  ];
}

/** How figures are read. `target` is a position where the outputs are targets with units of their own, and else null. */
function metricOf(result, target) {
  const part = (figures) => (target == null ? figures : figures.per_output[target]);
  if ("accuracy" in result.models[0].metrics) return { title: "Accuracy", part, of: (figures) => figures.accuracy, format: percent, sign: -1 };
  const unit = target != null && unitOf(result.models[0].metrics.per_output[target].name);
  return { title: unit ? `Mean error in ${unit}` : "Mean error", part, of: (figures) => part(figures).mae, format: formatNearest, sign: 1 };
}

function scoreTable(title, result, contenders, metric) {
  const own = (scores) => metric.part({ ...scores.metrics, coverage: scores.coverage });
  const columns = [
    [metric.title, (scores) => metric.of(scores.metrics), metric.format],
    ["Typical error (RMSE)", (scores) => own(scores).rmse, formatNearest],
    ["Mean error in %", (scores) => own(scores).mape, formatNearest],
    [`Inside the ${percent(result.nominal_coverage)} band`, (scores) => own(scores).coverage, percent],
    ["Alarms caught", (scores) => scores.alarms?.hits, count],
    ["Missed", (scores) => scores.alarms?.misses, count],
    ["False", (scores) => scores.alarms?.false_alarms, count],
    ["Verdicts decided", (scores) => scores.verdicts?.decided, percent],
  ].filter(([, value]) => contenders.some((scores) => value(scores) != null));
  const rows = contenders.map((scores, index) => [
    index < result.models.length ? link(url`#/models/${scores.name.includes(":") ? scores.name : scores.model}`, scores.label) : scores.label,
    ...columns.map(([, value, format]) => (value(scores) == null ? "–" : format(value(scores)))),
    scores.seen == null ? "Unknown" : percent(scores.seen, 1),
  ]);
  return table(title, ["Model", ...columns.map(([title]) => title), "Seen in training"], rows);
}

/** `groups` gives one contender's [x, figures] pairs. */
function groupChart(title, axis, contenders, metric, groups) {
  const traces = contenders.map((scores) => {
    const pairs = groups(scores);
    const y = pairs.map(([, figures]) => (figures ? metric.of(figures) : null));
    const hovertext = y.map((value) => `${scores.label}: ${metric.format(value)}`);
    return { name: clipped(scores.label), x: pairs.map(([x]) => x), y, hovertext, mode: "lines+markers", line: scores.line };
  });
  const x = { title: axis, dtick: Math.ceil(traces[0].x.length / 12) };
  return card(title, chart(`${metric.title} ${title.toLowerCase()}`).show({ traces, x, y: { title: metric.title, rangemode: "tozero" } }));
}

/** Positions in `per_node`, from the one where the first model does worst. */
function worstFirst(result, metric) {
  const losses = result.models[0].per_node.map((figures) => metric.sign * metric.of(figures));
  return losses.map((_, index) => index).sort((a, b) => losses[b] - losses[a]);
}

function nodeTable(result, contenders, metric) {
  const row = (index) => [clipped(String(contenders[0].per_node[index].node)), ...contenders.map((scores) => metric.format(metric.of(scores.per_node[index])))];
  const unit = result.task.startsWith("graph") ? "Graph" : "Node";
  const rows = worstFirst(result, metric).slice(0, WORST_NODES).map(row);
  return card(`Where ${contenders[0].label} does worst`, table(`${metric.title} by node`, [unit, ...contenders.map(({ label }) => label)], rows));
}

function seriesTraces(result, output) {
  // Plotly would shift a time that has a zone.
  const x = output.times.map((time) => (typeof time === "string" ? time.replace(/(T[^+Z-]*).*/, "$1") : time));
  const line = (name, y, style) => ({ name: clipped(name), x, y, hovertext: y.map((value, at) => `${name}, ${moment(output.times[at])}: ${formatNearest(value, 4)}`), line: style });
  const edge = { x, line: { width: 0 } };
  const band = [
    { ...edge, name: "Lower end", y: output.lower[0], showlegend: false },
    { ...edge, name: `Band of ${clipped(modelLabel(result.models[0]))}`, y: output.upper[0], fill: "tonexty", fillcolor: "rgba(0,114,178,0.15)" },
  ];
  return [
    ...(output.lower[0].some((value) => value != null) ? band : []),
    line("What happened", output.truth, { color: INK, width: 1.5 }),
    ...result.models.map((scores, index) => line(modelLabel(scores), output.predictions[index], { color: categoryMark(index).colour, width: 1.5 })),
  ];
}

function seriesCard(job, metric, target, { signal, address }) {
  const { result } = job;
  const title = result.task === "forecast" ? "Forecasts against the truth" : "Predictions against the truth";
  const figure = chart(title, { height: 380 });
  const problem = h("div");
  const outputChoice = h("div");
  let series = null;
  let chosen = target;

  function draw() {
    const output = series.outputs[chosen];
    const x = { title: typeof output.times[0] === "string" ? "Time" : "Snapshot" };
    figure.show({ traces: seriesTraces(result, output), x, y: { title: `${clipped(String(series.node))}, ${clipped(output.name)}` } });
  }

  const load = latestOnly(async (isLatest) => {
    try {
      const loaded = await get(url`jobs/${job.id}/series?node=${node.value}`, signal);
      if (!isLatest()) return;
      series = loaded;
      chosen = Math.min(chosen ?? Infinity, series.outputs.length - 1);
      const onchange = (event) => {
        chosen = Number(event.target.value);
        draw();
      };
      fill(outputChoice, target == null && series.outputs.length > 1 && field("Ahead", select(series.outputs.map(({ name }, index) => [index, name]), chosen, { onchange })));
      fill(problem);
      draw();
    } catch (error) {
      if (!signal.aborted) fill(problem, errorMessage(error, load));
    }
  });

  const ids = worstFirst(result, metric).map((index) => String(result.models[0].per_node[index].node));
  function chooseNode() {
    address.update({ node: node.value });
    load();
  }

  const node = select(ids.map((id) => [id, clipped(id)]), address.get("node"), { onchange: chooseNode });
  load();
  return card(title, h("div.fields", field("Node", node, "The worst come first."), outputChoice), problem, figure);
}

function views(job, target, visit) {
  const { result } = job;
  const contenders = contendersOf(result);
  const metric = metricOf(result, target);
  const { metrics, branches, per_hour: hours } = result.models[0];
  const period = result.start === result.end ? "" : `, from ${moment(result.start)} to ${moment(result.end)}`;
  const scope = hint(`On ${count(metrics.labels)} labels of `, link(url`#/data/${result.dataset}`, shortId(result.dataset)), `${period}.`, target != null && " Alarms and verdicts count all targets.");
  const bySteps = (scores) => scores.metrics.per_output.map((figures, index) => [index + 1, figures]);
  const byHours = (scores) => Array.from({ length: 24 }, (_, hour) => [hour, scores.per_hour.find((figures) => figures.hour === hour)]);
  return [
    card("Scores", scoreTable("Scores", result, contenders, metric), scope, notes(result.warnings, "evaluate")),
    branches && card("Branch flows in MVA, against their ratings", scoreTable("Branch scores", result, contenders.map((scores) => ({ ...scores.branches, label: scores.label })), metricOf(result, null))),
    result.series && seriesCard(job, metric, target, visit),
    h(
      "div.columns",
      result.task === "forecast" && metrics.per_output.length > 1 && groupChart("By step", "Steps ahead", contenders, metric, bySteps),
      hours?.length > 1 && groupChart("By time of day", "Hour", contenders, metric, byHours),
    ),
    nodeTable(result, contenders, metric),
  ];
}

export function backtestResult(job, visit) {
  const outputs = job.result.task === "forecast" ? [] : (job.result.models[0].metrics.per_output ?? []);
  if (outputs.length < 2) return views(job, null, visit);
  const first = visit.address.position("target", outputs.length) ?? 0;
  const content = h("div", views(job, first, visit));

  function onchange({ target: { value } }) {
    visit.address.update({ target: value });
    fill(content, views(job, Number(value), visit));
  }

  return [card(null, field("Target", select(outputs.map(({ name }, index) => [index, name ?? `Target ${index + 1}`]), first, { onchange }))), content];
}
