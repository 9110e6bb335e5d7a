// Chooses the snapshot and the output that the map shows. It changes no verdict and no count.

import { button, field, h, select } from "./dom.js";
import { VERDICTS, swatch } from "./marks.js";

/** A week of hours. Past that, the list alone steps through the snapshots. */
const MAX_TILES = 168;

const withVerdict = (name, { verdict }) => (verdict ? `${name}: ${VERDICTS[verdict].text.toLowerCase()}` : name);

/** `onView` is given `{ snapshot }` or `{ output }`. `show(view)` marks what the map now shows. */
export function viewControls(assessment, onView) {
  const { bySnapshot, names, times, worstBySnapshot, worstByOutput, isForecast } = assessment;
  const labels = bySnapshot.map(({ fields }, snapshot) => {
    const label = withVerdict(assessment.snapshotName(snapshot), worstBySnapshot[snapshot]);
    return fields.unfamiliar ? `${label}, unfamiliar input` : label;
  });
  const snapshots = select([...labels.entries()], 0, { onchange: () => onView({ snapshot: Number(snapshots.value) }) });
  const outputs = select(names.map((name, output) => [output, withVerdict(name, worstByOutput[output])]), 0, { onchange: () => onView({ output: Number(outputs.value) }) });
  const step = (by) => () => onView({ snapshot: (Number(snapshots.value) + by + bySnapshot.length) % bySnapshot.length });
  const hours = times?.map((time) => time.slice(11, 16));
  const areHoursDistinct = new Set(hours).size === bySnapshot.length;

  function tile(label, snapshot) {
    const { verdict } = worstBySnapshot[snapshot];
    // The list below does the same by keyboard, without a stop at each of up to a week's tiles.
    const attributes = { type: "button", tabindex: -1, "aria-label": label, title: label, onclick: () => onView({ snapshot }) };
    const text = areHoursDistinct ? hours[snapshot] : String(snapshot);
    return h(bySnapshot[snapshot].fields.unfamiliar ? "button.odd" : "button", attributes, verdict && swatch(VERDICTS[verdict]), text);
  }

  const several = bySnapshot.length > 1;
  const tiles = several && bySnapshot.length <= MAX_TILES ? labels.map(tile) : [];
  const choices = [
    several && [field("Snapshot", snapshots), h("div.stepper", button("Previous", step(-1)), button("Next", step(1)))],
    names.length > 1 && field(isForecast ? "Ahead" : "Output shown", outputs),
  ];
  return {
    element: [tiles.length > 0 && h("div.timeline", { role: "group", "aria-label": "Snapshots" }, tiles), (several || names.length > 1) && h("div.toolbar.view", choices)],
    show({ snapshot, output }) {
      snapshots.value = snapshot;
      outputs.value = output;
      tiles.forEach((element, index) => (element.ariaPressed = String(index === snapshot)));
    },
  };
}
