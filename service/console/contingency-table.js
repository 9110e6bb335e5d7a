// The result of a contingency analysis: its counts, its ranked rows, and the grid under the chosen one.

import { url, download } from "./api.js";
import { button, card, field, fill, guarded, h, hint, notes, select, table } from "./dom.js";
import { count, formatNearest, interval, percent, plural } from "./format.js";
import { gridView } from "./grid-view.js";
import { clipped, dataTime, outageName } from "./labels.js";
import { STATUSES, statusMark, statusText, swatch } from "./marks.js";

const PAGE_ROWS = 25;

function describeViolation({ bus, branch, quantity, side, limit, lower, upper }) {
  const unit = { vm_pu: "pu", va_degree: "°", mva: "MVA" }[quantity];
  const place = bus == null ? `Branch ${clipped(branch)}` : `Bus ${clipped(bus)}`;
  return `${place}: ${interval(lower, upper)} ${unit}, against ${side === "min" ? "at least" : "at most"} ${limit}`;
}

function why(row) {
  if (row.cut_off.length) {
    const lost = `${formatNearest(row.load_cut_off_mw)} MW of load and ${formatNearest(row.generation_cut_off_mw)} MW of generation`;
    return `Cuts off ${row.cut_off.length > 1 ? "buses" : "bus"} ${clipped(row.cut_off.join(", "))}, with ${lost}`;
  }
  if (!row.violations.length || (row.status === "undecided" && !row.proven)) return row.reason;
  return describeViolation(row.violations[0]) + (row.violations.length > 1 ? `, and ${count(row.violations.length - 1)} more` : "");
}

function counts(rows) {
  const groups = Map.groupBy(rows, statusText);
  return h("ul.legend.verdicts", [...groups].map(([text, group]) => h("li", swatch(statusMark(group[0])), h("strong", count(group.length)), ` ${text.toLowerCase()}`)));
}

function rankedTable(rows, onPick) {
  const isOverTime = rows.some((row) => row.snapshot || row.time);
  const statuses = Object.entries(STATUSES).filter(([status]) => rows.some((row) => row.status === status));
  const filter = select([["", "Every status"], ...statuses.map(([status, { text }]) => [status, text])], "", { onchange: () => turnTo(0) });
  const content = h("div");
  const position = h("span.hint");
  const earlier = button("Previous", () => turnTo(first - PAGE_ROWS));
  const later = button("Next", () => turnTo(first + PAGE_ROWS));
  let first = 0;
  let picked = rows[0];

  function cells(row) {
    const pick = ({ currentTarget }) => {
      picked = row;
      for (const other of content.querySelectorAll("button")) other.ariaPressed = String(other === currentTarget);
      onPick(row);
    };
    return [
      h("button.quiet", { type: "button", "aria-pressed": String(row === picked), onclick: pick }, outageName(row.outages)),
      ...(isOverTime ? [h("span.tag.plain", row.time ? dataTime(row.time) : String(row.snapshot))] : []),
      h("span.tag", swatch(statusMark(row)), statusText(row)),
      formatNearest(row.min_vm_pu, 4),
      percent(row.max_loading),
      [why(row), row.warnings.length > 0 && h("span.chip", plural(row.warnings.length, "warning"))],
    ];
  }

  function turnTo(start) {
    const kept = rows.filter((row) => !filter.value || row.status === filter.value);
    const page = kept.slice((first = start), start + PAGE_ROWS);
    const head = ["Out", ...(isOverTime ? ["When"] : []), "Status", "Lowest pu", "Most loaded", "Why"];
    fill(content, table("Contingencies", head, page.map(cells)));
    fill(position, `${count(start + 1)} to ${count(start + page.length)} of ${count(kept.length)}`);
    earlier.hidden = start === 0;
    later.hidden = start + PAGE_ROWS >= kept.length;
  }

  turnTo(0);
  return [h("div.toolbar", field("Show", filter), position, earlier, later), content];
}

/** `job` has succeeded. Everything here comes from its own request and result. */
export async function contingencyResults(job, signal) {
  const { rows, scope, warnings } = job.result;
  const view = await gridView(job, signal);
  const output = h("div");
  const save = button("Download as CSV", guarded(output, () => download(url`jobs/${job.id}/rows`, "contingencies.csv")));
  view.show(rows[0]);
  return [
    card(null, h("div.title", counts(rows), save), output, hint(scope), notes(warnings)),
    h("div.columns.contingencies", card("Worst first", hint("Pick an outage to see the grid without it."), rankedTable(rows, view.show)), view.element),
  ];
}
