// Content that keeps itself up to date.

/** @import {Content} from "../dom.js" */
import { h, patch } from "../dom.js";
import { messageOf, notice } from "./states.js";

const EVERY_MS = 2000;

/**
 * Draws now, and again every two seconds while the page is in view. Only the first drawing can fail:
 * after that, the last good one stays under a warning.
 * @param {AbortSignal} left
 * @param {() => Promise<Content>} draw
 */
export async function live(left, draw) {
  const warning = h("div", { role: "status" });
  const content = h("div", { class: "stack" }, await draw());
  const toggle = h("button", { type: "button", class: "live", "aria-pressed": "true" }, "Live");
  toggle.addEventListener("click", () => toggle.setAttribute("aria-pressed", String(toggle.ariaPressed !== "true")));
  async function tick() {
    if (left.aborted) return;
    try {
      if (!document.hidden && toggle.ariaPressed === "true") {
        patch(content, await draw());
        patch(warning);
      }
    } catch (error) {
      patch(warning, notice("warn", "This is out of date. ", messageOf(error)));
    }
    setTimeout(tick, EVERY_MS);
  }
  setTimeout(tick, EVERY_MS);
  return { toggle, view: h("div", { class: "stack" }, warning, content) };
}
