// The records that check refused, and their replay.

/** @import {Visit} from "../address.js" */
/** @import {Refused, TapStatus} from "../types.js" */
import { address, go, labelOf, refresh, tapAddress } from "../address.js";
import * as api from "../api.js";
import { h } from "../dom.js";
import { count, words } from "../format.js";
import { actionButton } from "../parts/forms.js";
import { badge, quiet, tabs } from "../parts/layout.js";
import { empty, failed } from "../parts/states.js";
import { pager } from "../parts/table.js";
import { can } from "../session.js";

/** @param {TapStatus} tap */
const replayButton = (tap) =>
  actionButton({
    verb: "Replay",
    title: `Replay ${labelOf(tap)}?`,
    tone: "primary",
    explain: () =>
      h("p", {}, "Every record is checked again under today's plan, and those that now pass land. The tables stay readable meanwhile."),
    run: async () => {
      const { id } = await api.replay(tap);
      if (can("rebuilds:view")) go(address(["rebuilds", id]));
      else refresh();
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
  return [
    h("div", { class: "row spread filters" }, tabs("Reasons", filters), can("write") && replayButton(tap)),
    h("div", { class: "stack" }, await records(tap, chosen, visit.param("cursor")).catch(failed)),
  ];
}
