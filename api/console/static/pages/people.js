// The list of people.

/** @import {Visit} from "../address.js" */
import { address } from "../address.js";
import * as api from "../api.js";
import { h } from "../dom.js";
import { field, question } from "../parts/forms.js";
import { header, link, own } from "../parts/layout.js";
import { empty, failed, prose } from "../parts/states.js";
import { numbers, pager, table } from "../parts/table.js";

/** @param {string} q @param {string} cursor */
async function list(q, cursor) {
  const { items, nextCursor } = await api.people(q, cursor);
  if (!items.length && q)
    return empty("Nobody matches", "No account has those words in its name, email or ID. Case and accents do not matter.");
  if (!items.length) return empty("No people yet", prose("People come from taps that have `identityDirectory: true`."));
  const rows = table("People", items, [
    { name: "Name", class: "words", cell: (person) => link(address(["people", person.id]), own(person.name || person.email || person.id)) },
    { name: "Email", class: "words", cell: (person) => own(person.email) },
    numbers("Accounts", (person) => person.accountCount),
  ]);
  return h(
    "div",
    { class: "stack" },
    h("div", { class: "card" }, rows),
    pager(cursor, nextCursor, (cursor) => address(["people"], { q, cursor })),
  );
}

/** @param {Visit} visit */
export async function peoplePage(visit) {
  const q = visit.param("q");
  return [
    header("People", "Accounts in different tools, joined by emails and typed links"),
    question("people", "Find", field("Name, email or account ID", { name: "q", type: "search", value: q, "data-start": true })),
    await list(q, visit.param("cursor")).catch(failed),
  ];
}
