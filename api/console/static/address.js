// The console's own addresses, such as #/taps/shop/orders/quarantine?workspace=default&reason=malformed.

/** @import {Query} from "./http.js" */
/** @import {TapName} from "./types.js" */
import { queryText } from "./http.js";
import { session } from "./session.js";

/**
 * One showing of a page.
 * @typedef {object} Visit
 * @property {string[]} path
 * @property {(name: string) => string} param Is empty for a parameter that the address lacks.
 * @property {AbortSignal} left Is aborted when the user goes on.
 */

/** It is in the present workspace, unless the query names another. @param {string[]} path @param {Query} [query] */
export const address = (path, query = {}) =>
  `#/${path.map(encodeURIComponent).join("/")}${queryText({ workspace: session.workspace, ...query })}`;

/** @param {TapName} name @param {string} [view] @param {Query} [query] */
export const tapAddress = (name, view = "tables", query) => address(["taps", name.connection, name.tap, view], query);

/** Reads the name connection.tap. A connection's name has no dot. @param {string} label @returns {TapName} */
export function tapOf(label) {
  const [connection = "", ...tap] = label.split(".");
  return { connection, tap: tap.join(".") };
}

/** @param {TapName} name */
export const labelOf = (name) => `${name.connection}.${name.tap}`;

/** @param {string} part */
function decode(part) {
  try {
    return decodeURIComponent(part);
  } catch {
    return part; // a stray % names no page, and the user is told so
  }
}

/** @param {AbortSignal} left @returns {Visit} */
export function currentVisit(left) {
  const [path = "", ...query] = location.hash.slice("#/".length).split("?");
  const params = new URLSearchParams(query.join("?"));
  return { path: path.split("/").map(decode), param: (name) => params.get(name) ?? "", left };
}

/** Makes the address in the bar fit to pass on. @param {string} home The section for an address that names none. */
export function completeAddress(home) {
  const [path = "", ...query] = location.hash.slice("#/".length).split("?");
  const params = Object.fromEntries(new URLSearchParams(query.join("?")));
  if (!path || !params.workspace)
    history.replaceState(
      null,
      "",
      address((path || home).split("/").map(decode), { ...params, workspace: params.workspace || session.workspace }),
    );
}

/** Draws the page again, from fresh data. */
export const refresh = () => dispatchEvent(new Event("hashchange"));

/** @param {string} target */
export function go(target) {
  if (location.hash === target) refresh();
  else location.hash = target;
}
