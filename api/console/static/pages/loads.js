// What became of the records of each load, and the decision on those that are held.

/** @import {Visit} from "../address.js" */
/** @import {Load, TapStatus} from "../types.js" */
import { labelOf, tapAddress } from "../address.js";
import * as api from "../api.js";
import { h } from "../dom.js";
import { ago, counted, duration, moment, words } from "../format.js";
import { actionButton } from "../parts/actions.js";
import { stackedChart } from "../parts/charts.js";
import { card, quiet, stateBadge } from "../parts/layout.js";
import { empty, prose } from "../parts/states.js";
import { numbers, pager, reflowingTable } from "../parts/table.js";
import { can } from "../session.js";
import { undoLoadButton } from "./undos.js";

const OUTCOMES = /** @type {const} */ (["new", "changed", "unchanged", "stale", "deleted", "quarantined"]);
const LOADS_A_PAGE = 20;

// A ruling stands once the server has stored it, so these wait for nothing more. The page then shows how far it is.

/** @param {TapStatus} tap @param {Load} held */
const confirmButton = (tap, { load, wouldDelete }) =>
  actionButton({
    verb: "Confirm",
    title: `Confirm load ${load}?`,
    tone: "danger",
    explain: () => h("p", {}, `Every row of ${labelOf(tap)} that this full load did not have is deleted: ${counted(wouldDelete, "row")}.`),
    run: () => api.confirmLoad(tap, load).then(() => `Load ${load} is confirmed.`),
  });

/** @param {TapStatus} tap @param {Load} held */
const dismissButton = (tap, { load }) =>
  actionButton({
    verb: "Dismiss",
    title: `Dismiss load ${load}?`,
    explain: () => h("p", {}, `The rows of ${labelOf(tap)} that this full load did not have stay, and open to their readers again.`),
    run: () => api.dismissLoad(tap, load).then(() => `Load ${load} is dismissed.`),
  });

/** @param {TapStatus} tap @param {Load} held */
function decision(tap, held) {
  if (held.ruling) return `It is ${held.ruling}, which takes effect once the tap runs and merge gets to it.`;
  if (tap.state !== "running") return `The tap is ${tap.state}, so the load stays held. Decide once the tap runs.`;
  if (!can("write")) return "It waits for a token with write.";
  return [dismissButton(tap, held), confirmButton(tap, held)];
}

/** @param {TapStatus} tap @param {Load} held */
const heldCard = (tap, held) =>
  card(
    `Load ${held.load} is held`,
    held.lastAt && `Since ${moment(held.lastAt)}, ${ago(held.lastAt)}`,
    h("p", {}, `It is held because ${held.heldBecause}. It would delete ${counted(held.wouldDelete, "row")}, closed to readers meanwhile.`),
    h("div", { class: "row decision" }, decision(tap, held)),
  );

/** @param {Load} load */
const time = ({ beganAt, lastAt }) =>
  beganAt && lastAt ? [moment(beganAt), quiet(` for ${duration((Date.parse(lastAt) - Date.parse(beganAt)) / 1000)}`)] : quiet("unknown");

/** @param {TapStatus} tap @param {Load[]} loads */
const loadTable = (tap, loads) =>
  reflowingTable("Loads", loads, [
    { name: "Load", cell: (load) => load.load + (load.full ? " (full)" : "") },
    { name: "State", cell: (load) => stateBadge(load.state) },
    !tap.filtered && OUTCOMES.map((outcome) => numbers(words(outcome), (/** @type {Load} */ load) => load[outcome])),
    !tap.filtered && { name: "Time", class: "number", cell: time },
    can("admin") && { name: "Action", cell: (load) => load.load !== "0" && undoLoadButton(tap, load.load) },
  ]);

/** @param {TapStatus} tap @param {Visit} visit */
export async function loadsView(tap, visit) {
  const { items, nextCursor } = await api.loads(tap, LOADS_A_PAGE, visit.param("cursor"));
  if (!items.length)
    return empty("No loads yet", prose(`Send a file with \`taplake send ${labelOf(tap)} FILE\`, or produce to the topic.`));
  const columns = items.toReversed().map((load) => ({ name: load.load, values: load }));
  const chart = stackedChart("Records by load, as in the table below", OUTCOMES, columns);
  return [
    h("div", { class: "stack" }, ...tap.heldLoads.map((held) => heldCard(tap, held))),
    !tap.filtered && card("Records by load", "What became of each record", chart),
    card("Loads", null, loadTable(tap, items)),
    pager(visit.param("cursor"), nextCursor, (cursor) => tapAddress(tap, "loads", { cursor })),
  ];
}
