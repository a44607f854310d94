// Where the console shows a table. Its name does not tell its tap, so the catalog is asked.

import { tapAddress } from "../address.js";
import * as api from "../api.js";
import { can } from "../session.js";

/** Has no address for a table that the token may not see. @typedef {(label: string, field?: string) => string | undefined} Places */

/** @param {string[]} connections @returns {Promise<Places>} It takes a table as connection.table. */
export async function placesIn(connections) {
  const lists = [...new Set(can("read") ? connections : [])].map(async (connection) =>
    (await api.catalogTables(connection)).map(({ tableName, tap }) => ({ connection, table: tableName, tap })),
  );
  const tables = new Map((await Promise.all(lists)).flat().map((found) => [`${found.connection}.${found.table}`, found]));
  return (label, field) => {
    const { connection, table, tap } = tables.get(label) ?? {};
    return connection && tap ? tapAddress({ connection, tap }, "tables", { table, field }) : undefined;
  };
}
