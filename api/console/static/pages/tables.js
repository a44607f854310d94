// A tap's tables: what they hold, their keys, and how to join them.

/** @import {Visit} from "../address.js" */
/** @import {Column, DescribedTable, Docs, Field, Join, Table, TapStatus} from "../types.js" */
import * as api from "../api.js";
import { h } from "../dom.js";
import { counted } from "../format.js";
import { isAdded, rolesOf, typeOf } from "../parts/columns.js";
import { diagram } from "../parts/diagram.js";
import { badge, card, code, quiet } from "../parts/layout.js";
import { placesIn } from "../parts/places.js";
import { table } from "../parts/table.js";

/** A column, a field inside one, or with no column a flattened object. @typedef {{field: Field, column?: Column}} Line */

/** @param {Docs} docs */
const saysSomething = ({ title, description, purpose }) => Boolean(title || description || purpose);

/** @param {Docs} docs */
const docsOf = (docs) =>
  saysSomething(docs) &&
  h(
    "div",
    { class: "docs" },
    [docs.title, docs.description, docs.purpose].map((text, i) => text && h("p", { dir: "auto", class: i === 0 && "title" }, text)),
  );

/** @param {Column} column @returns {Column[]} */
const fieldsIn = (column) => (column.element ? fieldsIn(column.element) : (column.fields ?? []));

/**
 * A struct's type names all its fields, so only those that are described or sought get a line.
 * @param {Table} planned
 * @param {Field[]} fields They lack the followed columns.
 * @param {string} sought
 */
function linesOf(planned, fields, sought) {
  const byKey = new Map(fields.map((field) => [field.key, field]));
  const objects = Map.groupBy(fields, (field) => field.columns?.[0]);
  /** @param {Column} column @param {string} prefix @returns {Line[]} */
  const within = (column, prefix) => {
    const key = prefix + column.name;
    const field = byKey.get(key) ?? { key };
    const inner = fieldsIn(column).flatMap((child) => within(child, `${key}.`));
    return !prefix || saysSomething(field) || key === sought ? [{ field, column }, ...inner] : inner;
  };
  return planned.columns.flatMap((column) => [...(objects.get(column.name) ?? []).map((field) => ({ field })), ...within(column, "")]);
}

/** @param {Line} line */
function typeCell({ field, column }) {
  if (!column) return quiet(`an object, flattened into ${counted(field.columns?.length ?? 0, "column")}`);
  return isAdded(column) ? column.type : typeOf(column);
}

/** @param {Table} planned @param {Line[]} lines @param {Line | undefined} sought */
const columnTable = (planned, lines, sought) =>
  table(
    `Columns of ${planned.name}`,
    lines,
    [
      {
        name: "Column",
        class: "described",
        cell: (line) =>
          h("div", { tabindex: line === sought && -1, "data-start": line === sought }, code(line.field.key), docsOf(line.field)),
      },
      { name: "Type", class: "words", cell: typeCell },
      { name: "From", class: "words", cell: ({ column }) => column && (column.source ? code(column.source) : quiet("added by taplake")) },
      {
        name: "Role",
        cell: ({ field, column }) => column?.name === field.key && rolesOf(planned, column).map((role) => badge(role, "info")),
      },
    ],
    (line) => `${line.column ? "" : "object"} ${line === sought ? "sought" : ""}`,
  );

/** @param {Join} join @param {boolean} byTime Whether it is that of an event tap's child table. */
const joinLine = ({ table, matches, from }, byTime) =>
  h(
    "li",
    {},
    h(
      "p",
      {},
      "Join to ",
      code(table),
      matches === "one" ? ", where a row finds one at most." : ", where a row may find several.",
      byTime && [" Events may share a key, so the join needs ", code("_parable_loaded_at"), " too."],
    ),
    h("pre", { tabindex: 0 }, `SELECT * FROM ${from}`),
  );

/** @param {string} connection @param {Table} planned @param {DescribedTable | undefined} described @param {Visit} visit */
function tableCard(connection, planned, described, visit) {
  const { fields = [], joins = [], toMain = [], history = false } = described ?? {};
  const named = visit.param("table") === planned.name;
  const key = named ? visit.param("field") : "";
  const lines = linesOf(planned, fields, key);
  const sought = lines.find((line) => line.field.key === key);
  const parent = !history && toMain[0]?.table;
  const section = card(
    planned.name,
    [code(`providers.${connection}.${planned.name}`), parent && `, a row for each element of an array in ${parent}`],
    docsOf(described ?? {}),
    joins.length > 0 && h("ul", { class: "joins" }, ...joins.map((join, i) => joinLine(join, i === 0 && toMain.length > 1))),
    columnTable(planned, lines, sought),
  );
  const title = section.querySelector("h2");
  if (named && !sought && title) {
    title.tabIndex = -1;
    title.dataset.start = "";
  }
  return section;
}

/** @param {TapStatus} tap @param {Visit} visit */
export async function tablesView(tap, visit) {
  const { connection } = tap;
  const [plan, { tables }, places] = await Promise.all([api.plan(tap), api.describeTables(tap), placesIn([connection])]);
  const described = new Map(tables.map((found) => [found.name, found]));
  const [main, ...others] = plan.tables;
  const children = others.map((planned) => ({ table: planned, toMain: described.get(planned.name)?.toMain ?? [] }));
  const about = ["Data kind ", code(plan.dataKind), ", deletion ", code(plan.deletionSemantics)];
  const addressOf = (/** @type {string} */ name) => places(`${connection}.${name}`);
  return (
    main && [
      card("Relations", about, diagram(main, children, addressOf)),
      ...plan.tables.map((planned) => tableCard(connection, planned, described.get(planned.name), visit)),
    ]
  );
}
