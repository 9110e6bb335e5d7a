// The list of feeds, and the form that makes one.

import { list, send, url } from "./api.js";
import { severity } from "./assessment.js";
import { card, field, fill, h, heading, link, select } from "./dom.js";
import { keepInAddress, kept } from "./form-state.js";
import { count, percent } from "./format.js";
import { form, numberField } from "./forms.js";
import { ago, dataTime, modelName, referenceText } from "./labels.js";
import { feedLink, modelReference } from "./links.js";
import { Listing } from "./listing.js";
import { verdictTag } from "./marks.js";
import { listVersions } from "./model-context.js";

const FEED_TASKS = ["forecast", "node_regression", "power_flow"];

/** A feed's verdicts, from the worst. */
export const FEED_VERDICTS = ["outside", "undecided", "within"];

const worstOf = ({ verdicts }) => FEED_VERDICTS.find((name) => verdicts[name]);

function worst(feed) {
  if (feed.input === "none") return "No prediction";
  const verdict = worstOf(feed);
  return [verdict ? [count(feed.verdicts[verdict]), " ", verdictTag(verdict)] : "No limits", feed.input === "unfamiliar" && [" ", h("span.chip", "unfamiliar input")]];
}

/** For a `Listing`. */
export const FEEDS = {
  title: "Feeds",
  noun: "feed",
  load: (signal) => list("feeds", signal),
  words: (feed) => [feed.name, feed.model, feed.model_id],
  columns: [
    { title: "Feed", cell: feedLink, key: (feed) => feed.name },
    { title: "Worst verdict", cell: worst, key: (feed) => (feed.input === "none" ? -severity("undecided") : -severity(worstOf(feed))), isSorted: true },
    { title: "Last poll", cell: (feed) => (feed.received ? ago(feed.received) : "–"), key: (feed) => feed.received },
    { title: "Latest readings", cell: (feed) => (feed.time ? dataTime(feed.time) : "–") },
    { title: "Failed sensors", cell: (feed) => count(feed.silent.length + feed.stuck.length) },
    { title: "Band held", cell: (feed) => percent(feed.scores?.recent.coverage) },
    { title: "Model", cell: (feed) => referenceText(feed.model) },
  ],
};

function feedForm(versions) {
  const usable = versions.filter((model) => FEED_TASKS.includes(model.options.task) && model.dataset);
  const followed = usable.filter(({ current }) => current).map(({ name }) => [name, `${name} (follows promotions)`]);
  const choices = [...followed, ...usable.map((model) => [modelReference(model), modelName(model)])];
  if (!choices.length) return h("p", "A feed needs a forecast or a grid model. ", link("#/upload", "Upload your files"), " and train one.");
  const name = kept("name", h("input", { required: true, pattern: "[A-Za-z0-9][A-Za-z0-9._\\-]{0,63}", placeholder: "such as a7-live" }));
  const model = kept("model", select(choices));
  const absolute = numberField("absolute", "Each reading may be off by", { help: "In its own unit." });
  const relative = numberField("relative", "And by this percentage");
  const min = numberField("min", "At least", { help: "For every output. A grid's case has limits of its own." });
  const max = numberField("max", "At most");

  async function make() {
    const tolerance = { absolute: absolute.read(0), relative: relative.read(0) / 100 || null };
    const limits = { min: min.read(null), max: max.read(null) };
    // PUT would replace the settings of a feed that a colleague has just made.
    if ((await list("feeds")).some((feed) => feed.name === name.value)) throw new Error(`There is a feed “${name.value}” already. Choose another name.`);
    await send("PUT", url`feeds/${name.value}`, { model: model.value, tolerance, limits: limits.min == null && limits.max == null ? null : limits });
    return url`#/live/${name.value}`;
  }

  const fields = [field("Name", name, "Letters, digits, dots and dashes."), field("Model", model), [absolute, relative, min, max].map(({ element }) => element)];
  return form("Make the feed", make, h("div.fields", fields));
}

export async function feedList({ signal, address }) {
  const problem = h("div");
  const feeds = new Listing(FEEDS, signal, () => fill(problem, feeds.problem));
  const [versions] = await Promise.all([listVersions(signal), feeds.refresh()]);
  const title = heading("Live", "A feed keeps a network's latest readings, so that a poller sends only the newest.");
  return [title, problem, feeds.element, card("Make a feed", keepInAddress(feedForm(versions), address))];
}
