// The versions of a model's name: which one is current, who made it so, and the buttons that change that.

import { url, get, post } from "./api.js";
import { button, card, field, fill, guarded, h, hint, link, notes, select, table } from "./dom.js";
import { formatTime } from "./labels.js";

const HOW = { train: "When trained", if_better: "If better", import: "When imported", promote: "On request", rollback: "Rolled back" };

/** For a training form. `value()` is the request's `promote`. */
export function promotionField(label = "Earlier version of that name") {
  const choice = select([["false", "Keep the current one"], ["if_better", "Replace it if this one is better"], ["true", "Always replace it"]], "false");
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

function historyTable(entries) {
  const rows = entries.map((entry) => [
    formatTime(entry.time),
    link(url`#/models/${entry.model}`, `Version ${entry.version}`),
    entry.previous_version ?? "–",
    [HOW[entry.how], entry.reason && hint(entry.reason)],
    entry.by ? h("code", entry.by) : "–",
  ]);
  return table("Promotions", ["When", "Made current", "In place of", "How", "By the key"], rows);
}

export async function versionsTab({ model }, signal) {
  if (!model.name) return card("Versions", hint("This model has no name, so it has no versions. Give a name when you train."));
  const output = h("div");
  const content = h("div");

  async function show() {
    const [{ items }, current] = await Promise.all([get(url`models/${model.name}/promotions`, signal), get(url`models/${model.name}`, signal)]);
    // Naming the version keeps a second click, or a colleague's, from going back twice.
    const rollBack = guarded(output, async () => {
      fill(output, promotionNote(await post(url`models/${`${model.name}:${current.version}`}/rollback`)));
      await show();
    });
    const canGoBack = items.some((entry) => entry.previous_version != null);
    fill(content, h("p", `${model.name} means version ${current.version}.`), canGoBack && h("div.actions", button("Roll back", rollBack)), items.length > 0 && historyTable(items));
  }

  await show();
  return card("Versions", output, content);
}
