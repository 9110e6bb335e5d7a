// The grid under one contingency: its voltages and line loadings on the map, and as tables.

import { get, post, url } from "./api.js";
import { byValue } from "./colouring.js";
import { disclosure, field, fill, h, hint, select, table } from "./dom.js";
import { formatNearest, interval, percent } from "./format.js";
import { GRID_COLUMNS, clipped, dataTime, outageName } from "./labels.js";
import { networkMap } from "./map.js";
import { GREY, INK, PLAIN, PURPLE, VERDICTS, statusLabel, swatch } from "./marks.js";
import { errorMessage, notes } from "./messages.js";

const CUT_OFF = { colour: PURPLE, shape: "wedge", onTop: true };
/** On a larger grid, only a branch that is out or near its limit has a label. */
const MAX_LABELLED = 40;
const MAX_LISTED = 300;

/** The request of POST /predict that asks about one row, with the job's own readings, tolerance and limits. */
function predictionRequest({ request, result }, row, busIds) {
  const { tolerance, limits } = request.options;
  const fields = { model: request.model, outages: row.outages, prove: result.prove, coverage: result.coverage, tolerance, limits };
  if (!request.input) return { ...fields, dataset: request.dataset, snapshot: row.snapshot };
  const { x, order } = request.input;
  const readings = Array.isArray(x[0][0]) ? x[row.snapshot] : x;
  return { ...fields, x: order.map((bus) => readings[bus]), node_ids: order.map((bus) => busIds[bus]), feature_names: GRID_COLUMNS.feature_names.slice(0, readings[0].length) };
}

/** The proof's figures if there is one, and otherwise the model's with its statistical band. */
function stateOf(answer) {
  const isProven = Boolean(answer.physical?.proven);
  const voltages = isProven ? answer.physical : (answer.statistical ?? answer);
  const flows = isProven ? answer.physical.branches : answer.branches;
  const of = (name) => flows[`statistical_${name}`] ?? flows[name];
  const buses = answer.node_ids.map((id, bus) => {
    const limits = [answer.limits.min[bus], answer.limits.max[bus]];
    const verdict = ["outside", "undecided", "within"].find((one) => voltages.verdict[bus].includes(one));
    const vm = (isProven ? voltages.solution : answer.predictions)[bus][0];
    return { id, vm, range: interval(voltages.lower[bus][0], voltages.upper[bus][0]), verdict: limits.flat().every((limit) => limit == null) ? "none" : verdict };
  });
  const branches = flows.ids.map((id, branch) => ({
    id,
    mva: flows.mva[branch],
    loading: flows.loading[branch],
    rating: flows.rating[branch],
    range: interval(of("lower")[branch], of("upper")[branch]),
    verdict: flows.rating[branch] == null ? "none" : of("verdict")[branch],
  }));
  return { isProven, buses, branches };
}

const verdictText = (verdict, isProven) => (isProven ? VERDICTS[verdict].text : VERDICTS[verdict].text.replace("Proven", "Estimated"));
const worstFirst = (size) => (one, other) => VERDICTS[other.verdict].severity - VERDICTS[one.verdict].severity || size(other) - size(one);

function tables({ isProven, buses, branches }, row) {
  const range = isProven ? "Proven range" : "Estimated range";
  const tag = (verdict) => h("span.tag", swatch(VERDICTS[verdict]), verdictText(verdict, isProven));
  const live = branches.filter(({ id }) => !row.outages.includes(id)).sort(worstFirst((branch) => branch.loading ?? 0));
  const branchRows = live.slice(0, MAX_LISTED).map((one) => [clipped(one.id), percent(one.loading), one.range, String(one.rating ?? "–"), tag(one.verdict)]);
  const busRows = buses.toSorted(worstFirst((bus) => -bus.vm)).slice(0, MAX_LISTED).map((one) => [clipped(one.id), formatNearest(one.vm, 4), one.range, tag(one.verdict)]);
  return [
    disclosure("Line loadings", table("Line loadings", ["Branch", "Loading", `${range}, MVA`, "Rating", "Verdict"], branchRows)),
    disclosure("Voltages", table("Voltages", ["Bus", "pu", range, "Verdict"], busRows)),
    Math.max(live.length, buses.length) > MAX_LISTED && hint(`Each table has the worst ${MAX_LISTED}.`),
  ];
}

/** Parallel branches bow apart. Each of `lines` has its two `ends`, a `colour`, a `width`, and may have a `label` or be `out`. */
function paintLines(context, points, lines) {
  const drawn = new Map();
  const labels = [];
  for (const { ends, colour, width, label, out } of lines) {
    const pair = ends.toSorted((one, other) => one - other);
    const earlier = drawn.get(String(pair)) ?? 0;
    drawn.set(String(pair), earlier + 1);
    const [[x0, y0], [x1, y1]] = pair.map((node) => points[node]);
    const bow = (Math.ceil(earlier / 2) * (earlier % 2 ? 44 : -44)) / (Math.hypot(x1 - x0, y1 - y0) || 1);
    const along = (share) => [(x0 + x1) / 2 + share * bow * (y1 - y0), (y0 + y1) / 2 - share * bow * (x1 - x0)];
    Object.assign(context, { strokeStyle: colour, lineWidth: width }).setLineDash(out ? [5, 5] : []);
    context.beginPath();
    context.moveTo(x0, y0);
    context.quadraticCurveTo(...along(1), x1, y1);
    context.stroke();
    if (label) labels.push([label, ...along(0.5)]);
  }
  Object.assign(context, { font: "11px system-ui, sans-serif", textAlign: "center", textBaseline: "middle", fillStyle: INK, strokeStyle: "#fbfcfe", lineWidth: 5, lineJoin: "round" }).setLineDash([]);
  for (const label of labels) {
    context.strokeText(...label);
    context.fillText(...label);
  }
}

