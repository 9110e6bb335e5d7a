// Formats and parses numbers. Proven bounds are rounded outward, so that the printed value still holds.

const NONE = "–";

/** Rounds the exact decimal digits of a double, times 10^shift: up for `side` 1, down for −1, to the nearest for 0. */
function rounded(value, digits, side, shift = 0) {
  if (!Number.isFinite(value)) return NONE;
  if (value === 0) return "0";
  const [mantissa, power] = Math.abs(value).toExponential(100).replace(".", "").split("e");
  const rest = mantissa.slice(digits);
  const away = side ? side * value > 0 && /[1-9]/.test(rest) : rest[0] >= "5";
  const kept = String(BigInt(mantissa.slice(0, digits)) + BigInt(away));
  return (value < 0 ? "−" : "") + placeDecimalPoint(kept.replace(/0+$/, ""), Number(power) + shift + kept.length - digits);
}

/** `power` is the decimal exponent of the first digit. */
function placeDecimalPoint(digits, power) {
  if (power < -6 || power > 8) return `${digits[0]}${digits[1] ? "." : ""}${digits.slice(1)}e${power}`;
  if (power < 0) return `0.${"0".repeat(-power - 1)}${digits}`;
  const decimals = digits.slice(power + 1);
  return digits.slice(0, power + 1).padEnd(power + 1, "0") + (decimals && `.${decimals}`);
}

/** For bounds, upper ends, and certified errors. */
export const formatUp = (value, digits = 3) => rounded(value, digits, 1);
/** For radii, lower ends, and certified accuracies. */
export const formatDown = (value, digits = 3) => rounded(value, digits, -1);
/** For what is only measured. */
export const formatNearest = (value, digits = 3) => rounded(value, digits, 0);

export const percent = (share, side = 0) => (share == null ? NONE : `${rounded(share, 3, side, 2)}%`);
export const count = (integer) => integer.toLocaleString("en");
export const plural = (integer, noun) => `${count(integer)} ${noun}${integer === 1 ? "" : "s"}`;

/** Enough digits to show the width of an interval. */
export function digitsFor(lower, upper) {
  const digits = Math.ceil(Math.log10(Math.max(Math.abs(lower), Math.abs(upper)) / (upper - lower)) + 1.7);
  return Math.min(Math.max(digits || 3, 3), 6);
}

export function interval(lower, upper) {
  const digits = digitsFor(lower, upper);
  return `${formatDown(lower, digits)} to ${formatUp(upper, digits)}`;
}

export function extent(values) {
  let min = Infinity;
  let max = -Infinity;
  for (const value of values) {
    if (!Number.isFinite(value)) continue;
    min = Math.min(min, value);
    max = Math.max(max, value);
  }
  return min <= max ? [min, max] : [0, 0];
}

export const isNumber = (text) => /^[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?$/i.test(text);

/** The number that was typed into the field called `name`. An empty field gives `empty`, and is refused without one. */
export function parseNumberInput(text, name, empty) {
  const typed = text.trim().replace("−", "-");
  if (!typed && empty !== undefined) return empty;
  if (isNumber(typed) && Number.isFinite(Number(typed))) return Number(typed);
  throw new Error(`${name} is ${typed ? `“${typed}”` : "empty"}, but must be a number. Enter one such as 35 or 0.95, with no unit and no comma.`);
}

/** Rounds to one significant digit. */
export const round = (value) => Number(value.toPrecision(1));
