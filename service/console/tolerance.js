// The controls that say how wrong the readings may be.

import { inputUnits } from "./certificate.js";
import { field, fill, h, hint, more, numberInput, select, table } from "./dom.js";
import { extent, plural } from "./numbers.js";
import { featureName } from "./words.js";

const KINDS = [["absolute", "± each"], ["relative", "% each"], ["l2", "in total"]];
const MOST_LISTED = 12;

/** The slider's stops: 0, and round numbers from a five-hundredth of `most` up to it. */
function ladder(most) {
  const top = Math.ceil(Math.log10(most));
  const stops = [4, 3, 2, 1, 0].flatMap((below) => [1, 1.5, 2, 3, 4, 5, 7].map((digits) => Number(`${digits}e${top - below}`)));
  return [0, ...stops.filter((stop) => stop >= most / 500 && stop <= most)];
}

const nearest = (stops, value) => stops.reduce((best, stop, place) => (Math.abs(stop - value) < Math.abs(stops[best] - value) ? place : best), 0);

/** `read(gaps)` gives the request's `tolerance` with its meaning in words; `gaps` says that readings may be missing. */
export function toleranceControls(subject, dataset, onChange) {
  const [ranges, trusted] = [dataset.feature_ranges, subject.model.options.trusted_features ?? []];
  const columns = ranges.map((range, column) => ({
    name: featureName(dataset, column),
    open: !trusted.includes(column) && !trusted.includes(range.name),
    range,
  }));
  const rangeInputs = (name, ends) =>
    ["Lowest", "Highest"].map((word, end) => numberInput({ value: ends[end] ?? 0, "aria-label": `${word} ${name}`, onchange: onChange }));
  // A few columns each have their own controls. One, or very many, share a range.
  const listed = columns.length > 1 && columns.length <= MOST_LISTED ? columns.filter((column) => column.open) : [];
  const shared = !listed.length && rangeInputs("reading", extent(ranges.flatMap(({ min, max }) => [min, max])));
  for (const column of listed) {
    column.on = h("input", { type: "checkbox", checked: true, "aria-label": `${column.name} can be wrong`, onchange: onChange });
    column.ends = rangeInputs(column.name, [column.range.min, column.range.max]);
  }
  const isOn = (column) => column.on?.checked ?? column.open;
  const span = extent(columns.filter(isOn).map(({ range }) => range.max - range.min || NaN))[1] || 1;
  const scales = { absolute: [span / 3, span / 35], relative: [50, 2], l2: [span / extent(subject.certificate.input_scale)[1] * 10, 1] };
  let stops = [];

  const slider = h("input", { type: "range", min: 0, "aria-label": "Tolerance" });
  const size = numberInput({ min: 0, "aria-label": "Exact tolerance" });
  const kind = select(KINDS, columns.length === 1 ? "absolute" : listed.length ? "relative" : "l2", { "aria-label": "Kind of tolerance" });
  const broken = numberInput({ min: 0, step: 1, value: 0, onchange: onChange });
  const units = h("div");

  function setSize(value) {
    [size.value, slider.value, slider.ariaValueText] = [value, nearest(stops, value), String(value)];
  }

  function setKind() {
    const [most, usual] = scales[kind.value];
    stops = ladder(most);
    slider.max = stops.length - 1;
    setSize(stops[nearest(stops, usual)]);
    fill(units, kind.value === "l2" && hint("A total is the root of the sum of squares. ", inputUnits(subject)));
  }

  const changing = (change) => () => {
    change();
    onChange();
  };
  slider.addEventListener("input", changing(() => setSize(stops[slider.value])));
  size.addEventListener("change", changing(() => size.value && setSize(size.valueAsNumber)));
  kind.addEventListener("change", changing(setKind));
  setKind();

  /** By name where there are names, since a new file may have its columns in another order. */
  function perColumn(chosen, value) {
    if (!dataset.feature_names) return columns.map((column) => (chosen(column) ? value(column) : null));
    return Object.fromEntries(columns.filter(chosen).map((column) => [column.name, value(column)]));
  }

  function read(gaps) {
    const [amount, faulty] = [size.valueAsNumber, broken.valueAsNumber || 0];
    if (!(amount >= 0)) throw new Error(`The tolerance is “${size.value}”, but must be a number from 0. Enter one, or move the slider.`);
    if (kind.value !== "l2" && !columns.some(isOn)) throw new Error("No reading is marked as one that can be wrong. Mark at least one.");
    const all = columns.every(isOn);
    const each = kind.value === "relative" ? amount / 100 : amount;
    const tolerance = { [kind.value]: all || !listed.length || kind.value === "l2" ? each : perColumn(isOn, () => each) };
    const which = all ? "every reading is" : listed.length ? `every reading of ${columns.filter(isOn).map(({ name }) => name).join(", ")} is` : "every reading that is not trusted is";
    let words = kind.value === "l2" ? `the errors have a total of up to ${amount}` : `${which} off by up to ${kind.value === "absolute" ? `±${amount}` : `${amount}%`}`;
    const ends = (inputs) => inputs.map((input) => input.valueAsNumber);
    const range = shared ? `from ${ends(shared).join(" to ")}` : "in the ranges set";
    if (faulty || gaps) tolerance.faulty_range = shared ? ends(shared) : perColumn(isOn, (column) => ends(column.ends));
    if (faulty) {
      tolerance.faulty = faulty;
      words += `, and up to ${plural(faulty, "broken sensor")} may read anything ${range}`;
    }
    return { tolerance, words, missing: `A missing reading is taken to be anywhere ${range}.` };
  }

  const rows = shared ? [["Any", ...shared]] : listed.map((column) => [h("label", column.on, " ", column.name), ...column.ends]);
  const details = more(
    shared ? "Broken sensors" : "Broken sensors, and which readings",
    field("Sensors that may be broken", broken, "A broken or missing reading can be anywhere in its range."),
    table("Ranges of the readings", ["Reading", "Lowest", "Highest"], rows),
  );
  return { element: h("fieldset", h("legend", "How wrong can the readings be?"), h("div.inline", slider, size, kind), units, details), read };
}
