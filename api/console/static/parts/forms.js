// Fields and forms.

/** @import {Attributes, Content} from "../dom.js" */
import { address, go } from "../address.js";
import { h } from "../dom.js";

/** @param {string} label @param {Attributes} attributes */
export const field = (label, attributes) =>
  h("label", {}, label, h("input", { autocomplete: "off", spellcheck: "false", dir: "auto", ...attributes }));

/** @param {string} label @param {string} name */
export const linesField = (label, name) =>
  h("label", {}, label, h("textarea", { name, rows: 4, required: true, autocomplete: "off", spellcheck: "false" }));

/** The lines of such a field. Spaces may be part of a key, so they stay. */
export const linesOf = (text = "") => text.split(/\r?\n/).filter(Boolean);

/** @param {string} label @param {string} name */
export const checkbox = (label, name, checked = false) =>
  h("label", { class: "checkbox" }, h("input", { type: "checkbox", name, checked }), label);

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

/**
 * A field drops the line breaks of the value that it began with, and a key may have some. So an unchanged field gives that value.
 * @param {Element | RadioNodeList | null} control
 * @param {string} value
 */
const unbroken = (control, value) =>
  control instanceof HTMLInputElement && control.defaultValue.replace(/[\r\n]/g, "") === value ? control.defaultValue : value;

/** @param {Attributes} attributes @param {(values: Record<string, string>) => void} submit @param {Content[]} content */
export function form(attributes, submit, ...content) {
  const element = h("form", attributes, ...content);
  element.addEventListener("submit", (event) => {
    event.preventDefault();
    const values = [...new FormData(element)].map(([name, value]) => [name, unbroken(element.elements.namedItem(name), String(value))]);
    submit(Object.fromEntries(values));
  });
  return element;
}

/** A form whose values become the page's address, so that an answer can be linked to. @param {string} page @param {string} verb @param {Content[]} fields */
export const question = (page, verb, ...fields) =>
  form({ class: "card question" }, (values) => go(address([page], values)), ...fields, h("button", { class: "primary" }, verb));
