// A prediction, laid over a drawing. An item is a node that is drawn, or for a graph task, a graph.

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

export class Answer {
  /** A file's rows may be in any order. Otherwise only the items are asked about. */
  static async to(question, items) {
    const some = !question.file && !items.areAll;
    return new Answer(question, items, await question.ask(some ? { nodes: items.positions } : {}), some);
  }

  constructor(question, items, fields, some) {
    Object.assign(this, { question, items, fields });
    const byId = items.ids && fields.node_ids && new Map(fields.node_ids.map((id, row) => [id, row]));
    this.rows = items.positions.map((position, item) => (byId ? byId.get(items.ids[item]) : some ? item : position));
    /** What `nodes` calls each item in a further request. */
    this.asked = some ? items.positions : this.rows;
    this.certified = fields.lipschitz_bound != null;
  }

  /** An item's entry in one of the server's arrays. Classes have no `output`. */
  entry(array, item, output) {
    const row = array?.[this.rows[item]];
    return output == null ? row : row?.[output];
  }

  /** The server judges every output, but `within` no limits at all says nothing. */
  judges(output) {
    const { limits } = this.question;
    return Boolean(this.fields.verdict) && (output == null || limits.min[output] != null || limits.max[output] != null);
  }

  verdict(item, output) {
    return this.judges(output) ? this.entry(this.fields.verdict, item, output) : null;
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

  /** The items, those that most need a look first. */
  byConcern(output) {
    const { lower, upper, radius, predictions } = this.fields;
    const [least, most] = ["min", "max"].map((side) => this.question.limits?.[side][output]);
    const concern = (item) => {
      if (output == null) return -this.entry(radius, item);
      if (!lower) return -this.entry(predictions, item, output);
      const [low, high] = [lower, upper].map((array) => this.entry(array, item, output));
      return this.judges(output) ? Math.max((least ?? -Infinity) - low, high - (most ?? Infinity)) : high - low;
    };
    const ranks = { outside: 2, undecided: 1 };
    const keyed = this.rows.map((_, item) => [ranks[this.verdict(item, output)] ?? 0, concern(item), item]);
    return keyed.sort((one, other) => other[0] - one[0] || other[1] - one[1]).map((key) => key[2]);
  }
}
