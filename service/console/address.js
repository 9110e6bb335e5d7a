// The address of a view. Its path names the page, and its query holds what was asked and picked there.

/** Browsers refuse to rewrite the address more than about 100 times in this span. */
const SPAN_MILLISECONDS = 10_000;
const MAX_WRITES = 60;

let recentWrites = 0;

export class Address {
  /** What the browser showed when this was last its address. */
  #shown;

  constructor(hash) {
    const [path, ...query] = hash.split("?");
    this.path = path || "#/";
    this.query = new URLSearchParams(query.join("?"));
    this.#shown = hash;
  }

  get parts() {
    return this.path.slice(2).split("/").map(decodeURIComponent);
  }

  get hash() {
    return this.query.size ? `${this.path}?${this.query}` : this.path;
  }

  get(name) {
    return this.query.get(name);
  }

  /** A value as a position in a list of this `length`, or null if it is none. */
  position(name, length) {
    const text = this.get(name);
    return /^\d+$/.test(text) && Number(text) < length ? Number(text) : null;
  }

  /** The same query on another path. */
  at(path) {
    return new Address(`${path}?${this.query}`);
  }

  /** Null removes a value. Once the user has moved on, the browser's address is left alone. */
  update(values) {
    for (const [name, value] of Object.entries(values)) {
      if (value == null) this.query.delete(name);
      else this.query.set(name, value);
    }
    if (location.hash !== this.#shown || location.hash === this.hash) return this;
    if (recentWrites < MAX_WRITES) this.show();
    else setTimeout(() => this.update({}), 500);
    return this;
  }

  /** Makes this the browser's address, without loading a page or adding to the history. */
  show() {
    history.replaceState(null, "", this.hash);
    this.#shown = location.hash;
    recentWrites++;
    setTimeout(() => recentWrites--, SPAN_MILLISECONDS);
  }
}
