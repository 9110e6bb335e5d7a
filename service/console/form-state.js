// Keeps what was typed into a form: in the address, or as a draft in this tab's session storage.

import { button, hint } from "./dom.js";
import { clipped } from "./labels.js";
import { notes } from "./messages.js";

const DRAFT = "lipserve draft ";

const accessors = new WeakMap();

/** Sets a control as a user would, so that whatever depends on it follows. */
export function enter(control, text) {
  if (control.options && ![...control.options].some(({ value }) => value === text)) return;
  if (control.type === "checkbox") control.checked = text === "true";
  else control.value = text;
  for (const type of ["input", "change"]) control.dispatchEvent(new Event(type, { bubbles: true }));
}

/** Marks a control to be kept under `name`. An element that is no plain control needs `get()` and `set(text)`. */
export function kept(name, element, accessor) {
  const get = () => (element.type === "checkbox" ? String(element.checked) : element.value);
  element.dataset.kept = name;
  accessors.set(element, accessor ?? { get, set: (text) => enter(element, text) });
  return element;
}

/** The kept controls inside `root`, whose present values count as their defaults. */
export function formState(root) {
  const entries = [...root.querySelectorAll("[data-kept]")].map((element) => ({ element, name: element.dataset.kept, ...accessors.get(element) }));
  const defaults = new Map(entries.map(({ name, get }) => [name, get()]));

  /** Returns a message for each value of `query` that its control does not take. */
  function restore(query) {
    const wanted = (name) => query.get(name) ?? defaults.get(name);
    // One control may change another, as the kind of a tolerance changes its size, so each is set twice if need be.
    for (const { name, get, set } of [...entries, ...entries]) if (get() !== wanted(name)) set(wanted(name));
    const unfit = entries.filter(({ name, get }) => get() !== wanted(name));
    for (const { name, set } of unfit) set(defaults.get(name));
    for (const { name, element } of entries) if (query.has(name)) unfold(element);
    return unfit.map(({ name }) => `The saved value “${clipped(wanted(name))}” of ${name} does not fit here, so its default is used.`);
  }

  /** Each value by name, with null for one that is at its default. */
  const values = () => Object.fromEntries(entries.map(({ name, get }) => [name, get() === defaults.get(name) ? null : get()]));
  return { restore, values };
}

/** No restored value may act from inside a closed section. */
function unfold(element) {
  for (let section = element.closest("details"); section; section = section.parentElement.closest("details")) section.open = true;
}

function keep(root, query, save) {
  const state = formState(root);
  const warnings = notes(state.restore(query));
  if (warnings) root.prepend(warnings);
  for (const type of ["input", "change", "click"]) root.addEventListener(type, () => save(state.values()));
  return state;
}

/** Fills in the controls inside `root` from the address, and writes their changes to it. */
export function keepInAddress(root, address) {
  keep(root, new URLSearchParams(address.query), (values) => address.update(values));
  return root;
}

/** The same for a form that the user may come back to by any way. `name` tells it from other forms. */
export function keepAsDraft(root, name) {
  const draft = new URLSearchParams(sessionStorage.getItem(DRAFT + name) ?? "");
  const save = (values) => sessionStorage.setItem(DRAFT + name, new URLSearchParams(Object.entries(values).filter(([, value]) => value != null)));
  const state = keep(root, draft, save);

  function reset() {
    state.restore(new URLSearchParams());
    note.remove();
    root.querySelector("input").focus();
  }

  const note = hint("The form is as you left it. ", button("Reset the form", reset, ".quiet"));
  if (draft.size) root.prepend(note);
  return root;
}

export function forgetDrafts() {
  for (const name of Object.keys(sessionStorage)) if (name.startsWith(DRAFT)) sessionStorage.removeItem(name);
}
