// Search of rows, by words or by a question, or of the catalog.

/** @import {Visit} from "../address.js" */
/** @import {Content} from "../dom.js" */
/** @import {Places} from "../parts/places.js" */
/** @import {Hit} from "../types.js" */
import { address, tapOf } from "../address.js";
import * as api from "../api.js";
import { fill, h } from "../dom.js";
import { count, counted } from "../format.js";
import { Failure } from "../http.js";
import { field, question } from "../parts/forms.js";
import { code, header, link, own, tabs } from "../parts/layout.js";
import { marker } from "../parts/marks.js";
import { placesIn } from "../parts/places.js";
import { readerField, readerFor } from "../parts/reader.js";
import { empty, failed, notice, prose } from "../parts/states.js";
import { pager } from "../parts/table.js";
import { can, canSeeAll } from "../session.js";

const HITS_A_PAGE = 25;

/** Its members are the parameters of the page's address. @typedef {{q: string, as: string, ask: boolean, catalog: boolean}} Asked */

const EMBEDS = "Only fields with `x-transformEmbed` are searched.";
const PHRASES = "A hit has every word. Put a phrase between double quotes.";

const BY_WORDS = { name: "Rows by words", ask: false, catalog: false, start: "Find a row by its words", how: PHRASES, scope: EMBEDS };
const WAYS = [
  BY_WORDS,
  {
    name: "Rows by a question",
    ask: true,
    catalog: false,
    start: "Ask in your own words",
    how: "A hit needs only some of them, in any of their forms.",
    scope: EMBEDS,
  },
  {
    name: "Tables and columns",
    ask: false,
    catalog: true,
    start: "Find a table or a column",
    how: PHRASES,
    scope: "Names, titles, descriptions and purposes are searched.",
  },
];

/** @param {Asked} asked */
const wayOf = ({ ask, catalog }) => WAYS.find((way) => way.ask === ask && way.catalog === catalog) ?? BY_WORDS;

/** @param {{catalog: boolean}} way */
const mayUse = ({ catalog }) => can(catalog ? "read" : "query");

/** @param {Hit} hit @param {Asked} asked @param {Places} places @param {Content} snippet */
function entry({ table, key }, { as, catalog }, places, snippet) {
  const place = places(table, catalog ? key : "");
  const name = catalog ? [own(table), " ", key && code(key)] : [own(table)];
  const subject = h("span", {}, place ? link(place, name) : h("b", {}, name), !catalog && [" ", code(key)]);
  const why =
    !catalog && canSeeAll() && link(address(["access"], { reader: as, tap: table, key }), as ? "Why they can open it" : "Who can open it");
  return h("li", {}, h("div", { class: "row spread" }, subject, why), h("p", { dir: "auto" }, snippet));
}

/** @param {Asked} asked @param {string} cursor @param {number} before How many hits the pages before this one had. */
async function results(asked, cursor, before) {
  const { q, as, ask, catalog } = asked;
  const way = wayOf(asked);
  if (!q.trim()) return empty(way.start, way.how);
  const found = await (catalog ? api.searchCatalog(q, HITS_A_PAGE, cursor) : api.searchRows(asked, HITS_A_PAGE, cursor));
  const { items, nextCursor, pending, notices = [] } = found;
  const places = await placesIn(items.map((hit) => tapOf(hit.table).connection));
  const mark = marker(q, ask);
  const last = before + items.length;
  const filtered = !catalog && as && ["Rows that ", own(as), " cannot open are left out."];
  const title = cursor || nextCursor ? `Hits ${count(before + 1)} to ${count(last)}` : counted(items.length, "hit");
  const list = h(
    "section",
    { class: "card" },
    h("div", { class: "card-head" }, h("h2", { tabindex: -1, "data-start": Boolean(cursor) }, title), filtered && h("p", {}, filtered)),
    h(
      "ol",
      { class: "hits" },
      items.map((hit) => entry(hit, asked, places, mark(hit.snippet))),
    ),
  );
  return [
    pending && notice("warn", `Left out while their index is built: ${pending.join(", ")}`),
    ...notices.map((text) => notice("info", prose(text))),
    items.length ? list : empty(cursor ? "No more hits" : "Nothing matches", prose(way.scope), " ", filtered),
    pager(cursor, nextCursor, (cursor) => address(["search"], { ...asked, cursor, before: cursor && last })),
  ];
}

/** @param {Asked} asked */
const wayTabs = (asked) =>
  tabs(
    "What to search",
    WAYS.filter(mayUse).map((way) => ({
      name: way.name,
      href: address(["search"], { ...asked, ask: way.ask, catalog: way.catalog }),
      current: way === wayOf(asked),
    })),
  );

/** @param {string} name @param {string | boolean} value */
const kept = (name, value) => Boolean(value) && h("input", { type: "hidden", name, value: String(value) });

/** @param {Visit} visit */
export async function searchPage(visit) {
  const [q, cursor] = [visit.param("q"), visit.param("cursor")];
  const wanted = visit.param("catalog") === "true";
  const catalog = mayUse({ catalog: wanted }) ? wanted : !wanted;
  const asked = { q, as: readerFor(visit.param("as"), !catalog && q !== ""), ask: !catalog && visit.param("ask") === "true", catalog };
  const form = question(
    "search",
    "Search",
    field(asked.ask ? "Question" : "Words", { name: "q", type: "search", value: q, required: true, "data-start": !cursor }),
    catalog ? kept("as", asked.as) : readerField("As reader", "as", asked.as),
    kept("ask", asked.ask),
    kept("catalog", catalog),
  );
  const ways = h("div", {}, wayTabs(asked));
  form.addEventListener("input", () => {
    const typed = new FormData(form); // so that another tab takes what is typed, and not only what was sent
    fill(ways, wayTabs({ ...asked, q: String(typed.get("q")), as: String(typed.get("as") ?? "") }));
  });
  const answer =
    q && catalog !== wanted
      ? failed(new Failure(403, wanted ? "A search of tables and columns needs `read`." : "A search of rows needs `query`."))
      : await results(asked, cursor, Number.parseInt(visit.param("before"), 10) || 0).catch(failed);
  return [header("Search"), ways, form, h("div", { class: "stack" }, answer)];
}
