// The checks of an assessment as tables: the worst few, and all of them, to sort and to download.

import { severity } from "./assessment.js";
import { button, disclosure, h, hint, table } from "./dom.js";
import { plural } from "./format.js";
import { verdictTag } from "./marks.js";
import { pagedTable } from "./paged-table.js";
import { saveCsv } from "./saving.js";

/** The columns of `pagedTable`. With `onPick`, the names are buttons. */
function checkColumns(assessment, onPick) {
  const { bySnapshot, items, names, hasVerdicts, isForecast } = assessment;
  const of = (read) => (check) => read(bySnapshot[check.snapshot], check.item, check.output);
  const entry = (name) => of((prediction, item, output) => prediction.entry(prediction.fields[name], item, output));
  const name = ({ item }) => items.name(item);
  const predicted = of((prediction, item, output) => prediction.predicted(item, output));
  return [
    { title: items.areGraphs ? "Graph" : "Node", cell: (check) => (onPick ? button(name(check), () => onPick(check), ".quiet") : name(check)), key: name },
    hasVerdicts && { title: "Verdict", cell: ({ verdict }) => verdictTag(verdict), key: ({ verdict }) => -severity(verdict), isSorted: true },
    bySnapshot.length > 1 && { title: "Snapshot", cell: ({ snapshot }) => assessment.snapshotName(snapshot), key: ({ snapshot }) => snapshot },
    names.length > 1 && { title: isForecast ? "Ahead" : "Output", cell: ({ output }) => names[output], key: ({ output }) => output },
    { title: "Predicted", cell: predicted, key: names.length ? entry("predictions") : predicted },
    names.length
      ? { title: "Proven range", cell: of((prediction, item, output) => prediction.range(item, output)), key: entry("lower") }
      : { title: "Proven radius", cell: of((prediction, item) => prediction.radius(item)), key: entry("radius") },
    hasVerdicts && names.length > 0 && { title: "Limit", cell: of((prediction, item, output) => prediction.limitText(item, output)) },
  ].filter(Boolean);
}

/** The worst check of each of the `maxRows` worst items. */
export function worstChecksTable(assessment, maxRows, onPick) {
  const columns = checkColumns(assessment, onPick);
  const checks = assessment.ranked.slice(0, maxRows).filter(({ verdict }) => !assessment.hasVerdicts || severity(verdict) > 0);
  return table("Look at these first", columns.map(({ title }) => title), checks.map((check) => columns.map(({ cell }) => cell(check))));
}

/** The file has the verdicts as the page has them, so that a filter on `within` passes no unfamiliar row. */
function csvColumns({ bySnapshot, items, names, times, fields, request, isForecast }) {
  const entry = (name) => ({ snapshot, item, output }) => bySnapshot[snapshot].entry(bySnapshot[snapshot].fields[name], item, output);
  const limit = (side) => ({ snapshot, item, output }) => bySnapshot[snapshot].limits(item, output)[side];
  const figures = names.length
    ? [["output", ({ output }) => names[output]], ["prediction", entry("predictions")], ["lower", entry("lower")], ["upper", entry("upper")], ["min", limit(0)], ["max", limit(1)]]
    : [["prediction", ({ snapshot, item }) => bySnapshot[snapshot].predicted(item)], ["radius", entry("radius")]];
  return [
    [items.noun, ({ item }) => items.ids?.[item] ?? items.positions[item]],
    ["snapshot", ({ snapshot }) => request.snapshot ?? snapshot],
    ["time", ({ snapshot, output }) => (isForecast ? fields.timestamps?.[output] : times?.[snapshot])],
    ...figures,
    ["verdict", ({ verdict }) => verdict],
  ];
}

/** There may be a million checks, so they are ranked only when they are asked for. */
export function verdictList(assessment, onPick) {
  const total = [...assessment.counts].reduce((sum, [verdict, checks]) => sum + (severity(verdict) > 0 ? checks : 0), 0);
  const all = pagedTable("All verdicts", checkColumns(assessment, onPick));

  function checks() {
    if (!all.rows().length) all.show(assessment.allChecks());
    return all.rows();
  }

  const section = disclosure(`All ${plural(total, "verdict")}, worst first`, hint("Choose a heading to sort by it. The file has the same order."), all.element);
  section.addEventListener("toggle", checks, { once: true });
  return [section, h("div.actions", button("Download as CSV", () => saveCsv(csvColumns(assessment), checks(), "verdicts.csv")))];
}
