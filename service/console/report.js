// The report of a model, to print and file. Every part has a bounded length, so that it fits one page.

import { url, get } from "./api.js";
import { VERIFY, auditFiles, hashes, certificateSummary, limitations, guarantees, tightness } from "./certificate.js";
import { attackScope, curveChart, curveTable, finishedAttacks } from "./attack-curves.js";
import { button, h, hint, link } from "./dom.js";
import { plural } from "./format.js";
import { scoreTable } from "./scores.js";
import { loadModelContext } from "./model-context.js";
import { worstChecksTable, summary } from "./summary.js";
import { describeData, modelName, taskName } from "./labels.js";

/** What fits between the margins of US Letter, which is shorter than A4. */
const PAGE_PIXELS = 945;

const part = (title, ...children) => h("section", h("h2", title), children);
const utc = (iso) => `${iso.slice(0, 16).replace("T", " ")} UTC`;

let attached = null;

/** The next report includes this assessment. A report that is opened in any other way has no verdicts. */
export function attachToReport(assessment) {
  attached = assessment;
}

function verdicts(assessment) {
  return [summary(assessment), assessment.hasVerdicts && [worstChecksTable(assessment, 3), hint(assessment.fields.scope)]];
}

function verification(model, keys) {
  const signer = keys.find((key) => !key.retired);
  return [
    h("p", "Fetch these from the service, and run the command. It proves the bound again from the weights, offline and in exact arithmetic. It does not check the scores or the stress test."),
    h("pre", ...auditFiles(model).map(([name, path]) => `GET /${path} → ${name}\n`), VERIFY),
    signer && hint("The service's signing key is ", h("code", signer.keyid), ". This page itself is not signed."),
  ];
}

/** Fonts differ from one machine to the next, so a sheet that would still overflow is printed smaller. */
function fit(sheet) {
  sheet.style.removeProperty("--fit");
  sheet.classList.add("measured");
  sheet.style.setProperty("--fit", Math.min(PAGE_PIXELS / sheet.offsetHeight, 1));
  sheet.classList.remove("measured");
}

export async function reportPage(signal, reference) {
  const assessment = attached;
  attached = null;
  const [context, jobs, { keys }] = await Promise.all([loadModelContext(reference, signal), finishedAttacks(signal), get("signing-keys", signal)]);
  const { model, certificate, dataset } = context;
  const certified = certificate.lipschitz_bound != null;
  const job = jobs.find(({ result }) => result.model === model.id);
  const about = [
    taskName(model),
    dataset && describeData(dataset),
    `${model.imported ? "imported" : "trained"} ${utc(model.created)}`,
    `report of ${utc(new Date().toISOString())}`,
  ];
  const hasAssessment = assessment?.fields.model === model.id && (assessment.hasVerdicts || assessment.unfamiliarSnapshots.length > 0);
  const warned = model.warnings.length > 0 && hint(`Training gave ${plural(model.warnings.length, "warning")}: see the model's record.`);
  const sheet = h(
    "article.sheet",
    h("header", h("h1", `Model report: ${modelName(model)}`), hint(about.filter(Boolean).join(" · "))),
    h("p.claim", certificateSummary(context)),
    hasAssessment && part(`Prediction: ${assessment.request.title}`, verdicts(assessment)),
    h("div.pair.uneven", part("What is proven", guarantees(context), hint(tightness(certificate))), part("What is not promised", limitations(context))),
    certified && part("The exact statement", h("p", certificate.statement)),
    part("Against simple alternatives", scoreTable(model, 6), warned),
    part(
      job ? `Stress test of ${utc(job.created)}` : "Stress test",
      job ? h("div.pair", curveChart(job.result, { height: 150, small: true }), h("div", curveTable(job.result, 4), hint(attackScope(job.result)))) : hint("None is on record."),
    ),
    part("Identity", hashes(context)),
    certified && part("How to verify", verification(model, keys)),
  );
  addEventListener("beforeprint", () => fit(sheet), { signal });
  return [h("div.actions.unprinted", button("Print, or save as PDF", () => print(), ".primary"), link(url`#/models/${model.id}`, "Back to the model", ".button")), sheet];
}
