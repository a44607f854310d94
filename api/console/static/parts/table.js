// Tables of items.

/** @import {Content} from "../dom.js" */
import { h } from "../dom.js";
import { count } from "../format.js";
import { link, quiet, wide } from "./layout.js";

/** @template T @typedef {{name: string, cell: (item: T) => Content, class?: string}} TableColumn */

/** A column of counts. @template T @param {string} name @param {(item: T) => number} value @returns {TableColumn<T>} */
export const numbers = (name, value) => ({ name, class: "number", cell: (item) => (value(item) ? count(value(item)) : quiet("0")) });

/**
 * @template T
 * @param {string} label
 * @param {T[]} items
 * @param {(TableColumn<NoInfer<T>> | TableColumn<NoInfer<T>>[] | false)[]} wanted
 * @param {(item: T) => string} [rowClass]
 */
export function table(label, items, wanted, rowClass) {
  const columns = wanted.flatMap((column) => column || []);
  const heads = columns.map((column) => h("th", { scope: "col", class: column.class }, column.name));
  const rows = items.map((item) => {
    const cells = columns.map((column) => h("td", { class: column.class, "data-label": column.name }, column.cell(item)));
    return h("tr", { class: rowClass?.(item) }, cells);
  });
  return wide(label, h("table", {}, h("thead", {}, h("tr", {}, heads)), h("tbody", {}, rows)));
}

/** On a phone, each row of this table becomes a few lines of labelled values, so that none is out of sight. @type {typeof table} */
export const reflowingTable = (...parts) => h("div", { class: "reflowing" }, table(...parts));

/**
 * Leads through the pages of a list.
 * @param {string} cursor That of the page on show.
 * @param {string | null} next
 * @param {(cursor: string) => string} addressOf
 */
export const pager = (cursor, next, addressOf) =>
  Boolean(cursor || next) &&
  h(
    "nav",
    { class: "row pager", "aria-label": "Pages" },
    cursor && link(addressOf(""), "First page"),
    next && link(addressOf(next), "Next page"),
  );
