// What shows in place of data, or above it.

/** @import {Content} from "../dom.js" */
import { refresh } from "../address.js";
import { h } from "../dom.js";
import { Failure } from "../http.js";
import { code, own } from "./layout.js";

/** A value in double quotes, in which a backtick is only a character, or code between backticks. */
const SET_APART = /("(?:[^"\\]|\\.)*"|`[^`]+`)/;

/** @param {string} part */
const setApart = (part) => (part.startsWith("`") ? [code(part.slice(1, -1))] : ['"', own(part.slice(1, -1)), '"']);

/** Shows a sentence of the API's. It is English, and reads from left to right whatever name it begins with. @param {string} text */
export const prose = (text) => [h("span", {}, ...text.split(SET_APART).map((part, i) => (i % 2 ? setApart(part) : part)))];

/** @param {unknown} error */
export const messageOf = (error) => prose(error instanceof Error ? error.message : String(error));

/** @param {string} title @param {Content[]} advice */
export const empty = (title, ...advice) => h("div", { class: "empty" }, h("strong", {}, title), h("div", {}, ...advice));

/** @param {"good" | "info" | "warn" | "bad"} tone @param {Content[]} content */
export const notice = (tone, ...content) => h("div", { class: `notice ${tone}` }, h("div", {}, ...content));

const TITLES = new Map([
  [400, "That cannot be asked"],
  [403, "This token may not see that"],
  [404, "Not found"],
]);

/** Says why data did not come, and offers another try where that may help. @param {unknown} error */
export function failed(error) {
  const title = error instanceof Failure ? TITLES.get(error.status) : undefined;
  return h(
    "div",
    { class: "empty failed", role: "alert" },
    h("strong", {}, title ?? "Something went wrong"),
    h("div", {}, messageOf(error)),
    !title && h("button", { type: "button", onclick: refresh }, "Try again"),
  );
}
