// A prediction, laid over a drawing. An item is a node that is drawn, or for a graph task, a graph.

import { limitWords } from "./limits.js";
import { VERDICTS } from "./marks.js";
import { digitsFor, down, interval, near } from "./numbers.js";

export class Items {
  constructor(drawing, dataset, model) {
    this.areGraphs = Boolean(model.options.pooling);
    this.noun = this.areGraphs ? "graph" : "node";
    this.drawing = drawing;
    const owners = this.areGraphs ? (drawing.graph_index ?? drawing.nodes.map(() => 0)) : drawing.nodes;
    /** The position of each item in the data set. */
    this.positions = [...new Set(owners)];
    const places = new Map(this.positions.map((position, item) => [position, item]));
    this.ofNode = owners.map((position) => places.get(position));
    this.ids = this.areGraphs ? null : drawing.node_ids;
    this.areAll = this.positions.length === (this.areGraphs ? dataset.graphs : dataset.nodes);
  }

  name(item) {
    return this.ids?.[item] ?? `${this.areGraphs ? "Graph" : "Node"} ${this.positions[item]}`;
  }

  /** From an id or a position. -1 if it is not drawn. */
  find(text) {
    const named = this.ids?.indexOf(text) ?? -1;
    return named >= 0 || this.ids ? named : this.positions.indexOf(Number(/^(?:graph |node )?(\d+)$/i.exec(text)?.[1]));
  }
}

/** The answer for one snapshot. `rows` has each item's row in `fields`, since a file's rows may be in any order. */
export class Answer {
  constructor(question, items, fields, rows) {
    Object.assign(this, { question, items, fields, rows });
    this.certified = fields.lipschitz_bound != null;
    const { nodes, node_ids: ids } = items.drawing;
    const named = new Set(fields.unfamiliar_nodes);
    /** The nodes of the drawing whose readings are unlike their training data. */
    this.unfamiliarNodes = named.size ? [...nodes.keys()].filter((node) => named.has(ids?.[node]) || named.has(nodes[node])) : [];
    this.unfamiliarItems = new Set(this.unfamiliarNodes.map((node) => items.ofNode[node]));
  }

  /** An item's entry in one of the server's arrays. Classes have no `output`. */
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
    return limitWords(...this.limits(item, output));
  }

  /** A key of `VERDICTS`, or null if nothing was judged. The server says `within` also where there is no limit. */
  verdict(item, output) {
    const verdict = this.entry(this.fields.verdict, item, output);
    if (!verdict) return null;
    if (output != null && this.limits(item, output).every((limit) => limit == null)) return "none";
    const isUnfamiliar = this.fields.unfamiliar || this.unfamiliarItems.has(item);
    return isUnfamiliar && (verdict === "within" || verdict === "stable") ? `unfamiliar_${verdict}` : verdict;
  }

  className(place) {
    return String(this.fields.class_names?.[place] ?? this.fields.classes[place]);
  }

  predicted(item, output) {
    const value = this.entry(this.fields.predictions, item, output);
    if (output == null) return value == null ? "Too close to call" : this.className(this.fields.classes.indexOf(value));
    const { lower, upper } = this.fields;
    return near(value, lower ? digitsFor(this.entry(lower, item, output), this.entry(upper, item, output)) : 4);
  }

  /** Of the answer itself, or of its `statistical` band. */
  range(item, output, band = this.fields) {
    return band?.lower ? interval(this.entry(band.lower, item, output), this.entry(band.upper, item, output)) : null;
  }

  radius(item) {
    return this.certified && this.fields.radius ? down(this.entry(this.fields.radius, item)) : null;
  }

  describe(item, output) {
    const proven = output == null ? this.radius(item) && `radius ${this.radius(item)}` : this.range(item, output) && `proven ${this.range(item, output)}`;
    const parts = [this.predicted(item, output), proven, VERDICTS[this.verdict(item, output)]?.text];
    return `${this.items.name(item)}: ${parts.filter(Boolean).join(" · ")}`;
  }

  /** How much an output needs a look: how far its interval reaches past a limit, or with none, how wide it is. */
  concern(item, output) {
    const { lower, upper, radius, predictions } = this.fields;
    if (output == null) return -(this.entry(radius, item) ?? 0);
    if (!lower) return -this.entry(predictions, item, output);
    const low = this.entry(lower, item, output);
    const high = this.entry(upper, item, output);
    const [min, max] = this.limits(item, output);
    return min == null && max == null ? high - low : Math.max((min ?? -Infinity) - low, high - (max ?? Infinity));
  }
}
