// The first page: the stages, what needs attention, and every tap.

/** @import {Visit} from "../address.js" */
/** @import {TapStatus} from "../types.js" */
import { labelOf, tapAddress } from "../address.js";
import * as api from "../api.js";
import { h } from "../dom.js";
import { about, ago, count, sum } from "../format.js";
import { filteredNotice, healthBadge, verdict } from "../parts/attention.js";
import { lineChart } from "../parts/charts.js";
import { flow } from "../parts/flow.js";
import { card, header, link, quiet } from "../parts/layout.js";
import { live } from "../parts/live.js";
import { HISTORY, Rates } from "../parts/rates.js";
import { empty, prose } from "../parts/states.js";
import { numbers, table } from "../parts/table.js";

/** @param {TapStatus} tap */
const quarantined = (tap) =>
  tap.counts.quarantined && tap.state !== "removed"
    ? link(tapAddress(tap, "quarantine"), count(tap.counts.quarantined))
    : quiet(count(tap.counts.quarantined));

/** @param {TapStatus} tap */
const waiting = (tap) => sum(tap.lag?.filter(({ stage }) => stage === "check" || stage === "merge").map((lag) => lag.records) ?? []);

/** @param {TapStatus[]} taps @param {Rates} rates @param {boolean} counts */
const tapTable = (taps, rates, counts) =>
  table("Taps", taps, [
    { name: "Tap", class: "subject", cell: (tap) => link(tapAddress(tap), labelOf(tap)) },
    { name: "State", cell: healthBadge },
    counts && numbers("Rows", (tap) => tap.rows),
    counts && numbers("Records/s", (tap) => Math.round(rates.of("merge", [tap]) * 10) / 10),
    counts && { name: "Waiting", class: "number", cell: (tap) => (tap.lag ? count(waiting(tap)) : quiet("unknown")) },
    counts && { name: "Quarantined", class: "number", cell: quarantined },
    { name: "Last commit", class: "number", cell: (tap) => quiet(ago(tap.lastCommit)) },
  ]);

/** @param {TapStatus[]} taps @param {Rates} rates */
function overview(taps, rates) {
  if (!taps.length) return empty("No taps yet", prose("Add a source with `taplake apply PLUGIN`, or load an example with `taplake demo`."));
  const counts = !taps.some((tap) => tap.filtered);
  const peak = `At most ${about(Math.max(0, ...rates.merged))} records merged a second while this page was open`;
  const throughput = lineChart(peak, rates.merged, HISTORY, ["3 min ago", "now"]);
  return [
    h("div", { class: "notices" }, filteredNotice(taps), verdict(taps)),
    counts && card("Stages", null, flow(taps, rates)),
    card("Taps", null, tapTable(taps, rates, counts)),
    counts && card("Throughput", "Records merged a second, while this page is open", throughput),
  ];
}

/** @param {Visit} visit */
export async function pipelinePage(visit) {
  const rates = new Rates();
  const { toggle, view } = await live(visit.left, async () => {
    const taps = await api.status();
    rates.observe(taps);
    return overview(taps, rates);
  });
  return [header("Pipeline", "From records on Kafka to current Iceberg tables", toggle), view];
}
