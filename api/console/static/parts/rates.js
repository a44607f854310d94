// Works out rates from how far each stage had come at each look.

/** @import {TapStatus} from "../types.js" */
import { sum } from "../format.js";

/** A rate is a mean over this long, since merge moves only when it commits. */
const WINDOW_MS = 15_000;
/** How many past rates are kept. */
export const HISTORY = 90;

/** @typedef {{at: number, done: Map<string, Map<string, number>>}} Look How far each tap was, by stage. */

/** @param {TapStatus} tap */
function positions(tap) {
  const done = new Map(tap.lag?.map((lag) => [lag.stage, lag.done]));
  const check = tap.lag?.find((lag) => lag.stage === "check");
  return check ? done.set("arrive", check.done + check.records) : done;
}

export class Rates {
  /** @type {Look[]} */
  #looks = [];
  /** Records merged a second, at each of the latest looks. @type {number[]} */
  merged = [];

  /** @param {TapStatus[]} taps */
  observe(taps) {
    const at = performance.now();
    this.#looks.push({ at, done: new Map(taps.map((tap) => [tap.id, positions(tap)])) });
    while (this.#looks.length > 2 && (this.#looks[1]?.at ?? at) <= at - WINDOW_MS) this.#looks.shift();
    if (this.known) this.merged = [...this.merged, this.of("merge", taps)].slice(-HISTORY);
  }

  get known() {
    return this.#looks.length > 1;
  }

  /** How much a stage takes of some taps in a second. @param {string} stage Or "arrive". @param {TapStatus[]} taps */
  of(stage, taps) {
    const [first, last] = [this.#looks[0], this.#looks.at(-1)];
    if (!first || !last || first === last) return 0;
    const gains = taps.map(({ id }) => {
      const [from, to] = [first.done.get(id)?.get(stage), last.done.get(id)?.get(stage)];
      return from === undefined || to === undefined ? 0 : Math.max(to - from, 0);
    });
    return (sum(gains) * 1000) / (last.at - first.at);
  }
}
