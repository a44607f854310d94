// One person's accounts, and why they are one person's.

import { address } from "../address.js";
import * as api from "../api.js";
import { card, code, header, link, own, quiet } from "../parts/layout.js";
import { empty } from "../parts/states.js";
import { table } from "../parts/table.js";

const EVIDENCE = new Map(
  Object.entries({ email: "The same email", external_id: "A typed link to its ID", external_email: "A typed link to its email" }),
);

/** @param {string} connection @param {string} id */
const account = (connection, id) => [own(connection), " ", code(id)];

/** @param {string} text */
const given = (text) => (text ? own(text) : quiet("none"));

/** @param {string} id */
export async function personPage(id) {
  const { name, email, accounts, links } = await api.person(id);
  const owned = table("Accounts", accounts, [
    { name: "Connection", class: "words", cell: (row) => row.connection },
    { name: "Account", class: "words", cell: (row) => code(row.accountId) },
    { name: "Name", class: "words", cell: (row) => given(row.name) },
    { name: "Email", class: "words", cell: (row) => given(row.email) },
  ]);
  const evidence = table("Links", links, [
    { name: "Account", class: "words", cell: (row) => account(row.connection, row.accountId) },
    { name: "Joined to", class: "words", cell: (row) => account(row.otherConnection, row.otherAccountId) },
    { name: "By", cell: (row) => EVIDENCE.get(row.evidence) ?? row.evidence },
    { name: "Value", class: "words", cell: (row) => code(row.value) },
  ]);
  const asThem = email && [
    link(address(["search"], { as: email }), "Search as them"),
    link(address(["access"], { reader: email }), "Check their access"),
  ];
  return [
    header(name || email || id, name && email && own(email), asThem),
    card("Accounts", null, owned),
    card(
      "Why they are one person",
      null,
      links.length ? evidence : empty("A single account", "No email or typed link joins it to another."),
    ),
  ];
}
