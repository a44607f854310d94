// The server's verdict on taps. The console adds none of its own: it only leads to where each problem is mended.

/** @import {Problem, TapStatus} from "../types.js" */
import { address, labelOf, tapAddress } from "../address.js";
import { h } from "../dom.js";
import { ago, count, counted, words } from "../format.js";
import { can } from "../session.js";
import { badge, link, quiet, stateBadge } from "./layout.js";
import { notice, prose } from "./states.js";

/** The first page spells out the problems of so many taps, and folds the rest away. */
const OPEN_TAPS = 5;

/** @param {TapStatus} tap @param {Problem} problem */
function remedy(tap, { cause, rebuild }) {
  if (rebuild) return can("rebuilds:view") && link(address(["rebuilds", rebuild]), "Review the rebuild");
  if (tap.filtered) return false;
  switch (cause) {
    case "load_held":
      return link(tapAddress(tap, "loads"), "Review the load");
    case "load_short":
    case "quiet":
    case "access_closed":
    case "access_nearly_stale":
      if (tap.synced) return link(tapAddress(tap, "syncs"), "See the syncs");
      return link(tapAddress(tap, "loads"), "See the latest loads");
    case "all_refused":
      return link(tapAddress(tap, "quarantine"), "See the refused records");
    case "landing_null":
      return link(tapAddress(tap, "quality"), "See the failing checks");
    case "sync_failing":
      return link(tapAddress(tap, "syncs"), "See the syncs");
    case "mirror_lagging":
      return can("admin") && link(address(["mirrors"]), "See the mirrors");
    default:
      return false; // it is mended outside taplake or with a command, which the message names
  }
}

/** @param {TapStatus} tap */
const critical = (tap) => tap.problems.some((problem) => problem.critical);

/** @param {TapStatus} tap @param {boolean} [named] Whether each notice begins with a link to the tap. */
export const problemNotices = (tap, named = false) =>
  tap.problems.map((problem) =>
    notice(
      problem.critical ? "bad" : "warn",
      h(
        "div",
        { class: "row spread" },
        h("strong", {}, named && [link(tapAddress(tap), labelOf(tap)), ": "], words(problem.cause), problem.critical && " (critical)"),
        problem.since && quiet(`Began ${ago(problem.since)}`),
      ),
      h("p", {}, prose(problem.message)),
      h("p", {}, remedy(tap, problem)),
    ),
  );

/** A tap with a problem is never green. @param {TapStatus} tap */
export function healthBadge(tap) {
  if (!tap.problems.length) return stateBadge(tap.state);
  return badge(tap.state === "running" ? "Needs attention" : words(tap.state), critical(tap) ? "bad" : "warn");
}

/** @param {TapStatus[]} taps */
export function verdict(taps) {
  const troubled = taps.filter((tap) => tap.problems.length).sort((a, b) => Number(critical(b)) - Number(critical(a)));
  if (!troubled.length) return notice("good", "No tap needs attention.");
  const notices = troubled.map((tap) => problemNotices(tap, true));
  const rest = notices.slice(OPEN_TAPS);
  return [
    h("h2", {}, `${count(troubled.length)} of ${counted(taps.length, "tap")} ${troubled.length === 1 ? "needs" : "need"} attention`),
    ...notices.slice(0, OPEN_TAPS).flat(),
    rest.length > 0 && h("details", {}, h("summary", {}, counted(rest.length, "more tap")), h("div", { class: "notices" }, rest)),
  ];
}

/** Says why a reader sees no figures. @param {TapStatus[]} taps */
export const filteredNotice = (taps) =>
  taps.some((tap) => tap.filtered) && notice("info", "This token is bound to a reader, so counts, lag and messages are left out.");
