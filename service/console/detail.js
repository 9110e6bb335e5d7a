// One node or graph: its prediction with its ranges, and the sensors that matter most to it.

import { get, url } from "./api.js";
import { severity } from "./assessment.js";
import { inputUnits } from "./certificate.js";
import { chart } from "./charts.js";
import { button, facts, fill, h, hint, table } from "./dom.js";
import { formatDown, formatNearest, formatUp, percent } from "./format.js";
import { clipped } from "./labels.js";
import { BLUE, INK, RED, VERDICTS, swatch, verdictTag } from "./marks.js";
import { errorMessage } from "./messages.js";
import { latestOnly } from "./timing.js";

const MAX_ROWS = 12;

function classificationDetail(context, prediction, item) {
  const { scores, lower, probabilistic_radius: probabilisticRadius } = prediction.fields;
  const selected = prediction.entry(scores, item);
  const topClasses = selected.map((_, index) => index).sort((a, b) => selected[b] - selected[a]).slice(0, MAX_ROWS);
  const rows = topClasses.map((index) => [prediction.className(index), formatNearest(selected[index]), ...(lower ? [prediction.range(item, index)] : [])]);
  const radius = prediction.radius(item);
  return [
    facts([["Predicted class", prediction.predicted(item)], ["Proven radius", radius]], "tiles"),
    radius && hint(`No errors with a total under ${radius} can change this class. ${inputUnits(context)}`),
    probabilisticRadius && hint(`Statistical, not proven: with 99.9% confidence, the radius is at least ${formatDown(prediction.entry(probabilisticRadius, item))}.`),
    table("Scores", ["Class", "Score", ...(lower ? ["Proven range"] : [])], rows),
  ];
}

function regressionDetail(prediction, item, output, names) {
  const { statistical, lower } = prediction.fields;
  const first = Math.max(Math.min(output - MAX_ROWS / 2, names.length - MAX_ROWS), 0);
  const columns = [
    ["Predicted", (index) => prediction.predicted(item, index)],
    lower && ["Proven range", (index) => prediction.range(item, index)],
    statistical && ["Statistical", (index) => h("span.unproven", prediction.range(item, index, statistical))],
  ].filter(Boolean);
  const mark = (verdict) => verdict && h("span", { role: "img", "aria-label": VERDICTS[verdict].text, title: VERDICTS[verdict].text }, swatch(VERDICTS[verdict]));
  const row = (name, index) => [[mark(prediction.verdict(item, index)), index === output ? h("strong", name) : name], ...columns.map(([, cell]) => cell(index))];
  const held = statistical?.test_coverage != null && `, and held ${percent(statistical.test_coverage, -1)} in the test`;
  return [
    table("Predictions", ["Output", ...columns.map(([title]) => title)], names.slice(first, first + MAX_ROWS).map((name, index) => row(name, first + index))),
    hint(
      lower && "The proven range holds the model's answer, not the truth. ",
      statistical && [`The statistical band is not proven: it aims to hold ${percent(statistical.coverage)} of true values`, held, "."],
    ),
  ];
}

/** A forecast shows all its steps after the readings. Another model shows one output after its earlier labels. */
function figure({ model }, dataset, prediction, item, output, readings, names) {
  const { fields } = prediction;
  const { window, target } = model.options;
  const outputs = window ? names.map((_, index) => index) : [output];
  const dated = window ? fields.timestamps && (!readings || readings.timestamps) : readings?.timestamps;
  const past = (dated ? readings?.timestamps : readings?.snapshots.map((snapshot) => snapshot - readings.now)) ?? [];
  const x = window ? (dated ? fields.timestamps : outputs.map((index) => index + 1)) : [past.at(-1) ?? 0];
  const column = typeof target === "string" ? dataset.feature_names?.indexOf(target) : target;
  const known = window ? readings?.x.map((row) => row[column ?? 0]) : readings?.y?.map((row) => row?.[output]);
  const values = (array) => outputs.map((index) => prediction.entry(array, item, index));

  function band(name, source, colour, width) {
    const lower = values(source.lower);
    const upper = values(source.upper);
    const outline = { name, x: [...x, ...x.toReversed()], y: [...upper, ...lower.toReversed()] };
    return x.length > 1 ? { ...outline, fill: "toself", fillcolor: colour, line: { width: 0 } } : { ...outline, line: { color: colour, width } };
  }

  const span = [past[0] ?? x[0], x.at(-1)];
  const limits = prediction.limits(item, output).filter((limit) => limit != null);
  const traces = [
    fields.statistical && band("Statistical", fields.statistical, "rgba(137,149,161,0.22)", 22),
    fields.lower && band("Proven", fields, "rgba(0,114,178,0.4)", 11),
    known && { name: "Measured", x: past, y: known, mode: known.length > 1 ? "lines" : "markers", line: { color: INK, width: 1.5 }, marker: { symbol: "x", color: INK } },
    { name: "Predicted", x, y: values(fields.predictions), hovertext: outputs.map((index) => prediction.describe(item, index)), mode: "lines+markers", line: { color: BLUE } },
    ...limits.map((limit, index) => ({ name: "Limit", showlegend: !index, x: span[0] === span[1] && !dated ? [span[0] - 1, span[0] + 1] : span, y: [limit, limit], line: { color: RED, dash: "dash", width: 1.5 } })),
  ];
  const steps = window || past.length > 1;
  return {
    traces: traces.filter(Boolean),
    x: { type: dated ? "date" : "linear", title: !dated && steps ? "Steps from now" : "", showticklabels: Boolean(steps), nticks: 5, tickangle: 0 },
    y: { title: window ? "" : clipped(names[output], 24) },
  };
}