/** `show(row)` draws the grid for that row of the job's result. */
export async function gridView(job, signal) {
  const model = await get(url`models/${job.result.model}`, signal).catch((error) => {
    if (error.status !== 404) throw error;
  });
  if (!model) return { element: h("section.card", hint("The model has been deleted, so the grid cannot be drawn.")), show() {} };
  const [intact, drawing] = await Promise.all([post("predict", { model: model.id }, signal), model.dataset && get(url`datasets/${model.dataset}/drawing`, signal)]);
  const nodeOf = new Map(drawing?.node_ids.map((id, node) => [id, node]));
  const busOf = new Map(intact.node_ids.map((id, bus) => [id, bus]));
  const title = h("div.title");
  const legend = h("div");
  const details = h("div");
  const colourBy = select([["verdict", "Verdict"], ["voltage", "Voltage"]], "verdict", { onchange: paint });
  let row = null;
  let state = null;

  const busAt = (node) => state?.buses[busOf.get(drawing.node_ids[node])];
  const label = (node) => clipped(drawing.node_ids[node], 14) + (state ? ` · ${formatNearest(busAt(node).vm, 4)}` : "");
  const describe = (node) => `Bus ${drawing.node_ids[node]}${state ? `: ${busAt(node).range} pu. ${verdictText(busAt(node).verdict, state.isProven)}` : ""}`;

  function lines() {
    const { ids, from, to } = intact.branches;
    return ids.map((id, position) => {
      const ends = [nodeOf.get(from[position]), nodeOf.get(to[position])];
      const branch = state?.branches[position];
      if (row?.outages.includes(id)) return { ends, colour: INK, width: 2, out: true, label: `✕ ${clipped(id, 14)} out` };
      if (!branch) return { ends, colour: GREY, width: 1 };
      const load = branch.loading == null ? `${formatNearest(branch.mva)} MVA` : percent(branch.loading);
      const isLabelled = ids.length <= MAX_LABELLED || VERDICTS[branch.verdict].onTop;
      return { ends, colour: VERDICTS[branch.verdict].colour, width: 1 + 4 * Math.min(branch.loading ?? 0.1, 1.2), label: isLabelled && `${VERDICTS[branch.verdict].sign ?? ""} ${clipped(id, 14)}: ${load}`.trim() };
    }).filter(({ ends }) => !ends.includes(undefined));
  }

  function paint() {
    if (!map) return;
    const key = (mark, text) => h("li", swatch(mark), text);
    if (!state) {
      fill(legend, row.cut_off.length > 0 && h("ul.legend", key(CUT_OFF, "cut off")));
      return map.colour(drawing.node_ids.map((id) => (row.cut_off.includes(id) ? CUT_OFF : PLAIN)));
    }
    const buses = drawing.node_ids.map((_, node) => busAt(node));
    const ramp = colourBy.value === "voltage" && byValue(buses.map(({ vm }) => vm), "Voltage, pu", formatNearest);
    const verdicts = [...new Set([...state.buses, ...state.branches].map(({ verdict }) => verdict))];
    fill(legend, h("ul.legend", verdicts.map((verdict) => key(VERDICTS[verdict], verdictText(verdict, state.isProven).toLowerCase()))), ramp && ramp.legend);
    map.colour(ramp ? ramp.marks : buses.map(({ verdict }) => VERDICTS[verdict]));
  }

  async function show(chosen) {
    row = chosen;
    state = null;
    element.ariaBusy = "true";
    fill(title, h("h2", outageName(row.outages), row.time && ` at ${dataTime(row.time)}`), statusLabel(row));
    const remarks = notes([row.cut_off.length && `Cut off: ${clipped(row.cut_off.join(", "), 400)}.`, row.reason, ...row.warnings].filter(Boolean), "contingencies");
    fill(details, remarks);
    paint();
    try {
      const answer = row.min_vm_pu != null && (await post("predict", predictionRequest(job, chosen, intact.node_ids), signal));
      if (chosen !== row) return;
      state = answer ? stateOf(answer) : null;
      fill(details, remarks, state && [!state.isProven && hint("These figures are the model's estimates, and are not proven."), tables(state, row)]);
      paint();
    } catch (error) {
      if (chosen !== row || signal.aborted) return;
      fill(details, remarks, errorMessage(error, () => show(chosen)));
    }
    element.ariaBusy = "false";
  }

  const map = drawing && networkMap(drawing, { describe, label, paintLinks: (context, points) => paintLines(context, points, lines()) });
  const picture = map ? [map.element, h("div.toolbar", field("Colour buses by", colourBy), legend), hint("A thicker line is more loaded, and a dashed one is out. ■ marks a line over its rating, and ▲ one that may be.")] : hint("Import the model with its data set to see the grid drawn.");
  const element = h("section.card.grid-view", { "aria-label": "The chosen contingency" }, title, picture, details);
  return { element, show };
}
