// A whole response of POST /predict: the verdicts of all its snapshots and outputs, counted and ranked.

import { dataTime } from "./labels.js";
import { VERDICTS } from "./marks.js";
import { SnapshotPrediction } from "./prediction.js";

const STACKED = ["predictions", "scores", "radius", "probabilistic_radius", "lower", "upper", "verdict", "unfamiliar", "unfamiliar_nodes"];

/** The fields of one snapshot, from a response whose arrays have a leading axis of snapshots. */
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
const worstFirst = (a, b) => severity(b.verdict) - severity(a.verdict) || b.risk - a.risk;
const worse = (a, b) => (!a || worstFirst(a, b) > 0 ? b : a);

/** A check is one output of one item in one snapshot: `{ snapshot, item, output, verdict, risk }`. */
export class Assessment {
  /** On a large graph, only the drawn items are requested. A form is the exception, since they would not fit in its query string. */
  static async of(request, items, names, context) {
    const isSubset = !request.isForm && !items.areAll;
    const fields = await request.send(isSubset ? { nodes: items.positions } : {});
    return new Assessment({ request, items, names, context, fields, isSubset });
  }

  constructor({ request, items, names, context, fields, isSubset }) {
    Object.assign(this, { request, items, names, fields });
    this.isForecast = Boolean(context.model.options.window);
    this.outputs = names.length ? names.map((_, index) => index) : [null];
    this.isStacked = Array.isArray(names.length ? fields.predictions[0][0] : fields.predictions[0]);
    const byId = items.ids && fields.node_ids && new Map(fields.node_ids.map((id, row) => [id, row]));
    const rows = items.positions.map((position, item) => (byId ? byId.get(items.ids[item]) : isSubset ? item : position));
    const snapshots = this.isStacked ? fields.predictions.map((_, snapshot) => snapshotOf(fields, snapshot)) : [fields];
    /** A `SnapshotPrediction` for each snapshot. */
    this.bySnapshot = snapshots.map((snapshotFields) => new SnapshotPrediction(request, items, snapshotFields, rows));
    this.times = fields.snapshot_times;
    /** How many checks have each verdict. */
    this.counts = new Map();
    /** The worst check of each item, of each snapshot, and of each output. */
    this.worstByItem = [];
    this.worstBySnapshot = [];
    this.worstByOutput = [];
    this.scales = context.certificate.output_scale;
    for (const check of this.#checks()) this.#count(check);
    /** Each item's worst check, worst first. */
    this.ranked = this.worstByItem.toSorted(worstFirst);
    this.hasVerdicts = severity(this.ranked[0].verdict) > 0;
  }

  *#checks() {
    for (const [snapshot, prediction] of this.bySnapshot.entries()) {
      for (const item of prediction.rows.keys()) {
        for (const output of this.outputs) {
          yield { snapshot, item, output, verdict: prediction.verdict(item, output), risk: prediction.risk(item, output) / (this.scales[output] ?? 1) };
        }
      }
    }
  }

  #count(check) {
    const { snapshot, item, output, verdict } = check;
    this.counts.set(verdict, (this.counts.get(verdict) ?? 0) + 1);
    this.worstByItem[item] = worse(this.worstByItem[item], check);
    this.worstBySnapshot[snapshot] = worse(this.worstBySnapshot[snapshot], check);
    this.worstByOutput[output ?? 0] = worse(this.worstByOutput[output ?? 0], check);
  }

  /** Every check that has a verdict, worst first. */
  allChecks() {
    return [...this.#checks()].filter(({ verdict }) => severity(verdict) > 0).sort(worstFirst);
  }

  /** The worst check. It moves to the `chosen` output, or a forecast's last step, if the verdict there is as bad. */
  firstCheckToShow(chosen) {
    const [worst] = this.ranked;
    if (chosen == null && !this.isForecast) return worst;
    const onChosen = this.worstByOutput.at(chosen ?? -1);
    if (severity(worst.verdict) > severity(onChosen.verdict)) return worst;
    const isAsBad = this.bySnapshot[worst.snapshot].verdict(worst.item, onChosen.output) === worst.verdict;
    return isAsBad ? { ...worst, output: onChosen.output } : onChosen;
  }

  /** Its time, or else its position from 0, as the warnings count. */
  snapshotName(snapshot) {
    return this.times ? dataTime(this.times[snapshot]) : `Snapshot ${snapshot}`;
  }

  /** Names a check's snapshot and output, where the response has several. */
  place({ snapshot, output }) {
    return [this.bySnapshot.length > 1 && this.snapshotName(snapshot), this.names.length > 1 && this.names[output]].filter(Boolean).join(", ");
  }

  get unfamiliarSnapshots() {
    return [...this.bySnapshot.keys()].filter((snapshot) => this.bySnapshot[snapshot].fields.unfamiliar);
  }
}
