// Content that keeps itself up to date, and says so whenever it is not.

/** @import {Content} from "../dom.js" */
import { refresh } from "../address.js";
import { h, patch } from "../dom.js";
import { clock } from "../format.js";
import { messageOf, notice } from "./states.js";

const EVERY_MS = 2000;
/** A drawing is current for this long. That leaves status the four seconds that it may wait for Kafka. */
const CURRENT_MS = 7000;
/** After this long an answer is taken for lost, and the page asks again. */
const LOST_MS = 30_000;
const REVIEW_MS = 250;

/**
 * Draws now, and again every two seconds while the page is in view. Only the first drawing can fail:
 * after that, the last good one stays, greyed, under a warning.
 * @param {AbortSignal} left
 * @param {() => Promise<Content>} draw
 */
export async function live(left, draw) {
  const warning = h("div", { role: "status" });
  const content = h("div", { class: "stack" }, await draw());
  const toggle = h("button", { type: "button", class: "live", "aria-pressed": "true" }, "Live");
  let [drawnAt, dueAt, latest] = [Date.now(), Date.now() + EVERY_MS, 0];
  /** @type {Content} */
  let problem = null;

  async function redraw() {
    const own = ++latest;
    dueAt = Date.now() + LOST_MS;
    const [result] = await Promise.allSettled([draw()]);
    if (own !== latest || left.aborted) return;
    dueAt = Date.now() + EVERY_MS;
    problem = result.status === "rejected" ? messageOf(result.reason) : null;
    if (result.status === "fulfilled") {
      patch(content, result.value);
      drawnAt = Date.now();
    }
    review();
  }

  function review() {
    const paused = toggle.ariaPressed !== "true";
    if (!paused && !document.hidden && Date.now() >= dueAt) redraw();
    const outdated = paused || problem !== null || Date.now() - drawnAt > CURRENT_MS;
    const why = paused ? "Live is off." : (problem ?? "The server has yet to answer.");
    content.toggleAttribute("data-outdated", outdated);
    toggle.toggleAttribute("data-outdated", outdated);
    patch(warning, outdated && notice("warn", `This is out of date: it is from ${clock(drawnAt)}. `, why));
  }

  toggle.addEventListener("click", () => {
    toggle.ariaPressed = String(toggle.ariaPressed !== "true");
    review();
  });
  if (!left.aborted) {
    const timer = setInterval(review, REVIEW_MS);
    left.addEventListener("abort", () => clearInterval(timer));
    document.addEventListener("visibilitychange", review, { signal: left });
  }
  return { toggle, view: h("div", { class: "stack" }, warning, content) };
}

/** Dates what was read once, and does not follow changes. */
export const readOnce = () =>
  h(
    "p",
    { class: "row read-once" },
    `Read at ${clock(Date.now())}, and not kept up to date.`,
    h("button", { type: "button", onclick: refresh }, "Read again"),
  );
