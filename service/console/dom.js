// Builds the page. Text only ever enters as text nodes, so no name or label can become markup.

const present = (children) => children.flat(Infinity).filter((child) => child != null && child !== false && child !== "");

/** h("p.note", { id: "a", onclick }, "text", node), where the attributes are optional. */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name === "value" && value != null) element.setAttribute(name, String(value));
    else if (value != null && value !== false) element.setAttribute(name, value === true ? "" : value);
  }
  return fill(element, children);
}

export function fill(element, ...children) {
  element.replaceChildren(...present(children));
  return element;
}

/** Like `fill`, with the result of `build`. The focus stays on its control, or on the one that takes its place. */
export function refill(element, build) {
  const focused = element.contains(document.activeElement) ? document.activeElement : null;
  const identity = (control) => control.getAttribute("href") ?? control.ariaLabel ?? control.id + control.textContent;
  fill(element, build());
  if (!focused) return element;
  const successor = focused.isConnected ? focused : [...element.querySelectorAll(focused.localName)].find((control) => identity(control) === identity(focused));
  successor?.focus({ preventScroll: true });
  return element;
}

let lastId = 0;
export const newId = () => `e${++lastId}`;

export const card = (title, ...children) => h("section.card", title && h("h2", title), children);
export const hint = (...children) => h("p.hint", children);
export const link = (href, text, kind = "") => h(`a${kind}`, { href }, text);
export const button = (text, onclick, kind = "") => h(`button${kind}`, { type: "button", onclick }, text);
export const disclosure = (title, ...children) => h("details", h("summary", title), children);

/** The server's descriptions mark code with backticks. */
export const withCode = (text) => text.split("`").map((part, index) => (index % 2 ? h("code", part) : part));

export function heading(title, subtitle, ...actions) {
  return h("div.heading", h("div", h("h1", title), subtitle && h("p.lead", subtitle)), h("div.actions", actions));
}

export function field(label, control, help) {
  control.id ||= newId();
  const described = help && h("small", { id: newId() }, help);
  if (described) control.setAttribute("aria-describedby", described.id);
  return h("div.field", h("label", { for: control.id }, label), control, described);
}

/** `choices` are [value, text] pairs. */
export function select(choices, chosen, attributes = {}) {
  const options = choices.map(([value, text]) => h("option", { value, selected: String(value) === String(chosen) }, text));
  return h("select", attributes, options);
}

/** The first cell of each row heads it. */
export function table(label, head, rows) {
  const body = rows.map(([first, ...rest]) => h("tr", h("th", { scope: "row" }, first), rest.map((cell) => h("td", cell))));
  const top = head && h("thead", h("tr", head.map((text) => h("th", { scope: "col" }, text))));
  return h("div.scroll", h("table", { "aria-label": label }, top, h("tbody", body)));
}

/** `pairs` are [term, value], and those with no value are left out. */
export function facts(pairs, kind = "facts") {
  const known = pairs.filter(([, value]) => value != null && value !== false);
  return h(`dl.${kind}`, known.map(([term, value]) => h("div", h("dt", term), h("dd", value))));
}
