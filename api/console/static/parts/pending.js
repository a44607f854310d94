// Tells of a change that a replay does not use yet.

/** @import {TapName} from "../types.js" */
import { address, labelOf } from "../address.js";
import * as api from "../api.js";
import { can } from "../session.js";
import { link } from "./layout.js";
import { notice } from "./states.js";

/** The IDs of a tap's rebuilds that wait or run, but for the automatic ones. @param {TapName} tap */
async function pendingOf(tap) {
  if (can("rebuilds:view"))
    return (await api.unfinishedRebuilds()).filter((r) => labelOf(r) === labelOf(tap) && r.cause !== "automatic").map((r) => r.id);
  const [status] = await api.status(tap);
  return (status?.problems ?? [])
    .filter(({ cause }) => cause === "rebuild_waiting" || cause === "rebuild_halted")
    .map((p) => p.rebuild ?? "");
}

/** @param {TapName} tap */
export async function pendingNotice(tap) {
  const [id] = await pendingOf(tap);
  return (
    id !== undefined &&
    notice(
      "info",
      `A rebuild of ${labelOf(tap)} is pending. A replay uses the plan that serves now, so records that only that rebuild's plan lets in stay refused until it has run. `,
      can("rebuilds:view") && link(address(["rebuilds", id]), "Review the pending rebuild"),
    )
  );
}