function sensitivityList(prediction, explain, output, onPick) {
  const { drawing, areGraphs } = prediction.items;
  const selected = (array) => (output == null ? array?.[0] : array?.[0][output]);
  const ids = selected(explain.node_ids);
  const effects = selected(explain.effects);
  const ranked = selected(explain.nodes)
    .map((position, rank) => ({
      name: ids?.[rank] ?? `Node ${position}`,
      node: ids && drawing.node_ids ? drawing.node_ids.indexOf(ids[rank]) : drawing.nodes.indexOf(position),
      effect: effects[rank],
    }))
    .filter(({ effect }) => effect > 1e-9 * effects[0]);
  const row = ({ name, node, effect }) => {
    const bar = h("span.share");
    bar.style.width = `${(100 * effect) / effects[0]}%`;
    const label = node >= 0 && !areGraphs ? button(name, () => onPick(node), ".quiet") : h("span", name);
    return h("li", label, h("span", bar), h("span", output == null ? `× ${formatUp(effect, 2)}` : `±${formatUp(effect, 2)}`));
  };
  const meaning = output == null ? "A ceiling on what each one's error can do alone, where 1 is the class's whole lead." : "A ceiling on how far each one's error can move it alone.";
  return {
    nodes: ranked.map(({ node }) => node).filter((node) => node >= 0),
    content: ranked.length ? [h("ol.ranked", { "aria-label": "Sensors that matter most" }, ranked.map(row)), hint(meaning, " They are ringed on the map.")] : hint("None, at this tolerance."),
  };
}

/** The limit of the output that is shown, and a pointer to the item's worst check if that is another. */
function verdictDetail(assessment, prediction, item, output, onCheck) {
  const worst = assessment.worstByItem[item];
  const limit = output != null && prediction.limitText(item, output);
  const isWorse = severity(worst.verdict) > Math.max(severity(prediction.verdict(item, output)), severity("within"));
  return [
    limit && hint(`Limit: ${limit}.`),
    isWorse && h("p.note", `${VERDICTS[worst.verdict].text} elsewhere: `, button(assessment.place(worst), () => onCheck(worst), ".quiet")),
  ];
}

/** `show({ assessment, snapshot, node, output })` fills the panel, and `show(null)` empties it. */
export function detailPanel(context, dataset, names, signal, { onPick, onCheck, onRanked }) {
  const title = h("div.title");
  const valuesPanel = h("div");
  const sensors = h("div");
  const remarks = h("div");
  const plot = names.length > 0 && chart("The prediction with its ranges", { height: 210, small: true });
  const element = h("section.card.detail", { "aria-label": "The picked node", hidden: true }, title, remarks, plot, valuesPanel, sensors);
  let state = null;

  /** The stored readings of a node around the snapshot `now`. */
  async function history(prediction, node, now) {
    const { window, horizon } = context.model.options;
    if (!plot || prediction.request.file) return null;
    const end = Math.min(now + (horizon ?? 0), dataset.snapshots - 1);
    const steps = Math.min(window ? window + horizon : 24, 2000);
    return { now, ...(await get(url`datasets/${dataset.id}/readings?node=${prediction.items.drawing.nodes[node]}&snapshot=${end}&count=${steps}`, signal)) };
  }

  const load = latestOnly(async (isLatest) => {
    if (!state) return;
    const { assessment, snapshot, node, output } = state;
    const prediction = assessment.bySnapshot[snapshot];
    const item = prediction.items.itemOfNode[node];
    try {
      const readings = await history(prediction, node, prediction.request.snapshot ?? snapshot);
      if (!isLatest()) return;
      if (plot) plot.show(figure(context, dataset, prediction, item, output, readings, names)).ariaBusy = null;
      if (!prediction.certified || !prediction.request.tolerance) return;
      const { ids, positions } = prediction.items;
      const { explain } = await prediction.request.explain({ nodes: [ids?.[item] ?? positions[item]], ...(assessment.isStacked && { snapshot }) });
      if (!isLatest()) return;
      const { nodes, content } = sensitivityList(prediction, explain, output, (next) => onPick(next, title.firstChild.focus()));
      fill(sensors, h("h3", "Sensors that matter most"), content).ariaBusy = null;
      onRanked(node, nodes);
    } catch (error) {
      if (isLatest()) fill(sensors, errorMessage(error, load)).ariaBusy = null;
    }
  });

  const name = h("h2", { tabindex: -1 });
  const verdictSlot = h("span");
  fill(title, name, verdictSlot);

  function show(next) {
    state = next;
    element.hidden = !state;
    if (state) {
      const { assessment, snapshot, node, output } = state;
      const prediction = assessment.bySnapshot[snapshot];
      const item = prediction.items.itemOfNode[node];
      const verdict = prediction.verdict(item, output);
      fill(name, prediction.items.name(item));
      fill(verdictSlot, verdict && verdictTag(verdict));
      fill(remarks, verdictDetail(assessment, prediction, item, output, onCheck));
      fill(valuesPanel, output == null ? classificationDetail(context, prediction, item) : regressionDetail(prediction, item, output, names));
      for (const part of [plot, sensors]) if (part) part.ariaBusy = "true";
    }
    load();
  }

  /** Drops the requests that are under way, and leaves the panel its place on the page. */
  function suspend() {
    state = null;
    load();
  }

  return { element, show, suspend };
}
