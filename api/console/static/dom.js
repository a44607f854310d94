// Builds elements. Strings only ever become text nodes and attribute values.

/** @typedef {Node | string | false | null | undefined} Leaf */
/** @typedef {Leaf | Leaf[] | Leaf[][]} Content */
/** @typedef {Record<string, string | number | boolean | undefined | ((event: Event) => unknown)>} Attributes */

/** The letters of the scripts that run from right to left, and the controls that turn text round. */
const TURNED = String.raw`[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc\u{10800}-\u{10fff}\u{1e800}-\u{1efff}\p{Bidi_Control}]`;
/** Such letters, with what lies between them, as far as a Latin letter or a mark that parts two names. */
const TURNED_RUN = new RegExp(String.raw`(${TURNED}(?:[^\p{Script=Latin}",:;]*${TURNED})?)`, "u");
/** These hold one text whole, which has a direction of its own, or can hold no element. */
const WHOLE = "bdi, code, pre, mark, option, textarea, [dir]";

/** Keeps a right-to-left name in a sentence from reordering the numbers, quotes and names beside it. @param {string} text */
function isolated(text) {
  const parts = text.split(TURNED_RUN);
  const span = parts.length > 1 && document.createElement("span");
  if (!span) return text;
  span.append(...parts.map((part, i) => (i % 2 ? Object.assign(document.createElement("bdi"), { textContent: part }) : part)));
  return span;
}

/** @param {Element} parent @param {Content[]} content */
const nodes = (parent, content) =>
  content
    .flat(2)
    .filter((leaf) => leaf !== false && leaf !== null && leaf !== undefined)
    .map((leaf) => (typeof leaf === "string" && parent instanceof HTMLElement && !parent.matches(WHOLE) ? isolated(leaf) : leaf));

/** The listeners of each element, by their attributes' names. Patch swaps them. @type {WeakMap<Element, Attributes>} */
const listeners = new WeakMap();

/** @param {Element} element @param {Event} event */
function dispatch(element, event) {
  const listener = listeners.get(element)?.[`on${event.type}`];
  if (typeof listener === "function") listener(event);
}

/**
 * @template {Element} E
 * @param {E} element
 * @param {Attributes} attributes A function under a name such as onclick is a listener.
 * @param {Content[]} content
 */
function build(element, attributes, content) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") {
      listeners.set(element, attributes);
      element.addEventListener(name.slice("on".length), (event) => dispatch(element, event));
    } else if (value !== false && value !== undefined) element.setAttribute(name, value === true ? "" : String(value));
  }
  element.append(...nodes(element, content));
  return element;
}

/**
 * Makes an HTML element.
 * @template {keyof HTMLElementTagNameMap} K
 * @param {K} tag
 * @param {Attributes} attributes
 * @param {Content[]} content
 */
export const h = (tag, attributes = {}, ...content) => build(document.createElement(tag), attributes, content);

/**
 * Makes an SVG element.
 * @param {keyof SVGElementTagNameMap} tag
 * @param {Attributes} attributes
 * @param {Content[]} content
 */
export const svg = (tag, attributes = {}, ...content) =>
  build(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, content);

/** @param {Element} element @param {Content[]} content */
export const fill = (element, ...content) => element.replaceChildren(...nodes(element, content));

/**
 * Is fill for content that is drawn again and again. It touches only what differs, so that focus,
 * selection and scrolling stay. A kept element takes the new one's listeners, so a button acts on what is shown.
 * @param {Element} element
 * @param {Content[]} content
 */
export const patch = (element, ...content) => patchChildren(element, h("div", {}, ...content));

/** @param {Element} shown @param {Element} wanted */
function patchChildren(shown, wanted) {
  listeners.set(shown, listeners.get(wanted) ?? {});
  const before = [...shown.childNodes];
  const after = [...wanted.childNodes];
  for (const surplus of before.slice(after.length)) surplus.remove();
  for (const [i, next] of after.entries()) {
    const old = before[i];
    if (old instanceof HTMLDetailsElement && next instanceof HTMLDetailsElement) next.open = old.open;
    if (!old) shown.append(next);
    else if (old instanceof Element && next instanceof Element && old.cloneNode().isEqualNode(next.cloneNode())) patchChildren(old, next);
    else if (!old.isEqualNode(next)) old.replaceWith(next);
  }
}
