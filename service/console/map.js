// The network on a canvas: pan, zoom and pick, by pointer or by keyboard. A node is identified by its index in the drawing.

import { h, newId } from "./dom.js";
import { count, extent, plural } from "./format.js";
import { BLUE, INK, PURPLE, SENSOR_STATES, trace } from "./marks.js";

const MARGIN = 26;
const TOOLS = 24;
/** Past this many nodes and edges, a moving view shifts a cached image, and is redrawn once it stops. */
const FAST_DRAW_LIMIT = 6000;
const REST_MILLISECONDS = 150;
const ARROWS = { ArrowRight: [1, 0], ArrowLeft: [-1, 0], ArrowUp: [0, 1], ArrowDown: [0, -1] };
const PAGE_KEYS = { PageDown: 1, PageUp: -1 };
const ZOOMS = { "+": 1.6, "=": 1.6, "-": 1 / 1.6 };
const DEFAULT_MARK = { colour: BLUE, shape: "circle" };

export function drawingNote(drawing, dataset) {
  const shown = drawing.nodes.length;
  return [
    drawing.source === "coordinates" ? "Drawn by coordinates, north up." : "The data has no coordinates, so linked nodes are drawn near each other.",
    shown < dataset.nodes && `Only ${count(shown)} of ${plural(dataset.nodes, "node")} are drawn and counted.`,
    drawing.edges_left_out && `${plural(drawing.edges_left_out, "link")} left out of the picture.`,
    drawing.unplaced && `In the row at the bottom: ${plural(drawing.unplaced, "node")} without coordinates.`,
  ].filter(Boolean).join(" ");
}

function paintBadge(context, [x, y], size, { colour, sign }) {
  const centre = [x + size + 5, y - size - 5];
  trace(context, "circle", ...centre, 8);
  context.fillStyle = colour;
  context.fill();
  Object.assign(context, { font: "bold 12px system-ui, sans-serif", fillStyle: "#fff", textAlign: "center" });
  context.fillText(sign, centre[0], centre[1] + 4);
}

/**
 * `describe` gives a node's text, and `label` its name on the map. Without `onPick`, the map is only to look at.
 * `paintLinks(context, points)` draws in place of the plain edges, each time that the colours change.
 */
