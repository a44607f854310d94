// Erases keys and people, and shows how far each erasure has come. Keys and emails stay in the dialogs and in the
// bodies of requests: an address would put them in the browser's history.

/** @import {Visit} from "../address.js" */
/** @import {Values} from "../parts/actions.js" */
/** @import {Erased, ErasedTap, Erasure, Forgotten, TapName} from "../types.js" */
import { address, labelOf, tapOf } from "../address.js";
import * as api from "../api.js";
import { h } from "../dom.js";
import { count, counted, moment } from "../format.js";
import { actionButton } from "../parts/actions.js";
import { field, linesField, linesOf } from "../parts/forms.js";
import { bullets, card, code, header, stateBadge } from "../parts/layout.js";
import { live } from "../parts/live.js";
import { empty, notice, prose } from "../parts/states.js";
import { pager } from "../parts/table.js";

const SHOWN_KEYS = 5;

/** @param {string[]} keys @param {number[]} indexes */
const someKeys = (keys, indexes) => [
  ...indexes.slice(0, SHOWN_KEYS).flatMap((index, i) => [i > 0 && ", ", code(keys[index] ?? "")]),
  indexes.length > SHOWN_KEYS && ` and ${count(indexes.length - SHOWN_KEYS)} more`,
];

/** @param {ErasedTap} tap @param {string[]} keys */
function tapPreview(tap, keys) {
  const rows = Object.entries(tap.rows).map(([name, n]) => `${counted(n, "row")} in ${name}`);
  if (tap.quarantined) rows.push(`${counted(tap.quarantined, "row")} in quarantine`);
  return [
    h(
      "p",
      {},
      `${labelOf(tap)}: would erase ${counted(tap.keys, "key")}: ${[`${counted(tap.messages, "message")} in raw`, ...rows].join(", ")}.`,
    ),
    tap.unmatched && notice("warn", "No message has ", someKeys(keys, tap.unmatched), ". The erasure keeps out any that comes later."),
    tap.former && notice("warn", "The counts have the records that had ", someKeys(keys, tap.former), " before the tap's key was changed."),
  ];
}

/** @param {Erased} erased @param {string[]} keys */
const erasePreview = ({ taps, notes }, keys) => [...taps.flatMap((tap) => tapPreview(tap, keys)), bullets(notes.map(prose))];

/** @param {Erased} erased */
const stored = ({ id }) => `Erasure ${id} is stored. The list shows when its rows have left queries, and when their last byte has gone.`;

/** A tap that has left its plugin can be named too, so the list only suggests. @param {TapName[]} taps */
function keyFields(taps) {
  const options = taps.map((tap) => h("option", { value: labelOf(tap) }));
  return [
    field("Tap", { name: "tap", placeholder: "connection.tap", pattern: "[^.]+\\..+", list: "taps", required: true }),
    h("datalist", { id: "taps" }, options),
    linesField("Keys, one on each line", "keys"),
    h("p", { class: "quiet" }, "A key of several fields is their values with commas between, or name=value for each."),
  ];
}

/** @param {Values} values */
const named = ({ tap = "", keys }) => /** @type {const} */ ([tapOf(tap.trim()), linesOf(keys)]);

/** @param {TapName[]} taps */
const eraseKeysButton = (taps) =>
  actionButton({
    verb: "Erase for good",
    opener: "Erase keys",
    title: "Erase every version of some keys?",
    tone: "danger",
    explain: () => keyFields(taps),
    preview: async (values) => erasePreview(await api.eraseKeys(...named(values), false), linesOf(values.keys)),
    run: (values) => api.eraseKeys(...named(values), true).then(stored),
  });

const erasePersonButton = () =>
  actionButton({
    verb: "Erase for good",
    opener: "Erase a person",
    title: "Erase a person's accounts, and the rows that they own?",
    tone: "danger",
    explain: () => field("Email", { name: "email", placeholder: "name@example.com", required: true }),
    preview: async ({ email = "" }) => [h("p", {}, code(email)), ...erasePreview(await api.erasePerson(email, false), [])],
    run: ({ email = "" }) => api.erasePerson(email, true).then(stored),
  });

/** @param {Forgotten} reply @param {string[]} keys */
const forgetPreview = (reply, keys) => [
  h("p", {}, `This would let in ${counted(reply.keys, "key")} again. Nothing that was erased or dropped comes back.`),
  reply.unmatched && notice("warn", "No erasure lists ", someKeys(keys, reply.unmatched), "."),
];

/** @param {Forgotten} reply */
const forgotten = ({ keys }) => `Records for ${counted(keys, "key")} are let in again.`;

/** @param {TapName[]} taps */
const forgetKeysButton = (taps) =>
  actionButton({
    verb: "Let in again",
    opener: "Let keys in again",
    title: "Let records for erased keys in again?",
    explain: () => keyFields(taps),
    preview: async (values) => forgetPreview(await api.forgetKeys(...named(values), false), linesOf(values.keys)),
    run: (values) => api.forgetKeys(...named(values), true).then(forgotten),
  });

/** @param {string} id */
const forgetErasureButton = (id) =>
  actionButton({
    verb: "Let in again",
    opener: "Let its keys in again",
    title: `Let records for the keys of erasure ${id} in again?`,
    explain: () => null,
    preview: async () => forgetPreview(await api.forgetErasure(id, false), []),
    run: () => api.forgetErasure(id, true).then(forgotten),
  });

/** @param {Erasure["taps"][number]} part */
const partLine = (part) => [
  `${labelOf(part)}: ${counted(part.keys, "key")} with ${counted(part.messages, "message")}; `,
  `${count(part.listed)} kept out, ${counted(part.dropped, "record")} dropped since`,
  part.failure && notice("bad", prose(part.failure)),
];

/** @param {string} title @param {string[] | null} texts */
const titled = (title, texts) => (texts?.length ? h("div", {}, h("h3", {}, title), bullets(texts.map(prose))) : null);

/** @param {Erasure} erasure */
const entry = ({ id, state, requestedAt, removedAt, goneAt, taps, waiting, beyondReach }) =>
  card(
    `Erasure ${id}`,
    moment(requestedAt),
    h(
      "p",
      {},
      stateBadge(state),
      removedAt ? `The rows left the tables on ${moment(removedAt)}.` : "The rows have yet to leave the tables.",
      goneAt && ` Their last byte went on ${moment(goneAt)}.`,
    ),
    bullets(taps.map(partLine)),
    titled("Waiting", waiting),
    titled("Beyond reach", beyondReach),
    state !== "removing" && taps.some((part) => part.listed) && h("div", { class: "row" }, forgetErasureButton(id)),
  );

/** @param {string} cursor */
async function list(cursor) {
  const { items, nextCursor } = await api.erasures(cursor);
  if (!items.length) return empty("No erasures", "You see a preview before anything is erased.");
  return [...items.map(entry), pager(cursor, nextCursor, (cursor) => address(["erasures"], { cursor }))];
}

/** @param {Visit} visit */
export async function erasuresPage(visit) {
  const [{ toggle, view }, taps] = await Promise.all([live(visit.left, () => list(visit.param("cursor"))), api.taps()]);
  return [
    header("Erasures", "An erasure removes every version of some keys for good, and drops their later records", toggle),
    h("div", { class: "row" }, eraseKeysButton(taps), erasePersonButton(), forgetKeysButton(taps)),
    view,
  ];
}
