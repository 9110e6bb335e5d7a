// The API key. It lives in this tab's session storage, and is asked for when the service wants one.

const NAME = "lipserve key";
const [dialog, input, reason] = ["dialog", "input", "reason"].map((part) => document.getElementById(`key-${part}`));

export const storedKey = () => sessionStorage.getItem(NAME);

let pendingDialog = null;

/** How often the dialog was closed without a key. A request that was sent before that does not open it again. */
export let dismissals = 0;

/** Fires `change` when a key is entered or forgotten. */
export const keyEvents = new EventTarget();

/** Resolves to whether a key was entered. Requests that fail together share one dialog. */
export function askForKey(message = "") {
  pendingDialog ??= new Promise((resolve) => {
    reason.textContent = message;
    reason.hidden = !message;
    dialog.returnValue = "";
    dialog.showModal();
    const closed = () => {
      input.value = "";
      pendingDialog = null;
      if (dialog.returnValue !== "entered") dismissals++;
      resolve(dialog.returnValue === "entered");
      if (dialog.returnValue) keyEvents.dispatchEvent(new Event("change"));
    };
    dialog.addEventListener("close", closed, { once: true });
  });
  return pendingDialog;
}

dialog.addEventListener("submit", (event) => {
  event.preventDefault();
  sessionStorage.setItem(NAME, input.value.trim());
  dialog.close("entered");
});
document.getElementById("key-forget").addEventListener("click", () => {
  sessionStorage.removeItem(NAME);
  dialog.close("forgotten");
});
document.getElementById("key-close").addEventListener("click", () => dialog.close());
