// A feed's page, which asks the service again every few seconds. Every verdict comes from the server.

import { formData, get, post, url } from "./api.js";
import { deleteButton } from "./deletion.js";
import { button, card, facts, fill, h, heading, hint, link, refill, table } from "./dom.js";
import { FEED_CHECK_COLUMNS, feedCondition, nodeFigures, rankedChecks, worstOfFeed } from "./feed-checks.js";
import { FEED_VERDICTS, feedList } from "./feeds.js";
import { count, formatNearest, percent } from "./format.js";
import { form, guarded } from "./forms.js";
import { ago, dataTime, referenceText } from "./labels.js";
import { drawingNote, networkMap } from "./map.js";
import { PLAIN, SENSOR_STATES, VERDICTS, sensorBadge, verdictTag } from "./marks.js";
import { errorMessage, notes } from "./messages.js";
import { pagedTable } from "./paged-table.js";
import { readingsPicker } from "./readings-picker.js";
import { keepFresh } from "./timing.js";
import { FILE_LABELS, inFormWords } from "./words.js";

const REFRESH_MILLISECONDS = 2000;
/** A feed is late once it has missed this many polls. */
const LATE_STEPS = 3;
const MAX_LISTED = 12;

/** A key of `SENSOR_STATES` by sensor, where the worst state wins. */
function sensorStates({ prediction, silent, stuck }, names) {
  const groups = { filled: names.filter((_, row) => prediction?.filled?.[row]), suspect: prediction?.suspects ?? [], stuck, silent };
  return new Map(Object.entries(groups).flatMap(([state, sensors]) => sensors.map((sensor) => [String(sensor), state])));
}

function lateNotice({ received, step_seconds: step }, datasetStep) {
  const isLate = received && Date.now() - new Date(received) > 1000 * LATE_STEPS * (step ?? datasetStep ?? Infinity);
  return isLate && h("p.problem", `The last poll arrived ${ago(received)}, so these verdicts may be out of date.`);
}

