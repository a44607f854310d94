// The latest times that taplake read a tap's source itself.

/** @import {Sync, TapStatus} from "../types.js" */
import { labelOf } from "../address.js";
import * as api from "../api.js";
import { h } from "../dom.js";
import { duration, moment } from "../format.js";
import { actionButton } from "../parts/actions.js";
import { card, quiet, stateBadge } from "../parts/layout.js";
import { empty, prose } from "../parts/states.js";
import { numbers, reflowingTable } from "../parts/table.js";
import { can } from "../session.js";

/** @param {TapStatus} tap */
const syncButton = (tap) =>
  actionButton({
    verb: "Sync now",
    title: `Sync ${labelOf(tap)}?`,
    tone: "primary",
    explain: () => h("p", {}, "Its source is read as soon as a worker is free."),
    run: () => api.requestSync(tap).then(() => "The sync is queued."),
  });

/** @param {Sync} sync */
const note = ({ failure, warning }) => prose(failure ?? warning ?? "");

/** @param {Sync[]} syncs */
const syncTable = (syncs) =>
  reflowingTable("Syncs", syncs, [
    { name: "State", cell: (sync) => stateBadge(sync.state) },
    { name: "Note", class: "subject", cell: note },
    numbers("Records", (sync) => sync.records),
    { name: "Time", class: "number", cell: (sync) => [moment(sync.requestedAt), quiet(` for ${duration(sync.seconds)}`)] },
  ]);

/** @param {TapStatus} tap */
export async function syncsView(tap) {
  const syncs = await api.syncs(tap);
  if (!syncs.length && !tap.synced)
    return empty("No syncs", prose("A tap with `transportOptions` is synced: taplake reads its source itself."));
  return card(
    "Syncs",
    "The latest first",
    can("write") && tap.synced && tap.state === "running" && h("div", { class: "row" }, syncButton(tap)),
    syncs.length ? syncTable(syncs) : empty("No syncs yet", "Its source has yet to be read."),
  );
}
