// Hands a file to the user.

import { h } from "./dom.js";

/** A spreadsheet would run text that starts so. */
const FORMULA = /^([\t\r\n]|\s*[=+\-@＝＋－＠])/;

export function saveFile(blob, name) {
  const href = URL.createObjectURL(blob);
  h("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

function csvCell(value) {
  if (typeof value !== "string") return String(value ?? "");
  return `"${FORMULA.test(value) ? "'" : ""}${value.replaceAll('"', '""')}"`;
}

/** As the command writes CSV: every digit, quoted text, and a byte order mark where it is not ASCII. `columns` are [name, value of a row]. */
export function saveCsv(columns, rows, name) {
  const line = (cells) => `${cells.map(csvCell).join(",")}\r\n`;
  const text = line(columns.map(([title]) => title)) + rows.map((row) => line(columns.map(([, value]) => value(row)))).join("");
  saveFile(new Blob([/\P{ASCII}/u.test(text) ? "\ufeff" : "", text], { type: "text/csv" }), name);
}
