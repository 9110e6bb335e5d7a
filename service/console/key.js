// The API key. It lives in this tab's session storage, and is asked for when the service wants one.

const NAME = "lipserve key";
const [dialog, input, reason] = ["dialog", "input", "reason"].map((part) => document.getElementById(`key-${part}`));

export const storedKey = () => sessionStorage.getItem(NAME);

let pendingDialog = null;

/** Resolves to whether the key was changed. Requests that fail together share one dialog. */
export function askForKey(message = "") {
  pendingDialog ??= new Promise((resolve) => {
    reason.textContent = message;
    reason.hidden = !message;
    dialog.returnValue = "";
    dialog.showModal();
    const closed = () => {
      input.value = "";
      pendingDialog = null;
      resolve(dialog.returnValue === "changed");
    };
    dialog.addEventListener("close", closed, { once: true });
  });
  return pendingDialog;
}

dialog.addEventListener("submit", (event) => {
  event.preventDefault();
  sessionStorage.setItem(NAME, input.value.trim());
  dialog.close("changed");
});
document.getElementById("key-forget").addEventListener("click", () => {
  sessionStorage.removeItem(NAME);
  dialog.close("changed");
});
document.getElementById("key-close").addEventListener("click", () => dialog.close());
