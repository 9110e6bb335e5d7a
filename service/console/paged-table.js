// A table that shows a page of its rows at a time, and sorts them by a column.

import { button, fill, h, refill, table } from "./dom.js";
import { count } from "./format.js";

const collator = new Intl.Collator("en", { numeric: true });

function sorted(rows, key, direction) {
  const keyed = rows.map((row) => [key(row), row]);
  const compare = (one, other) => (typeof one === "string" ? collator.compare(one, other) : one - other);
  const known = keyed.filter(([value]) => value != null).sort(([one], [other]) => direction * compare(one, other));
  return [...known, ...keyed.filter(([value]) => value == null)].map(([, row]) => row);
}

/**
 * Each column has a `title` and a `cell(row)`, and may have a `key(row)` to sort by. One with `isSorted` says how the rows
 * come. `show(rows)` keeps the order and the page that the user chose, and `rows()` gives them all in that order.
 */
export function pagedTable(label, columns, pageRows = 25) {
  const content = h("div");
  const position = h("span.hint", { role: "status" });
  const earlier = button("Previous", () => turn(-1, later));
  const later = button("Next", () => turn(1, earlier));
  const pager = h("div.pager", { role: "group", "aria-label": `Pages of ${label}` }, position, earlier, later);
  let given = [];
  let rows = [];
  let page = 0;
  let order = { column: columns.find(({ isSorted }) => isSorted), direction: 1 };

  function turn(by, otherButton) {
    page += by;
    draw();
    if (earlier.disabled || later.disabled) otherButton.focus();
  }

  function sortBy(column) {
    order = { column, direction: column === order.column ? -order.direction : 1 };
    show(given, 0);
  }

  function draw() {
    const first = page * pageRows;
    const shown = rows.slice(first, first + pageRows);
    const head = columns.map((column) => (column.key ? button(column.title, () => sortBy(column), ".sort") : column.title));
    const next = table(label, head, shown.map((row) => columns.map(({ cell }) => cell(row))));
    if (order.column) next.querySelectorAll("thead th")[columns.indexOf(order.column)].ariaSort = order.direction > 0 ? "ascending" : "descending";
    // A list that refreshes by itself must not disturb a reader while nothing has changed.
    if (!next.isEqualNode(content.firstChild)) refill(content, () => next);
    const text = `${count(first + 1)} to ${count(first + shown.length)} of ${count(rows.length)}`;
    if (position.textContent !== text) fill(position, text);
    earlier.disabled = page === 0;
    later.disabled = first + pageRows >= rows.length;
    pager.hidden = rows.length <= pageRows;
  }

  function show(next, wantedPage = page) {
    given = next;
    rows = order.column ? sorted(given, order.column.key, order.direction) : given;
    page = Math.max(Math.min(wantedPage, Math.ceil(rows.length / pageRows) - 1), 0);
    draw();
  }

  return { element: h("div", content, pager), show, rows: () => rows };
}
