// The rows behind a quality count, and why each fails.

/** @import {Visit} from "../address.js" */
/** @import {Reason, TapStatus} from "../types.js" */
import { tapAddress } from "../address.js";
import * as api from "../api.js";
import { h } from "../dom.js";
import { moment } from "../format.js";
import { card, code, link, quiet } from "../parts/layout.js";
import { empty } from "../parts/states.js";
import { pager, reflowingTable } from "../parts/table.js";
import { describeCheck } from "./quality.js";

/** @param {Reason} reason */
function reasonLine({ path, value, message }) {
  const subject = value ?? path;
  return h("li", {}, subject !== undefined && [code(subject), " "], message);
}

/** @param {TapStatus} tap @param {Visit} visit */
export async function failingView(tap, visit) {
  const check = { table: visit.param("table"), column: visit.param("column"), check: visit.param("check") };
  const cursor = visit.param("cursor");
  const { items, nextCursor } = await api.failingRows(tap, check, cursor);
  const rows = reflowingTable("Failing rows", items, [
    { name: "Key", class: "subject", cell: (row) => [code(row.key), row.element !== undefined && quiet(` element ${row.element}`)] },
    { name: "Why", class: "subject", cell: (row) => h("ul", {}, row.reasons.map(reasonLine)) },
    { name: "Load", cell: (row) => row.load },
    { name: "Loaded", class: "number", cell: (row) => quiet(moment(row.loadedAt)) },
  ]);
  return [
    card(
      "Failing rows",
      [code([check.table, check.column].filter(Boolean).join(".")), ": ", ...describeCheck(check.check)],
      items.length ? rows : empty("No row fails this check now", "The rows were mended, deleted or hidden since they were counted."),
      link(tapAddress(tap, "quality"), "All checks"),
    ),
    pager(cursor, nextCursor, (cursor) => tapAddress(tap, "failing", { ...check, cursor })),
  ];
}
