// Calls the API.

/** @import {Page} from "./types.js" */
import { session } from "./session.js";

/** @typedef {Record<string, string | number | boolean | undefined>} Query */

/** A reply that is not a 200. Its status is 0 if none came. */
export class Failure extends Error {
  /** @param {number} status @param {string} message */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/** Spells parameters, leaving out those that are not set. @param {Query} query */
export function queryText(query) {
  const text = String(new URLSearchParams(Object.entries(query).flatMap(([name, value]) => (value ? [[name, String(value)]] : []))));
  return text && `?${text}`;
}

/**
 * Keeps a load's number as text, since it may be too large for a double.
 * @param {string} key
 * @param {unknown} value
 * @param {{source?: string}} [context]
 */
const exactLoads = (key, value, context) => (key === "load" && typeof value === "number" ? (context?.source ?? String(value)) : value);

/** Puts a whole number of any size into a body. @param {string} digits @returns {unknown} */
export const exact = (digits) =>
  Number.isSafeInteger(Number(digits)) ? Number(digits) : Reflect.get(JSON, "rawJSON")(String(BigInt(digits)));

let reads = new AbortController();

/** Gives up the reads of a page that was left. A browser has only six connections to a server, and slow reads would hold them. */
export function abandonReads() {
  reads.abort();
  reads = new AbortController();
}

/** @returns {never} */
function unanswered() {
  throw new Failure(0, "The server does not answer. Check that it runs, and that this machine can reach it.");
}

/**
 * @template T
 * @param {string} method
 * @param {string} path
 * @param {object} [body]
 * @param {AbortSignal} [signal]
 * @returns {Promise<T>}
 */
async function call(method, path, body, signal) {
  const { token } = session;
  const headers = { Authorization: `Bearer ${token ? session.secret : ""}`, "X-Tenant": token ? session.workspace : "" };
  const response = await fetch(`../api/${path}`, { method, headers, body: JSON.stringify(body), signal }).catch(unanswered);
  if (response.ok) return JSON.parse(await response.text().catch(unanswered), exactLoads);
  const { message } = await response.json().catch(() => ({ message: `The server answered with the status ${response.status}.` }));
  if (response.status === 401 && token && token === session.token) dispatchEvent(new Event("revoked"));
  throw new Failure(response.status, message);
}

/** @template T @param {string} path @param {Query} [query] @returns {Promise<T>} */
export const get = (path, query = {}) => call("GET", path + queryText(query), undefined, reads.signal);

/** @template T @param {string} path @param {object} [body] @param {AbortSignal} [signal] @returns {Promise<T>} */
export const post = (path, body, signal) => call("POST", path, body, signal);

/** @template T @param {string} path @param {Query} query @returns {Promise<T>} */
export const remove = (path, query) => call("DELETE", path + queryText(query));

/** Reads every page of a list. @template T @param {string} path @param {Query} [query] @returns {Promise<T[]>} */
export async function getAll(path, query = {}) {
  const items = [];
  let cursor = "";
  do {
    /** @type {Page<T>} */
    const page = await get(path, { ...query, cursor });
    items.push(...page.items);
    cursor = page.nextCursor ?? "";
  } while (cursor);
  return items;
}
