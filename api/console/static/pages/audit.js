// Who changed what.

/** @import {Visit} from "../address.js" */
import { address } from "../address.js";
import * as api from "../api.js";
import { h } from "../dom.js";
import { moment } from "../format.js";
import { checkbox, field, question } from "../parts/forms.js";
import { header, own, quiet } from "../parts/layout.js";
import { empty, failed } from "../parts/states.js";
import { pager, reflowingTable } from "../parts/table.js";
import { session } from "../session.js";

/** @param {string} since A date. @param {boolean} all @param {string} cursor */
async function list(since, all, cursor) {
  const start = since && (new Date(`${since}T00:00`).toJSON() ?? since); // the server says what is wrong with one that is no date
  const { items, nextCursor } = await api.audit(start, all, cursor);
  if (!items.length) return empty("No entries", "Each change of a plugin, token or setting, and each decision, is listed here.");
  const rows = reflowingTable("Audit log", items, [
    { name: "Time", class: "time", cell: (entry) => moment(entry.at) },
    { name: "Who", class: "words", cell: (entry) => own(entry.who) },
    { name: "Action", cell: (entry) => entry.action },
    { name: "Subject", class: "words", cell: (entry) => own(entry.subject) },
    { name: "Detail", class: "subject", cell: (entry) => entry.detail },
    all && { name: "Workspace", cell: (entry) => entry.workspace || quiet("all") },
    { name: "From", cell: (entry) => quiet(entry.from, entry.forwardedFor && ` for ${entry.forwardedFor}`) },
  ]);
  return [h("div", { class: "card" }, rows), pager(cursor, nextCursor, (cursor) => address(["audit"], { since, all, cursor }))];
}

/** @param {Visit} visit */
export async function auditPage(visit) {
  const spansAll = session.token?.workspace === "";
  const [since, all] = [visit.param("since"), spansAll && visit.param("all") !== ""];
  return [
    header("Audit log", "Who changed what, the latest first"),
    question(
      "audit",
      "Show",
      field("Since (optional)", { name: "since", type: "date", value: since }),
      spansAll && checkbox("All workspaces", "all", all),
    ),
    h("div", { class: "stack" }, await list(since, all, visit.param("cursor")).catch(failed)),
  ];
}
