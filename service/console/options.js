// A field for each option of a request, from the service's own OpenAPI document.

import { get } from "./api.js";
import { field, h, select, withCode } from "./dom.js";
import { kept } from "./form-state.js";
import { isNumber } from "./format.js";

let schemas = null;

const alternatives = (schema) => schema.anyOf?.flatMap(alternatives) ?? [schema];

/** Two whole numbers with only a comma between them may be one number with a decimal comma. */
const DECIMAL_COMMA = /(?<![\d.])\d+,\d+(?![\d.])/;

/** What the text in the field `label` stands for. Text that fits nothing goes as it is, so that the server names the rule. */
export function parseOption(text, schema, label) {
  const kinds = alternatives(schema);
  const list = kinds.find((kind) => kind.type === "array");
  if (kinds.some((kind) => kind.enum?.includes(text))) return text;
  if (isNumber(text) && kinds.some((kind) => ["number", "integer"].includes(kind.type))) return Number(text);
  if (/^(true|false)$/.test(text) && kinds.some((kind) => kind.type === "boolean")) return text === "true";
  if (text === "null" && kinds.some((kind) => kind.type === "null")) return null;
  if (/^".*"$/.test(text) && !list) return text.slice(1, -1);
  if (!list) return text;
  const itemSchemas = [list.items, ...(list.prefixItems ?? [])].filter(Boolean).flatMap(alternatives);
  const [unclear] = (itemSchemas.some((kind) => kind.type === "number") && DECIMAL_COMMA.exec(text)) || [];
  if (unclear) throw new Error(`“${label}” has ${unclear}, which could be one number or two. Write ${unclear.replace(",", ".")}, or put a space after the comma.`);
  const items = text.replace(/^\[|\]$/g, "").split(",").map((item) => item.trim());
  return items.filter(Boolean).map((item) => parseOption(item, { anyOf: itemSchemas }, label));
}

const choiceText = (value) => (typeof value === "boolean" ? (value ? "yes" : "no") : String(value));

function control(schema, defaultText = choiceText(schema.default ?? "automatic")) {
  const kinds = alternatives(schema);
  const values = kinds.flatMap((kind) => kind.enum ?? (kind.type === "boolean" ? [true, false] : []));
  if (!kinds.every((kind) => kind.enum || kind.type === "boolean")) return h("input", { placeholder: defaultText });
  return select([["", `(${defaultText})`], ...values.filter((value) => value != null).map((value) => [value, choiceText(value)])]);
}

/**
 * The fields of the schema `name`, apart from `skipped`, which is a list or a test. `texts()` and `values()` give those that are filled in.
 * By option, `defaults` says what an empty field means, and `labels` has a label in place of the option's name.
 */
export async function optionFields(name, skipped, { defaults = {}, labels = {} } = {}) {
  schemas ??= (await get("openapi.json")).components.schemas;
  const known = schemas[name].properties;
  const isSkipped = Array.isArray(skipped) ? (option) => skipped.includes(option) : skipped;
  const names = Object.keys(known).filter((option) => !isSkipped(option) && known[option].format !== "binary");
  const controls = new Map(names.map((option) => [option, kept(option, control(known[option], defaults[option]))]));
  const texts = () => [...controls].map(([option, input]) => [option, input.value.trim()]).filter(([, text]) => text);

  function optionField([option, input]) {
    const help = withCode(known[option].description);
    return labels[option] ? field(labels[option], input, [h("code", option), ": ", help]) : field(h("code", option), input, help);
  }

  return {
    element: h("div.fields.options", [...controls].map(optionField)),
    controls,
    texts,
    values: () => Object.fromEntries(texts().map(([option, text]) => [option, parseOption(text, known[option], option)])),
  };
}
