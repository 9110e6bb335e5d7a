// A feed's page, which asks the service again every few seconds. Every verdict comes from the server.

import { url, get, post, send } from "./api.js";
import { button, card, errorMessage, facts, field, fill, form, guarded, h, heading, hint, link, notes, table } from "./dom.js";
import { feedList } from "./feeds.js";
import { count, formatNearest, interval, percent, plural } from "./format.js";
import { dataTime, shortId } from "./labels.js";
import { drawingNote, networkMap } from "./map.js";
import { PLAIN, SENSOR_STATES, VERDICTS, sensorBadge, verdictTag } from "./marks.js";

const REFRESH_MILLISECONDS = 2000;
const PATIENCE_MILLISECONDS = 15_000;
const MAX_LISTED = 12;

function ago(iso) {
  const seconds = Math.max((Date.now() - new Date(iso)) / 1000, 0);
  const [size, unit] = [[86400, "day"], [3600, "hour"], [60, "minute"]].find(([size]) => seconds >= size) ?? [1, "second"];
  return `${plural(Math.floor(seconds / size), unit)} ago`;
}

/** A key of `SENSOR_STATES` by sensor, where the worst state wins. */
function sensorStates({ prediction, silent, stuck }, names) {
  const groups = { filled: names.filter((_, row) => prediction?.filled?.[row]), suspect: prediction?.suspects ?? [], stuck, silent };
  return new Map(Object.entries(groups).flatMap(([state, sensors]) => sensors.map((sensor) => [String(sensor), state])));
}

/** The output of a node that has its worst verdict, or else its first. */
function nodeCells(prediction, row) {
  const severities = prediction.verdict?.[row].map((verdict) => VERDICTS[verdict].severity) ?? [0];
  const output = severities.indexOf(Math.max(...severities));
  const time = prediction.timestamps?.[output];
  const proven = prediction.lower ? interval(prediction.lower[row][output], prediction.upper[row][output]) : "–";
  return [time ? dataTime(time) : (prediction.target_names?.[output] ?? `Step ${output + 1}`), formatNearest(prediction.predictions[row][output], 4), proven];
}

function worstRows({ prediction, worst_verdicts: { node, branch } }, names) {
  const { branches } = prediction;
  const branchCells = (row) => ["MVA", formatNearest(branches.mva[row], 4), interval(branches.lower[row], branches.upper[row])];
  const rows = [
    ...names.map((name, row) => [name, node[name], () => nodeCells(prediction, row)]),
    ...(branches?.ids ?? []).map((id, row) => [`Branch ${id}`, branch[id], () => branchCells(row)]),
  ];
  const worst = rows.filter(([, verdict]) => verdict === "outside" || verdict === "undecided").sort((a, b) => VERDICTS[b[1]].severity - VERDICTS[a[1]].severity);
  return worst.slice(0, MAX_LISTED).map(([name, verdict, cells]) => [name, verdictTag(verdict), ...cells()]);
}

function overview(feed, states) {
  const verdicts = Object.values(feed.worst_verdicts).flatMap(Object.values);
  const counts = ["outside", "undecided", "within"].map((verdict) => [verdict, verdicts.filter((own) => own === verdict).length]).filter(([, total]) => total);
  const failed = Object.entries(SENSOR_STATES).map(([state, { text }]) => {
    const names = [...states].filter(([, own]) => own === state).map(([name]) => name);
    const more = names.length > MAX_LISTED ? ` and ${count(names.length - MAX_LISTED)} more` : "";
    return names.length > 0 && h("p.sensors", sensorBadge(state), " ", h("strong", names.slice(0, MAX_LISTED).join(", "), more), `: ${text}.`);
  });
  return [
    feed.prediction?.unfamiliar && h("div.unfamiliar", h("strong", "These readings are unlike the training data, so nothing counts as within.")),
    !feed.prediction && h("p.note", "There is no prediction, so nothing is known to be within its limits."),
    counts.length > 0 ? h("ul.verdicts", counts.map(([verdict, total]) => h("li", h("strong", count(total)), " ", verdictTag(verdict)))) : feed.prediction && hint("The feed has no limits, so it gives no verdicts."),
    failed,
    notes([...feed.warnings, ...(feed.prediction?.warnings ?? [])]),
  ];
}

function scoresCard({ scores, band_scale: scale, prediction }) {
  if (!scores.labels) return card("How well it predicts", hint("The scores come once a prediction has met its truth."));
  const rows = scores.per_output.map((all, output) => {
    const recent = scores.recent.per_output[output];
    return [prediction?.target_names?.[output] ?? `Step ${output + 1}`, formatNearest(recent.mae), formatNearest(all.mae), percent(recent.coverage), `× ${formatNearest(scale[output], 2)}`];
  });
  const head = ["Output", "Mean error, last day", "Since this model began", "Band held, last day", "Band's width"];
  return card("How well it predicts", table("Scores", head, rows), hint("The band is statistical, and adapts to recent errors. If it stays much wider than × 1, train again from this feed."));
}

