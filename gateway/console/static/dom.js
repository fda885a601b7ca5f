// Building elements. Every string becomes a text node, so nothing here can parse markup.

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
    .map((child) => (child instanceof Node ? child : visible(child)));
}

function build(element, classes, children) {
  const given = children[0]?.constructor === Object ? children.shift() : {};
  if (classes.length) element.setAttribute("class", classes.join(" "));
  for (const [name, value] of Object.entries(given)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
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

const FOCUSABLE = "a[href], button, input, select, summary, [tabindex]";

/** Replace an element's children, keeping the keyboard's place and the tables' scrolling. */
export function fill(parent, ...children) {
  const place = [...parent.querySelectorAll(FOCUSABLE)].indexOf(document.activeElement);
  const scrolled = [...parent.querySelectorAll(".scrolls")].map((box) => [
    box.scrollLeft,
    box.scrollTop,
  ]);
  parent.replaceChildren(...nodes(children));
  parent
    .querySelectorAll(".scrolls")
    .forEach((box, i) => scrolled[i] && box.scrollTo(...scrolled[i]));
  if (place >= 0) parent.querySelectorAll(FOCUSABLE)[place]?.focus({ preventScroll: true });
}

export function card(title, ...children) {
  return el("section.card", el("h2", title), children);
}

export function empty(text) {
  return el("p.empty", text);
}

/** A heading that starts with "#" marks a column of numbers. */
export function table(headings, rows) {
  const kind = (column) => (headings[column].startsWith("#") ? ".number" : "");
  const head = headings.map((text, i) =>
    el(`th${kind(i)}`, { scope: "col" }, text.replace("#", "")),
  );
  const body = rows.map((cells) =>
    el(
      "tr",
      cells.map((cell, i) => el(`td${kind(i)}`, cell)),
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
