// Charts, drawn by Plotly. It is large, so it is loaded with the first chart.

import { fill, h } from "./dom.js";
import { INK } from "./marks.js";
import { errorMessage } from "./messages.js";

let loading = null;

function plotly() {
  loading ??= new Promise((resolve, reject) => {
    const onerror = () => {
      loading = null;
      reject(new Error("The plotting library did not load. Reload the page, or install the Python package plotly."));
    };
    document.head.append(h("script", { src: "console/plotly.min.js", onload: () => resolve(window.Plotly), onerror }));
  });
  return loading;
}

/** Plotly reads tags and entities in every label, so each passes through here. */
const literal = (text) => text?.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");

/** Plotly's own hover labels round to the nearest, so a trace shows only its `hovertext`. */
const safeTrace = ({ name, hovertext, ...trace }) => ({
  type: "scatter",
  mode: "lines",
  ...trace,
  name: literal(name),
  hovertext: hovertext?.map(literal),
  hoverinfo: hovertext ? "text" : "skip",
});

const axis = ({ title, ...rest }, size) => ({
  title: { text: literal(title), standoff: 8, font: { size } },
  gridcolor: "#e8edf2",
  linecolor: "#c5ced8",
  showline: true,
  zeroline: false,
  fixedrange: true,
  automargin: true,
  exponentformat: "e",
  ...rest,
});

/** An element that follows its own width. `show({ traces, x, y })` draws in it, now or once it is on the page. */
export function chart(label, { height = 300, small = false } = {}) {
  const element = h("div.chart", { role: "img", "aria-label": label });
  element.style.height = `${height}px`;
  const size = small ? 10 : 12;
  let figure = null;

  async function draw() {
    if (!figure || !element.clientWidth) return;
    const library = await plotly().catch((error) => void fill(element, errorMessage(error)));
    if (!library || !element.clientWidth) return;
    const layout = {
      width: element.clientWidth,
      height,
      margin: { l: 10, r: 12, t: 8, b: 10 },
      font: { family: getComputedStyle(element).fontFamily, size, color: INK },
      paper_bgcolor: "#fff",
      showlegend: figure.traces.length > 1,
      legend: { orientation: "h", x: 0, y: 1.02, yanchor: "bottom", itemclick: false, itemdoubleclick: false, traceorder: "normal" },
      hoverlabel: { bgcolor: INK, font: { color: "#fff" } },
      dragmode: false,
      xaxis: axis(figure.x, size),
      yaxis: axis(figure.y, size),
    };
    await library.react(element, figure.traces.map(safeTrace), layout, { displayModeBar: false });
  }

  new ResizeObserver(draw).observe(element);
  element.show = (next) => {
    figure = next;
    draw();
    return element;
  };
  return element;
}
