// Who can open a row, and why a reader can or cannot.

/** @import {Visit} from "../address.js" */
/** @import {Content} from "../dom.js" */
/** @import {Decision, Opener} from "../types.js" */
import { address, labelOf, tapOf } from "../address.js";
import * as api from "../api.js";
import { h } from "../dom.js";
import { words } from "../format.js";
import { Failure } from "../http.js";
import { field, question } from "../parts/forms.js";
import { badge, header, link, own } from "../parts/layout.js";
import { readerField, readerFor } from "../parts/reader.js";
import { empty, failed, notice, prose } from "../parts/states.js";
import { pager, table } from "../parts/table.js";
import { can } from "../session.js";

/** Its members are the parameters of the page's address. @typedef {{reader: string, tap: string, key: string}} Asked */

const EVERY_READER = "*";

/** @param {Content} title @param {boolean} start Whether it takes the focus. @param {Content} aside @param {Content[]} content */
const finding = (title, start, aside, ...content) =>
  h(
    "section",
    { class: "card" },
    h("div", { class: "row spread" }, h("h2", { tabindex: -1, "data-start": start }, title), aside),
    ...content,
  );

/** @param {string} outcome @param {string[]} steps */
const chain = (outcome, steps) =>
  h(
    "ol",
    { class: `chain ${outcome}`, "aria-label": "Because" },
    steps.map((step) => h("li", {}, prose(step))),
  );

/** @param {Asked} asked @param {string[]} because */
const noRow = ({ tap, key }, because) =>
  finding(
    [own(tap), " has no row ", own(key)],
    true,
    badge("No such row", "warn"),
    chain("missing", because),
    key !== key.trim() && notice("warn", "The key that you gave begins or ends with a space, and that counts."),
    h("p", { class: "quiet" }, "This is no denial. The name or the key is mistyped, or the row has yet to land, or it was deleted."),
  );

/** @param {Asked} asked @param {Decision} decision @param {boolean} start */
const verdict = ({ reader, key }, { allowed, level, because }, start) =>
  finding(
    [own(reader), allowed ? " can open " : " cannot open ", own(key)],
    start,
    allowed ? badge(`Allowed: ${level}`, "good") : badge("Denied", "bad"),
    chain(allowed ? "allowed" : "denied", because),
  );

/** @param {Asked} asked @param {Opener[]} found */
const openerTable = (asked, found) =>
  table("Who can open the row", found, [
    {
      name: "Reader",
      class: "words",
      cell: ({ email }) =>
        email === EVERY_READER
          ? "Every reader, known to the source or not"
          : link(address(["access"], { ...asked, reader: email }), own(email)),
    },
    { name: "Level", cell: ({ level }) => badge(words(level), "good") },
  ]);

/** @param {Asked} asked @param {string} cursor */
async function openers(asked, cursor) {
  const { items, nextCursor } = await api.openers(tapOf(asked.tap), asked.key, cursor);
  const nobody = cursor
    ? empty("Nobody else")
    : empty("It is closed to every reader", !asked.reader && "Name one to see what stands in the way.");
  return finding(
    ["Who can open ", own(asked.key)],
    !asked.reader || cursor !== "",
    items.length > 0 && h("p", { class: "quiet" }, "Choose a reader to see why"),
    items.length ? openerTable(asked, items) : nobody,
    pager(cursor, nextCursor, (cursor) => address(["access"], { ...asked, cursor })),
  );
}

/** @param {Asked} asked @param {string} cursor */
async function answer(asked, cursor) {
  const { reader, tap, key } = asked;
  if (!tap || !key)
    return empty(
      "Name a reader and a row",
      "The answer follows the source's own owners, groups and folders, step by step. ",
      "A row alone gives who can open it.",
    );
  try {
    const decision = reader ? await api.checkAccess(reader, tapOf(tap), key) : null;
    if (decision?.missing) return noRow(asked, decision.because);
    return decision ? [verdict(asked, decision, !cursor), await openers(asked, cursor).catch(failed)] : await openers(asked, cursor);
  } catch (error) {
    return error instanceof Failure && error.status === 404 ? noRow(asked, [error.message]) : failed(error);
  }
}

/** @param {Visit} visit */
export async function accessPage(visit) {
  const [tap, key] = [visit.param("tap").trim(), visit.param("key")];
  const reader = readerFor(visit.param("reader"), Boolean(tap && key));
  const [taps, found] = await Promise.all([can("read") ? api.taps() : [], answer({ reader, tap, key }, visit.param("cursor"))]);
  const options = taps.map((known) => h("option", { value: labelOf(known) }));
  const fields = [
    readerField("Reader", "reader", reader),
    field("Tap", { name: "tap", value: tap, placeholder: "connection.tap", pattern: "[^.]+\\..+", list: "taps", required: true }),
    field("Key of the row", { name: "key", value: key, required: true }),
    h("datalist", { id: "taps" }, options),
  ];
  return [
    header("Access", "Who can open a row, and what stands in the way of those who cannot"),
    question("access", "Check", fields),
    h("div", { class: "stack" }, found),
  ];
}
