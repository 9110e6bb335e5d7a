// A list of stored things that refreshes by itself, and can be searched, sorted and tidied.

import { deleteButton } from "./deletion.js";
import { fill, h, hint } from "./dom.js";
import { count } from "./format.js";
import { errorMessage } from "./messages.js";
import { pagedTable } from "./paged-table.js";
import { keepFresh } from "./timing.js";

const REFRESH_MILLISECONDS = 4000;
const PAGE_ROWS = 8;

export class Listing {
  /** The message of the latest failure, for the page to show. There are no rows meanwhile, so that none can be out of date. */
  problem = null;
  #items = null;
  #terms = [];

  /**
   * `kind` has a `title`, the `noun` of `deleteButton`, the `columns` of `pagedTable`, `load(signal)`, and the `words(item)`
   * that a search looks in. `limit` is the most that `load` gives. `onUpdate` is called after each load.
   */
  constructor(kind, signal, onUpdate) {
    const remove = { title: h("span.unseen", "Actions"), cell: (item) => deleteButton(kind.noun, item, () => this.#onDeleted(), ".quiet") };
    this.kind = kind;
    this.table = pagedTable(kind.title, [...kind.columns, remove], PAGE_ROWS);
    this.remark = h("div");
    this.element = h("section.card", { hidden: true, tabindex: -1 }, h("h2", kind.title), this.table.element, this.remark);
    const settle = (items, problem) => {
      this.#items = items;
      this.problem = problem;
      this.#show();
      onUpdate();
    };
    const update = async (patience) => settle(await kind.load(patience), null);
    this.refresh = keepFresh(signal, REFRESH_MILLISECONDS, update, (error) => settle(null, errorMessage(error, this.refresh)));
  }

  get isEmpty() {
    return this.#items?.length === 0;
  }

  /** Keeps the rows that have every word of `text`. */
  search(text) {
    this.#terms = text.toLowerCase().split(/\s+/);
    this.#show(0);
  }

  #onDeleted() {
    this.element.focus({ preventScroll: true });
    this.refresh();
  }

  #show(page) {
    const { words, limit } = this.kind;
    const items = this.#items ?? [];
    const found = items.filter((item) => this.#terms.every((term) => words(item).join(" ").toLowerCase().includes(term)));
    this.element.hidden = !items.length;
    this.table.element.hidden = !found.length;
    this.table.show(found, page);
    fill(this.remark, !found.length && hint("None matches the search."), items.length >= limit && hint(`These are the latest ${count(limit)}.`));
  }
}
