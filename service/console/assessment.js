// A whole answer of POST /predict: the verdicts of all its snapshots and outputs, counted and ranked.

import { Answer } from "./answer.js";
import { VERDICTS } from "./marks.js";
import { dataTime } from "./words.js";

const STACKED = ["predictions", "scores", "radius", "probabilistic_radius", "lower", "upper", "verdict", "unfamiliar", "unfamiliar_nodes"];

/** The fields of one snapshot, from an answer whose arrays have a leading axis of snapshots. */
function snapshotOf(fields, snapshot) {
  const band = fields.statistical;
  return {
    ...fields,
    ...Object.fromEntries(STACKED.map((name) => [name, fields[name]?.[snapshot]])),
    statistical: band && { ...band, lower: band.lower[snapshot], upper: band.upper[snapshot] },
  };
}

export const severity = (verdict) => VERDICTS[verdict]?.severity ?? 0;

/** Sorts checks with the worst first: by verdict, and then by how far they reach past their limit. */
const worstFirst = (one, other) => severity(other.verdict) - severity(one.verdict) || other.concern - one.concern;
const worse = (one, other) => (!one || worstFirst(one, other) > 0 ? other : one);

/** A check is one output of one item in one snapshot: `{ snapshot, item, output, verdict, concern }`. */
export class Assessment {
  /** Of a large graph only the drawn items are asked about, unless a form is sent: they would not fit its query string. */
  static async of(question, items, names, subject) {
    const some = !question.isForm && !items.areAll;
    const fields = await question.ask(some ? { nodes: items.positions } : {});
    return new Assessment({ question, items, names, subject, fields, some });
  }

  constructor({ question, items, names, subject, fields, some }) {
    Object.assign(this, { question, items, names, fields });
    this.isForecast = Boolean(subject.model.options.window);
    this.outputs = names.length ? names.map((_, place) => place) : [null];
    this.isStacked = Array.isArray(names.length ? fields.predictions[0][0] : fields.predictions[0]);
    const byId = items.ids && fields.node_ids && new Map(fields.node_ids.map((id, row) => [id, row]));
    const rows = items.positions.map((position, item) => (byId ? byId.get(items.ids[item]) : some ? item : position));
    const snapshots = this.isStacked ? fields.predictions.map((_, snapshot) => snapshotOf(fields, snapshot)) : [fields];
    /** An `Answer` for each snapshot. */
    this.answers = snapshots.map((own) => new Answer(question, items, own, rows));
    this.times = fields.snapshot_times;
    /** How many checks have each verdict. */
    this.counts = new Map();
    /** The worst check of each item, of each snapshot, and of each output. */
    this.ofItem = [];
    this.ofSnapshot = [];
    this.ofOutput = [];
    this.answers.forEach((answer, snapshot) => this.#judge(answer, snapshot, subject.certificate.output_scale));
    /** Each item's worst check, worst first. */
    this.ranked = this.ofItem.toSorted(worstFirst);
    this.hasVerdicts = severity(this.ranked[0].verdict) > 0;
  }

  #judge(answer, snapshot, scales) {
    for (const item of answer.rows.keys()) {
      for (const output of this.outputs) {
        const verdict = answer.verdict(item, output);
        const check = { snapshot, item, output, verdict, concern: answer.concern(item, output) / (scales[output] ?? 1) };
        this.counts.set(verdict, (this.counts.get(verdict) ?? 0) + 1);
        this.ofItem[item] = worse(this.ofItem[item], check);
        this.ofSnapshot[snapshot] = worse(this.ofSnapshot[snapshot], check);
        this.ofOutput[output ?? 0] = worse(this.ofOutput[output ?? 0], check);
      }
    }
  }

  /** The check to show first: the worst of the `chosen` output, unless another output has a worse verdict. */
  opening(chosen) {
    const [worst] = this.ranked;
    const own = this.ofOutput.at(chosen ?? (this.isForecast ? -1 : 0));
    return severity(worst.verdict) > severity(own.verdict) ? worst : own;
  }

  /** Its time, or else its position from 0, as the warnings count. */
  snapshotName(snapshot) {
    return this.times ? dataTime(this.times[snapshot]) : `Snapshot ${snapshot}`;
  }

  /** Names a check's snapshot and output, where the answer has several. */
  place({ snapshot, output }) {
    return [this.answers.length > 1 && this.snapshotName(snapshot), this.names.length > 1 && this.names[output]].filter(Boolean).join(", ");
  }

  get unfamiliarSnapshots() {
    return [...this.answers.keys()].filter((snapshot) => this.answers[snapshot].fields.unfamiliar);
  }
}
