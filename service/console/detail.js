// One node or graph: its prediction with its ranges, and the sensors that matter most to it.

import { at, get } from "./api.js";
import { severity } from "./assessment.js";
import { inputUnits } from "./certificate.js";
import { chart } from "./charts.js";
import { button, facts, fill, h, hint, latestOnly, problem, table } from "./dom.js";
import { BLUE, INK, RED, VERDICTS, swatch, verdictTag } from "./marks.js";
import { down, near, percent, up } from "./numbers.js";
import { clipped } from "./words.js";

const MOST_ROWS = 12;

function aboutClass(subject, answer, item) {
  const { scores, lower, probabilistic_radius: likely } = answer.fields;
  const own = answer.entry(scores, item);
  const places = own.map((_, place) => place).sort((one, other) => own[other] - own[one]).slice(0, MOST_ROWS);
  const rows = places.map((place) => [answer.className(place), near(own[place]), ...(lower ? [answer.range(item, place)] : [])]);
  const radius = answer.radius(item);
  return [
    facts([["Predicted class", answer.predicted(item)], ["Proven radius", radius]], "tiles"),
    radius && hint(`No errors with a total under ${radius} can change this class. ${inputUnits(subject)}`),
    likely && hint(`Statistical, not proven: with 99.9% confidence, the radius is at least ${down(answer.entry(likely, item))}.`),
    table("Scores", ["Class", "Score", ...(lower ? ["Proven range"] : [])], rows),
  ];
}

function aboutNumbers(answer, item, output, names) {
  const { statistical, lower } = answer.fields;
  const first = Math.max(Math.min(output - MOST_ROWS / 2, names.length - MOST_ROWS), 0);
  const columns = [
    ["Predicted", (place) => answer.predicted(item, place)],
    lower && ["Proven range", (place) => answer.range(item, place)],
    statistical && ["Statistical", (place) => h("span.unproven", answer.range(item, place, statistical))],
  ].filter(Boolean);
  const mark = (verdict) => verdict && h("span", { role: "img", "aria-label": VERDICTS[verdict].text, title: VERDICTS[verdict].text }, swatch(VERDICTS[verdict]));
  const row = (name, place) => [[mark(answer.verdict(item, place)), place === output ? h("strong", name) : name], ...columns.map(([, cell]) => cell(place))];
  const held = statistical?.test_coverage != null && `, and held ${percent(statistical.test_coverage, -1)} in the test`;
  return [
    table("Predictions", ["Output", ...columns.map(([title]) => title)], names.slice(first, first + MOST_ROWS).map((name, place) => row(name, first + place))),
    hint(
      lower && "The proven range holds the model's answer, not the truth. ",
      statistical && [`The statistical band is not proven: it aims to hold ${percent(statistical.coverage)} of true values`, held, "."],
    ),
  ];
}

/** A forecast shows all its steps after the readings. Another model shows one output after its earlier labels. */
function figure({ model }, dataset, answer, item, output, readings, names) {
  const { fields } = answer;
  const { window, target } = model.options;
  const outputs = window ? names.map((_, place) => place) : [output];
  const dated = window ? fields.timestamps && (!readings || readings.timestamps) : readings?.timestamps;
  const past = (dated ? readings?.timestamps : readings?.snapshots.map((snapshot) => snapshot - readings.now)) ?? [];
  const x = window ? (dated ? fields.timestamps : outputs.map((place) => place + 1)) : [past.at(-1) ?? 0];
  const column = typeof target === "string" ? dataset.feature_names?.indexOf(target) : target;
  const known = window ? readings?.x.map((row) => row[column ?? 0]) : readings?.y?.map((row) => row?.[output]);
  const values = (array) => outputs.map((place) => answer.entry(array, item, place));

  function band(name, source, colour, width) {
    const [lower, upper] = [values(source.lower), values(source.upper)];
    const outline = { name, x: [...x, ...x.toReversed()], y: [...upper, ...lower.toReversed()] };
    return x.length > 1 ? { ...outline, fill: "toself", fillcolor: colour, line: { width: 0 } } : { ...outline, line: { color: colour, width } };
  }

  const span = [past[0] ?? x[0], x.at(-1)];
  const limits = answer.limits(item, output).filter((limit) => limit != null);
  const traces = [
    fields.statistical && band("Statistical", fields.statistical, "rgba(137,149,161,0.22)", 22),
    fields.lower && band("Proven", fields, "rgba(0,114,178,0.4)", 11),
    known && { name: "Measured", x: past, y: known, mode: known.length > 1 ? "lines" : "markers", line: { color: INK, width: 1.5 }, marker: { symbol: "x", color: INK } },
    { name: "Predicted", x, y: values(fields.predictions), hovertext: outputs.map((place) => answer.describe(item, place)), mode: "lines+markers", line: { color: BLUE } },
    ...limits.map((limit, place) => ({ name: "Limit", showlegend: !place, x: span[0] === span[1] && !dated ? [span[0] - 1, span[0] + 1] : span, y: [limit, limit], line: { color: RED, dash: "dash", width: 1.5 } })),
  ];
  const steps = window || past.length > 1;
  return {
    traces: traces.filter(Boolean),
    x: { type: dated ? "date" : "linear", title: !dated && steps ? "Steps from now" : "", showticklabels: Boolean(steps), nticks: 5, tickangle: 0 },
    y: { title: window ? "" : clipped(names[output], 24) },
  };
}

