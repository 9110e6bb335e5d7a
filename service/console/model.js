// A model's page. Each tab is built when it is first opened, and then keeps its state.

import { at, post } from "./api.js";
import { attackTab } from "./attack.js";
import { certificateTab, inOneSentence } from "./certificate.js";
import { button, fill, guarded, h, heading, hint, link, problem } from "./dom.js";
import { networkTab } from "./network.js";
import { attachToReport } from "./report.js";
import { accuracyTab } from "./scores.js";
import { loadSubject } from "./subject.js";
import { modelName, taskName } from "./words.js";

const TABS = [
  ["network", "Network", networkTab],
  ["certificate", "Certificate", certificateTab],
  ["accuracy", "Accuracy", accuracyTab],
  ["attack", "Stress test", attackTab],
];

export async function modelPage(signal, reference, first) {
  const subject = await loadSubject(reference, signal);
  const { model, certificate } = subject;
  const panes = TABS.map(() => h("div", { hidden: true }));
  const links = TABS.map(([name, title], place) => {
    const onclick = (event) => {
      event.preventDefault();
      history.replaceState(null, "", event.currentTarget.href);
      open(place);
    };
    return h("a", { href: at`#/models/${reference}/${name}`, onclick }, title);
  });

  async function open(chosen) {
    panes.forEach((pane, place) => {
      pane.hidden = place !== chosen;
      links[place].ariaCurrent = place === chosen ? "page" : null;
    });
    const pane = panes[chosen];
    if (pane.firstChild && !pane.firstChild.matches(".problem")) return;
    fill(pane, hint("Loading…"));
    try {
      fill(pane, await TABS[chosen][2](subject, signal));
    } catch (error) {
      fill(pane, problem(error));
    }
  }

  open(Math.max(TABS.findIndex(([name]) => name === first), 0));
  const certified = certificate.lipschitz_bound != null;
  const lead = [h("span.chip", taskName(model)), model.imported && h("span.chip", "Imported"), certified && h("strong", "Proven: "), inOneSentence(subject)];
  const output = h("div");
  const promote = guarded(output, async () => {
    await post(at`models/${modelName(model)}/promote`);
    fill(output, h("p.note", { role: "status" }, `Programs that ask for ${model.name} now get this version.`));
  });
  const actions = [
    model.current === false && button("Make current", promote),
    model.dataset && link(at`#/data/${model.dataset}`, "Data", ".button"),
    link(at`#/compare/${model.id}`, "Compare", ".button"),
    h("a.button", { href: at`#/report/${model.id}`, onclick: () => attachToReport(subject.assessment) }, "Report"),
  ];
  return [heading(modelName(model), lead, actions), output, h("nav.tabs", { "aria-label": "Views of the model" }, links), panes];
}
