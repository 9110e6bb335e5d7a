// A field for each option of a request, from the service's own OpenAPI document.

import { get } from "./api.js";
import { field, h, select, withCode } from "./dom.js";
import { isNumber } from "./format.js";

let schemas = null;

const alternatives = (schema) => schema.anyOf?.flatMap(alternatives) ?? [schema];

/** What typed text stands for. Text that fits nothing goes as it is, so that the server names the rule. */
export function parseOption(text, schema) {
  const kinds = alternatives(schema);
  const list = kinds.find((kind) => kind.type === "array");
  if (kinds.some((kind) => kind.enum?.includes(text))) return text;
  if (isNumber(text) && kinds.some((kind) => ["number", "integer"].includes(kind.type))) return Number(text);
  if (/^(true|false)$/.test(text) && kinds.some((kind) => kind.type === "boolean")) return text === "true";
  if (text === "null" && kinds.some((kind) => kind.type === "null")) return null;
  if (/^".*"$/.test(text) && !list) return text.slice(1, -1);
  if (!list) return text;
  const items = text.replace(/^\[|\]$/g, "").split(",").map((item) => item.trim());
  return items.filter(Boolean).map((item) => parseOption(item, list.items));
}

function control(schema, defaultText = schema.default ?? "automatic") {
  const kinds = alternatives(schema);
  const values = kinds.flatMap((kind) => kind.enum ?? (kind.type === "boolean" ? [true, false] : []));
  if (!kinds.every((kind) => kind.enum || kind.type === "boolean")) return h("input", { placeholder: defaultText });
  return select([["", `(${defaultText})`], ...values.filter((value) => value != null).map((value) => [value, String(value)])]);
}

/** The fields of the schema `name`, apart from `skipped`, which is a list or a test. `texts()` and `values()` give those that are filled in. */
export async function optionFields(name, skipped, defaults = {}) {
  schemas ??= (await get("openapi.json")).components.schemas;
  const known = schemas[name].properties;
  const isSkipped = Array.isArray(skipped) ? (option) => skipped.includes(option) : skipped;
  const names = Object.keys(known).filter((option) => !isSkipped(option) && known[option].format !== "binary");
  const controls = names.map((option) => [option, control(known[option], defaults[option])]);
  const texts = () => controls.map(([option, input]) => [option, input.value.trim()]).filter(([, text]) => text);
  const fields = controls.map(([option, input]) => field(h("code", option), input, withCode(known[option].description)));
  return {
    element: h("div.fields.options", fields),
    texts,
    values: () => Object.fromEntries(texts().map(([option, text]) => [option, parseOption(text, known[option])])),
  };
}
