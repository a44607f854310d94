// Fields, forms and dialogs.

/** @import {Attributes, Content} from "../dom.js" */
import { address, go } from "../address.js";
import { fill, h } from "../dom.js";
import { messageOf, notice } from "./states.js";

/** @param {string} label @param {Attributes} attributes */
export const field = (label, attributes) => h("label", {}, label, h("input", { autocomplete: "off", spellcheck: "false", ...attributes }));

/** @param {string} label @param {string[]} options @param {string} chosen @param {(option: string) => void} choose */
export function choice(label, options, chosen, choose) {
  const select = h(
    "select",
    {},
    options.map((option) => h("option", { selected: option === chosen }, option)),
  );
  select.addEventListener("change", () => choose(select.value));
  return h("label", {}, label, select);
}

/** @param {Attributes} attributes @param {(values: Record<string, string>) => void} submit @param {Content[]} content */
export function form(attributes, submit, ...content) {
  const element = h("form", attributes, ...content);
  element.addEventListener("submit", (event) => {
    event.preventDefault();
    submit(Object.fromEntries([...new FormData(element)].map(([name, value]) => [name, String(value)])));
  });
  return element;
}

/** A form whose values become the page's address, so that an answer can be linked to. @param {string} page @param {string} verb @param {Content[]} fields */
export const question = (page, verb, ...fields) =>
  form({ class: "card question" }, (values) => go(address([page], values)), ...fields, h("button", { class: "primary" }, verb));

/**
 * Something that changes data.
 * @typedef {object} Action
 * @property {string} verb
 * @property {string} title
 * @property {() => Content} explain Says what will happen, and has any fields.
 * @property {(values: Record<string, string>) => Promise<unknown>} run
 * @property {"primary" | "danger"} [tone]
 */

/** @param {Action} action */
function confirm({ verb, title, explain, run, tone }) {
  const problem = h("div", { role: "alert" });
  const submit = h("button", { class: tone ?? "primary" }, verb);
  const dialog = h("dialog", { "aria-label": title });
  const cancel = h("button", { type: "button", onclick: () => dialog.close() }, "Cancel");
  /** @param {Record<string, string>} values */
  async function perform(values) {
    submit.disabled = true;
    try {
      await run(values);
      dialog.close();
    } catch (error) {
      fill(problem, notice("bad", messageOf(error)));
    }
    submit.disabled = false;
  }
  dialog.append(form({}, perform, h("h2", {}, title), explain(), problem, h("div", { class: "row" }, cancel, submit)));
  dialog.addEventListener("close", () => dialog.remove());
  addEventListener("hashchange", () => dialog.close(), { once: true });
  document.body.append(dialog);
  dialog.showModal();
}

/** A button that asks before it acts. @param {Action} action */
export const actionButton = (action) => h("button", { type: "button", class: action.tone, onclick: () => confirm(action) }, action.verb);
