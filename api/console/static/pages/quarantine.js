// The records that check refused, and their replay.

/** @import {Visit} from "../address.js" */
/** @import {Refused, TapStatus} from "../types.js" */
import { address, labelOf, tapAddress } from "../address.js";
import * as api from "../api.js";
import { h } from "../dom.js";
import { count, words } from "../format.js";
import { actionButton } from "../parts/actions.js";
import { badge, quiet, tabs } from "../parts/layout.js";
import { pendingNotice } from "../parts/pending.js";
import { empty, failed } from "../parts/states.js";
import { pager } from "../parts/table.js";
import { can, canSeeAll } from "../session.js";

/** @param {TapStatus} tap @param {boolean} pending */
const replayButton = (tap, pending) =>
  actionButton({
    verb: "Replay",
    title: `Replay ${labelOf(tap)}?`,
    tone: "primary",
    explain: () => [
      h(
        "p",
        {},
        "The refused records are checked again under today's plan, and those that now pass land. The tables stay readable meanwhile.",
      ),
      pending && h("p", {}, "A rebuild is pending, and the replay does not use its plan."),
    ],
    run: async () => {
      const { id } = await api.replay(tap);
      if (!can("rebuilds:view")) return "The replay is queued. A token with rebuilds:view can follow it, and see what landed.";
      return { said: "The replay was queued.", next: address(["rebuilds", id]) };
    },
  });

/** @param {Refused} refused */
function entry({ reason, message, load, partition, offset, record, truncated }) {
  const place = quiet(`Load ${load} · partition ${partition} · offset ${offset}`);
  return h(
    "li",
    { class: "card" },
    h("div", { class: "row spread" }, h("span", {}, badge(words(reason), "bad"), message), place),
    record === null ? quiet("The record is kept only in the raw table.") : h("pre", { tabindex: 0 }, record),
    truncated && quiet("This is only its start. The quarantine table has the rest."),
  );
}

/** @param {TapStatus} tap @param {string} reason @param {string} cursor */
async function records(tap, reason, cursor) {
  const { items, nextCursor } = await api.quarantine(tap, reason, cursor);
  return [
    items.length ? h("ul", { class: "stack" }, items.map(entry)) : empty("No records here", "Choose another reason."),
    pager(cursor, nextCursor, (cursor) => tapAddress(tap, "quarantine", { reason, cursor })),
  ];
}

/** @param {TapStatus} tap @param {Visit} visit */
export async function quarantineView(tap, visit) {
  if (!tap.counts.quarantined)
    return empty("Nothing is in quarantine", "A record that cannot become a row would be kept here, with the reason.");
  const chosen = visit.param("reason");
  const filters = Object.entries({ "": tap.counts.quarantined, ...tap.quarantine }).map(([reason, n]) => ({
    name: `${reason ? words(reason) : "All"} · ${count(n)}`,
    href: tapAddress(tap, "quarantine", { reason }),
    current: reason === chosen,
  }));
  const pending = await pendingNotice(tap);
  const shown = canSeeAll()
    ? await records(tap, chosen, visit.param("cursor")).catch(failed)
    : empty("The records are left out", "A token with query sees them.");
  return [
    pending,
    h("div", { class: "row spread filters" }, tabs("Reasons", filters), can("write") && replayButton(tap, Boolean(pending))),
    h("div", { class: "stack" }, shown),
  ];
}