function influence(answer, explain, output, onPick) {
  const { drawing, areGraphs } = answer.items;
  const own = (array) => (output == null ? array?.[0] : array?.[0][output]);
  const [ids, effects] = [own(explain.node_ids), own(explain.effects)];
  const ranked = own(explain.nodes)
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
    return h("li", label, h("span", bar), h("span", output == null ? `× ${up(effect, 2)}` : `±${up(effect, 2)}`));
  };
  const meaning = output == null ? "A ceiling on what each one's error can do alone, where 1 is the class's whole lead." : "A ceiling on how far each one's error can move it alone.";
  return {
    nodes: ranked.map(({ node }) => node).filter((node) => node >= 0),
    content: ranked.length ? [h("ol.ranked", { "aria-label": "Sensors that matter most" }, ranked.map(row)), hint(meaning, " They are ringed on the map.")] : hint("None, at this tolerance."),
  };
}

/** The limit of the output that is shown, and a pointer to the item's worst check if that is another. */
function aboutVerdict(assessment, answer, item, output, onCheck) {
  const worst = assessment.ofItem[item];
  const limit = output != null && answer.limitText(item, output);
  const isWorse = severity(worst.verdict) > Math.max(severity(answer.verdict(item, output)), severity("within"));
  return [
    limit && hint(`Limit: ${limit}.`),
    isWorse && h("p.note", `${VERDICTS[worst.verdict].text} elsewhere: `, button(assessment.place(worst), () => onCheck(worst), ".quiet")),
  ];
}

/** `show({ assessment, snapshot, node, output })` fills the panel, and `show(null)` empties it. */
export function detailPanel(subject, dataset, names, signal, { onPick, onCheck, onRanked }) {
  const [title, numbers, sensors] = [h("div.title"), h("div"), h("div")];
  const remarks = h("div");
  const plot = names.length > 0 && chart("The prediction with its ranges", { height: 210, small: true });
  const element = h("section.card.detail", { "aria-label": "The picked node", hidden: true }, title, remarks, plot, numbers, sensors);
  let state = null;

  /** The stored readings of a node around the snapshot `now`. */
  async function history(answer, node, now) {
    const { window, horizon } = subject.model.options;
    if (!plot || answer.question.file) return null;
    const end = Math.min(now + (horizon ?? 0), dataset.snapshots - 1);
    const steps = Math.min(window ? window + horizon : 24, 2000);
    return { now, ...(await get(at`datasets/${dataset.id}/readings?node=${answer.items.drawing.nodes[node]}&snapshot=${end}&count=${steps}`, signal)) };
  }

  const load = latestOnly(async (isLatest) => {
    if (!state) return;
    const { assessment, snapshot, node, output } = state;
    const answer = assessment.answers[snapshot];
    const item = answer.items.ofNode[node];
    try {
      const readings = await history(answer, node, answer.question.snapshot ?? snapshot);
      if (!isLatest()) return;
      if (plot) plot.show(figure(subject, dataset, answer, item, output, readings, names)).ariaBusy = null;
      if (!answer.certified || !answer.question.tolerance) return;
      const { ids, positions } = answer.items;
      const { explain } = await answer.question.explain({ nodes: [ids?.[item] ?? positions[item]], ...(assessment.isStacked && { snapshot }) });
      if (!isLatest()) return;
      const { nodes, content } = influence(answer, explain, output, (next) => onPick(next, title.firstChild.focus()));
      fill(sensors, h("h3", "Sensors that matter most"), content).ariaBusy = null;
      onRanked(node, nodes);
    } catch (error) {
      if (isLatest()) fill(sensors, problem(error)).ariaBusy = null;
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
      const answer = assessment.answers[snapshot];
      const item = answer.items.ofNode[node];
      const verdict = answer.verdict(item, output);
      fill(name, answer.items.name(item));
      fill(verdictSlot, verdict && verdictTag(verdict));
      fill(remarks, aboutVerdict(assessment, answer, item, output, onCheck));
      fill(numbers, output == null ? aboutClass(subject, answer, item) : aboutNumbers(answer, item, output, names));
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
