// The other catalogs that show the workspace's tables.

/** @import {Visit} from "../address.js" */
/** @import {Content} from "../dom.js" */
/** @import {Values} from "../parts/actions.js" */
/** @import {Mirror, MirrorTarget} from "../types.js" */
import * as api from "../api.js";
import { h } from "../dom.js";
import { count, counted, duration } from "../format.js";
import { actionButton } from "../parts/actions.js";
import { checkbox, field } from "../parts/forms.js";
import { card, code, header, stateBadge } from "../parts/layout.js";
import { live } from "../parts/live.js";
import { empty, notice, prose } from "../parts/states.js";

/** @param {string} kind @param {() => Content[]} fields @param {(values: Values) => MirrorTarget} targetOf */
const addButton = (kind, fields, targetOf) =>
  actionButton({
    verb: "Add",
    opener: `Add a ${kind} mirror`,
    title: `Mirror to a ${kind} catalog`,
    explain: () => [
      field("Name", { name: "name", required: true }),
      h("div", { class: "stack" }, ...fields()),
      field("Connections, with commas between (optional; else all, later ones too)", { name: "connections" }),
      field("Prefix of the databases (optional)", { name: "databasePrefix" }),
      checkbox("Also mirror connections that have access rules. The mirror's readers get every row and column", "unfiltered"),
    ],
    run: async (values) => {
      const { name = "", databasePrefix, unfiltered, connections = "" } = values;
      const picked = connections.trim() ? connections.split(",").map((connection) => connection.trim()) : [];
      await api.addMirror(name, { ...targetOf(values), databasePrefix, connections: picked, unfiltered: Boolean(unfiltered) });
      return `The mirror ${name} is added.`;
    },
  });

const glueButton = () =>
  addButton(
    "Glue",
    () => [field("Region (optional)", { name: "region" }), field("Catalog ID (optional)", { name: "catalogId" })],
    ({ region, catalogId }) => ({ glue: { region, catalogId } }),
  );

const restFields = () => [
  field("URL", { name: "url", type: "url", required: true }),
  field("Warehouse (optional)", { name: "warehouse" }),
  h(
    "details",
    {},
    h("summary", {}, "How the workers sign in"),
    h(
      "div",
      { class: "stack" },
      field("Name of the variable that has the secret", { name: "secretEnv", placeholder: "CATALOG_TOKEN" }),
      field("Or the path of the file that has it", { name: "secretFile" }),
      field("OAuth client ID", { name: "clientId" }),
      field("Token URL", { name: "tokenUrl" }),
      field("Scope", { name: "scope" }),
    ),
  ),
];

const restButton = () =>
  addButton("REST", restFields, ({ url = "", warehouse, secretEnv, secretFile, clientId, tokenUrl, scope }) => ({
    rest: { url, warehouse, secretEnv, secretFile, clientId, tokenUrl, scope },
  }));

/** @param {Mirror} mirror */
const removeButton = ({ name }) =>
  actionButton({
    verb: "Remove",
    title: `Remove the mirror ${name}?`,
    tone: "danger",
    explain: () => [
      h("p", {}, "Its tables are dropped from the other catalog, and then it ends. The workspace's own tables stay."),
      checkbox("Abandon it: end it at once, and leave its tables there, where they soon lose their files", "abandon"),
    ],
    run: async ({ abandon }) => {
      await api.removeMirror(name, Boolean(abandon));
      return abandon ? `The mirror ${name} is removed.` : `The mirror ${name} goes once it has dropped its tables.`;
    },
  });

/** @param {Mirror} mirror */
function progress({ state, tables, behind, lagSeconds }) {
  if (state === "removing") return `It has ${counted(behind, "table")} left to drop.`;
  return `${count(Math.max(tables - behind, 0))} of ${counted(tables, "table")} current${behind ? `, ${duration(lagSeconds)} behind` : ""}.`;
}

/** @param {Mirror} mirror */
const entry = (mirror) =>
  card(
    mirror.name,
    [
      mirror.rest ? code(mirror.rest.url) : "Glue",
      `, ${mirror.connections?.join(", ") ?? "all connections"}`,
      mirror.unfiltered && ", unfiltered",
    ],
    h("p", {}, stateBadge(mirror.state), progress(mirror)),
    h(
      "div",
      { class: "notices" },
      mirror.problem && notice("bad", prose(mirror.problem)),
      mirror.unattended && mirror.behind > 0 && notice("warn", "No worker has it. Mirrors run beside the publish stage."),
      mirror.leftOut && notice("info", `Left out for their access rules: ${mirror.leftOut.join(", ")}`),
    ),
    h("div", { class: "row" }, removeButton(mirror)),
  );

async function list() {
  const mirrors = await api.mirrors();
  return mirrors.length ? mirrors.map(entry) : empty("No mirrors", "Whoever reads a mirror goes around the access rules.");
}

/** @param {Visit} visit */
export async function mirrorsPage(visit) {
  const { toggle, view } = await live(visit.left, list);
  return [
    header("Mirrors", "A mirror keeps the tables current in another catalog, and copies no data", toggle),
    h("div", { class: "row" }, glueButton(), restButton()),
    view,
  ];
}
