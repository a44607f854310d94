// The pipeline as a picture.

/** @import {Content} from "../dom.js" */
/** @import {TapStatus} from "../types.js" */
/** @import {Rates} from "./rates.js" */
import { h } from "../dom.js";
import { about, counted, duration, sum, words } from "../format.js";
import { badge } from "./layout.js";

/** @type {{stage: string, does: string, unit: string, writes: (taps: TapStatus[]) => string}[]} */
const STAGES = [
  {
    stage: "check",
    does: "Validates",
    unit: "record",
    writes: (taps) => `${about(sum(taps.map((tap) => tap.counts.quarantined)))} quarantined`,
  },
  {
    stage: "merge",
    does: "Keeps the newest",
    unit: "record",
    writes: (taps) => `${counted(sum(taps.map((tap) => tap.rows)), "row")} in Iceberg`,
  },
  { stage: "derive", does: "Joins accounts", unit: "commit", writes: () => "People and access" },
  { stage: "publish", does: "Indexes", unit: "commit", writes: () => "Catalog and search" },
];

/** @param {TapStatus[]} taps @param {string} stage */
function waiting(taps, stage) {
  const lags = taps.filter((tap) => tap.state !== "disabled").flatMap((tap) => tap.lag?.filter((lag) => lag.stage === stage) ?? []);
  return { records: sum(lags.map((lag) => lag.records)), seconds: Math.max(0, ...lags.map((lag) => lag.seconds)) };
}

/** Shows what waits for a stage. @param {TapStatus[]} taps @param {string} stage */
function lagBadge(taps, stage) {
  if (taps.some((tap) => !tap.lag)) return badge("Lag unknown");
  const { records, seconds } = waiting(taps, stage);
  if (!records) return badge("Caught up", "good");
  return badge(`${about(records)} waiting${seconds >= 1 ? ` · ${duration(seconds)}` : ""}`, "info");
}

/** @param {TapStatus[]} taps @param {Rates} rates */
export function flow(taps, rates) {
  /** @param {{stage: string, does: string, unit: string}} step @param {string} name @param {Content} state @param {string} output */
  function node({ stage, does, unit }, name, state, output) {
    const rate = rates.of(stage, taps);
    const figure = h("div", { class: "rate" }, h("b", {}, rates.known ? about(rate) : "–"), ` ${unit}s/s`);
    const box = h("div", { class: "stage" }, h("h3", {}, name), h("p", {}, does), figure, state);
    return h("li", { class: rate > 0 && "moving" }, box, h("div", { class: "output" }, output));
  }
  const connections = new Set(taps.map((tap) => tap.connection)).size;
  const sources = { stage: "arrive", does: "Records on Kafka", unit: "record" };
  return h(
    "ol",
    { class: "flow", "aria-label": "The stages, in order" },
    node(sources, "Sources", badge(counted(taps.length, "tap")), counted(connections, "connection")),
    STAGES.map((step) => node(step, words(step.stage), lagBadge(taps, step.stage), step.writes(taps))),
  );
}
