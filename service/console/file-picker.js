// A file input that notices when its file is edited, and when the same file is chosen again.

import { field, fill, h } from "./dom.js";
import { plural } from "./format.js";

/**
 * `onChange` is called when a file is chosen or removed. `remove` is the text of the button that removes it.
 *
 * A browser fires no `change` for the path that an input already holds, so the input is emptied after each choice.
 */
export function filePicker(label, help, { onChange, remove = "Remove" } = {}) {
  let file = null;
  let copy = null;
  const input = h("input", { type: "file", onchange: () => input.files.length && choose(input.files[0]) });
  const chosen = h("span");
  const removeButton = h("button.quiet", { type: "button", "aria-label": remove === "Remove" && `Remove: ${label}`, onclick: removeFile }, remove);
  const status = h("p.chosen", { hidden: true }, chosen, " ", removeButton);

  function choose(next) {
    file = next;
    copy = null;
    input.value = "";
    status.hidden = !file;
    fill(chosen, file && [h("strong", file.name), ` (${details()})`]);
    onChange?.();
  }

  function removeFile() {
    choose(null);
    input.focus();
  }

  const details = () => `${plural(file.size, "byte")}, saved ${new Date(file.lastModified).toLocaleString("en-GB", { dateStyle: "medium", timeStyle: "medium" })}`;

  /** The File API refuses to read a file that has changed since it was chosen. */
  async function unchanged() {
    const checked = file;
    try {
      await checked?.slice(0, 1).arrayBuffer();
    } catch {
      throw new Error(`${checked.name} has changed or moved since you chose it. Choose it again.`);
    }
    return checked;
  }

  /** A copy in memory, so that every request about one choice sends the same bytes. */
  async function contents() {
    await unchanged();
    if (!file) return null;
    const { name } = file;
    copy ??= file.arrayBuffer().then((bytes) => new File([bytes], name));
    return copy;
  }

  return {
    element: h("div.picker", field(label, input, help), status),
    /** The file's name, size and time of saving, or null if none is chosen. */
    describe: () => file && `${file.name} (${details()})`,
    unchanged,
    contents,
  };
}
