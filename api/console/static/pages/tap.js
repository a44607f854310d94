// One tap: the verdict on it, and its views.

/** @import {Visit} from "../address.js" */
/** @import {Content} from "../dom.js" */
/** @import {TapStatus} from "../types.js" */
import { labelOf, tapAddress } from "../address.js";
import * as api from "../api.js";
import { h } from "../dom.js";
import { ago, count, words } from "../format.js";
import { Failure } from "../http.js";
import { filteredNotice, healthBadge, problemNotices } from "../parts/attention.js";
import { code, facts, header, tabs } from "../parts/layout.js";
import { live, readOnce } from "../parts/live.js";
import { failed } from "../parts/states.js";
import { can } from "../session.js";
import { failingView } from "./failing.js";
import { loadsView } from "./loads.js";
import { qualityView } from "./quality.js";
import { quarantineView } from "./quarantine.js";
import { syncsView } from "./syncs.js";
import { tablesView } from "./tables.js";
import { undosView } from "./undos.js";

/**
 * @typedef {object} View
 * @property {string} path
 * @property {(tap: TapStatus, visit: Visit) => Promise<Content>} draw
 * @property {boolean} [live] A view that reads through tables is too dear to draw again and again.
 * @property {(tap: TapStatus) => boolean} [open] Whether the token may see it.
 * @property {string} [under] The view whose tab it is shown under, if it has none.
 */

/** @type {View[]} */
const VIEWS = [
  { path: "tables", draw: tablesView },
  { path: "loads", draw: loadsView, live: true },
  { path: "quality", draw: qualityView, live: true },
  { path: "failing", draw: failingView, under: "quality" },
  { path: "quarantine", draw: quarantineView, open: (tap) => !tap.filtered },
  { path: "syncs", draw: syncsView, live: true, open: (tap) => !tap.filtered },
  { path: "undos", draw: undosView, live: true, open: () => can("admin") },
];

/** A tap that has left its plugin has no tables to show. @param {TapStatus} tap */
const removed = (tap) => tap.state === "removed";

/** @param {TapStatus} tap @param {View} current */
function standing(tap, current) {
  const views = VIEWS.filter((view) => !view.under && (view.open?.(tap) ?? true)).map(({ path }) => ({
    name: words(path),
    href: tapAddress(tap, path),
    current: path === (current.under ?? current.path),
  }));
  return [
    h("div", { class: "notices" }, filteredNotice([tap]), problemNotices(tap)),
    facts({
      State: healthBadge(tap),
      Rows: !tap.filtered && count(tap.rows),
      Quarantined: !tap.filtered && count(tap.counts.quarantined),
      Shards: count(tap.shards),
      "Last commit": ago(tap.lastCommit),
    }),
    !removed(tap) && tabs("Views of the tap", views),
  ];
}

/** @param {Visit} visit */
export async function tapPage(visit) {
  const [, connection, name, path = "tables"] = visit.path;
  const view = VIEWS.find((known) => known.path === path);
  if (!connection || !name || !view) throw new Failure(404, "There is no such page.");
  const read = async () => {
    const [tap] = await api.status({ connection, tap: name });
    if (!tap) throw new Failure(404, "There is no such tap.");
    return tap;
  };
  const first = await read();
  if (view.open?.(first) === false) throw new Failure(403, `This token does not open the tap's ${view.path}.`);
  const unread = [first];
  const { toggle, view: top } = await live(visit.left, async () => {
    const tap = unread.pop() ?? (await read());
    return [...standing(tap, view), view.live && !removed(tap) && h("div", { class: "stack" }, await view.draw(tap, visit))];
  });
  const rest = !view.live && !removed(first) && h("div", { class: "stack" }, await view.draw(first, visit).catch(failed), readOnce());
  return [header(labelOf(first), ["Topic ", code(first.topic)], toggle), top, rest];
}
