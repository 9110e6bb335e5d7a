// The console's router. It shows the page that the address names. A page is a function from its path's parts to its content.
//
// Pages: home.js, upload.js, dataset.js, job.js, model.js, compare.js, backtest.js and report.js. A job shows backtest-result.js.
// The feeds are in feeds.js, and one feed's page in live.js.
// The tabs of a model: network.js, certificate.js, scores.js, attack.js and versions.js. They share model-context.js and attack-curves.js.
// In the network tab, request.js (with tolerance.js and limits.js) builds a request, and prediction.js and assessment.js
// read the response. map.js, colouring.js, view-controls.js, summary.js and detail.js show it.
// A power_flow model has the tab contingencies.js, whose result contingency-table.js and grid-view.js show.
// Shared by all: api.js, key.js, dom.js, charts.js, marks.js, options.js, file-picker.js, format.js and labels.js.

import { backtestPage } from "./backtest.js";
import { comparePage } from "./compare.js";
import { datasetPage } from "./dataset.js";
import { button, fill, h, heading, link, errorMessage } from "./dom.js";
import { homePage } from "./home.js";
import { jobPage } from "./job.js";
import { askForKey } from "./key.js";
import { livePage } from "./live.js";
import { modelPage } from "./model.js";
import { reportPage } from "./report.js";
import { uploadPage } from "./upload.js";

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
let visit = null;

async function content(signal) {
  try {
    const [name, ...parts] = location.hash.slice(2).split("/").map(decodeURIComponent);
    if (!PAGES.has(name)) throw new Error("There is no page at this address.");
    return await PAGES.get(name)(signal, ...parts);
  } catch (error) {
    const actions = h("div.actions", button("Try again", show), link("#/", "Overview", ".button"));
    return [heading("This page cannot be shown"), errorMessage(error), actions];
  }
}

async function show() {
  const first = !visit;
  visit?.abort();
  const { signal } = (visit = new AbortController());
  for (const plot of main.querySelectorAll(".js-plotly-plot")) window.Plotly.purge(plot);
  fill(main, h("p.hint", { role: "status" }, "Loading…"));
  const page = await content(signal);
  if (signal.aborted) return;
  fill(main, page);
  document.title = `${main.querySelector("h1").textContent} · lipserve`;
  for (const item of document.querySelectorAll(".bar nav a")) {
    item.ariaCurrent = item.hash === (location.hash || "#/").split("/", 2).join("/") ? "page" : null;
  }
  if (!first) main.focus({ preventScroll: true });
}

addEventListener("hashchange", show);
document.getElementById("key-button").addEventListener("click", async () => (await askForKey()) && show());
show();
