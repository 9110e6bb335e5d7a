// Colours and shapes. The colours are Okabe and Ito's, and viridis; a category also has a shape of its own.

import { h } from "./dom.js";

export const BLUE = "#0072b2";
export const ORANGE = "#e69f00";
export const GREEN = "#009e73";
export const RED = "#a32f00";
export const INK = "#17212b";
export const GREY = "#8995a1";

const polygon = (corners, turn, radius) =>
  Array.from({ length: corners }, (_, corner) => {
    const angle = 2 * Math.PI * (corner / corners + turn);
    return [radius * Math.sin(angle), -radius * Math.cos(angle)];
  });

/** `inner` is the radius between two spikes. */
function spiked(spikes, turn, inner) {
  const notches = polygon(spikes, turn + 0.5 / spikes, inner);
  return polygon(spikes, turn, 1.45).flatMap((tip, spike) => [tip, notches[spike]]);
}

const SHAPES = {
  circle: null,
  triangle: polygon(3, 0, 1.4),
  square: polygon(4, 1 / 8, 1.3),
  diamond: polygon(4, 0, 1.3),
  wedge: polygon(3, 1 / 2, 1.4),
  star: spiked(5, 0, 0.6),
  cross: spiked(4, 1 / 8, 0.55),
  pentagon: polygon(5, 0, 1.2),
  plus: spiked(4, 0, 0.55),
};

/** For what has no verdict. It is hollow, so that it differs from “proven within” by more than its colour. */
export const PLAIN = { colour: GREY, shape: "ring" };

export const PURPLE = "#8e3b8a";

/** The server's verdicts, and three of the console's: `none` for no limit, and the two that pass on unfamiliar input. */
export const VERDICTS = {
  none: { colour: GREY, shape: "ring", text: "No limit", severity: 0 },
  within: { colour: BLUE, shape: "circle", text: "Proven within", severity: 1 },
  stable: { colour: BLUE, shape: "circle", text: "Proven stable", severity: 1 },
  unfamiliar_within: { colour: PURPLE, shape: "diamond", text: "Only nominally within", severity: 2 },
  unfamiliar_stable: { colour: PURPLE, shape: "diamond", text: "Only nominally stable", severity: 2 },
  undecided: { colour: ORANGE, shape: "triangle", sign: "▲", text: "Undecided", severity: 3, onTop: true },
  outside: { colour: RED, shape: "square", sign: "■", text: "Proven outside", severity: 4, onTop: true },
};

/** The statuses of a contingency, from the worst. */
export const STATUSES = {
  unsolved: { colour: INK, shape: "diamond", text: "Unsolved" },
  violated: { colour: RED, shape: "square", text: "Violated" },
  islanded: { colour: PURPLE, shape: "wedge", text: "Islanded" },
  undecided: { colour: ORANGE, shape: "triangle", text: "Undecided" },
  secure: { colour: BLUE, shape: "circle", text: "Secure" },
};

/** An estimate of `secure` never has the colour of a proof. */
export const statusMark = ({ status, proven }) => (status === "secure" && !proven ? PLAIN : STATUSES[status]);
export const statusText = ({ status, proven }) => (["secure", "violated"].includes(status) ? `${proven ? "Proven" : "Estimated"} ${status}` : STATUSES[status].text);

/** No class has a verdict's shape, or a map of classes could be taken for an all-clear. */
const CATEGORY_SHAPES = ["pentagon", "star", "wedge", "cross", "plus"];
const CATEGORY_COLOURS = [GREEN, "#cc79a7", "#56b4e9", "#d55e00", INK, "#b8a800", "#7a5230"];

export const categoryMark = (index) => ({ colour: CATEGORY_COLOURS[index % 7], shape: CATEGORY_SHAPES[index % 5] });

const VIRIDIS = [[68, 1, 84], [59, 82, 139], [33, 145, 140], [94, 201, 98], [253, 231, 37]];

/** From dark for low values to light for high ones. */
export const RAMP = Array.from({ length: 33 }, (_, step) => {
  const stop = Math.min(Math.floor(step / 8), 3);
  const mixed = VIRIDIS[stop].map((from, channel) => from + (VIRIDIS[stop + 1][channel] - from) * (step / 8 - stop));
  return { colour: `rgb(${mixed.map(Math.round)})`, shape: "circle" };
});

/** Starts a canvas path with the shape. */
export function trace(context, shape, x, y, size) {
  context.beginPath();
  if (SHAPES[shape]) for (const [right, below] of SHAPES[shape]) context.lineTo(x + size * right, y + size * below);
  else context.arc(x, y, size, 0, 2 * Math.PI);
  context.closePath();
  if (shape !== "ring") return;
  context.moveTo(x + size / 2, y);
  context.arc(x, y, size / 2, 0, -2 * Math.PI, true);
}

export function swatch({ colour, shape }) {
  const canvas = h("canvas.swatch", { width: 32, height: 32, "aria-hidden": "true" });
  const context = canvas.getContext("2d");
  trace(context, shape, 16, shape === "triangle" ? 19 : 16, 11);
  context.fillStyle = colour;
  context.fill();
  return canvas;
}

/** What a forecast says of a sensor. Each is a badge with a sign beside its node, so that no colour is needed. */
export const SENSOR_STATES = {
  filled: { colour: INK, sign: "?", text: "no reading, so filled in" },
  suspect: { colour: RED, sign: "!", text: "disagrees with other sensors" },
  stuck: { colour: RED, sign: "=", text: "stuck at one value" },
  silent: { colour: INK, sign: "×", text: "silent for three polls" },
};

export const sensorBadge = (state) => h(`span.badge.${state}`, { "aria-hidden": "true" }, SENSOR_STATES[state].sign);

export const verdictTag = (verdict) => h("span.tag", swatch(VERDICTS[verdict]), VERDICTS[verdict].text);

/** The line that says what is worst. `kind` is a key of `VERDICTS` or `STATUSES`. */
export const worstNotice = (kind, ...children) => h(`p.worst.${kind}`, children);

export const statusLabel = (row) => h("span.tag", swatch(statusMark(row)), statusText(row));
