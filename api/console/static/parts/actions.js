// Buttons that change something, and the dialogs in which they ask first.

/** @import {Content} from "../dom.js" */
import { go, refresh } from "../address.js";
import { fill, h } from "../dom.js";
import { Failure } from "../http.js";
import { session } from "../session.js";
import { form } from "./forms.js";
import { tell } from "./outcome.js";
import { messageOf, notice } from "./states.js";

/** A dialog says that it still waits after this long. */
const SLOW_MS = 4000;

/** @typedef {Record<string, string>} Values */
/** @typedef {{said: string, next?: string}} Done What was done, and the address of the page that shows it. */

/**
 * @typedef {object} Action
 * @property {string} verb
 * @property {string} [opener] The text of the button that opens the dialog, if it is not the verb.
 * @property {string} title
 * @property {() => Content} explain Says what will happen, and has any fields.
 * @property {(values: Values) => Promise<Content>} [preview] Changes nothing. Only what was previewed can then be run.
 * @property {(values: Values) => Promise<string | Done>} run Makes one request that changes something, and says what it did.
 * @property {"primary" | "danger"} [tone]
 */

/** A proxy or a failing server may have lost only the reply. @param {unknown} error */
const unsure = (error) => error instanceof Failure && (error.status === 0 || error.status >= 500);

/** @param {Action} action */
function ask({ verb, title, explain, preview, run, tone }) {
  const dialog = h("dialog", { "aria-label": title });
  const fields = h("div", { class: "stack" }, explain());
  const previewed = h("div", { class: "stack", tabindex: -1, hidden: true });
  const problem = h("div", { role: "alert" });
  const submit = h("button");
  const back = h("button", { type: "button", onclick: edit }, "Back");
  const cancel = h("button", { type: "button", onclick: () => dialog.close() }, "Cancel");
  const asks = fields.querySelector("input, textarea, select") !== null;
  const [askedAt, { workspace }] = [location.hash, session];
  /** @type {Values | null} */
  let agreed = null;

  /** @param {Values | null} values Those that the preview on show is of. */
  function showStep(values) {
    agreed = values;
    const final = !preview || values !== null;
    fields.hidden = values !== null && asks;
    previewed.hidden = values === null;
    back.hidden = !fields.hidden;
    submit.className = final ? (tone ?? "primary") : "primary";
    fill(submit, final ? verb : "Preview");
    fill(problem);
  }

  function edit() {
    showStep(null);
    /** @type {HTMLElement | null} */ (fields.querySelector("input, textarea, select"))?.focus();
  }

  /** @param {NonNullable<Action["preview"]>} look @param {Values} values */
  async function showPreview(look, values) {
    try {
      fill(previewed, await look(values), h("p", { class: "quiet" }, "Nothing has changed yet."));
      showStep(values);
      previewed.focus(); // so that a second Enter does not act
    } catch (error) {
      fill(problem, notice("bad", messageOf(error)));
    }
  }

  /** A late reply may find the user elsewhere. */
  const where = () => (workspace === session.workspace ? "" : `In the workspace ${workspace}: `);

  /** Whoever has closed the dialog is not led away, and loses nothing that they have typed since. @param {Done} done */
  function finish({ said, next }) {
    if (dialog.open) {
      dialog.close();
      go(next ?? askedAt);
    } else if (location.hash === askedAt && !document.querySelector("dialog")) refresh();
    tell("good", where(), said);
  }

  /** @param {Values} values */
  async function act(values) {
    fill(cancel, "Close"); // the request cannot be taken back
    try {
      const done = await run(values);
      finish(typeof done === "string" ? { said: done } : done);
    } catch (error) {
      const said = [...messageOf(error), unsure(error) ? " It may have been done all the same, so look before you try again." : ""];
      if (dialog.open) fill(problem, notice("bad", said));
      else tell("bad", where(), `${verb}: `, said);
    }
  }

  /** @param {Values} values */
  async function proceed(values) {
    if (submit.ariaDisabled === "true") return;
    const look = agreed ? undefined : preview;
    const waiting = `The server has yet to answer. ${look ? "A preview changes nothing." : "It may still do this, even if you close the dialog."}`;
    const slow = setTimeout(() => fill(problem, notice("warn", waiting)), SLOW_MS);
    submit.ariaDisabled = "true"; // a disabled button would lose the focus
    back.disabled = true;
    fill(problem);
    await (look ? showPreview(look, values) : act(agreed ?? values));
    clearTimeout(slow);
    submit.ariaDisabled = null;
    back.disabled = false;
  }

  showStep(null);
  dialog.append(
    form({}, proceed, h("h2", {}, title), fields, previewed, problem, h("div", { class: "row buttons" }, back, cancel, submit)),
  );
  dialog.addEventListener("close", () => dialog.remove());
  addEventListener("hashchange", () => dialog.close(), { once: true });
  document.body.append(dialog);
  dialog.showModal();
  if (preview && !asks) proceed({});
}

/** A button that asks before it acts. @param {Action} action */
export const actionButton = (action) =>
  h("button", { type: "button", class: action.opener ? undefined : action.tone, onclick: () => ask(action) }, action.opener ?? action.verb);
