// What a plan says of a column.

/** @import {Column, Table} from "../types.js" */

/** Spells a type in full, as in list<struct<name: string>>. @param {Column} column @returns {string} */
export function typeOf(column) {
  if (column.element) return `list<${typeOf(column.element)}>`;
  if (column.fields) return `struct<${column.fields.map((field) => `${field.name}: ${typeOf(field)}`).join(", ")}>`;
  return column.type;
}

/** Whether taplake adds the column to every table. @param {Column} column */
export const isAdded = (column) => column.name.startsWith("_parable_");

/** @param {Table} table @param {Column} column */
export function rolesOf(table, { name }) {
  return [
    table.mergeKey.includes(name) && "key",
    table.ordering === name && "ordering",
    table.partitionedBy === name && "partition",
    ...table.foreignKeys.map((key) => key.column === name && `→ ${key.table}.${key.references}`),
  ].filter((role) => role !== false);
}
