// Names a data set. Its id stays the same.

import { send, url } from "./api.js";
import { openDialog } from "./dialog.js";
import { button, field, h, hint } from "./dom.js";
import { form } from "./forms.js";
import { shortId } from "./labels.js";

export const DATASET_NAME_HELP = "Optional: letters, digits, dashes and underscores.";

export const datasetNameInput = (value) => h("input", { value, placeholder: "such as ring-march" });

export const renameDataset = (dataset, name) => send("PATCH", url`datasets/${dataset.id}`, { name: name || null });

/** `onRenamed` is given the data set's new record. */
export function renameButton(dataset, onRenamed) {
  let { name } = dataset;

  function content(close) {
    const input = datasetNameInput(name);
    const save = form("Save the name", rename, field("Name of the data set", input, DATASET_NAME_HELP), hint("Models and jobs keep its id. A program that uses the old name must change."));

    async function rename() {
      const renamed = await renameDataset(dataset, input.value.trim());
      name = renamed.name;
      close();
      onRenamed(renamed);
    }

    save.querySelector(".actions").append(button("Close", close));
    return save;
  }

  return button("Rename", () => openDialog(`Name ${shortId(dataset.id)}`, content), ".changes");
}
