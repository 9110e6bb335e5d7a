// A certificate in plain words. The server's own statement stands beside them, and is the one that counts.

import { download, url } from "./api.js";
import { button, card, facts, h, hint } from "./dom.js";
import { count, formatDown, formatUp } from "./format.js";
import { guarded } from "./forms.js";
import { clipped, featureName, outputsOf } from "./labels.js";

const MAX_LISTED = 4;

const listed = (items) => items.slice(0, MAX_LISTED).join(", ") + (items.length > MAX_LISTED ? ", and so on" : "");
const isRaw = (scales) => scales.every((scale) => scale === 1);
const nameOf = (dataset, column) => clipped(featureName(dataset ?? {}, column), 24);

/** A smaller unit of input and a larger one of output both make the promise weaker, so that is how they are rounded. */
export function inputUnits({ certificate, dataset }) {
  const scales = certificate.input_scale;
  if (isRaw(scales)) return "Readings count in their own units.";
  return `One unit of error in a reading is ${listed(scales.map((scale, column) => `${formatDown(scale)} of ${nameOf(dataset, column)}`))}.`;
}

function outputUnits({ model, certificate, dataset }) {
  const scales = certificate.output_scale;
  if (model.classes) return "";
  if (isRaw(scales)) return isRaw(certificate.input_scale) ? `So do the ${outputsOf(model)}.` : `The ${outputsOf(model)} count in their own units.`;
  const name = (column) => clipped(dataset?.target_names?.[column] ?? `output ${column + 1}`, 24);
  return `One unit of change in the ${outputsOf(model)} is ${listed(scales.map((scale, column) => `${formatUp(scale)} of ${name(column)}`))}.`;
}

export function certificateSummary({ model, certificate }) {
  if (certificate.lipschitz_bound == null) return certificate.statement;
  const units = isRaw([...certificate.input_scale, ...certificate.output_scale]) ? "" : ", in the certificate's units";
  return `The total change in the ${outputsOf(model)} is at most ${formatUp(certificate.lipschitz_bound)} times the total error in the readings${units}.`;
}

function graphScope({ certificate }) {
  if (certificate.case_sha256) return "It holds on the intact grid of the model's case. Each outage has a certificate of its own.";
  if (certificate.graphs === "any") return `It holds on any network${certificate.nodes ? ` of these ${count(certificate.nodes)} nodes` : ""}, while that network stays the same.`;
  const datasetClause = certificate.graph_sha256 ? "on the model's own data set, and " : "";
  return `It holds ${datasetClause}on networks that meet the conditions of the exact statement.`;
}

export function guarantees(context) {
  const { model, certificate } = context;
  if (certificate.lipschitz_bound == null) return h("p", "Nothing is proven about this model.");
  const bound = formatUp(certificate.lipschitz_bound);
  const outputs = outputsOf(model);
  const items = [
    `If the readings are off by 1 in total, the ${outputs} move by at most ${bound} in total, whether by noise, a fault or an attacker.`,
    "A total is the root of the sum of squares over all nodes: errors of 3 and 4 make a total of 5. When many readings err, one output can move by more than this factor times one reading's error.",
    `${inputUnits(context)} ${outputUnits(context)}`,
    graphScope(context),
    certificate.q != null && `The model settles on exactly one answer: its contraction factor is under 1, at most ${formatUp(certificate.q, 6)}.`,
  ];
  return h("ul.yes", items.filter(Boolean).map((text) => h("li", text)));
}

export function limitations({ certificate, dataset }) {
  const trusted = certificate.trusted_features.map((column) => nameOf(dataset, column));
  const items = [
    "That a prediction is right. A steady model can be steadily wrong, also if it learned from wrong labels.",
    certificate.case_sha256 ? "Anything about the real power flow. The contingency analysis proves that." : "Anything about a network that changes, such as a closed road or a line that is out.",
    `Anything about wrong timestamps${trusted.length ? `, or errors in the trusted readings: ${listed(trusted)}` : ""}.`,
    "The test scores and the statistical band. They are measured, not proven.",
  ];
  return h("ul.no", items.map((text) => h("li", text)));
}

export function hashes({ model, certificate }) {
  const pairs = [
    ["Model", model.id],
    ["Data set", model.dataset],
    ["Weights, SHA-256", certificate.weights_sha256],
    ["Options, SHA-256", certificate.options_sha256],
    ["Network, SHA-256", certificate.graph_sha256],
    ["Case, SHA-256", certificate.case_sha256],
  ];
  return facts(pairs.map(([term, value]) => [term, value && h("code", value)]));
}

export const VERIFY = "lipserve verify certificate.json model.safetensors --key keys.json";

export const auditFiles = (model) => [
  ["certificate.json", url`certificate/${model.id}?format=dsse`],
  ["model.safetensors", url`models/${model.id}/weights`],
  ["keys.json", "signing-keys"],
];

export function tightness({ lipschitz_bound: bound, attained }) {
  if (bound == null || attained == null) return null;
  return `A search found readings that reach a factor of ${formatDown(attained)}, so the true worst case is from ${formatDown(attained)} to ${formatUp(bound)}.`;
}

export function certificateTab(context) {
  const { model, certificate } = context;
  const output = h("div");
  const downloads = auditFiles(model).map(([name, path]) => button(name, guarded(output, () => download(path, name))));
  return [
    h("div.columns", card("What is proven", guarantees(context), hint(tightness(certificate))), card("What is not promised", limitations(context))),
    h(
      "div.columns",
      card("The exact statement", h("blockquote", certificate.statement), hashes(context)),
      certificate.lipschitz_bound != null &&
        card(
          "Check it yourself",
          h("p", "Download these three files. The command then proves the bound again from the weights, offline and in exact arithmetic, and checks the signature."),
          h("div.actions", downloads),
          output,
          h("pre", VERIFY),
          hint("A signature shows who made the certificate only if you got the keys by a way that you trust."),
        ),
    ),
  ];
}
