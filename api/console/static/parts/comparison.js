// A rebuild's tables, before and after.

/** @import {Comparison, Plan, Table} from "../types.js" */
import { h } from "../dom.js";
import { counted, words } from "../format.js";
import { rolesOf, typeOf } from "./columns.js";
import { badge, card, code, quiet } from "./layout.js";
import { prose } from "./states.js";
import { table } from "./table.js";

/** @typedef {{name: string, before?: string, after?: string}} Line */

const TONES = { same: "", added: "good", removed: "bad", changed: "warn" };

/** @param {Line} line */
function changeOf({ before, after }) {
  if (before === after) return "same";
  if (before === undefined) return "added";
  return after === undefined ? "removed" : "changed";
}

/** @param {Map<string, string>} before @param {Map<string, string>} after @returns {Line[]} */
const pair = (before, after) =>
  [...new Set([...after.keys(), ...before.keys()])].map((name) => ({ name, before: before.get(name), after: after.get(name) }));

/** @param {string} label @param {string} subject @param {Line[]} lines */
function sideBySide(label, subject, lines) {
  const side = (/** @type {string | undefined} */ text) => (text === undefined ? quiet("–") : code(text));
  return table(
    label,
    lines,
    [
      { name: subject, cell: (line) => line.name, class: "subject" },
      { name: "Before", cell: (line) => side(line.before), class: "before" },
      { name: "After", cell: (line) => side(line.after), class: "after" },
      { name: "Change", cell: (line) => badge(words(changeOf(line)), TONES[changeOf(line)]) },
    ],
    changeOf,
  );
}

/** @param {Plan} plan */
const settingsOf = (plan) =>
  new Map(Object.entries({ "Data kind": plan.dataKind, Deletion: plan.deletionSemantics, Shards: String(plan.shards) }));

/** @param {Table | undefined} planned */
const columnsOf = (planned) =>
  new Map(planned?.columns.map((column) => [column.name, [typeOf(column), ...rolesOf(planned, column)].join(", ")]));

/** @param {Table | undefined} before @param {Table} after */
function compareTable(before, after) {
  const { same = [], other = [] } = Object.groupBy(pair(columnsOf(before), columnsOf(after)), (line) =>
    changeOf(line) === "same" ? "same" : "other",
  );
  const rest = h("summary", {}, counted(same.length, "unchanged column"));
  return card(
    after.name,
    after.reasons?.length ? prose(after.reasons.join("; ")) : "It is written again, with the same columns.",
    other.length > 0 && sideBySide(`Changes to ${after.name}`, "Column", other),
    same.length > 0 && h("details", {}, rest, sideBySide(`Unchanged in ${after.name}`, "Column", same)),
  );
}

/** @param {Comparison} plans */
export function comparison({ before, after }) {
  const settings = pair(settingsOf(before), settingsOf(after)).filter((line) => changeOf(line) !== "same");
  const earlier = new Map(before.tables.map((planned) => [planned.name, planned]));
  return [
    settings.length > 0 && card("The tap", null, sideBySide("Changes to the tap", "Setting", settings)),
    ...after.tables.map((planned) => compareTable(earlier.get(planned.name), planned)),
  ];
}
