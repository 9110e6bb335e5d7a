// The console's router. It shows the page that the address names. docs/contributing/architecture.md lists the other modules.
//
// A page is a function from a visit and the parts of its path to its content. A visit is `{ signal, address }`, and its
// signal is aborted when the user leaves the page.

import { Address } from "./address.js";
import { backtestPage } from "./backtest.js";
import { comparePage } from "./compare.js";
import { datasetPage } from "./dataset.js";
import { button, fill, h, heading, link } from "./dom.js";
import { forgetDrafts } from "./form-state.js";
import { homePage } from "./home.js";
import { isIdentityKnown, showIdentity } from "./identity.js";
import { jobPage } from "./job.js";
import { askForKey, keyEvents, storedKey } from "./key.js";
import { livePage } from "./live.js";
import { errorMessage } from "./messages.js";
import { modelPage } from "./model.js";
import { reportPage } from "./report.js";
import { forgetUpload, uploadPage } from "./upload.js";

const PAGES = new Map([
  ["", homePage],
  ["upload", uploadPage],
  ["data", datasetPage],
  ["jobs", jobPage],
  ["models", modelPage],
  ["live", livePage],
  ["compare", comparePage],
  ["backtest", backtestPage],
  ["report", reportPage],
]);

const main = document.querySelector("main");
let leaving = null;

async function content(visit) {
  try {
    const [name, ...parts] = visit.address.parts;
    if (!PAGES.has(name)) throw new Error("There is no page at this address.");
    return await PAGES.get(name)(visit, ...parts);
  } catch (error) {
    if (error.status === 401) showIdentity();
    const actions = h("div.actions", button("Try again", show), link("#/", "Overview", ".button"));
    return [heading("This page cannot be shown"), errorMessage(error, show), actions];
  }
}

async function show() {
  const isFirst = !leaving;
  leaving?.abort();
  leaving = new AbortController();
  const { signal } = leaving;
  const address = new Address(location.hash);
  for (const plot of main.querySelectorAll(".js-plotly-plot")) window.Plotly.purge(plot);
  fill(main, h("p.hint", { role: "status" }, "Loading…"));
  if (!isIdentityKnown()) showIdentity();
  const page = await content({ signal, address });
  if (signal.aborted) return;
  fill(main, page);
  document.title = `${main.querySelector("h1").textContent} · lipserve`;
  for (const item of document.querySelectorAll(".bar nav a")) {
    item.ariaCurrent = item.hash === address.path.split("/", 2).join("/") ? "page" : null;
  }
  if (!isFirst) main.focus({ preventScroll: true });
}

/** Nothing that one key has typed or chosen is left for the next. */
function onKeyChange() {
  forgetDrafts();
  forgetUpload();
  showIdentity();
  if (!storedKey()) show();
}

addEventListener("hashchange", show);
keyEvents.addEventListener("change", onKeyChange);
document.getElementById("key-button").addEventListener("click", async () => (await askForKey()) && show());
show();
