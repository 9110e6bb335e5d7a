// A model's page. Each tab is built when it is first opened, and then keeps its state and an address of its own.

import { Address } from "./address.js";
import { post, url } from "./api.js";
import { attackTab } from "./attack.js";
import { certificateSummary, certificateTab } from "./certificate.js";
import { contingenciesTab } from "./contingencies.js";
import { deleteButton, goHome } from "./deletion.js";
import { fill, h, heading, hint, link } from "./dom.js";
import { guarded } from "./forms.js";
import { isPowerFlow, modelName, taskName } from "./labels.js";
import { modelReference } from "./links.js";
import { errorMessage } from "./messages.js";
import { loadModelContext } from "./model-context.js";
import { networkTab } from "./network.js";
import { reportAddress } from "./report.js";
import { accuracyTab } from "./scores.js";
import { promotionNote, versionsTab } from "./versions.js";

const TABS = [
  ["network", "Network", networkTab],
  ["certificate", "Certificate", certificateTab],
  ["accuracy", "Accuracy", accuracyTab],
  ["attack", "Stress test", attackTab],
  ["versions", "Versions", versionsTab],
];
const GRID_TABS = [["contingencies", "Contingencies", contingenciesTab], ...TABS.filter(([name]) => ["certificate", "accuracy", "versions"].includes(name))];

/** `rebuild(name)` drops a tab's content, so that it is loaded again. */
function tabbedViews(context, { signal, address }, reference, firstName) {
  const tabs = (isPowerFlow(context.model) ? GRID_TABS : TABS).map(([name, title, build]) => {
    const tab = { name, build, pane: h("div", { hidden: true }), address: new Address(url`#/models/${reference}/${name}`) };
    const onclick = (event) => {
      event.preventDefault();
      tab.address.show();
      open(tab);
    };
    return Object.assign(tab, { link: h("a", { href: tab.address.path, onclick }, title) });
  });

  async function load(tab) {
    fill(tab.pane, hint("Loading…"));
    try {
      fill(tab.pane, await tab.build(context, { signal, address: tab.address }));
    } catch (error) {
      fill(tab.pane, errorMessage(error, () => load(tab)));
    }
  }

  function open(chosen) {
    for (const tab of tabs) {
      tab.pane.hidden = tab !== chosen;
      tab.link.ariaCurrent = tab === chosen ? "page" : null;
    }
    if (chosen.pane.firstChild?.matches(".problem") ?? true) load(chosen);
  }

  function rebuild(name) {
    const tab = tabs.find((one) => one.name === name);
    fill(tab.pane);
    if (!tab.pane.hidden) load(tab);
  }

  const first = tabs.find(({ name }) => name === firstName) ?? tabs[0];
  first.address = address;
  open(first);
  return { element: [h("nav.tabs", { "aria-label": "Views of the model" }, tabs.map((tab) => tab.link)), tabs.map((tab) => tab.pane)], rebuild };
}

export async function modelPage(visit, reference, firstTab) {
  const context = await loadModelContext(reference, visit.signal);
  const { model, certificate } = context;
  const views = tabbedViews(context, visit, reference, firstTab);
  const certified = certificate.lipschitz_bound != null;
  const subtitle = [h("span.chip", taskName(model)), model.imported && h("span.chip", "Imported"), certified && h("strong", "Proven: "), certificateSummary(context)];
  const output = h("div");

  async function promote() {
    fill(output, promotionNote(await post(url`models/${modelName(model)}/promote`)));
    context.onPromotion(model.version);
    views.rebuild("versions");
  }

  const promoteButton = h("button.changes", { type: "button", hidden: model.current !== false, onclick: guarded(output, promote) }, "Make current");
  context.onPromotion = (version) => (promoteButton.hidden = version === model.version);
  // The address is brought up to date just before any way of following the link.
  const aim = ({ currentTarget }) => (currentTarget.href = reportAddress(context));
  const actions = [
    promoteButton,
    model.dataset && link(url`#/data/${model.dataset}`, "Data", ".button"),
    link(url`#/compare/${modelReference(model)}`, "Compare", ".button"),
    link(url`#/backtest/${modelReference(model)}`, "Back-test", ".button"),
    h("a.button", { href: url`#/report/${modelReference(model)}`, onclick: aim, onpointerdown: aim }, "Report"),
    deleteButton("model", model, goHome),
  ];
  return [heading(modelName(model), subtitle, actions), output, views.element];
}
