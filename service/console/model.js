// A model's page. Each tab is built when it is first opened, and then keeps its state.

import { url, post } from "./api.js";
import { attackTab } from "./attack.js";
import { certificateTab, certificateSummary } from "./certificate.js";
import { contingenciesTab } from "./contingencies.js";
import { button, fill, guarded, h, heading, hint, link, errorMessage } from "./dom.js";
import { networkTab } from "./network.js";
import { attachToReport } from "./report.js";
import { accuracyTab } from "./scores.js";
import { loadModelContext } from "./model-context.js";
import { promotionNote, versionsTab } from "./versions.js";
import { isPowerFlow, modelName, taskName } from "./labels.js";

const TABS = [
  ["network", "Network", networkTab],
  ["certificate", "Certificate", certificateTab],
  ["accuracy", "Accuracy", accuracyTab],
  ["attack", "Stress test", attackTab],
  ["versions", "Versions", versionsTab],
];
const GRID_TABS = [["contingencies", "Contingencies", contingenciesTab], ...TABS.filter(([name]) => ["certificate", "accuracy", "versions"].includes(name))];

export async function modelPage(signal, reference, first) {
  const context = await loadModelContext(reference, signal);
  const { model, certificate } = context;
  const tabs = isPowerFlow(model) ? GRID_TABS : TABS;
  const panes = tabs.map(() => h("div", { hidden: true }));
  const links = tabs.map(([name, title], index) => {
    const onclick = (event) => {
      event.preventDefault();
      history.replaceState(null, "", event.currentTarget.href);
      open(index);
    };
    return h("a", { href: url`#/models/${reference}/${name}`, onclick }, title);
  });

  async function open(chosen) {
    panes.forEach((pane, index) => {
      pane.hidden = index !== chosen;
      links[index].ariaCurrent = index === chosen ? "page" : null;
    });
    const pane = panes[chosen];
    if (pane.firstChild && !pane.firstChild.matches(".problem")) return;
    fill(pane, hint("Loading…"));
    try {
      fill(pane, await tabs[chosen][2](context, signal));
    } catch (error) {
      fill(pane, errorMessage(error));
    }
  }

  open(Math.max(tabs.findIndex(([name]) => name === first), 0));
  const certified = certificate.lipschitz_bound != null;
  const subtitle = [h("span.chip", taskName(model)), model.imported && h("span.chip", "Imported"), certified && h("strong", "Proven: "), certificateSummary(context)];
  const output = h("div");
  const promote = guarded(output, async () => {
    fill(output, promotionNote(await post(url`models/${modelName(model)}/promote`)));
    const versions = tabs.findIndex(([name]) => name === "versions");
    fill(panes[versions]);
    if (!panes[versions].hidden) await open(versions);
  });
  const actions = [
    model.current === false && button("Make current", promote),
    model.dataset && link(url`#/data/${model.dataset}`, "Data", ".button"),
    link(url`#/compare/${model.id}`, "Compare", ".button"),
    link(url`#/backtest/${model.id}`, "Back-test", ".button"),
    h("a.button", { href: url`#/report/${model.id}`, onclick: () => attachToReport(context.assessment) }, "Report"),
  ];
  return [heading(modelName(model), subtitle, actions), output, h("nav.tabs", { "aria-label": "Views of the model" }, links), panes];
}