export function networkMap(drawing, { onPick, paintLinks, label = (node) => drawing.node_ids[node].slice(0, 14), describe = (node) => String(drawing.node_ids?.[node] ?? drawing.nodes[node]) } = {}) {
  const { pos, edge_index: [sources, targets] } = drawing;
  const [extentX, extentY] = [0, 1].map((axis) => extent(pos.map((point) => point[axis]))[1]);
  const keys = h("span.unseen", { id: newId() }, `${onPick ? "Arrow keys pick the next node in that direction, and Page Up and Page Down go through all" : "Arrow keys move the view"}. Plus and minus zoom, and 0 shows all.`);
  const canvas = h("canvas", { tabindex: 0, role: "application", "aria-label": "Map of the network", "aria-describedby": keys.id });
  const edges = h("canvas");
  const cachedImage = h("canvas");
  const tip = h("div.tip", { hidden: true });
  const fullView = () => ({ x: extentX / 2, y: extentY / 2, zoom: 1 });
  let view = fullView();
  let cachedView = null;
  let edgesViewKey = null;
  let width = 0;
  let height = 0;
  let marks = null;
  let picked = null;
  let ranked = [];
  let frame = 0;
  let redrawTimer = 0;
  let flagged = [];
  let sensorStates = new Map();

  const scale = ({ zoom } = view) => zoom * Math.min((width - 2 * (MARGIN + (width > 500 ? TOOLS : 0))) / (extentX || 1e-3), (height - 2 * MARGIN) / (extentY || 1e-3));
  const onScreen = ([x, y], unit = scale()) => [width / 2 + (x - view.x) * unit, height / 2 - (y - view.y) * unit];
  const inView = ([x, y], margin = 0) => x >= margin && x <= width - margin && y >= margin && y <= height - margin;
  const nodeSize = () => Math.min(Math.max(0.15 * Math.sqrt((width * height * view.zoom ** 1.5) / pos.length), 1.3), 8);

  function cleared(target) {
    target.width = width * devicePixelRatio;
    target.height = height * devicePixelRatio;
    const context = target.getContext("2d");
    context.scale(devicePixelRatio, devicePixelRatio);
    return context;
  }

  function paintEdges(points, shown) {
    const context = cleared(edges);
    context.strokeStyle = `rgba(90,110,130,${Math.min(Math.max(7 / Math.sqrt(sources.length + 1), 0.05), 0.5)})`;
    // Lines of at most one device pixel are drawn many times faster.
    context.lineWidth = sources.length > FAST_DRAW_LIMIT ? 1 / devicePixelRatio : 1;
    sources.forEach((source, edge) => {
      if (sources.length > FAST_DRAW_LIMIT && !shown[source] && !shown[targets[edge]]) return;
      context.beginPath();
      context.moveTo(...points[source]);
      context.lineTo(...points[targets[edge]]);
      context.stroke();
    });
  }

  function paint() {
    const context = cleared(cachedImage);
    const unit = scale();
    const size = nodeSize();
    const points = pos.map((point) => onScreen(point, unit));
    const shown = points.map((point) => inView(point, -size));
    const viewKey = String([view.x, view.y, view.zoom, cachedImage.width, cachedImage.height]);
    if (paintLinks) paintLinks(cleared(edges), points);
    else if (viewKey !== edgesViewKey) paintEdges(points, shown);
    edgesViewKey = viewKey;
    context.drawImage(edges, 0, 0, width, height);
    context.strokeStyle = "rgba(23,33,43,0.55)";
    context.lineWidth = 0.75;
    for (const onTop of [false, true]) {
      points.forEach(([x, y], node) => {
        const mark = marks?.[node] ?? DEFAULT_MARK;
        if (!shown[node] || Boolean(mark.onTop) !== onTop) return;
        context.fillStyle = mark.colour;
        if (size < 2 && !mark.onTop) return context.fillRect(x - size, y - size, 2 * size, 2 * size);
        // A verdict that fails keeps its shape, however small the other nodes are.
        trace(context, mark.shape, x, y, mark.onTop ? Math.max(size, 3) : size);
        context.fill();
        if (size > 3) context.stroke();
      });
    }
    Object.assign(context, { strokeStyle: PURPLE, lineWidth: 2.5 }).setLineDash([4, 3]);
    for (const node of flagged) {
      trace(context, "circle", ...points[node], Math.max(size, 5) + 10);
      context.stroke();
    }
    for (const [node, state] of sensorStates) if (shown[node]) paintBadge(context, points[node], size, SENSOR_STATES[state]);
    if (shown.filter(Boolean).length <= 30 && drawing.node_ids) {
      Object.assign(context, { font: "11px system-ui, sans-serif", fillStyle: INK, textAlign: "center" });
      points.forEach(([x, y], node) => shown[node] && context.fillText(label(node), x, y + size + 16));
    }
    cachedView = { ...view };
  }

  function ring(context, node, radius, lineWidth) {
    trace(context, "circle", ...onScreen(pos[node]), radius);
    for (const style of [{ strokeStyle: "#fff", lineWidth: lineWidth + 2.5 }, { strokeStyle: INK, lineWidth }]) Object.assign(context, style).stroke();
  }

  function render() {
    frame = 0;
    if (!width) return;
    if (!cachedView) paint();
    const context = cleared(canvas);
    const grown = view.zoom / cachedView.zoom;
    const [x, y] = onScreen([cachedView.x, cachedView.y]);
    context.drawImage(cachedImage, x - (grown * width) / 2, y - (grown * height) / 2, grown * width, grown * height);
    for (const node of ranked) if (node != null && node !== picked) ring(context, node, nodeSize() + 3.5, 1);
    if (picked == null) return;
    const { colour, shape } = marks?.[picked] ?? DEFAULT_MARK;
    const size = Math.max(nodeSize(), 5);
    ring(context, picked, size + 6, 2.5);
    context.fillStyle = "#fff";
    context.fill();
    context.stroke();
    trace(context, shape, ...onScreen(pos[picked]), size);
    context.fillStyle = colour;
    context.fill();
  }

  const refresh = () => (frame ||= requestAnimationFrame(render));

  function repaint() {
    cachedView = null;
    refresh();
  }

  function setView(next) {
    view = { x: Math.min(Math.max(next.x, 0), extentX), y: Math.min(Math.max(next.y, 0), extentY), zoom: next.zoom };
    canvas.style.touchAction = view.zoom > 1 ? "none" : "";
    tip.hidden = true;
    clearTimeout(redrawTimer);
    if (pos.length + sources.length <= FAST_DRAW_LIMIT) return repaint();
    redrawTimer = setTimeout(repaint, REST_MILLISECONDS);
    refresh();
  }

  /** The point at [x, y] stays where it is. */
  function zoomBy(factor, [x, y] = picked == null ? [width / 2, height / 2] : onScreen(pos[picked])) {
    const zoom = Math.min(Math.max(view.zoom * factor, 1), 2000);
    const shift = 1 / scale() - 1 / scale({ zoom });
    setView(zoom === 1 ? fullView() : { x: view.x + (x - width / 2) * shift, y: view.y - (y - height / 2) * shift, zoom });
  }

  /** The node with the lowest finite `cost(dx, dy)`, where (dx, dy) is its offset from `from`. */
  function argminNode(from, cost) {
    let best = null;
    let lowest = Infinity;
    pos.forEach((point, node) => {
      const value = cost(point[0] - from[0], point[1] - from[1]);
      if (value < lowest) {
        best = node;
        lowest = value;
      }
    });
    return best;
  }

  function nodeAtPointer({ offsetX, offsetY }) {
    const unit = scale();
    const radius = (16 / scale()) ** 2;
    const point = [view.x + (offsetX - width / 2) / unit, view.y - (offsetY - height / 2) / unit];
    return argminNode(point, (x, y) => (x * x + y * y < radius ? x * x + y * y : Infinity));
  }

  function step([east, north]) {
    if (!onPick) return setView({ ...view, x: view.x + (60 * east) / scale(), y: view.y + (60 * north) / scale() });
    const ahead = (x, y) => (x * east + y * north > 0 ? x * east + y * north + 2 * Math.abs(x * north - y * east) : Infinity);
    const next = picked == null ? argminNode([view.x, view.y], Math.hypot) : argminNode(pos[picked], ahead);
    if (next != null) onPick(next);
  }

  let drag = null;
  const handlers = {
    keydown(event) {
      if (event.ctrlKey || event.metaKey || event.altKey) return;
      if (ARROWS[event.key]) step(ARROWS[event.key]);
      else if (onPick && PAGE_KEYS[event.key]) onPick(((picked ?? 0) + PAGE_KEYS[event.key] + pos.length) % pos.length);
      else if (ZOOMS[event.key]) zoomBy(ZOOMS[event.key]);
      else if (event.key === "0") setView(fullView());
      else return;
      event.preventDefault();
    },
    wheel(event) {
      // Otherwise the map would trap the page's scrolling.
      if (!event.ctrlKey && document.activeElement !== canvas) return;
      event.preventDefault();
      zoomBy(event.deltaY < 0 ? 1.25 : 0.8, [event.offsetX, event.offsetY]);
    },
    pointerdown(event) {
      drag = { x: event.clientX, y: event.clientY, from: view, moved: false };
      canvas.setPointerCapture(event.pointerId);
    },
    pointermove(event) {
      if (drag) {
        const right = event.clientX - drag.x;
        const below = event.clientY - drag.y;
        drag.moved ||= Math.hypot(right, below) > 5;
        if (drag.moved) setView({ ...drag.from, x: drag.from.x - right / scale(), y: drag.from.y + below / scale() });
        return;
      }
      const node = nodeAtPointer(event);
      tip.hidden = node == null;
      canvas.style.cursor = node != null && onPick ? "pointer" : "";
      if (node == null) return;
      tip.textContent = describe(node);
      tip.style.left = `${Math.max(Math.min(event.offsetX + 12, width - tip.offsetWidth), 0)}px`;
      tip.style.top = `${Math.max(event.offsetY - tip.offsetHeight - 10, 0)}px`;
    },
    pointerup(event) {
      const node = drag && !drag.moved ? nodeAtPointer(event) : null;
      drag = null;
      if (node != null) onPick?.(node);
    },
    pointercancel: () => (drag = null),
    pointerleave: () => (tip.hidden = true),
  };
  for (const [name, handler] of Object.entries(handlers)) canvas.addEventListener(name, handler, { passive: false });

  const tool = (text, label, onclick) => h("button", { type: "button", "aria-label": label, title: label, onclick }, text);
  const tools = [tool("+", "Zoom in", () => zoomBy(1.6)), tool("−", "Zoom out", () => zoomBy(1 / 1.6)), tool("All", "Show all", () => setView(fullView()))];
  const element = h("div.map", canvas, tip, h("div.tools", tools), keys);
  new ResizeObserver(() => {
    width = canvas.clientWidth;
    height = canvas.clientHeight;
    repaint();
  }).observe(canvas);

  return {
    element,
    /** `next` has a colour and a shape for each node. The `unfamiliar` nodes get a dashed ring, and those in `states` a badge. */
    colour(next, unfamiliar = [], states = new Map()) {
      sensorStates = states;
      marks = next;
      flagged = unfamiliar;
      tip.hidden = true;
      repaint();
    },
    /** Rings the picked node, and those that matter most to it. */
    highlight(node, others = []) {
      if (node != null && node !== picked && width && !inView(onScreen(pos[node]), 8)) setView({ ...view, x: pos[node][0], y: pos[node][1] });
      picked = node;
      ranked = others;
      refresh();
    },
  };
}
