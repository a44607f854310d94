// A tap's tables, keys and relations.

/** @import {Table, TapStatus} from "../types.js" */
import * as api from "../api.js";
import { isAdded, rolesOf, typeOf } from "../parts/columns.js";
import { diagram } from "../parts/diagram.js";
import { badge, card, code, quiet } from "../parts/layout.js";
import { table } from "../parts/table.js";

/** @param {string} connection @param {Table} planned @param {Table} [parent] */
const columnList = (connection, planned, parent) =>
  card(
    planned.name,
    [code(`providers.${connection}.${planned.name}`), parent && `, a row for each element of an array in ${parent.name}`],
    table(`Columns of ${planned.name}`, planned.columns, [
      { name: "Column", class: "subject", cell: (column) => code(column.name) },
      { name: "Type", class: "subject", cell: (column) => (isAdded(column) ? column.type : typeOf(column)) },
      { name: "From", class: "subject", cell: (column) => (column.source ? code(column.source) : quiet("added by taplake")) },
      { name: "Role", cell: (column) => rolesOf(planned, column).map((role) => badge(role, "info")) },
    ]),
  );

/** @param {TapStatus} tap */
export async function tablesView(tap) {
  const { dataKind, deletionSemantics, tables } = await api.plan(tap);
  const [main, ...children] = tables;
  const about = ["Data kind ", code(dataKind), ", deletion ", code(deletionSemantics)];
  return (
    main && [
      card("Relations", about, diagram(tap.connection, main, children)),
      columnList(tap.connection, main),
      ...children.map((child) => columnList(tap.connection, child, main)),
    ]
  );
}
