// The report of a model, to print and file. Every part has a bounded length, so that it fits one page.

import { get, url } from "./api.js";
import { Assessment } from "./assessment.js";
import { attackMethod, byTarget, curveChart, curveTable, finishedAttacks, pooledNotice, targetHeading } from "./attack-curves.js";
import { VERIFY, auditFiles, certificateSummary, guarantees, hashes, limitations, tightness } from "./certificate.js";
import { button, h, hint, link } from "./dom.js";
import { formState } from "./form-state.js";
import { plural } from "./format.js";
import { datasetName, describeData, isPowerFlow, modelName, taskName } from "./labels.js";
import { modelPath, modelReference } from "./links.js";
import { errorMessage } from "./messages.js";
import { loadModelContext } from "./model-context.js";
import { Items } from "./prediction.js";
import { requestControls } from "./request.js";
import { scoreTable } from "./scores.js";
import { summary } from "./summary.js";
import { worstChecksTable } from "./verdict-list.js";
import { inFormWords } from "./words.js";

/** What fits between the margins of US Letter, which is shorter than A4. */
const PAGE_PIXELS = 945;
const MAX_TARGETS = 4;

const part = (title, ...children) => h("section", h("h2", title), children);
const utc = (iso) => `${iso.slice(0, 16).replace("T", " ")} UTC`;

/** The assessment that was on the page when its report was opened. A file's verdicts can come only from here. */
let attached = null;

/** The address of a model's report, which then starts with the verdicts on the page, if there are any. */
export function reportAddress({ model, assessment, question }) {
  const path = url`#/report/${modelReference(model)}`;
  const hash = assessment ? question.at(path).update({ verdicts: "yes" }).hash : path;
  attached = { hash, assessment };
  return hash;
}

/** After a reload, or from a shared address, the question is asked again. */
async function askAgain(context, { signal, address }) {
  const dataset = context.dataset ?? (await get(url`datasets/${address.get("dataset")}`, signal));
  const items = new Items(await get(url`datasets/${dataset.id}/drawing`, signal), dataset, context.model);
  const controls = await requestControls(context, dataset, items.ids, signal, { onChange() {}, onOutput() {} });
  const [unfit] = formState(controls.element).restore(address.query);
  if (unfit) throw new Error(unfit);
  if (controls.hasFiles()) throw new Error("They were about a file, which an address cannot hold. Go back to the model, and choose it again.");
  return Assessment.of(await controls.read(), items, controls.names, context);
}

async function prediction(context, visit, known) {
  if (!visit.address.get("verdicts")) return null;
  try {
    const assessment = known ?? (await askAgain(context, visit));
    return (assessment.hasVerdicts || assessment.unfamiliarSnapshots.length > 0) && part(`Prediction: ${assessment.request.title}`, verdicts(assessment));
  } catch (error) {
    return errorMessage(new Error(`The verdicts are left out of this report. ${error.message}`));
  }
}

function stressTest(model, job) {
  if (!job) return part("Stress test", hint("None is on record."));
  const targets = byTarget(job.result);
  const content = job.result.per_target
    ? [h("div.pair", targets.slice(0, MAX_TARGETS).map((target) => h("div", targetHeading(target), curveTable(target, 3)))), attackMethod(job)]
    : h("div.pair", curveChart(job.result, { height: 150, small: true }), h("div", curveTable(job.result, 4), attackMethod(job)));
  return part(`Stress test of ${utc(job.created)}`, pooledNotice(model, job), content, targets.length > MAX_TARGETS && hint(`These are the first ${MAX_TARGETS} of ${targets.length} targets.`));
}

function verdicts(assessment) {
  return [summary(assessment), assessment.hasVerdicts && [worstChecksTable(assessment, 3), hint(inFormWords(assessment.fields.scope, "predict"))]];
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

export async function reportPage(visit, reference) {
  const { signal, address } = visit;
  const assessment = attached?.hash === address.hash ? attached.assessment : null;
  attached = null;
  const [context, jobs, { keys }] = await Promise.all([loadModelContext(reference, signal), finishedAttacks(signal), get("signing-keys", signal)]);
  const { model, certificate, dataset } = context;
  const certified = certificate.lipschitz_bound != null;
  const job = jobs.find(({ result }) => result.model === model.id);
  const about = [
    taskName(model),
    dataset && `${datasetName(dataset)}: ${describeData(dataset)}`,
    `${model.imported ? "imported" : "trained"} ${utc(model.created)}`,
    `report of ${utc(new Date().toISOString())}`,
  ];
  const warned = model.warnings.length > 0 && hint(`Training gave ${plural(model.warnings.length, "warning")}: see the model's record.`);
  const sheet = h(
    "article.sheet",
    h("header", h("h1", `Model report: ${modelName(model)}`), hint(about.filter(Boolean).join(" · "))),
    h("p.claim", certificateSummary(context)),
    await prediction(context, visit, assessment),
    h("div.pair.uneven", part("What is proven", guarantees(context), hint(tightness(certificate))), part("What is not promised", limitations(context))),
    certified && part("The exact statement", h("p", certificate.statement)),
    part("Against simple alternatives", scoreTable(model, 6), warned),
    !isPowerFlow(model) && stressTest(model, job),
    part("Identity", hashes(context)),
    certified && part("How to verify", verification(model, keys)),
  );
  addEventListener("beforeprint", () => fit(sheet), { signal });
  const back = address.at(modelPath(model)).update({ verdicts: null }).hash;
  return [h("div.actions.unprinted", button("Print, or save as PDF", () => print(), ".primary"), link(back, "Back to the model", ".button")), sheet];
}
