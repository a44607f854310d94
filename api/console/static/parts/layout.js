// The pieces that pages are laid out with.

/** @import {Content, Leaf} from "../dom.js" */
import { h } from "../dom.js";
import { words } from "../format.js";

/** @param {string} title @param {Content} [about] @param {Content} [aside] */
export const header = (title, about, aside) =>
  h(
    "div",
    { class: "heading" },
    h("div", {}, h("h1", { tabindex: -1 }, own(title)), about && h("p", {}, about)),
    aside && h("div", { class: "row" }, aside),
  );

/** @param {string} title @param {Content} about @param {Content[]} content */
export const card = (title, about, ...content) =>
  h("section", { class: "card" }, h("div", { class: "card-head" }, h("h2", {}, title), about && h("p", {}, about)), ...content);

/** @param {string} text */
export const code = (text) => h("code", {}, text);

/** Sets apart text that we did not write, so that its direction cannot reorder the words around it. @param {Content[]} content */
export const own = (...content) => h("bdi", {}, ...content);

/** @param {Leaf[][]} items */
export const bullets = (items) => h("ul", { class: "bullets" }, ...items.map((item) => h("li", {}, item)));

/** @param {string} href @param {Content[]} content */
export const link = (href, ...content) => h("a", { href }, ...content);

/** @param {Content[]} content */
export const quiet = (...content) => h("span", { class: "quiet" }, ...content);

/** @param {string} text @param {string} [tone] good, warn, bad or info */
export const badge = (text, tone = "") => h("span", { class: `badge ${tone}` }, text);

const TONES = {
  good: ["running", "done", "SWAPPED", "CLEANED", "UNDONE", "gone", "current"],
  info: ["open", "APPROVED", "BUILDING", "READY", "UNDOING", "REVERTING", "queued", "removing", "purging", "behind"],
  warn: ["held", "short", "PENDING_APPROVAL", "HALTED", "WAITING"],
  bad: ["stopped", "FAILED", "failed", "failing"],
};

/** Shows the state of a tap, a load, a rebuild or the like. @param {string} state */
export const stateBadge = (state) => badge(words(state), Object.entries(TONES).find(([, states]) => states.includes(state))?.[0]);

/** @param {Record<string, Leaf>} named */
export const facts = (named) =>
  h(
    "dl",
    { class: "facts" },
    Object.entries(named).map(([name, value]) => value && h("div", {}, h("dt", {}, name), h("dd", {}, value))),
  );

/** Links to the views of one page. @param {string} label @param {{name: Content, href: string, current: boolean}[]} views */
export const tabs = (label, views) =>
  h(
    "nav",
    { class: "tabs", "aria-label": label },
    views.map(({ name, href, current }) => h("a", { href, "aria-current": current && "page" }, name)),
  );

/** Holds what may be wider than the window, so that the keyboard can scroll it. @param {string} label @param {Content} content */
export const wide = (label, content) => h("div", { class: "wide", role: "group", "aria-label": label, tabindex: 0 }, content);
