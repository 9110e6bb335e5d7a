// The controls that say how wrong the readings may be.

import { inputUnits } from "./certificate.js";
import { disclosure, field, fill, h, hint, select, table } from "./dom.js";
import { kept } from "./form-state.js";
import { extent, parseNumberInput, plural } from "./format.js";
import { clipped, featureName } from "./labels.js";

const KINDS = [["absolute", "± each"], ["relative", "% each"], ["l2", "in total"]];
const MAX_LISTED = 12;

/** The slider's stops: 0, and round numbers from a five-hundredth of `max` up to it. */
function sliderStops(max) {
  const top = Math.ceil(Math.log10(max));
  const stops = [4, 3, 2, 1, 0].flatMap((below) => [1, 1.5, 2, 3, 4, 5, 7].map((digits) => Number(`${digits}e${top - below}`)));
  return [0, ...stops.filter((stop) => stop >= max / 500 && stop <= max)];
}

const nearest = (stops, value) => stops.reduce((best, stop, index) => (Math.abs(stop - value) < Math.abs(stops[best] - value) ? index : best), 0);

/** `read(hasMissing)` gives the request's `tolerance` and a description of it. `hasMissing` says that readings may be missing. */
export function toleranceControls(context, dataset, onChange) {
  const ranges = dataset.feature_ranges;
  const trusted = context.model.options.trusted_features ?? [];
  const columns = ranges.map((range, column) => ({
    name: featureName(dataset, column),
    open: !trusted.includes(column) && !trusted.includes(range.name),
    range,
  }));
  const rangeInputs = (name, ends) =>
    ["Lowest", "Highest"].map((word, end) => kept(`${word.toLowerCase()}.${name}`, h("input", { value: ends[end] ?? 0, "aria-label": `${word} ${name}`, oninput: onChange })));
  // A few columns each have their own controls. One, or very many, share a range.
  const listed = columns.length > 1 && columns.length <= MAX_LISTED ? columns.filter((column) => column.open) : [];
  const shared = !listed.length && rangeInputs("reading", extent(ranges.flatMap(({ min, max }) => [min, max])));
  for (const column of listed) {
    column.on = kept(`wrong.${column.name}`, h("input", { type: "checkbox", checked: true, "aria-label": `${column.name} can be wrong`, onchange: onChange }));
    column.ends = rangeInputs(column.name, [column.range.min, column.range.max]);
  }
  const isOn = (column) => column.on?.checked ?? column.open;
  const span = extent(columns.filter(isOn).map(({ range }) => range.max - range.min || NaN))[1] || 1;
  const scales = { absolute: [span / 3, span / 35], relative: [50, 2], l2: [span / extent(context.certificate.input_scale)[1] * 10, 1] };
  let stops = [];
  /** A size that was typed outlasts a change of kind. */
  let isTyped = false;

  const slider = h("input", { type: "range", min: 0, "aria-label": "Tolerance" });
  const size = kept("tolerance", h("input", { "aria-label": "Exact tolerance" }));
  const kind = kept("kind", select(KINDS, columns.length === 1 ? "absolute" : listed.length ? "relative" : "l2", { "aria-label": "Kind of tolerance" }));
  const broken = kept("broken", h("input", { value: context.model.options.faults ?? 0, oninput: onChange }));
  const reliable = kept("reliable", h("input", { oninput: onChange }));
  // Only a forecast that fills in missing readings has a target range.
  const fills = Boolean(context.model.options.target_range);
  const trustFills = kept("trust_filled", h("input", { type: "checkbox", onchange: onChange }));
  const units = h("div");

  function setSize(value) {
    size.value = value;
    isTyped = false;
    placeSlider();
  }

  function placeSlider() {
    slider.value = nearest(stops, Number(size.value));
    slider.ariaValueText = size.value;
  }

  function typeSize() {
    isTyped = true;
    placeSlider();
  }

  function setKind() {
    const [max, initial] = scales[kind.value];
    stops = sliderStops(max);
    slider.max = stops.length - 1;
    if (isTyped) placeSlider();
    else setSize(stops[nearest(stops, initial)]);
    fill(units, kind.value === "l2" && hint("A total is the root of the sum of squares. ", inputUnits(context)));
  }

  const changing = (change) => () => {
    change();
    onChange();
  };
  slider.addEventListener("input", changing(() => setSize(stops[slider.value])));
  size.addEventListener("input", changing(typeSize));
  kind.addEventListener("change", changing(setKind));
  setKind();

  /** By name where there are names, since a new file may have its columns in another order. */
  function perColumn(chosen, value) {
    if (!dataset.feature_names) return columns.map((column) => (chosen(column) ? value(column) : null));
    return Object.fromEntries(columns.filter(chosen).map((column) => [column.name, value(column)]));
  }

  function ends(inputs) {
    const [low, high] = inputs.map((input) => parseNumberInput(input.value, `“${input.ariaLabel}”`));
    if (low > high) throw new Error(`“${inputs[0].ariaLabel}” is ${low}, which is above “${inputs[1].ariaLabel}”, ${high}. Swap them.`);
    return [low, high];
  }

  function read(hasMissing) {
    const amount = parseNumberInput(size.value, "The tolerance");
    if (amount < 0) throw new Error(`The tolerance is ${amount}, but must be a number from 0. Enter one, or move the slider.`);
    const faulty = parseNumberInput(broken.value, "The number of broken sensors", 0);
    if (!Number.isInteger(faulty) || faulty < 0) throw new Error(`The number of broken sensors is ${faulty}, but must be a whole number from 0. Enter one such as 2.`);
    if (!columns.some(isOn)) throw new Error("No reading is marked as one that can be wrong. Mark at least one.");
    const unmarked = listed.find((column) => !isOn(column));
    if (kind.value === "l2" && unmarked) throw new Error(`A total covers every reading, but ${unmarked.name} is not marked as one that can be wrong. Mark it, or choose another kind of tolerance.`);
    const all = columns.every(isOn);
    const perReading = kind.value === "relative" ? amount / 100 : amount;
    const tolerance = { [kind.value]: all || !listed.length || kind.value === "l2" ? perReading : perColumn(isOn, () => perReading) };
    const which = all ? "every reading is" : listed.length ? `every reading of ${columns.filter(isOn).map(({ name }) => name).join(", ")} is` : "every reading that is not trusted is";
    let toleranceText = kind.value === "l2" ? `the errors have a total of up to ${amount}` : `${which} off by up to ${kind.value === "absolute" ? `±${amount}` : `${amount}%`}`;
    const range = shared ? `from ${ends(shared).join(" to ")}` : "in the ranges set";
    const faultyRange = shared ? ends(shared) : perColumn(isOn, (column) => ends(column.ends));
    if (faulty && trustFills.checked) throw new Error("Filled values cannot be trusted while sensors may be broken. Set that number to 0, or clear the box.");
    // A file may have a missing reading, which needs the range. `faulty: 0` says that the range is not sent by mistake.
    if (faulty || (hasMissing && !trustFills.checked)) Object.assign(tolerance, { faulty, faulty_range: faultyRange });
    if (faulty) toleranceText += `, and up to ${plural(faulty, "broken sensor")} may read anything ${range}`;
    const spared = reliable.value.split(",").map((name) => name.trim()).filter(Boolean);
    if (spared.length) tolerance.reliable = spared.map((name) => (!dataset.node_ids && /^\d+$/.test(name) ? Number(name) : name));
    if (spared.length && faulty) toleranceText += ` (but not ${clipped(spared.join(", "), 80)})`;
    const missing = trustFills.checked ? "Here that means clearing “Trust filled values”." : `A missing reading is taken to be anywhere ${range}.`;
    return { tolerance, toleranceText, missing };
  }

  const rows = shared ? [["Any", ...shared]] : listed.map((column) => [h("label", column.on, " ", column.name), ...column.ends]);
  const details = disclosure(
    shared ? "Broken sensors" : "Broken sensors, and which readings",
    field("Sensors that may be broken", broken, "A broken or missing reading can be anywhere in its range."),
    field("Sensors that never break", reliable, "With commas."),
    fills && h("label", trustFills, " Trust filled values"),
    fills && hint("The verdicts are then about what was filled in for a missing reading, and not about its whole range."),
    h("h3", "Range of readings"),
    table("Ranges of the readings", ["Reading", "Lowest", "Highest"], rows),
  );
  const exact = columns.filter((column) => !column.open).map(({ name }) => name);
  const trust = exact.length > 0 && hint(`Trusted in training, and so taken as exact: ${clipped(exact.join(", "), 200)}.`);
  return { element: h("fieldset", h("legend", "How wrong can the readings be?"), h("div.inline", slider, size, kind), units, trust, details), read };
}
