// Deletes a data set, a model, a job or a feed, after saying what depends on it. The server checks the same again.

import { get, list, send, url } from "./api.js";
import { openDialog } from "./dialog.js";
import { button, fill, h, hint, link } from "./dom.js";
import { count, plural } from "./format.js";
import { guarded } from "./forms.js";
import { datasetName, jobName, modelName, referenceText } from "./labels.js";
import { feedLink, jobLink, modelLink, modelPath, modelReference } from "./links.js";
import { errorMessage } from "./messages.js";
import { listVersions } from "./model-context.js";

const MAX_LISTED = 10;

const jobUses = ({ request }, kind, id) => request[kind] === id || Boolean(request[`${kind}s`]?.includes(id));
const feedBlocker = (feed) => ["The feed ", feedLink(feed), ` runs ${referenceText(feed.model)}. Delete the feed first.`];
const jobBlocker = (job) => ["The job ", jobLink(job), " has not ended. Cancel it, or wait for it."];
const everything = () => Promise.all([listVersions(), list("feeds"), list("jobs")]);

async function ofDataset({ id }) {
  const [versions, feeds, jobs] = await everything();
  const models = versions.filter((model) => model.dataset === id);
  const users = jobs.filter((job) => jobUses(job, "dataset", id));
  const ended = users.filter((job) => job.finished).length;
  return {
    blockers: [
      ...feeds.filter((feed) => models.some((model) => model.id === feed.model_id)).map(feedBlocker),
      ...models.map((model) => ["The model ", modelLink(model), " uses it. Delete the model first."]),
      ...users.filter((job) => !job.finished).map(jobBlocker),
    ],
    effects: ["No model or feed uses it. Your own files stay as they are.", ended > 0 && `The results of ${plural(ended, "job")} on it stay.`],
  };
}

async function ofModel(model) {
  const [versions, feeds, jobs] = await everything();
  const reference = modelReference(model);
  const others = versions.filter((other) => modelReference(other) !== reference);
  const twins = others.filter((other) => other.id === model.id);
  const isCurrent = versions.some((one) => modelReference(one) === reference && one.current);
  const lost = [reference, isCurrent && model.name, !twins.length && model.id];
  const users = twins.length ? [] : jobs.filter((job) => jobUses(job, "model", model.id));
  const ended = users.filter((job) => job.finished).length;
  const hasSuccessors = isCurrent && others.some((other) => other.name === model.name);
  return {
    blockers: [
      ...feeds.filter((feed) => lost.includes(feed.model)).map(feedBlocker),
      ...users.filter((job) => !job.finished).map(jobBlocker),
      ...(hasSuccessors ? [[`It is the current version of ${model.name}. `, link(modelPath(model, "versions"), "Make another one current"), " first."]] : []),
    ],
    effects: [
      twins.length ? `The same weights stay, as ${twins.map(modelName).join(", ")}.` : "Its weights and its certificate are deleted. Its data set stays.",
      `Programs that ask for ${isCurrent ? model.name : modelName(model)} will be refused.`,
      ended > 0 && `The results of ${plural(ended, "job")} about it stay.`,
    ],
  };
}

const JOB_EFFECTS = {
  train: "Its curves are deleted. A model that it made stays.",
  attack: "Its result is deleted, and leaves the model's report and comparisons.",
};

async function ofJob({ id }) {
  const job = await get(url`jobs/${id}`);
  return { blockers: job.finished ? [] : [jobBlocker(job)], effects: [JOB_EFFECTS[job.kind] ?? "Its result is deleted."] };
}

const ofFeed = (feed) => ({ blockers: [], effects: ["Its polls and its scores are deleted. Its model stays.", `Whatever sends polls to ${feed.name} will be refused.`] });

const KINDS = {
  "data set": { name: datasetName, path: ({ id }) => url`datasets/${id}`, dependants: ofDataset },
  model: { name: modelName, path: (model) => url`models/${modelReference(model)}`, dependants: ofModel },
  job: { name: jobName, path: ({ id }) => url`jobs/${id}`, dependants: ofJob },
  feed: { name: (feed) => feed.name, path: ({ name }) => url`feeds/${name}`, dependants: ofFeed },
};

function itemList(items) {
  const rest = items.length - MAX_LISTED;
  return h("ul", items.slice(0, MAX_LISTED).map((item) => h("li", item)), rest > 0 && h("li", `And ${count(rest)} more.`));
}

/** The focus starts on the button that keeps it, so that a stray Enter deletes nothing. */
function confirmation(noun, item, onDeleted, close) {
  const { path, dependants } = KINDS[noun];
  const content = h("div", { role: "status" }, hint("Looking for what depends on it…"));
  const output = h("div");
  const actions = h("div.actions", h("button", { type: "button", autofocus: true, onclick: close }, "Keep it"));

  async function remove() {
    await send("DELETE", path(item));
    close();
    onDeleted();
  }

  async function explain() {
    try {
      const { blockers, effects } = await dependants(item);
      if (blockers.length) return fill(content, h("p", h("strong", "It cannot be deleted yet.")), itemList(blockers));
      fill(content, itemList(effects.filter(Boolean)), h("p", "This cannot be undone."));
      actions.append(button(`Delete the ${noun}`, guarded(output, remove), ".danger"));
    } catch (error) {
      fill(content, errorMessage(error, explain));
    }
  }

  explain();
  return [content, output, actions];
}

/** `noun` is a key of `KINDS`. */
export function deleteButton(noun, item, onDeleted, kind = "") {
  const title = () => `Delete the ${noun} ${KINDS[noun].name(item)}`;
  const onclick = () => openDialog(`${title()}?`, (close) => confirmation(noun, item, onDeleted, close));
  return h(`button.changes${kind}`, { type: "button", "aria-label": Boolean(kind) && title(), onclick }, "Delete");
}

export function goHome() {
  location.hash = "#/";
}
