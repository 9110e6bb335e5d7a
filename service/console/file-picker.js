// A file input that notices when its file is edited, and when the same file is chosen again.

import { field, fill, h } from "./dom.js";
import { plural } from "./format.js";

/**
 * `onChange` is called when a file is chosen or removed. `remove` is the text of the button that removes it.
 * With `multiple`, several files may be chosen at once, and `allUnchanged` gives them.
 *
 * A browser fires no `change` for the path that an input already holds, so the input is emptied after each choice.
 */
export function filePicker(label, help, { onChange, remove = "Remove", multiple = false } = {}) {
  let files = [];
  let copy = null;
  const input = h("input", { type: "file", multiple, onchange: () => input.files.length && choose([...input.files]) });
  const chosen = h("span");
  const removeButton = h("button.quiet", { type: "button", "aria-label": remove === "Remove" && `Remove: ${label}`, onclick: removeFile }, remove);
  const status = h("p.chosen", { hidden: true }, chosen, " ", removeButton);

  function choose(next) {
    files = next.sort((one, other) => one.name.localeCompare(other.name, "en", { numeric: true }));
    copy = null;
    input.value = "";
    status.hidden = !files.length;
    fill(chosen, files.length ? [h("strong", title()), ` (${details()})`] : null);
    onChange?.();
  }

  function removeFile() {
    choose([]);
    input.focus();
  }

  const title = () => (files.length > 1 ? `${files.length} files, from ${files[0].name} to ${files.at(-1).name}` : files[0].name);

  function details() {
    const size = files.reduce((sum, file) => sum + file.size, 0);
    const saved = new Date(Math.max(...files.map((file) => file.lastModified)));
    return `${plural(size, "byte")}, saved ${saved.toLocaleString("en-GB", { dateStyle: "medium", timeStyle: "medium" })}`;
  }

  /** The File API refuses to read a file that has changed since it was chosen. */
  async function allUnchanged() {
    const checked = files;
    for (const file of checked) {
      try {
        await file.slice(0, 1).arrayBuffer();
      } catch {
        throw new Error(`${file.name} has changed or moved since you chose it. Choose it again.`);
      }
    }
    return checked;
  }

  const unchanged = async () => (await allUnchanged())[0] ?? null;

  /** A copy in memory, so that every request about one choice sends the same bytes. */
  async function contents() {
    await unchanged();
    const [file] = files;
    if (!file) return null;
    const { name } = file;
    copy ??= file.arrayBuffer().then((bytes) => new File([bytes], name));
    return copy;
  }

  return {
    element: h("div.picker", field(label, input, help), status),
    /** The file's name, size and time of saving, or null if none is chosen. */
    describe: () => (files.length ? `${title()} (${details()})` : null),
    unchanged,
    allUnchanged,
    contents,
  };
}
