// Redrawing in place. Nodes that stay in the document keep their focus, scroll and selection.

const FOCUSABLE = "a[href], button, input, select, summary, [tabindex]";
const CLICKABLE = "a[href], button, summary, .leads";

/** Each element's handlers, by event type. A redraw swaps them. */
const handlers = new WeakMap();
/** For a new node that was merged into an old one, that old one. */
const mergedInto = new WeakMap();
/** For a placeholder, the node in the document that it stands for. */
const standsFor = new WeakMap();
/** The redraws that wait for a mouse press to end: at most one for each ancestor of `pressed`. */
const postponed = new Map();
let pressed = null;

function dispatch(event) {
  return handlers.get(this)?.[event.type]?.call(this, event);
}

export function listen(element, type, handler) {
  handlers.set(element, { ...handlers.get(element), [type]: handler });
  element.addEventListener(type, dispatch);
}

/** The node that shows this one: itself, unless a redraw merged it into an older one. */
export function inPage(node) {
  return mergedInto.has(node) ? inPage(mergedInto.get(node)) : node;
}

/** What to put in a new tree for `node`. Taking a node out of the document would blur it. */
export function reference(node) {
  const shown = inPage(node);
  if (!shown.isConnected) return shown;
  const placeholder = new Comment();
  standsFor.set(placeholder, shown);
  return placeholder;
}

export function patch(element, children) {
  const parent = inPage(element);
  postponed.delete(parent);
  if (parent.localName === "main") replaceView(parent, children);
  // A row that moved from under the pointer would lose its click.
  else if (pressed && parent.contains(pressed)) postponed.set(parent, children);
  else patchChildren(parent, children);
}

/** A view holds on to its elements, so it is never merged into the view before it. */
function replaceView(main, children) {
  const place = [...main.querySelectorAll(FOCUSABLE)].indexOf(document.activeElement);
  main.replaceChildren(...children.map(resolved));
  if (place >= 0) main.querySelectorAll(FOCUSABLE)[place]?.focus({ preventScroll: true });
}

/** The node, with each placeholder in it swapped for what it stands for. */
function resolved(node) {
  if (standsFor.has(node)) return standsFor.get(node);
  const comments = document.createNodeIterator(node, NodeFilter.SHOW_COMMENT);
  for (let found; (found = comments.nextNode()); ) {
    if (standsFor.has(found)) found.replaceWith(standsFor.get(found));
  }
  return node;
}

/** Only nodes with the same identity are merged. A row without a key is known by its first link. */
function identity(node) {
  if (!(node instanceof Element)) return node.nodeName;
  const link = node.matches("li, tr") ? node.querySelector("a") : node;
  // A window's start moves with the clock, and the link is still the same one.
  const address = link?.getAttribute("href")?.replace(/[?&]since=[^&]*/, "");
  return JSON.stringify([node.nodeName, node.getAttribute("class"), node.dataset.key ?? address]);
}

/** Tells cards apart, so that one which appears does not take the place of the next. */
const titled = (node) => identity(node) + (node.querySelector?.("h2, h3, summary")?.textContent ?? "");

function patchChildren(parent, children) {
  const partners = children.map((child) => standsFor.get(child));
  for (const describe of [titled, identity]) {
    const taken = new Set(partners);
    const free = Map.groupBy(
      [...parent.childNodes].filter((old) => !taken.has(old)),
      describe,
    );
    children.forEach((child, i) => (partners[i] ??= free.get(describe(child))?.shift()));
  }
  const wanted = children.map((child, i) =>
    partners[i] && !standsFor.has(child) ? merge(partners[i], child) : resolved(child),
  );
  arrange(parent, wanted);
}

function merge(old, fresh) {
  if (old instanceof Element) {
    // Whether a <details> is open is the reader's choice.
    const ours = (name) => !(name === "open" && old.localName === "details");
    for (const name of old.getAttributeNames().filter(ours)) {
      if (!fresh.hasAttribute(name)) old.removeAttribute(name);
    }
    for (const { name, value } of fresh.attributes) {
      if (ours(name) && old.getAttribute(name) !== value) old.setAttribute(name, value);
    }
    handlers.delete(old);
    for (const entry of Object.entries(handlers.get(fresh) ?? {})) listen(old, ...entry);
    mergedInto.set(fresh, old);
    patchChildren(old, [...fresh.childNodes]);
  } else if (old.data !== fresh.data) old.data = fresh.data;
  return old;
}

/** Put the children in order. The one that holds the focus or the selection is never moved. */
function arrange(parent, wanted) {
  const kept = new Set(wanted);
  for (const old of [...parent.childNodes]) if (!kept.has(old)) old.remove();
  let next = parent.firstChild,
    fixed;
  for (const node of wanted) {
    if (node !== next && node.parentNode === parent) fixed ??= inUse(parent);
    if (node === next || node === fixed) next = node.nextSibling;
    else parent.insertBefore(node, next);
  }
}

function inUse(parent) {
  const holding = (node) => [...parent.childNodes].find((child) => child.contains(node));
  return holding(document.activeElement) ?? holding(getSelection().anchorNode);
}

function release() {
  pressed = null;
  // The click follows the release, in the same task.
  setTimeout(() => [...postponed].forEach((redraw) => patch(...redraw)));
}

addEventListener("pointerdown", ({ button, target }) => {
  pressed = button === 0 ? target.closest?.(CLICKABLE) : null;
});
for (const type of ["pointerup", "pointercancel", "contextmenu", "blur"]) {
  addEventListener(type, release);
}
