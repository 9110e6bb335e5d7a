// What is asked of a model: which readings, how wrong they may be, and the limits to hold them to.

import { at, get, post } from "./api.js";
import { button, field, fill, h, hint, more, numberInput, select } from "./dom.js";
import { count } from "./numbers.js";
import { toleranceControls } from "./tolerance.js";
import { dataTime, duration } from "./words.js";

function outputNames({ model, certificate, dataset }) {
  const step = dataset?.time?.step_seconds;
  const ahead = (steps) => (step ? `+${duration(steps * step)}` : `Step ${steps}`);
  const name = (place) => (model.options.window ? ahead(place + 1) : (dataset?.target_names?.[place] ?? `Output ${place + 1}`));
  return model.classes ? [] : certificate.output_scale.map((_, place) => name(place));
}

function readingControls(model, dataset, onChange) {
  const last = dataset.snapshots - 1;
  const time = h("input", { type: "range", min: Math.min((model.options.window ?? 1) - 1, last), max: last, value: last, "aria-label": "Moment", oninput: onChange });
  time.hidden = !last;
  const [file, missing] = [h("input", { type: "file", onchange: changed }), h("input", { onchange: onChange })];
  const back = button("Back to the stored readings", () => changed((file.value = ""), file.focus()), ".quiet");
  const shown = h("span.value");
  back.hidden = true;

  function changed() {
    back.hidden = !file.files.length;
    time.hidden = !last || !back.hidden;
    onChange();
  }

  const fromFile = more(
    "Predict from a new file",
    field("New readings", file, "CSV or Parquet, laid out like the first. Its latest readings are used, and it is not stored."),
    field("Value that means “no reading”", missing),
    back,
  );
  return {
    element: h("fieldset", h("legend", "Which readings?"), h("div.inline", time, shown), fromFile),
    read: () => ({ file: file.files[0], missingValue: missing.value, snapshot: file.files[0] ? -1 : time.valueAsNumber }),
    show(text) {
      fill(shown, text);
      time.ariaValueText = text;
    },
  };
}

/** A forecast has one pair of limits for all its steps, and other models have one for each output. */
function limitControls(model, names, { certified, onChange, onOutput }) {
  const output = select(names.map((name, place) => [place, name]), model.options.window ? names.length - 1 : 0);
  const values = { min: names.map(() => null), max: names.map(() => null) };
  const inputs = Object.keys(values).map((side) => {
    const onchange = () => {
      const value = input.value ? input.valueAsNumber : null;
      if (model.options.window) values[side].fill(value);
      else values[side][output.value] = value;
      onChange();
    };
    const input = numberInput({ placeholder: "none", onchange });
    output.addEventListener("change", () => (input.value = values[side][output.value] ?? ""));
    return input;
  });
  output.addEventListener("change", onOutput);
  const fields = [names.length > 1 && field(model.options.window ? "Ahead" : "Output", output), certified && [field("At least", inputs[0]), field("At most", inputs[1])]];
  return {
    element: h("fieldset", h("legend", certified ? "What must the prediction stay within?" : "What is shown?"), h("div.inline", fields)),
    output: () => Number(output.value),
    read: () => (Object.values(values).flat().some((value) => value != null) ? structuredClone(values) : undefined),
  };
}

/** `read()` gives the question as it now stands, which can then be asked about any rows. */
export function questionControls(subject, dataset, signal, { onChange, onOutput }) {
  const { model } = subject;
  const [certified, names] = [subject.certificate.lipschitz_bound != null, outputNames(subject)];
  const readings = readingControls(model, dataset, onChange);
  const errors = certified && toleranceControls(subject, dataset, onChange);
  const limits = names.length > 0 && limitControls(model, names, { certified, onChange, onOutput });

  function read() {
    const { file, missingValue, snapshot } = readings.read();
    const { tolerance, words, missing } = errors ? errors.read(Boolean(file) || dataset.missing_readings > 0) : {};
    const fields = { model: model.id, dataset: dataset.id, snapshot, tolerance, limits: limits ? limits.read() : undefined };

    function ask(extra) {
      if (!file) return post("predict", { ...fields, ...extra }, signal);
      const given = Object.entries({ ...fields, ...extra }).filter(([, value]) => value !== undefined);
      const query = new URLSearchParams(given.map(([name, value]) => [name, typeof value === "string" ? value : JSON.stringify(value)]));
      const body = new FormData();
      body.append("readings", file);
      body.append("missing_value", missingValue);
      return post(`predict?${query}`, body, signal);
    }

    async function title() {
      if (file) return file.name;
      if (!dataset.time) return dataset.snapshots > 1 ? `${count(snapshot + 1)} of ${count(dataset.snapshots)}` : "The stored readings";
      return dataTime((await get(at`datasets/${dataset.id}/readings?snapshot=${snapshot}&count=1`, signal)).timestamps[0]);
    }

    return { ...fields, file, words, missing, ask, title };
  }

  const uncertified = h("div", hint("This model has no certificate, so it has no proven ranges and no verdicts."));
  const element = h("section.card.question", { "aria-label": "The question" }, readings.element, errors ? errors.element : uncertified, limits && (certified || names.length > 1) && limits.element);
  return { element, read, names, output: limits ? limits.output : () => null, showTitle: readings.show };
}
