// The checks that a tap's current rows fail, and the fields that its schema lacks.

/** @import {Quality, TapStatus} from "../types.js" */
import { tapAddress } from "../address.js";
import * as api from "../api.js";
import { counted, share, words } from "../format.js";
import { bar } from "../parts/charts.js";
import { card, code, link, quiet } from "../parts/layout.js";
import { empty } from "../parts/states.js";
import { numbers, table } from "../parts/table.js";
import { canSeeAll } from "../session.js";

/** @param {string} name */
export const describeCheck = (name) =>
  name.startsWith("nulled:") ? ["Nulled, for breaking ", code(name.slice("nulled:".length))] : [words(name)];

/** The rows are not filtered for a reader, so only a token that sees all is led to them. @param {TapStatus} tap @param {Quality} check */
function failingRows(tap, { tableName, columnName, checkName, failingRows }) {
  const rows = counted(failingRows, "row");
  return canSeeAll() ? link(tapAddress(tap, "failing", { table: tableName, column: columnName ?? "", check: checkName }), rows) : rows;
}

/** @param {TapStatus} tap @param {Quality[]} checks @param {Map<string, number>} rowCounts */
function failures(tap, checks, rowCounts) {
  const failing = checks.filter((check) => check.failingRows > 0).sort((a, b) => b.failingRows - a.failingRows);
  const all = (/** @type {Quality} */ check) => rowCounts.get(check.tableName) ?? 0;
  if (!failing.length)
    return empty("No row fails a check", "Nulled values, odd times, repeated business keys and dangling references would show here.");
  return table("Failing checks", failing, [
    { name: "Column", class: "subject", cell: (check) => [quiet(check.tableName, " "), check.columnName && code(check.columnName)] },
    { name: "Check", class: "subject", cell: (check) => describeCheck(check.checkName) },
    { name: "Failing", class: "number", cell: (check) => failingRows(tap, check) },
    { name: "Share", class: "number", cell: (check) => share(check.failingRows, all(check)) },
    { name: "Of the table's rows", class: "bars", cell: (check) => bar(check.failingRows, all(check), "stale") },
  ]);
}

/** @param {TapStatus} tap */
function undeclared(tap) {
  const paths = Object.entries(tap.undeclared).sort(([, a], [, b]) => b - a);
  const most = paths[0]?.[1];
  if (!most) return empty("The schema has every field", "No record came with a field that it does not declare.");
  return table("Undeclared fields", paths, [
    { name: "Field", class: "subject", cell: ([path]) => code(path) },
    numbers("Records", ([, records]) => records),
    { name: "Against the most frequent", class: "bars", cell: ([, records]) => bar(records, most, "changed") },
  ]);
}

/** @param {TapStatus} tap */
export async function qualityView(tap) {
  const [listed, counts] = await Promise.all([api.catalogTables(tap.connection), api.quality(tap.connection)]);
  const rowCounts = new Map(listed.filter((table) => table.tap === tap.tap).map(({ tableName, rowCount }) => [tableName, rowCount]));
  const checks = counts.filter((check) => rowCounts.has(check.tableName));
  return [
    card("Failing checks", "Counts current rows, so a mended record lowers them", failures(tap, checks, rowCounts)),
    !tap.filtered &&
      card("Undeclared fields", "They have no column. Declare one, and a backfill reads it from the raw records", undeclared(tap)),
  ];
}
