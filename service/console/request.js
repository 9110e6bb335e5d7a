// The controls of a prediction request: the readings, the tolerance and the limits.

import { formData, get, post, url } from "./api.js";
import { disclosure, field, fill, h, hint } from "./dom.js";
import { kept } from "./form-state.js";
import { count, plural } from "./format.js";
import { dataTime, duration } from "./labels.js";
import { limitControls } from "./limits.js";
import { readingsPicker } from "./readings-picker.js";
import { toleranceControls } from "./tolerance.js";
import { READER_LABELS } from "./words.js";

function outputNames({ model, certificate, dataset }) {
  const step = dataset?.time?.step_seconds;
  const ahead = (steps) => (step ? `+${duration(steps * step)}` : `Step ${steps}`);
  const name = (index) => (model.options.window ? ahead(index + 1) : (dataset?.target_names?.[index] ?? `Output ${index + 1}`));
  return model.classes ? [] : certificate.output_scale.map((_, index) => name(index));
}

async function readingControls(model, dataset, signal, onChange) {
  const { window } = model.options;
  // Known features are read from the snapshots after the window.
  const last = dataset.snapshots - 1 - (model.options.known_features?.length ? model.options.horizon : 0);
  const time = kept("moment", h("input", { type: "range", min: Math.min((window ?? 1) - 1, last), max: last, value: last, "aria-label": "Moment", oninput: changed }));
  // A data set that the model was not trained on may be a schedule, so all of it is checked by default.
  const every = kept("all", h("input", { type: "checkbox", checked: last > 0 && !window && dataset.id !== model.dataset, onchange: changed }));
  const everyLabel = h("label.every", every, ` Judge all ${count(dataset.snapshots)} stored snapshots`);
  const missing = kept("missing_value", h("input", { oninput: onChange }));
  const used = window ? `The forecast starts from its latest ${count(window)} times` : "Every time in it is judged";
  const file = await readingsPicker("New readings", `CSV or Parquet, laid out like the first. ${used}, and it is not stored.`, { name: "file", onChange: changed, remove: "Back to the stored readings" });
  const shown = h("span.value");

  function arrange() {
    const hasChoice = last > 0 && !file.describe();
    time.hidden = !hasChoice || every.checked;
    everyLabel.hidden = !hasChoice || Boolean(window);
    fill(shown);
  }

  function changed() {
    arrange();
    onChange();
  }

  async function storedTitle(snapshot) {
    if (!dataset.time) return last ? `${count(snapshot + 1)} of ${count(dataset.snapshots)}` : "The stored readings";
    return dataTime((await get(url`datasets/${dataset.id}/readings?snapshot=${snapshot}&count=1`, signal)).timestamps[0]);
  }

  /** A file has no `snapshot`, so the server predicts for each time in it, or for a forecast, from its latest window. */
  async function read() {
    const missingValue = missing.value.trim();
    const source = file.describe();
    if (source) {
      const contents = await file.contents();
      return { file: contents, options: [["missing_value", missingValue], ...file.options()], title: contents?.name, source: window ? `the latest ${plural(window, "time")} in ${source}` : source };
    }
    const warnings = missingValue ? [`“${missingValue}” is set to mean “no reading”, but that applies only to a new file, and not to these stored readings.`] : [];
    if (every.checked) return { warnings, title: "All stored snapshots", source: "the stored data set" };
    const snapshot = time.valueAsNumber;
    const title = await storedTitle(snapshot);
    return { warnings, snapshot, title, source: last ? `the stored snapshot ${title} alone` : "the stored data set" };
  }

  arrange();
  const fromFile = disclosure("Predict from a new file", file.element, field(READER_LABELS.missing_value, missing));
  return {
    element: h("fieldset", h("legend", "Which readings?"), h("div.inline", time, shown), everyLabel, fromFile),
    file,
    read,
    show(text) {
      fill(shown, text);
      time.ariaValueText = text;
    },
  };
}

/** JSON where there is no file. A form takes the fields in its query string. */
function predict(fields, parts, signal) {
  if (!parts.some(([, part]) => part)) return post("predict", fields, signal);
  const given = Object.entries(fields).filter(([, value]) => value !== undefined);
  const query = new URLSearchParams(given.map(([name, value]) => [name, typeof value === "string" ? value : JSON.stringify(value)]));
  return post(`predict?${query}`, formData(parts), signal);
}

/** `read()` gives the current request, or throws for a control that cannot be applied. */
export async function requestControls(context, dataset, ids, signal, { onChange, onOutput }) {
  const { model } = context;
  const certified = context.certificate.lipschitz_bound != null;
  const names = outputNames(context);
  const readings = await readingControls(model, dataset, signal, onChange);
  const toleranceInputs = certified ? toleranceControls(context, dataset, onChange) : null;
  const limitInputs = certified && names.length ? limitControls(model, names, ids, { onChange, onOutput }) : null;

  async function read() {
    const { file, options = [], snapshot, title, source, warnings = [] } = await readings.read();
    const { tolerance, toleranceText, missing } = toleranceInputs?.read(Boolean(file) || dataset.missing_readings > 0) ?? {};
    const { limits, limitsText } = limitInputs?.read() ?? {};
    const limitsFile = await limitInputs?.file.contents();
    const fields = { model: model.id, dataset: dataset.id, snapshot, tolerance };
    const parts = [["readings", file], ...options];
    return {
      snapshot,
      tolerance,
      file,
      isForm: Boolean(file || limitsFile),
      title,
      source,
      toleranceText,
      limitsText,
      missing,
      warnings,
      send: (extra) => predict({ ...fields, limits, ...extra }, [...parts, ["limits", limitsFile]], signal),
      explain: (extra) => predict({ ...fields, explain: true, tighten: false, ...extra }, parts, signal),
    };
  }

  const uncertified = h("div", hint("This model has no certificate, so it has no proven ranges and no verdicts."));
  return {
    element: h("section.card.request", { "aria-label": "The question" }, readings.element, toleranceInputs?.element ?? uncertified, limitInputs?.element),
    read,
    names,
    showTitle: readings.show,
    /** Rejects if a chosen file has changed on disk. */
    checkFiles: () => Promise.all([readings.file.check(), limitInputs?.file.check()]),
    hasFiles: () => Boolean(readings.file.describe() || limitInputs?.file.describe()),
  };
}
