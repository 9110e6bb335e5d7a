// The result of a contingency analysis: its counts, its ranked rows, and the grid under the chosen one.

import { download, url } from "./api.js";
import { button, card, field, h, hint, select } from "./dom.js";
import { count, formatNearest, interval, percent, plural } from "./format.js";
import { guarded } from "./forms.js";
import { gridView } from "./grid-view.js";
import { clipped, dataTime, outageName } from "./labels.js";
import { STATUSES, statusLabel, statusMark, statusText, swatch, worstNotice } from "./marks.js";
import { notes } from "./messages.js";
import { pagedTable } from "./paged-table.js";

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

function worstRow([row]) {
  const where = row.outages.length ? [" with ", h("strong", outageName(row.outages)), " out"] : " in the intact grid";
  return row.status !== "secure" && worstNotice(row.status, statusLabel(row), where, row.time && ` at ${dataTime(row.time)}`, `. ${why(row) ?? ""}`);
}

function counts(rows) {
  const groups = Map.groupBy(rows, statusText);
  return h("ul.legend.verdicts", [...groups].map(([text, group]) => h("li", swatch(statusMark(group[0])), h("strong", count(group.length)), ` ${text.toLowerCase()}`)));
}

function rankedTable(rows, first, address, onPick) {
  const isOverTime = rows.some((row) => row.snapshot || row.time);
  const statuses = Object.entries(STATUSES).filter(([status]) => rows.some((row) => row.status === status));
  const filter = select([["", "Every status"], ...statuses.map(([status, { text }]) => [status, text])], address.get("status"), { onchange: applyFilter });
  const ranks = new Map(rows.map((row, rank) => [row, rank]));
  let picked = first;

  function pick(row) {
    picked = row;
    address.update({ row: ranks.get(row) });
    ranked.show(filtered());
    onPick(row);
  }

  function outageButton(row) {
    const name = outageName(row.outages);
    return h("button.quiet", { type: "button", id: `contingency-${ranks.get(row)}`, "aria-pressed": String(row === picked), onclick: () => pick(row) }, name);
  }

  const filtered = () => rows.filter((row) => !filter.value || row.status === filter.value);

  function applyFilter() {
    address.update({ status: filter.value || null });
    ranked.show(filtered(), 0);
  }

  const columns = [
    { title: "Out", cell: outageButton, key: (row) => outageName(row.outages) },
    isOverTime && { title: "When", cell: (row) => h("span.tag.plain", row.time ? dataTime(row.time) : String(row.snapshot)), key: (row) => row.snapshot },
    { title: "Status", cell: statusLabel, key: (row) => ranks.get(row), isSorted: true },
    { title: "Lowest pu", cell: (row) => formatNearest(row.min_vm_pu, 4), key: (row) => row.min_vm_pu },
    { title: "Most loaded", cell: (row) => percent(row.max_loading), key: (row) => row.max_loading },
    { title: "Why", cell: (row) => [why(row), row.warnings.length > 0 && h("span.chip", plural(row.warnings.length, "warning"))] },
  ];
  const ranked = pagedTable("Contingencies", columns.filter(Boolean));
  ranked.show(filtered());
  return [h("div.toolbar", field("Show", filter)), ranked.element];
}

/** `job` has succeeded. Everything here comes from its own request and result. */
export async function contingencyResults(job, { signal, address }) {
  const { rows, scope, warnings } = job.result;
  const view = await gridView(job, signal);
  const output = h("div");
  const save = button("Download as CSV", guarded(output, () => download(url`jobs/${job.id}/rows`, "contingencies.csv")));
  const first = rows[address.position("row", rows.length) ?? 0];
  view.show(first);
  return [
    card(null, worstRow(rows), h("div.title", counts(rows), save), output, hint(scope), notes(warnings, "contingencies")),
    h("div.columns.contingencies", card("Worst first", hint("Pick an outage to see the grid without it."), rankedTable(rows, first, address, view.show)), view.element),
  ];
}
