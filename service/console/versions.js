// The versions of a model's name: which one is current, who made it so, and the buttons that change that.

import { get, post, url } from "./api.js";
import { deleteButton, goHome } from "./deletion.js";
import { button, card, field, fill, h, hint, link, refill, select, table } from "./dom.js";
import { kept } from "./form-state.js";
import { guarded } from "./forms.js";
import { clipped, formatTime, modelName, shortId } from "./labels.js";
import { modelLink, modelPath } from "./links.js";
import { boundText, testScore } from "./measures.js";
import { notes } from "./messages.js";
import { listVersions } from "./model-context.js";

const HOW = { train: "When trained", if_better: "If better", import: "When imported", promote: "On request", rollback: "Rolled back" };

/** For a training form. `value()` is the request's `promote`. */
export function promotionField(label = "Earlier version of that name") {
  const choice = kept("promote", select([["false", "Keep the current one"], ["if_better", "Replace it if this one is better"], ["true", "Always replace it"]], "false"));
  return {
    element: field(label, choice, "Programs that ask for the name get its current version."),
    value: () => ({ true: true, false: false })[choice.value] ?? choice.value,
  };
}

/** What a promotion or a rollback has answered. */
export function promotionNote({ name, version, promotion }) {
  const note = h("p.note", { role: "status" }, `Programs that ask for ${name} now get version ${version}.`);
  const changes = promotion.changes.map((change) => `Against version ${promotion.previous_version}, ${change}.`);
  return [note, changes.length > 0 && [h("p.problem", { role: "alert" }, "Those programs may break."), notes(changes)]];
}

function historyTable(name, entries, versions) {
  const rows = entries.map((entry) => [
    formatTime(entry.time),
    versions.some(({ version }) => version === entry.version) ? link(modelPath({ name, version: entry.version }), `Version ${entry.version}`) : `Version ${entry.version}, deleted`,
    entry.previous_version ?? "–",
    [HOW[entry.how], entry.reason && hint(entry.reason)],
    entry.by ? h("code", entry.by) : "–",
  ]);
  return table("Promotions", ["When", "Made current", "In place of", "How", "By the key"], rows);
}

export async function versionsTab(context, { signal }) {
  const { model } = context;
  if (!model.name) return card("Versions", hint("This model has no name, so it has no versions. Give a name when you train."));
  const output = h("div");
  const content = h("div");

  /** Naming the version keeps a second click, or a colleague's, from going back twice. */
  const change = (version, verb) =>
    guarded(output, async () => {
      const answer = await post(url`models/${modelName(version)}/${verb}`);
      fill(output, promotionNote(answer));
      context.onPromotion(answer.version);
      await show();
    });

  function versionRow(version) {
    const twins = version.names.filter((label) => modelName(label) !== modelName(version));
    const onDeleted = () => (version.version === model.version ? goHome() : show());
    const promote = h("button.quiet.changes", { type: "button", "aria-label": `Make current: ${modelName(version)}`, onclick: change(version, "promote") }, "Make current");
    return [
      [modelLink(version), version.current && h("span.chip", "current")],
      [h("code", shortId(version.id)), twins.length > 0 && hint(`The same weights as ${clipped(twins.map(modelName).join(", "), 60)}`)],
      testScore(version),
      boundText(version.lipschitz_bound),
      h("div.actions", !version.current && promote, deleteButton("model", version, onDeleted, ".quiet")),
    ];
  }

  async function show() {
    const [{ items }, all] = await Promise.all([get(url`models/${model.name}/promotions`, signal), listVersions(signal)]);
    const versions = all.filter(({ name }) => name === model.name).sort((one, other) => other.version - one.version);
    const current = versions.find((version) => version.current);
    const canGoBack = items.some((entry) => entry.previous_version != null);
    refill(content, () => [
      h("p", `${model.name} means version ${current.version}.`),
      table("Versions", ["Version", "Weights", "On test data", "Proven bound", h("span.unseen", "Actions")], versions.map(versionRow)),
      items.length > 0 && [h("h3", "Promotions"), historyTable(model.name, items, versions)],
      canGoBack && h("div.actions", button("Roll back", change(current, "rollback"), ".changes")),
    ]);
  }

  await show();
  return card("Versions", output, content);
}
