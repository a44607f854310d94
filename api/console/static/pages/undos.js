// Takes messages back, and lists the undos of a tap.

/** @import {Visit} from "../address.js" */
/** @import {Content} from "../dom.js" */
/** @import {Values} from "../parts/actions.js" */
/** @import {Selector, TapStatus, Undo, UndoReply} from "../types.js" */
import { address, labelOf, tapAddress } from "../address.js";
import * as api from "../api.js";
import { h } from "../dom.js";
import { count, counted, moment } from "../format.js";
import { exact } from "../http.js";
import { actionButton } from "../parts/actions.js";
import { field, linesField, linesOf } from "../parts/forms.js";
import { card, link, stateBadge } from "../parts/layout.js";
import { empty, notice, prose } from "../parts/states.js";
import { pager } from "../parts/table.js";

/** @param {Undo} undo */
const counts = ({ messages, keys, loads, of }) =>
  `${counted(messages, "message")} of ${counted(keys, "key")}${loads ? ` in ${counted(loads, "load")}` : ""} (${of})`;

/** @param {UndoReply} undo */
const undoPreview = (undo) => [
  h("p", {}, `This would take back ${counts(undo)}.`),
  undo.shared > 0 && notice("info", `An earlier undo has taken back ${count(undo.shared)} of them already.`),
  undo.backlog > 0 &&
    notice(
      "info",
      `Kafka holds ${counted(undo.backlog, "message")} that the tap has yet to take. Those that match would be undone once it has.`,
    ),
  undo.unnamed > 0 &&
    notice(
      "warn",
      `This leaves ${counted(undo.unnamed, "message")} with no load header that had been given the load's number. Pick those by time or offsets.`,
    ),
];

/** @param {TapStatus} tap @param {string} opener @param {() => Content} explain @param {(values: Values) => Selector} selectorOf */
const undoButton = (tap, opener, explain, selectorOf) =>
  actionButton({
    verb: "Undo",
    opener,
    title: `Undo messages of ${labelOf(tap)}?`,
    tone: "danger",
    explain,
    preview: async (values) => undoPreview(await api.undo(tap, selectorOf(values), false)),
    run: async (values) => {
      const undo = await api.undo(tap, selectorOf(values), true);
      return { said: `Undo ${undo.id} is stored, for ${counts(undo)}.`, next: tapAddress(tap, "undos") };
    },
  });

/** @param {TapStatus} tap @param {string} load */
export const undoLoadButton = (tap, load) =>
  undoButton(
    tap,
    "Undo load",
    () => h("p", {}, "The tables become what they would be had this load never come."),
    () => ({ loads: [exact(load)] }),
  );

/** @param {string} text */
function offsetRange(text) {
  const [, partition, from, to = from] = text.trim().match(/^(\d{1,9}):(\d+)(?:-(\d+))?$/) ?? [];
  if (!partition || !from || !to) throw new Error(`A range is PARTITION:FROM-TO, as in 0:1200-1950, not "${text}".`);
  return { partition: Number(partition), from: exact(from), to: exact(to) };
}

/** @param {string} text */
function loadNumber(text) {
  if (!/^\d+$/.test(text.trim())) throw new Error(`A load is a positive number, not "${text}".`);
  return exact(text.trim());
}

/** @param {string} label @param {string} name */
const timeField = (label, name) => field(`${label} (in your time zone)`, { name, type: "datetime-local", step: 1, required: true });

/** @param {TapStatus} tap */
const pickers = (tap) => [
  undoButton(
    tap,
    "By load",
    () => linesField("Loads, one on each line", "loads"),
    ({ loads }) => ({ loads: linesOf(loads).map(loadNumber) }),
  ),
  undoButton(
    tap,
    "By time",
    () => [timeField("From", "from"), timeField("To", "to")],
    ({ from = "", to = "" }) => ({ between: [new Date(from), new Date(Date.parse(to) + 999)] }), // the last second counts whole
  ),
  undoButton(
    tap,
    "By offsets",
    () => linesField("Ranges such as 0:1200-1950, one on each line", "offsets"),
    ({ offsets }) => ({ offsets: linesOf(offsets).map(offsetRange) }),
  ),
  undoButton(
    tap,
    "By key",
    () => linesField("Keys, one on each line", "keys"),
    ({ keys }) => ({ keys: linesOf(keys) }),
  ),
];

/** @param {UndoReply} undo */
const revertPreview = (undo) => [
  h("p", {}, `This would bring back ${counts(undo)}.`),
  undo.shared > 0 && notice("info", `Another undo still leaves out ${count(undo.shared)} of them.`),
];

/** @param {Undo} undo */
const revertButton = ({ id }) =>
  actionButton({
    verb: "Revert",
    title: `Revert undo ${id}?`,
    explain: () => h("p", {}, "Its messages count again."),
    preview: () => api.revertUndo(id, false).then(revertPreview),
    run: () => api.revertUndo(id, true).then(() => `The revert of undo ${id} is stored.`),
  });

/** @param {Undo} undo */
const entry = (undo) =>
  card(
    `Undo ${undo.id}`,
    moment(undo.createdAt),
    h("p", {}, stateBadge(undo.state), counts(undo)),
    undo.message && h("p", {}, prose(undo.message)),
    h(
      "div",
      { class: "row spread" },
      undo.rebuildId && link(address(["rebuilds", undo.rebuildId]), "Its rebuild"),
      !["CANCELLED", "REVERTING", "REVERTED"].includes(undo.state) && revertButton(undo),
    ),
  );

/** @param {TapStatus} tap @param {Visit} visit */
export async function undosView(tap, visit) {
  const { items, nextCursor } = await api.undos(tap, visit.param("cursor"));
  const about = "The tables become what they would be had the messages never come. You see a preview first";
  return [
    card("Undo messages", about, h("div", { class: "row" }, pickers(tap))),
    ...(items.length ? items.map(entry) : [empty("No undos", "An undo keeps its messages in the raw table, so it can be reverted.")]),
    pager(visit.param("cursor"), nextCursor, (cursor) => tapAddress(tap, "undos", { cursor })),
  ];
}
