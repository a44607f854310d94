// Says what came of the last action, above the page, until the user goes on.

/** @import {Content} from "../dom.js" */
import { fill, h } from "../dom.js";
import { notice } from "./states.js";

export const outcome = h("div", { class: "outcome", role: "status" });

let toldAt = "";

/** @param {"good" | "warn" | "bad"} tone @param {Content[]} content */
export function tell(tone, ...content) {
  toldAt = location.hash;
  fill(outcome, notice(tone, ...content));
}

/** Clears what was said on another page. */
export function forgetOutcome() {
  if (toldAt !== location.hash) fill(outcome);
}
