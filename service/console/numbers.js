// Numbers as text. Whatever is proven is rounded toward the side on which it stays true.

const NONE = "–";

/** Rounds the exact decimal digits of a double, times 10^shift: up for `side` 1, down for −1, to the nearest for 0. */
function rounded(value, digits, side, shift = 0) {
  if (!Number.isFinite(value)) return NONE;
  if (value === 0) return "0";
  const [mantissa, power] = Math.abs(value).toExponential(100).replace(".", "").split("e");
  const rest = mantissa.slice(digits);
  const away = side ? side * value > 0 && /[1-9]/.test(rest) : rest[0] >= "5";
  const kept = String(BigInt(mantissa.slice(0, digits)) + BigInt(away));
  return (value < 0 ? "−" : "") + spelt(kept.replace(/0+$/, ""), Number(power) + shift + kept.length - digits);
}

/** `power` is that of the first digit. */
function spelt(digits, power) {
  if (power < -6 || power > 8) return `${digits[0]}${digits[1] ? "." : ""}${digits.slice(1)}e${power}`;
  if (power < 0) return `0.${"0".repeat(-power - 1)}${digits}`;
  const decimals = digits.slice(power + 1);
  return digits.slice(0, power + 1).padEnd(power + 1, "0") + (decimals && `.${decimals}`);
}

/** For bounds, upper ends, and certified errors. */
export const up = (value, digits = 3) => rounded(value, digits, 1);
/** For radii, lower ends, and certified accuracies. */
export const down = (value, digits = 3) => rounded(value, digits, -1);
/** For what is only measured. */
export const near = (value, digits = 3) => rounded(value, digits, 0);

export const percent = (share, side = 0) => (share == null ? NONE : `${rounded(share, 3, side, 2)}%`);
export const count = (whole) => whole.toLocaleString("en");
export const plural = (whole, noun) => `${count(whole)} ${noun}${whole === 1 ? "" : "s"}`;

/** Enough digits to show the width of an interval. */
export function digitsFor(lower, upper) {
  const digits = Math.ceil(Math.log10(Math.max(Math.abs(lower), Math.abs(upper)) / (upper - lower)) + 1.7);
  return Math.min(Math.max(digits || 3, 3), 6);
}

export function interval(lower, upper) {
  const digits = digitsFor(lower, upper);
  return `${down(lower, digits)} to ${up(upper, digits)}`;
}

export function extent(values) {
  let [least, most] = [Infinity, -Infinity];
  for (const value of values) if (Number.isFinite(value)) [least, most] = [Math.min(least, value), Math.max(most, value)];
  return least <= most ? [least, most] : [0, 0];
}

export const isNumber = (text) => /^[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?$/i.test(text);

/** The number that was typed into the field called `name`. An empty field gives `empty`, and is refused without one. */
export function typedNumber(text, name, empty) {
  const typed = text.trim().replace("−", "-");
  if (!typed && empty !== undefined) return empty;
  if (isNumber(typed) && Number.isFinite(Number(typed))) return Number(typed);
  throw new Error(`${name} is ${typed ? `“${typed}”` : "empty"}, but must be a number. Enter one such as 35 or 0.95, with no unit and no comma.`);
}

/** The nearest number with one digit. */
export const round = (value) => Number(value.toPrecision(1));
