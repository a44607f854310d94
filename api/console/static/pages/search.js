// Search of rows, or of the catalog.

/** @import {Visit} from "../address.js" */
/** @import {Hit} from "../types.js" */
import { address, tapAddress, tapOf } from "../address.js";
import * as api from "../api.js";
import { h } from "../dom.js";
import { counted } from "../format.js";
import { field, question } from "../parts/forms.js";
import { code, header, link, tabs } from "../parts/layout.js";
import { empty, failed, notice, prose } from "../parts/states.js";
import { can, canSeeAll, session } from "../session.js";

const MOST_HITS = 50;

/** @typedef {{q: string, as: string, catalog: boolean}} Asked */

/** Marks the words that were searched for. @param {string} snippet @param {string} text */
function marked(snippet, text) {
  const sought = text.match(/[\p{L}\p{N}]+/gu)?.sort((a, b) => b.length - a.length);
  return sought ? snippet.split(new RegExp(`(${sought.join("|")})`, "iu")).map((part, i) => (i % 2 ? h("mark", {}, part) : part)) : snippet;
}

/** @param {Hit} hit @param {Asked} asked */
function entry({ table, key, snippet }, { q, as, catalog }) {
  const name = can("read") && !catalog ? link(tapAddress(tapOf(table)), table) : h("b", {}, table);
  const why =
    !catalog && canSeeAll() && link(address(["access"], { reader: as, tap: table, key }), as ? "Why they can open it" : "Check access");
  return h("li", {}, h("div", { class: "row spread" }, h("span", {}, name, " ", key && code(key)), why), h("p", {}, marked(snippet, q)));
}

/** @param {Asked} asked */
async function results(asked) {
  const { q, as, catalog } = asked;
  if (!q.trim()) return empty(catalog ? "Find a table or a column" : "Find a row by its words", "Put a phrase between double quotes.");
  const { items, pending } = await api.search(q, as, catalog, MOST_HITS);
  return [pending && notice("warn", `Left out while their index is built: ${pending.join(", ")}`), hitList(items, asked)];
}

/** @param {Hit[]} items @param {Asked} asked */
function hitList(items, asked) {
  const { as, catalog } = asked;
  const scope = catalog ? "Names, titles, descriptions and purposes are searched." : "Only fields with `x-transformEmbed` are searched.";
  if (!items.length) return empty("Nothing matches", prose(scope), !catalog && as && ` Rows that ${as} cannot open are left out.`);
  const title = items.length < MOST_HITS ? counted(items.length, "hit") : `The best ${MOST_HITS} hits`;
  const hits = items.map((hit) => entry(hit, asked));
  return h("section", { class: "card" }, h("h2", {}, title), h("ol", { class: "hits" }, hits));
}

/** @param {Visit} visit */
export async function searchPage(visit) {
  const bound = session.token?.reader;
  const asked = { q: visit.param("q"), as: bound || visit.param("as"), catalog: visit.param("catalog") !== "" };
  const scopes = [false, true].map((catalog) => ({
    name: catalog ? "Tables and columns" : "Rows",
    href: address(["search"], { ...asked, catalog }),
    current: catalog === asked.catalog,
  }));
  const fields = [
    field("Words", { name: "q", type: "search", value: asked.q, required: true, "data-start": true }),
    !asked.catalog &&
      field("As reader (optional)", { name: "as", value: asked.as, placeholder: "name@example.com", readonly: Boolean(bound) }),
    asked.catalog && h("input", { type: "hidden", name: "catalog", value: "true" }),
  ];
  return [
    header("Search"),
    tabs("What to search", scopes),
    question("search", "Search", fields),
    h("div", { class: "stack" }, await results(asked).catch(failed)),
  ];
}
