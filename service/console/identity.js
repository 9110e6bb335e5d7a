// Who is signed in, in the bar at the top.

import { attempt } from "./api.js";
import { fill, h } from "./dom.js";
import { clipped } from "./labels.js";
import { latestOnly } from "./timing.js";

const place = document.getElementById("caller");

export const isIdentityKnown = () => place.hasChildNodes();

function describe({ key, note, team, scopes }) {
  if (!key) return "No key needed";
  return [h("strong", { title: key }, clipped(note ?? key, 30)), ` · team ${team} · ${scopes.join(", ")}`];
}

/** The style sheet hides what has the class `changes` from a key that cannot change anything. */
export const showIdentity = latestOnly(async (isLatest) => {
  const response = await attempt("whoami");
  const caller = response?.ok ? await response.json() : null;
  if (!isLatest()) return;
  fill(place, caller ? describe(caller) : response?.status === 401 && "Not signed in");
  document.body.classList.toggle("read-only", caller?.scopes.includes("train") === false);
});
