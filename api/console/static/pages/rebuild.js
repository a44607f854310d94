// One rebuild: what it changes, how far it is, and the decision.

/** @import {Visit} from "../address.js" */
/** @import {Comparison, Rebuild, Stake} from "../types.js" */
import { address, labelOf, tapAddress } from "../address.js";
import * as api from "../api.js";
import { h } from "../dom.js";
import { count, counted, moment } from "../format.js";
import { Failure } from "../http.js";
import { actionButton } from "../parts/actions.js";
import { comparison } from "../parts/comparison.js";
import { field } from "../parts/forms.js";
import { badge, bullets, card, code, header, link, own, stateBadge } from "../parts/layout.js";
import { live } from "../parts/live.js";
import { pendingNotice } from "../parts/pending.js";
import { notice, prose } from "../parts/states.js";
import { numbers, reflowingTable } from "../parts/table.js";
import { can, session } from "../session.js";

/** @param {Rebuild} rebuild */
const halted = (rebuild) => rebuild.state === "HALTED";

/** @param {Rebuild} rebuild */
const waits = (rebuild) => rebuild.state === "PENDING_APPROVAL" || halted(rebuild);

/** @param {Rebuild} rebuild */
const losses = (rebuild) =>
  rebuild.losses.length > 0 &&
  reflowingTable("Losses", rebuild.losses, [
    { name: "Table", class: "words", cell: (loss) => loss.table },
    { name: "Loses", class: "words", cell: (loss) => (loss.column ? `values of ${loss.column}` : "rows") },
    numbers("Lost", (loss) => loss.lost),
    numbers("Of", (loss) => loss.of),
  ]);

/** @param {Rebuild} rebuild */
const runs = (rebuild) => ["APPROVED", "BUILDING", "READY"].includes(rebuild.state);

/** @param {Rebuild} rebuild */
const swapped = (rebuild) => rebuild.state === "SWAPPED" || rebuild.state === "CLEANED";

/** @param {Stake} stake */
const stakeLine = ({ table, column, certain, message }) => [
  certain ? badge("Lost", "bad") : badge("At risk", "warn"),
  code(column ? `${table}.${column}` : table),
  `: ${message}`,
];

/** What the plan tells, and the counts once the rebuild has caught up. @param {Rebuild} rebuild @param {Stake[]} stakes */
const atStake = (rebuild, stakes) => [
  losses(rebuild),
  stakes.length > 0 && bullets(stakes.map(stakeLine)),
  !halted(rebuild) &&
    h(
      "p",
      { class: "quiet" },
      stakes.length ? "" : "The plan itself drops nothing. ",
      "Every record is checked again, so values that break today's rules turn to null. The rebuild counts what it loses before the swap, ",
      "and halts if that is over a tenth of a table's rows or of a column's values.",
    ),
];

/** @param {Rebuild} rebuild @param {Stake[]} stakes */
const approveButton = (rebuild, stakes) =>
  actionButton({
    verb: halted(rebuild) ? "Accept the loss" : "Approve",
    title: `Rebuild ${labelOf(rebuild)}?`,
    tone: halted(rebuild) ? "danger" : "primary",
    explain: () => [
      h("p", {}, "New tables are written beside the old, which serve until the swap."),
      ...atStake(rebuild, stakes),
      field("Not before (optional, in your time zone)", { name: "notBefore", type: "datetime-local" }),
    ],
    run: ({ notBefore }) => api.approve(rebuild, notBefore ? new Date(notBefore) : undefined).then(() => "The rebuild was approved."),
  });

/** @param {Rebuild} rebuild */
const declineButton = (rebuild) =>
  actionButton({
    verb: "Decline",
    title: "Decline this change?",
    explain: () => [
      h("p", {}, "The tables stay as they are, and the same change is not queued again."),
      field("Reason", { name: "reason", required: true }),
    ],
    run: ({ reason = "" }) => api.decline(rebuild.id, reason).then(() => "The change was declined."),
  });

