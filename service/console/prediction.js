// Matches the rows of a prediction to the nodes of a drawing. An item is a node that is drawn, or for a graph task, a graph.

import { digitsFor, formatDown, formatNearest, interval } from "./format.js";
import { describeLimits } from "./limits.js";
import { SENSOR_STATES, VERDICTS } from "./marks.js";

export class Items {
  constructor(drawing, dataset, model) {
    this.areGraphs = Boolean(model.options.pooling);
    this.noun = this.areGraphs ? "graph" : "node";
    this.drawing = drawing;
    const itemPositions = this.areGraphs ? (drawing.graph_index ?? drawing.nodes.map(() => 0)) : drawing.nodes;
    /** The position of each item in the data set. */
    this.positions = [...new Set(itemPositions)];
    const itemByPosition = new Map(this.positions.map((position, item) => [position, item]));
    this.itemOfNode = itemPositions.map((position) => itemByPosition.get(position));
    this.ids = this.areGraphs ? null : drawing.node_ids;
    this.areAll = this.positions.length === (this.areGraphs ? dataset.graphs : dataset.nodes);
  }

  name(item) {
    return this.ids?.[item] ?? `${this.areGraphs ? "Graph" : "Node"} ${this.positions[item]}`;
  }

  /** The first node of an item, or null for the item -1. */
  nodeOf(item) {
    return item < 0 ? null : this.itemOfNode.indexOf(item);
  }

  /** The item with this id or position, or -1 if it is not drawn. */
  find(text) {
    const matched = this.ids?.indexOf(text) ?? -1;
    return matched >= 0 || this.ids ? matched : this.positions.indexOf(Number(/^(?:graph |node )?(\d+)$/i.exec(text)?.[1]));
  }
}

/** The prediction for one snapshot. `rows` has each item's row in `fields`, since a file's rows may be in any order. */
export class SnapshotPrediction {
  constructor(request, items, fields, rows) {
    Object.assign(this, { request, items, fields, rows });
    this.certified = fields.lipschitz_bound != null;
    const { nodes, node_ids: ids } = items.drawing;
    const matched = new Set(fields.unfamiliar_nodes);
    /** The nodes of the drawing whose readings are unlike their training data. */
    this.unfamiliarNodes = matched.size ? [...nodes.keys()].filter((node) => matched.has(ids?.[node]) || matched.has(nodes[node])) : [];
    this.unfamiliarItems = new Set(this.unfamiliarNodes.map((node) => items.itemOfNode[node]));
    const suspects = new Set(fields.suspects);
    const stateOf = (node) => (fields.filled[rows[node]] ? "filled" : suspects.has(ids?.[node] ?? nodes[node]) && "suspect");
    /** For a forecast, whose items are nodes: a key of `SENSOR_STATES` for each node that has one. */
    this.sensorStates = new Map(fields.filled ? [...nodes.keys()].map((node) => [node, stateOf(node)]).filter(([, state]) => state) : []);
  }

  /** An item's entry in one of the server's arrays. In classification there is no `output`. */
  entry(array, item, output) {
    const row = array?.[this.rows[item]];
    return output == null ? row : row?.[output];
  }

  /** [min, max] as the server applied them, with null for none. */
  limits(item, output) {
    const { limits } = this.fields;
    return [limits?.min, limits?.max].map((side) => this.entry(side, item, output) ?? null);
  }

  limitText(item, output) {
    return describeLimits(...this.limits(item, output));
  }

  /** A key of `VERDICTS`, or null if there is no verdict. The server says `within` also where there is no limit. */
  verdict(item, output) {
    const verdict = this.entry(this.fields.verdict, item, output);
    if (!verdict) return null;
    if (output != null && this.limits(item, output).every((limit) => limit == null)) return "none";
    const isUnfamiliar = this.fields.unfamiliar || this.unfamiliarItems.has(item);
    return isUnfamiliar && (verdict === "within" || verdict === "stable") ? `unfamiliar_${verdict}` : verdict;
  }

  className(index) {
    return String(this.fields.class_names?.[index] ?? this.fields.classes[index]);
  }

  predicted(item, output) {
    const value = this.entry(this.fields.predictions, item, output);
    if (output == null) return value == null ? "Too close to call" : this.className(this.fields.classes.indexOf(value));
    const { lower, upper } = this.fields;
    return formatNearest(value, lower ? digitsFor(this.entry(lower, item, output), this.entry(upper, item, output)) : 4);
  }

  /** The certified interval as text, or the interval of the `statistical` band. */
  range(item, output, band = this.fields) {
    return band?.lower ? interval(this.entry(band.lower, item, output), this.entry(band.upper, item, output)) : null;
  }

  radius(item) {
    return this.certified && this.fields.radius ? formatDown(this.entry(this.fields.radius, item)) : null;
  }

  describe(item, output) {
    const proven = output == null ? this.radius(item) && `radius ${this.radius(item)}` : this.range(item, output) && `proven ${this.range(item, output)}`;
    const parts = [this.predicted(item, output), proven, VERDICTS[this.verdict(item, output)]?.text, SENSOR_STATES[this.sensorStates.get(item)]?.text];
    return `${this.items.name(item)}: ${parts.filter(Boolean).join(" · ")}`;
  }

  #medians = [];

  #median(output) {
    return (this.#medians[output] ??= Float64Array.from(this.rows, (_, item) => this.entry(this.fields.predictions, item, output)).sort()[this.rows.length >> 1]);
  }

  /** The sort key for attention: how far the interval reaches past a limit, or with no limit, from the median of all items. */
  risk(item, output) {
    const { lower, upper, radius, predictions } = this.fields;
    if (output == null) return -(this.entry(radius, item) ?? 0);
    const low = this.entry(lower ?? predictions, item, output);
    const high = this.entry(upper ?? predictions, item, output);
    const limits = this.limits(item, output);
    const [min, max] = limits.every((limit) => limit == null) ? limits.map(() => this.#median(output)) : limits;
    return Math.max((min ?? -Infinity) - low, high - (max ?? Infinity));
  }
}
