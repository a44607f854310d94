// What surrounds every page: the sections, the workspace, the theme and signing out.

/** @import {Permission} from "./types.js" */
import { address, go } from "./address.js";
import { silence } from "./contact.js";
import { h, svg } from "./dom.js";
import { choice } from "./parts/forms.js";
import { own } from "./parts/layout.js";
import { outcome } from "./parts/outcome.js";
import { can, end, session } from "./session.js";

/**
 * @typedef {object} Section
 * @property {string} path
 * @property {string} name
 * @property {Permission[]} needs Any one of them will do.
 * @property {boolean} [unfiltered] Whether it shows what a reader may not see.
 * @property {string} icon
 */

/** @type {Section[]} */
const SECTIONS = [
  { path: "pipeline", name: "Pipeline", needs: ["read"], icon: "M2 12h4l3-8 6 16 3-8h4" },
  { path: "rebuilds", name: "Rebuilds", needs: ["rebuilds:view"], icon: "M20 12a8 8 0 1 1-3-6.2L20 8M20 3v5h-5" },
  { path: "search", name: "Search", needs: ["query", "read"], icon: "M18 11a7 7 0 1 1-14 0 7 7 0 0 1 14 0M16 16l5 5" },
  { path: "people", name: "People", needs: ["query"], unfiltered: true, icon: "M16 8a4 4 0 1 1-8 0 4 4 0 0 1 8 0M4 21c1-8 15-8 16 0" },
  { path: "access", name: "Access", needs: ["query"], unfiltered: true, icon: "M5 11h14v10H5zM8 11V7a4 4 0 0 1 8 0v4" },
  { path: "erasures", name: "Erasures", needs: ["admin"], icon: "M4 7h16M9 7V4h6v3M6 7l1 14h10l1-14" },
  { path: "mirrors", name: "Mirrors", needs: ["admin"], icon: "M12 3v18M8 7 3 17h5zM16 7l5 10h-5z" },
  { path: "audit", name: "Audit log", needs: ["admin"], icon: "M5 3h14v18H5zM9 8h6M9 12h6M9 16h3" },
];

/** @param {Section} section */
const opens = ({ needs, unfiltered }) => needs.some(can) && !(unfiltered && session.token?.reader);

/** @param {string} path The start of a page's address. */
const sectionOf = (path) => SECTIONS.find((section) => section.path === (path === "taps" ? "pipeline" : path));

/** The first section that the token opens. */
export const homeSection = () => SECTIONS.find(opens)?.path ?? "none";

/** Says what the token lacks for a page, if anything. An address that was passed on can name any page. @param {string} path */
export function refusalOf(path) {
  const section = sectionOf(path);
  if (!section || opens(section)) return "";
  const needs = section.needs.map((permission) => `\`${permission}\``).join(" or ");
  return `This page needs a token with ${needs}${section.unfiltered ? " that is bound to no reader" : ""}.`;
}

/** @param {string} path */
export function markSection(path) {
  const current = address([sectionOf(path)?.path ?? path]);
  for (const link of document.querySelectorAll(".sections a")) link.ariaCurrent = link.getAttribute("href") === current ? "page" : null;
}

/** @param {string} theme system, light or dark */
export function applyTheme(theme = localStorage.getItem("theme") ?? "system") {
  localStorage.setItem("theme", theme);
  document.documentElement.dataset.theme = theme;
}

export const brand = () => h("div", { class: "brand" }, h("img", { src: "logo.svg", alt: "" }), "taplake");

/** @param {string} workspace */
const switchTo = (workspace) => go(address([homeSection()], { workspace }));

/** It has the present workspace even once that is dropped, or another would seem to be chosen. */
function workspaceChoice() {
  const names = new Set([...(session.token?.workspaces ?? []), session.workspace]);
  return choice("Workspace", [...names], session.workspace, switchTo);
}

addEventListener("workspaces", () => document.querySelector(".settings label")?.replaceWith(workspaceChoice()));

function signOut() {
  end();
  go("#/"); // the next token may not open this page or workspace
}

function settings() {
  const themes = ["system", "light", "dark"];
  return h(
    "div",
    { class: "settings" },
    workspaceChoice(),
    choice("Theme", themes, document.documentElement.dataset.theme ?? "", applyTheme),
    h("button", { type: "button", onclick: signOut }, "Sign out"),
    h(
      "small",
      { title: `taplake ${session.token?.version}` },
      "Signed in as ",
      own(session.token?.reader || session.token?.name || "a token"),
    ),
  );
}

/** @param {HTMLElement} main */
export function shell(main) {
  const links = SECTIONS.filter(opens).map(({ path, name, icon }) =>
    h("a", { href: address([path]) }, svg("svg", { viewBox: "0 0 24 24", "aria-hidden": "true" }, svg("path", { d: icon })), name),
  );
  const skip = h("button", { type: "button", class: "skip", onclick: () => main.focus() }, "Skip to the page");
  const sections = h("nav", { class: "sections", "aria-label": "Sections" }, links);
  const page = h("div", { class: "page" }, silence, outcome, main);
  return h("div", { class: "shell" }, h("header", { class: "side" }, skip, brand(), sections, settings()), page);
}