/** @param {Rebuild} rebuild */
const abortButton = (rebuild) =>
  actionButton({
    verb: "Abort",
    title: "Abort this rebuild?",
    tone: "danger",
    explain: () => h("p", {}, "What it has written is thrown away. The tables stay as they are."),
    run: () => api.abort(rebuild.id).then(() => "The rebuild was aborted."),
  });

/** @param {Rebuild} rebuild */
function standing(rebuild) {
  const { state, notBefore, supersededById, replayed, total } = rebuild;
  if (waits(rebuild))
    return can("rebuilds:approve") ? "The tables stay as they are until you approve." : "It waits for a token with rebuilds:approve.";
  if (supersededById) return link(address(["rebuilds", supersededById]), "A later change took its place");
  if (state === "APPROVED") return notBefore ? `It starts at ${moment(notBefore)}.` : "It starts when a worker is free.";
  if (swapped(rebuild)) return can("read") ? link(tapAddress(rebuild), "The new tables are in use") : "The new tables are in use";
  if (!runs(rebuild)) return "The tables stayed as they were.";
  if (session.token?.reader) return "The new tables are being written.";
  return [
    h("progress", { max: total || 1, value: replayed, "aria-label": "Replayed" }),
    ` ${count(replayed)} of ${counted(total, "record")}`,
  ];
}

/** @param {Rebuild} rebuild @param {Stake[]} stakes */
function summary(rebuild, stakes) {
  const decides = can("rebuilds:approve");
  const message = (rebuild.state === "DECLINED" ? own : prose)(rebuild.message ?? ""); // a reason is what someone typed
  const buttons = [
    decides && waits(rebuild) && [declineButton(rebuild), approveButton(rebuild, stakes)],
    decides && runs(rebuild) && abortButton(rebuild),
  ];
  return card(
    "Why",
    null,
    bullets(rebuild.reasons.map(prose)),
    h("div", { class: "notices" }, rebuild.message && notice("warn", message)),
    h(
      "div",
      { class: "row spread decision" },
      h("div", {}, h("span", { role: "status" }, stateBadge(rebuild.state)), standing(rebuild)),
      h("div", { class: "row" }, ...buttons),
    ),
  );
}

/** @param {Rebuild} rebuild */
const landed = (rebuild) =>
  card(
    "What landed",
    null,
    h(
      "p",
      {},
      `${count(rebuild.landed)} landed, ${count(rebuild.refused)} still refused. `,
      rebuild.refused > 0 && can("read") && link(tapAddress(rebuild, "quarantine"), "See those"),
    ),
  );

/** @param {Rebuild} rebuild @param {Comparison | null} plans */
function lossCard(rebuild, plans) {
  if (plans) return card("What it would lose", null, atStake(rebuild, plans.stakes));
  return rebuild.losses.length > 0 && card(swapped(rebuild) ? "What it lost" : "What it would lose", null, losses(rebuild));
}

/** A small rebuild may swap between two reads, and then has no before and after. @param {unknown} error */
function gone(error) {
  if (error instanceof Failure && error.status === 409) return null;
  throw error;
}

/** @param {string} id */
async function draw(id) {
  const rebuild = await api.rebuild(id);
  const plans = (waits(rebuild) || runs(rebuild)) && rebuild.cause !== "automatic" ? await api.comparison(id).catch(gone) : null;
  return [
    summary(rebuild, plans?.stakes ?? []),
    rebuild.replay && swapped(rebuild) && !session.token?.reader && landed(rebuild),
    rebuild.replay && (await pendingNotice(rebuild)),
    lossCard(rebuild, plans),
    plans && rebuild.cause === "change" && h("div", { class: "stack" }, comparison(plans)),
  ];
}

/** @param {Visit} visit @param {string} id */
export async function rebuildPage(visit, id) {
  const [first, { toggle, view }] = await Promise.all([api.rebuild(id), live(visit.left, () => draw(id))]);
  return [header(`${first.replay ? "Replay" : "Rebuild"} of ${labelOf(first)}`, `Queued ${moment(first.createdAt)}`, toggle), view];
}
