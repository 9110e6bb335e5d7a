// A file input that notices when its file is edited, and when the same file is chosen again.

import { field, fill, h } from "./dom.js";
import { kept } from "./form-state.js";
import { plural } from "./format.js";

/** How often a page that shows an answer checks its files for a change on disk. */
export const WATCH_MILLISECONDS = 1000;

const SAMPLE_BYTES = 2 * 2 ** 20;

/** By file: its `sampleOf` when it was chosen. */
const firstSamples = new WeakMap();

/** All of a small file, and both ends of a large one. Only a stream goes past the size that the file had at first. */
async function sampleOf(file) {
  const part = file.size <= 2 * SAMPLE_BYTES ? file : new Blob([file.slice(0, SAMPLE_BYTES), file.slice(-SAMPLE_BYTES)]);
  return new Uint8Array(await new Response(part.stream()).arrayBuffer());
}

/** Chromium refuses to read a file that has changed since it was chosen. Firefox reads the new content, so that is compared. */
async function isUnchanged(file) {
  try {
    await file.slice(0, 1).arrayBuffer();
    if (!firstSamples.has(file)) firstSamples.set(file, sampleOf(file));
    const [first, now] = await Promise.all([firstSamples.get(file), sampleOf(file)]);
    return first.length === now.length && first.every((byte, position) => byte === now[position]);
  } catch {
    return false;
  }
}

export async function requireUnchanged(files) {
  for (const file of files) {
    if (!(await isUnchanged(file))) throw new Error(`${file.name} has changed or moved since you chose it. Choose the file again.`);
  }
}

/**
 * `onChange` is called when a file is chosen or removed. `remove` is the text of the button that removes it.
 * With `multiple`, several files may be chosen at once.
 *
 * With `name`, the address says that there is a file. It cannot hold the file, so after a reload the picker refuses
 * to give any until the user chooses it again or removes it. Otherwise the question would silently be another.
 *
 * A browser fires no `change` for the path that an input already holds, so the input is emptied after each choice.
 */
export function filePicker(label, help, { name, onChange, remove = "Remove", multiple = false } = {}) {
  let files = [];
  let awaited = "";
  let copy = null;
  const input = h("input", { type: "file", multiple, onchange: () => input.files.length && choose([...input.files]) });
  const chosen = h("span");
  const removeButton = h("button.quiet", { type: "button", "aria-label": remove === "Remove" && `Remove: ${label}`, onclick: removeFile }, remove);
  const status = h("p.chosen", { hidden: true }, chosen, " ", removeButton);
  const element = h("div.picker", field(label, input, help), status);

  function choose(next, awaitedTitle = "") {
    files = next.sort((one, other) => one.name.localeCompare(other.name, "en", { numeric: true }));
    // This takes the first samples.
    files.forEach(isUnchanged);
    awaited = awaitedTitle;
    copy = null;
    input.value = "";
    status.hidden = !title();
    fill(chosen, title() && [h("strong", title()), ` (${details()})`]);
    onChange?.();
  }

  function removeFile() {
    choose([]);
    input.focus();
  }

  const title = () => (files.length > 1 ? `${files.length} files, from ${files[0].name} to ${files.at(-1).name}` : (files[0]?.name ?? awaited));
  const size = () => files.reduce((sum, file) => sum + file.size, 0);

  function details() {
    if (awaited) return "choose it again";
    const saved = new Date(Math.max(...files.map((file) => file.lastModified)));
    return `${plural(size(), "byte")}, saved ${saved.toLocaleString("en-GB", { dateStyle: "medium", timeStyle: "medium" })}`;
  }

  async function all() {
    if (awaited) throw new Error(`This question is about ${awaited}, and an address cannot hold a file. Choose the file again under “${label}”, or remove it there.`);
    const checked = files;
    await requireUnchanged(checked);
    return checked;
  }

  /** A copy in memory, so that every request about one choice sends the same bytes. */
  async function contents() {
    await all();
    const [file] = files;
    if (!file) return null;
    copy ??= file.arrayBuffer().then((bytes) => new File([bytes], file.name));
    return copy;
  }

  return {
    element: name ? kept(name, element, { get: title, set: (text) => choose([], text) }) : element,
    /** The file's name, size and time of saving, or null if none is chosen. */
    describe: () => (title() ? `${title()} (${details()})` : null),
    /** Rejects if a chosen file has changed on disk. */
    check: () => requireUnchanged(files),
    size,
    all,
    contents,
  };
}
