// Building elements. Every string becomes a text node, so nothing here can parse markup.

import { listen, patch, reference } from "./patch.js";

export { inPage } from "./patch.js";

// Controls, and the characters that reorder text. Joiners stay: emoji and Persian need them.
const UNSEEN =
  /[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u061c\u200b\u200e\u200f\u2028-\u202e\u2066-\u2069\u{e0000}-\u{e007f}]/gu;

export function visible(text) {
  const code = (found) => found.codePointAt(0).toString(16).toUpperCase().padStart(4, "0");
  return String(text).replace(UNSEEN, (found) => `⟨U+${code(found)}⟩`);
}

function nodes(children) {
  return children
    .flat(Infinity)
    .filter((child) => child != null && child !== false && child !== "")
    .map((child) => (child instanceof Node ? reference(child) : new Text(visible(child))));
}

function build(element, classes, children) {
  const given = children[0]?.constructor === Object ? children.shift() : {};
  if (classes.length) element.setAttribute("class", classes.join(" "));
  for (const [name, value] of Object.entries(given)) {
    if (name.startsWith("on")) listen(element, name.slice(2), value);
    else if (value != null && value !== false)
      element.setAttribute(name, value === true ? "" : value);
  }
  element.append(...nodes(children));
  return element;
}

/** el("a.big", {href}, "text", child): the attributes are optional. */
export function el(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  return build(document.createElement(tag), classes, children);
}

export function svg(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  return build(document.createElementNS("http://www.w3.org/2000/svg", tag), classes, children);
}

/**
 * Make an element's children look like these, keeping the nodes that are already there.
 *
 * Give a row or a link a `data-key` if its place can change. A new element may only lend its
 * looks and handlers to an old one: `fill` follows that by itself, and other code that changes
 * the element later must ask for `inPage(element)`.
 */
export function fill(parent, ...children) {
  patch(parent, nodes(children));
}

export function card(title, ...children) {
  return el("section.card", el("h2", title), children);
}

export function empty(text) {
  return el("p.empty", text);
}

/**
 * A heading that starts with "#" marks a column of numbers. `keys` has one identity for each row.
 * `sorted` is the heading by which the rows descend.
 */
export function table(headings, rows, { keys = [], sorted } = {}) {
  const kind = (column) => (headings[column].startsWith("#") ? ".number" : "");
  const names = headings.map((text) => text.replace("#", ""));
  const head = names.map((name, i) =>
    el(`th${kind(i)}`, { scope: "col", "aria-sort": name === sorted && "descending" }, name),
  );
  const body = rows.map((cells, row) =>
    el(
      "tr",
      { "data-key": keys[row] },
      cells.map((cell, i) => el(`td${kind(i)}`, { "data-label": names[i] }, cell)),
    ),
  );
  return el("div.scrolls", el("table", el("thead", el("tr", head)), el("tbody", body)));
}

/** Pairs of a name and a value. Those without a value are left out. */
export function facts(pairs) {
  const known = pairs.filter(([, value]) => value != null && value !== false && value !== "");
  return el(
    "dl.facts",
    known.map(([name, value]) => [el("dt", name), el("dd", value)]),
  );
}

export function badge(kind, text = kind) {
  return el("span.badge", { "data-kind": kind }, text);
}
