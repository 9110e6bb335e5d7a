// A picker for new readings, with the reader options that an error about them may ask for.

import { disclosure, h, hint } from "./dom.js";
import { filePicker } from "./file-picker.js";
import { optionFields } from "./options.js";
import { READER_LABELS } from "./words.js";

const OPTIONS = [
  ...["sheet", "layout", "id_column", "time_column", "time_unit", "day_first", "time_zone", "merge_times", "ignore"],
  ...["series_header", "nodes_header", "skip_rows", "separator", "decimal", "encoding"],
];

/** A `filePicker` whose `options()` are [name, text] pairs for the form that holds the file. They show once there is a file. */
export async function readingsPicker(label, help, { onChange, ...settings } = {}) {
  const options = await optionFields("Files", (option) => !OPTIONS.includes(option), { labels: READER_LABELS });
  const more = disclosure("More ways to read it", hint("By default it is read as the training files were."), options.element);

  function changed() {
    more.hidden = !picker.describe();
    onChange?.();
  }

  const picker = filePicker(label, help, { ...settings, onChange: changed });
  more.hidden = true;
  more.addEventListener("input", changed);
  return { ...picker, element: h("div", picker.element, more), options: () => (picker.describe() ? options.texts() : []) };
}
