// A modal dialog that asks before something is changed.

import { h, newId } from "./dom.js";

/** `build(close)` gives its content. It closes by itself when a link in it is followed. */
export function openDialog(title, build) {
  const name = h("h2", { id: newId() }, title);
  const close = () => dialog.close();
  const dialog = h("dialog", { "aria-labelledby": name.id, onclose: () => dialog.remove() }, name, build(close));
  document.body.append(dialog);
  addEventListener("hashchange", close, { once: true });
  dialog.showModal();
}
