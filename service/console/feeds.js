// The list of feeds, and the form that makes one.

import { url, list, send } from "./api.js";
import { card, field, form, h, heading, link, select, table } from "./dom.js";
import { count, parseNumberInput, percent } from "./format.js";
import { dataTime, formatTime, modelName } from "./labels.js";
import { verdictTag } from "./marks.js";

const FEED_TASKS = ["forecast", "node_regression", "power_flow"];

function worst({ input, verdicts }) {
  if (input === "none") return "No prediction";
  const verdict = ["outside", "undecided", "within"].find((name) => verdicts[name]);
  return verdict ? [count(verdicts[verdict]), " ", verdictTag(verdict)] : "No limits";
}

const feedRow = (feed) => [
  link(url`#/live/${feed.name}`, feed.name),
  feed.model,
  feed.time ? dataTime(feed.time) : "–",
  feed.received ? formatTime(feed.received) : "–",
  worst(feed),
  count(feed.silent.length + feed.stuck.length),
  percent(feed.scores?.recent.coverage),
];

function feedForm(feeds, models) {
  const usable = models.filter((model) => FEED_TASKS.includes(model.options.task) && model.dataset);
  const followed = usable.flatMap((model) => model.names.filter((label) => label.current).map(({ name }) => [name, `${name} (follows promotions)`]));
  const choices = [...followed, ...usable.map((model) => [model.id, modelName(model)])];
  if (!choices.length) return h("p", "A feed needs a forecast or a grid model. ", link("#/upload", "Upload your files"), " and train one.");
  const name = h("input", { required: true, pattern: "[A-Za-z0-9][A-Za-z0-9._\\-]{0,63}", placeholder: "such as a7-live" });
  const model = select(choices);
  const [absolute, relative, min, max] = [0, 1, 2, 3].map(() => h("input", { inputmode: "decimal" }));

  async function make() {
    if (feeds.some((feed) => feed.name === name.value)) throw new Error(`There is a feed “${name.value}” already. Choose another name.`);
    const tolerance = { absolute: parseNumberInput(absolute.value, "The error of a reading", 0), relative: parseNumberInput(relative.value, "The percentage", 0) / 100 || null };
    const limits = { min: parseNumberInput(min.value, "At least", null), max: parseNumberInput(max.value, "At most", null) };
    await send("PUT", url`feeds/${name.value}`, { model: model.value, tolerance, limits: limits.min == null && limits.max == null ? null : limits });
    location.hash = url`#/live/${name.value}`;
  }

  const fields = [
    field("Name", name, "Letters, digits, dots and dashes."),
    field("Model", model),
    field("Each reading may be off by", absolute, "In its own unit."),
    field("And by this percentage", relative),
    field("At least", min, "For every output. A grid's case has limits of its own."),
    field("At most", max),
  ];
  return form("Make the feed", make, h("div.fields", fields));
}

export async function feedList(signal) {
  const [feeds, models] = await Promise.all([list("feeds", signal), list("models", signal)]);
  const head = ["Feed", "Model", "Latest readings", "Arrived", "Worst verdict", "Failed sensors", "Band held"];
  return [
    heading("Live", "A feed keeps a network's latest readings, so that a poller sends only the newest."),
    feeds.length > 0 && card("Feeds", table("Feeds", head, feeds.map(feedRow))),
    card("Make a feed", feedForm(feeds, models)),
  ];
}
