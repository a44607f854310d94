// The list of rebuilds.

/** @import {Visit} from "../address.js" */
/** @import {Rebuild} from "../types.js" */
import { address, labelOf } from "../address.js";
import * as api from "../api.js";
import { h } from "../dom.js";
import { ago } from "../format.js";
import { header, link, quiet, stateBadge } from "../parts/layout.js";
import { live } from "../parts/live.js";
import { empty, prose } from "../parts/states.js";
import { pager, reflowingTable } from "../parts/table.js";

/** @param {Rebuild} rebuild */
const why = ({ reasons: [first = "", ...rest] }) => [...prose(first), rest.length > 0 && quiet(` and ${rest.length} more`)];

/** @param {string} cursor */
async function list(cursor) {
  const { items, nextCursor } = await api.rebuilds(cursor);
  if (!items.length)
    return empty("No rebuilds", "A change that the stored rows cannot take, such as a new key or type, waits here for approval.");
  const rows = reflowingTable("Rebuilds", items, [
    { name: "Tap", class: "words", cell: (rebuild) => link(address(["rebuilds", rebuild.id]), labelOf(rebuild)) },
    { name: "State", cell: (rebuild) => stateBadge(rebuild.state) },
    { name: "Why", class: "subject", cell: why },
    { name: "Queued", class: "number", cell: (rebuild) => quiet(ago(rebuild.createdAt)) },
  ]);
  return [h("div", { class: "card" }, rows), pager(cursor, nextCursor, (cursor) => address(["rebuilds"], { cursor }))];
}

/** @param {Visit} visit */
export async function rebuildsPage(visit) {
  const { toggle, view } = await live(visit.left, () => list(visit.param("cursor")));
  return [header("Rebuilds", "A rebuild writes a tap's tables again from its raw records, and swaps them in at once", toggle), view];
}