/** The map of one model's graph. `show` colours it for a state of the feed, or greys it for null. */
async function liveMap(modelId, signal) {
  const model = await get(url`models/${modelId}`, signal);
  const [dataset, drawing] = await Promise.all([get(url`datasets/${model.dataset}`, signal), get(url`datasets/${model.dataset}/drawing`, signal)]);
  const names = dataset.node_ids ?? Array.from({ length: dataset.nodes }, (_, row) => String(row));
  const picked = h("p", { role: "status" });
  let feed = null;
  let states = new Map();
  let pickedNode = null;

  function describe(node) {
    const row = drawing.nodes[node];
    const [when, value, proven] = feed?.prediction ? nodeCells(feed.prediction, row) : [];
    const parts = [when && `${when}: ${value}`, feed?.prediction?.lower && `proven ${proven}`, VERDICTS[feed?.worst_verdicts.node[names[row]]]?.text, SENSOR_STATES[states.get(names[row])]?.text];
    return [names[row], ...parts].filter(Boolean).join(" · ");
  }

  function pick(node) {
    pickedNode = node;
    map.highlight(node);
    fill(picked, node != null && describe(node));
  }

  const map = networkMap(drawing, { onPick: pick, describe });

  function show(next) {
    feed = next;
    states = feed ? sensorStates(feed, names) : new Map();
    const marks = drawing.nodes.map((row) => (feed?.prediction ? (VERDICTS[feed.worst_verdicts.node[names[row]]] ?? VERDICTS.none) : PLAIN));
    map.colour(marks, [], new Map(drawing.nodes.map((row, node) => [node, states.get(names[row])]).filter(([, state]) => state)));
    pick(pickedNode);
    return states;
  }

  return { modelId, names, show, element: [map.element, picked, hint(drawingNote(drawing, dataset))] };
}

function replayCard(name, refresh) {
  const file = h("input", { type: "file", required: true });
  const result = h("div");
  const replay = async () => {
    const body = new FormData();
    body.append("readings", file.files[0]);
    fill(result, notes((await post(url`feeds/${name}/readings`, body)).warnings));
    await refresh();
  };
  return card("Play a history into it", form("Send the polls", replay, field("Readings over time", file)), result);
}

export async function livePage(signal, name) {
  if (!name) return feedList(signal);
  const path = url`feeds/${name}`;
  const [header, status, mapPlace, below, output] = [h("div"), h("div.summary"), h("div"), h("div"), h("div")];
  let map = null;
  let shown = null;
  let timer = 0;

  async function show(feed) {
    if (map?.modelId !== feed.model_id) {
      map = await liveMap(feed.model_id, signal);
      fill(mapPlace, map.element);
    }
    const tiles = [["Latest readings", feed.time ? dataTime(feed.time) : "None"], ["Last poll arrived", feed.received && ago(feed.received)], ["Polls", count(feed.polls)]];
    fill(header, facts(tiles, "tiles"));
    const version = JSON.stringify([feed.id, feed.model_id, feed.received, feed.tolerance, feed.limits]);
    if (version === shown) return;
    shown = version;
    fill(status, overview(feed, map.show(feed)));
    const rows = feed.prediction ? worstRows(feed, map.names) : [];
    const worst = rows.length > 0 && table("Worst first", ["Where", "Verdict", "What", "Predicted", "Proven range"], rows);
    const model = hint("Model: ", link(url`#/models/${feed.model_id}`, `${feed.model} (${shortId(feed.model_id)})`), ". ", feed.prediction?.scope);
    fill(below, card(worst && "Look at these first", worst, model), scoresCard(feed));
  }

  async function refresh() {
    try {
      await show(await get(path, AbortSignal.any([signal, AbortSignal.timeout(PATIENCE_MILLISECONDS)])));
    } catch (error) {
      shown = null;
      map?.show(null);
      fill(header);
      fill(below);
      fill(status, errorMessage(error), hint("The verdicts are hidden until it answers. This page keeps trying."));
    }
    clearTimeout(timer);
    if (!signal.aborted) timer = setTimeout(refresh, REFRESH_MILLISECONDS);
  }

  await show(await get(path, signal));
  timer = setTimeout(refresh, REFRESH_MILLISECONDS);
  signal.addEventListener("abort", () => clearTimeout(timer));
  const train = guarded(output, async () => (location.hash = url`#/data/${(await post(`${path}/dataset`)).id}`));
  const remove = guarded(output, async () => {
    if (!confirm(`Delete the feed ${name}, with all of its polls? Whatever sends polls to it will be refused.`)) return;
    await send("DELETE", path);
    location.hash = "#/live";
  });
  const actions = [button("Train from this feed", train), button("Delete", remove)];
  return [heading(name, "This page updates by itself.", actions), output, card(null, header, status, mapPlace), below, replayCard(name, refresh)];
}