function overview(feed, states) {
  const verdicts = Object.values(feed.worst_verdicts).flatMap(Object.values);
  const counts = FEED_VERDICTS.map((verdict) => [verdict, verdicts.filter((own) => own === verdict).length]).filter(([, total]) => total);
  const failed = Object.entries(SENSOR_STATES).map(([state, { text }]) => {
    const names = [...states].filter(([, own]) => own === state).map(([name]) => name);
    const more = names.length > MAX_LISTED ? ` and ${count(names.length - MAX_LISTED)} more` : "";
    return names.length > 0 && h("p.sensors", sensorBadge(state), " ", h("strong", names.slice(0, MAX_LISTED).join(", "), more), `: ${text}.`);
  });
  return [
    feed.prediction?.unfamiliar && h("div.unfamiliar", h("strong", "These readings are unlike the training data, so nothing counts as within.")),
    !feed.prediction && h("p.note", "There is no prediction, so nothing is known to be within its limits."),
    counts.length > 0 ? h("ul.legend.verdicts", counts.map(([verdict, total]) => h("li", h("strong", count(total)), " ", verdictTag(verdict)))) : feed.prediction && hint("The feed has no limits, so it gives no verdicts."),
    counts.length > 0 && hint(feedCondition(feed)),
    failed,
    notes([...feed.warnings, ...(feed.prediction?.warnings ?? [])], "feeds"),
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
async function liveMap(modelId, { signal, address }) {
  const model = await get(url`models/${modelId}`, signal);
  const [dataset, drawing] = await Promise.all([get(url`datasets/${model.dataset}`, signal), get(url`datasets/${model.dataset}/drawing`, signal)]);
  const names = dataset.node_ids ?? Array.from({ length: dataset.nodes }, (_, row) => String(row));
  const picked = h("p", { role: "status" });
  let feed = null;
  let states = new Map();

  function describe(node) {
    const row = drawing.nodes[node];
    const { what, predicted, proven } = feed?.prediction ? nodeFigures(feed.prediction, row) : {};
    const parts = [what && `${what}: ${predicted}`, feed?.prediction?.lower && `proven ${proven}`, VERDICTS[feed?.worst_verdicts.node[names[row]]]?.text, SENSOR_STATES[states.get(names[row])]?.text];
    return [names[row], ...parts].filter(Boolean).join(" · ");
  }

  function highlight(row) {
    const node = drawing.nodes.indexOf(row);
    map.highlight(node < 0 ? null : node);
    fill(picked, node >= 0 && describe(node));
  }

  function onPick(node) {
    address.update({ node: names[drawing.nodes[node]] });
    highlight(drawing.nodes[node]);
  }

  const map = networkMap(drawing, { onPick, describe });

  /** Until the user picks a node, the ring follows the worst of `checks`. */
  function show(next, checks = []) {
    feed = next;
    states = feed ? sensorStates(feed, names) : new Map();
    const marks = drawing.nodes.map((row) => (feed?.prediction ? (VERDICTS[feed.worst_verdicts.node[names[row]]] ?? VERDICTS.none) : PLAIN));
    map.colour(marks, [], new Map(drawing.nodes.map((row, node) => [node, states.get(names[row])]).filter(([, state]) => state)));
    highlight(address.get("node") == null ? checks.find(({ row }) => row != null)?.row : names.indexOf(address.get("node")));
    return states;
  }

  return { modelId, names, step: dataset.time?.step_seconds, show, element: [map.element, picked, hint(drawingNote(drawing, dataset))] };
}

async function replayCard(name, refresh) {
  const picker = await readingsPicker(FILE_LABELS.series);
  const result = h("div");

  async function replay() {
    fill(result);
    const [file] = await picker.all();
    if (!file) throw new Error("No file is chosen. Choose a table of readings over time.");
    const { warnings } = await post(url`feeds/${name}/readings`, formData([["readings", file], ...picker.options()]));
    fill(result, notes(warnings, "feeds"));
    await refresh();
  }

  return card("Play a history into it", form("Send the polls", replay, picker.element), result);
}

export async function livePage(visit, name) {
  if (!name) return feedList(visit);
  const { signal } = visit;
  const path = url`feeds/${name}`;
  const [header, status, mapPlace, scope, scores, output] = [h("div"), h("div.summary", { role: "status" }), h("div"), h("div"), h("div"), h("div")];
  const ranked = pagedTable("Worst first", FEED_CHECK_COLUMNS, MAX_LISTED);
  const below = h("div", card("Worst first", ranked.element, scope), scores);
  let map = null;
  let shown = null;

  async function show(feed) {
    if (map?.modelId !== feed.model_id) {
      map = await liveMap(feed.model_id, visit);
      fill(mapPlace, map.element);
    }
    const tiles = [["Latest readings", feed.time ? dataTime(feed.time) : "None"], ["Last poll arrived", feed.received && ago(feed.received)], ["Polls", count(feed.polls)]];
    fill(header, lateNotice(feed, map.step), facts(tiles, "tiles"));
    const version = JSON.stringify([feed.id, feed.model_id, feed.received, feed.tolerance, feed.limits]);
    if (version === shown) return;
    shown = version;
    const checks = rankedChecks(feed, map.names);
    fill(status, worstOfFeed(checks), overview(feed, map.show(feed, checks)));
    ranked.show(checks);
    ranked.element.hidden = !checks.length;
    const model = link(url`#/models/${feed.model}`, referenceText(feed.model));
    refill(scope, () => hint(!checks.length && "There are no verdicts. ", "Model: ", model, ". ", inFormWords(feed.prediction?.scope ?? "", "feeds")));
    fill(scores, scoresCard(feed));
    below.hidden = false;
  }

  function hide(error) {
    shown = null;
    map?.show(null);
    below.hidden = true;
    fill(header);
    fill(status, errorMessage(error, refresh), hint("The verdicts are hidden until it answers. This page keeps trying."));
  }

  const refresh = keepFresh(signal, REFRESH_MILLISECONDS, async (patience) => show(await get(path, patience)), hide);
  await refresh();
  const train = guarded(output, async () => url`#/data/${(await post(`${path}/dataset`)).id}`);
  const actions = [button("Train from this feed", train, ".changes"), deleteButton("feed", { name }, () => (location.hash = "#/live"))];
  return [heading(name, "This page updates by itself.", actions), output, card(null, header, status, mapPlace), below, await replayCard(name, refresh)];
}
