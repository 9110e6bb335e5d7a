// The controls for operating limits: general ones for each output, and those of single nodes.

import { button, disclosure, field, fill, h, hint, newId, select } from "./dom.js";
import { filePicker } from "./file-picker.js";
import { kept } from "./form-state.js";
import { parseNumberInput, plural } from "./format.js";

const SIDES = { min: "At least", max: "At most" };
const MAX_SUGGESTED = 2000;

export function describeLimits(min, max) {
  return [min != null && `at least ${min}`, max != null && `at most ${max}`].filter(Boolean).join(" and ");
}

/** The rows of a table of texts, from JSON that an address holds. Anything else gives none. */
function rowsOf(json) {
  try {
    return JSON.parse(json).map((row) => row.map(String));
  } catch {
    return [];
  }
}

/** Typed rows of a node, an output and its limits. `read(general)` gives the request's `limits.nodes`. */
function nodeTable(ids, outputs, onChange) {
  const rows = new Set();
  const list = h("div");
  const suggestions = h("datalist", { id: newId() }, ids?.length <= MAX_SUGGESTED && ids.map((value) => h("option", { value })));
  const add = button("Add a node", () => addRow().node.focus(), ".quiet");

  function addRow() {
    const row = {
      node: h("input", { list: suggestions.id, placeholder: ids ? "id" : "number", "aria-label": "Node", oninput: onChange }),
      output: outputs && select(outputs.map((name, index) => [index, name]), 0, { "aria-label": "Output of the node", oninput: onChange }),
      min: h("input", { placeholder: "min", "aria-label": "Minimum of the node", oninput: onChange }),
      max: h("input", { placeholder: "max", "aria-label": "Maximum of the node", oninput: onChange }),
    };
    const removeRow = () => {
      rows.delete(row);
      element.remove();
      add.focus();
      onChange();
    };
    const remove = h("button", { type: "button", "aria-label": "Remove this row", onclick: removeRow }, "×");
    const element = h("div.inline.node-limit", Object.values(row), remove);
    rows.add(row);
    list.append(element);
    return row;
  }

  const inputsOf = (row) => Object.values(row).filter(Boolean);
  const get = () => JSON.stringify([...rows].map((row) => inputsOf(row).map((input) => input.value)));

  function set(json) {
    rows.clear();
    fill(list);
    for (const texts of rowsOf(json)) inputsOf(addRow()).forEach((input, column) => (input.value = texts[column] ?? ""));
    onChange();
  }

  function read(general) {
    const nodes = new Map();
    const seen = new Set();
    for (const row of rows) {
      const node = row.node.value.trim();
      const typed = Object.keys(SIDES).filter((side) => row[side].value.trim());
      if (!node && !typed.length) continue;
      if (!node) throw new Error("A row of the limits for single nodes names no node. Enter its id, or remove the row.");
      if (!typed.length) throw new Error(`The row for “${node}” has no limit. Enter a minimum or a maximum, or remove the row.`);
      const output = outputs ? Number(row.output.value) : null;
      const key = JSON.stringify([node, output]);
      if (seen.has(key)) throw new Error(`“${node}” has two rows of limits${outputs ? ` for ${outputs[output]}` : ""}. Keep one.`);
      seen.add(key);
      const nodeLimits = nodes.get(node) ?? {};
      for (const side of typed) {
        const value = parseNumberInput(row[side].value, `The ${side === "min" ? "minimum" : "maximum"} of “${node}”`);
        // A node's list replaces the whole general list, so it starts as a copy of it.
        nodeLimits[side] = outputs ? (nodeLimits[side] ?? general[side]).with(output, value) : value;
      }
      nodes.set(node, nodeLimits);
    }
    return nodes;
  }

  return { element: [kept("node_limits", list, { get, set }), suggestions, add], read };
}

/** A forecast has one pair of limits for all its steps, and other models have one for each output. */
export function limitControls(model, names, ids, { onChange, onOutput }) {
  const outputs = !model.options.window && names.length > 1 ? names : null;
  const output = kept("limited", select(names.map((name, index) => [index, name]), 0, { onchange: changeOutput }));
  const texts = { min: names.map(() => ""), max: names.map(() => "") };
  const inputs = { min: limitInput("min"), max: limitInput("max") };
  const typed = nodeTable(ids, outputs, onChange);
  const columns = outputs ? "a column such as NAME_min or NAME_max for each limited output" : "the columns min, max or both";
  const file = filePicker("File of limits", `CSV or Parquet: a column of ids, and ${columns}.`, { name: "limits_file", onChange });

  function limitInput(side) {
    const oninput = ({ target }) => {
      if (outputs) texts[side][output.value] = target.value;
      else texts[side].fill(target.value);
      onChange();
    };
    const input = h("input", { placeholder: "none", oninput });
    return outputs ? input : kept(side, input);
  }

  /** One input shows the limit of each output in turn, so each limit is kept by an element of its own. */
  function keptLimit(side, index) {
    function set(text) {
      texts[side][index] = text;
      inputs[side].value = texts[side][output.value];
      onChange();
    }
    return kept(`${side}.${outputs[index]}`, h("span", { hidden: true }), { get: () => texts[side][index], set });
  }

  function changeOutput() {
    for (const side of Object.keys(SIDES)) inputs[side].value = texts[side][output.value];
    onOutput(Number(output.value));
  }

  function describeGeneralLimits({ min, max }) {
    if (!outputs) return describeLimits(min[0], max[0]);
    const perOutput = outputs.map((name, index) => [name, describeLimits(min[index], max[index])]).filter(([, description]) => description);
    return perOutput.map(([name, description]) => `for ${name} ${description}`).join(", and ");
  }

  /** The request's `limits`, which is undefined if none is typed, and a description of all the limits. */
  function read() {
    const parse = (side) => texts[side].map((text, index) => parseNumberInput(text, `“${SIDES[side]}”${outputs ? ` for ${outputs[index]}` : ""}`, null));
    const general = { min: parse("min"), max: parse("max") };
    const nodes = typed.read(general);
    if (nodes.size && file.describe()) throw new Error("Limits for single nodes are both typed and in a file. Remove the rows or the file.");
    const description = describeGeneralLimits(general);
    const nodeLimits = nodes.size ? `the limits typed for ${plural(nodes.size, "node")}` : file.describe() && `the limits in ${file.describe()}`;
    return {
      limits: description || nodes.size ? { ...general, ...(nodes.size && { nodes: Object.fromEntries(nodes) }) } : undefined,
      limitsText: description && nodeLimits ? `${description}, or within ${nodeLimits} where those replace it` : description || (nodeLimits && `within ${nodeLimits}`),
    };
  }

  const fields = [outputs && field("Output", output), Object.keys(SIDES).map((side) => field(SIDES[side], inputs[side]))];
  const perOutput = outputs?.map((_, index) => Object.keys(SIDES).map((side) => keptLimit(side, index)));
  const single = disclosure("Limits for single nodes", hint("A node's own minimum or maximum replaces the general one."), typed.element, file.element);
  return {
    element: h("fieldset", h("legend", "What must the prediction stay within?"), h("div.inline", fields), perOutput, !model.options.pooling && single),
    file,
    read,
  };
}
