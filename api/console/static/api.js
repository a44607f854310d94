// Every route that the console calls.

/** @import * as t from "./types.js" */
import { get, getAll, post, queryText, remove } from "./http.js";

const REBUILDS = "tenant-connector-taps/provider-pool-rebuilds";

/** @param {t.TapName} name */
const tapPath = (name) => `connections/${encodeURIComponent(name.connection)}/taps/${encodeURIComponent(name.tap)}`;

/** @param {string} id */
const rebuildPath = (id) => `${REBUILDS}/${encodeURIComponent(id)}`;

/** @type {(token: string, signal: AbortSignal) => Promise<t.Token>} */
export const describeToken = (token, signal) => post("tokens/describe", { token }, signal);

/** @type {(only?: t.TapName) => Promise<t.TapStatus[]>} */
export const status = (only) => getAll("status", { connection: only?.connection, tap: only?.tap });

/** @type {() => Promise<t.TapName[]>} */
export const taps = () => getAll("tenant-connector-taps/tenant-connector-taps");

/** @type {(tap: t.TapName) => Promise<t.Plan>} */
export const plan = (tap) => get(`${tapPath(tap)}/plan`);

/** @type {(tap: t.TapName, limit: number, cursor: string) => Promise<t.Page<t.Load>>} */
export const loads = (tap, limit, cursor) => get(`${tapPath(tap)}/loads`, { limit, cursor });

/** @type {(tap: t.TapName, load: string) => Promise<t.Load>} */
export const confirmLoad = (tap, load) => post(`${tapPath(tap)}/loads/${load}/confirm`);
/** @type {(tap: t.TapName, load: string) => Promise<t.Load>} */
export const dismissLoad = (tap, load) => post(`${tapPath(tap)}/loads/${load}/dismiss`);

/** @type {(tap: t.TapName) => Promise<t.Sync[]>} */
export const syncs = ({ connection, tap }) => getAll("syncs", { connection, tap });

/** @type {(tap: t.TapName) => Promise<unknown>} */
export const requestSync = ({ connection, tap }) => post("syncs", { connection, tap });

/** @type {(schema: string) => Promise<t.CatalogTable[]>} */
export const catalogTables = (schema) => getAll("catalog/tables", { schema });

/** @type {(schema: string) => Promise<t.Quality[]>} */
export const quality = (schema) => getAll("catalog/quality", { schema, limit: 1000 });

/** @type {(tap: t.TapName, check: {table: string, column: string, check: string}, cursor: string) => Promise<t.Page<t.FailingRow>>} */
export const failingRows = (tap, check, cursor) => get(`${tapPath(tap)}/failing-rows`, { ...check, cursor, limit: 50 });

/** @type {(tap: t.TapName, reason: string, cursor: string) => Promise<t.Page<t.Refused>>} */
export const quarantine = (tap, reason, cursor) => get(`${tapPath(tap)}/quarantine`, { reason, cursor, limit: 25 });

/** @type {(tap: t.TapName) => Promise<t.Rebuild>} */
export const replay = (tap) => post(`${tapPath(tap)}/quarantine/replay`);

/** @type {(cursor: string) => Promise<t.Page<t.Rebuild>>} */
export const rebuilds = (cursor) => get(REBUILDS, { automatic: true, cursor });

/** @type {() => Promise<t.Rebuild[]>} */
export const unfinishedRebuilds = () => getAll(REBUILDS, { state: "PENDING_APPROVAL,HALTED,APPROVED,BUILDING,READY" });

/** @type {(id: string) => Promise<t.Rebuild>} */
export const rebuild = (id) => get(rebuildPath(id));

/** @type {(id: string) => Promise<t.Comparison>} */
export const comparison = (id) => get(`${rebuildPath(id)}/plans`);

/** Of one that was shown as halted, it accepts the loss. @type {(shown: t.Rebuild, notBefore?: Date) => Promise<t.Rebuild>} */
export const approve = ({ id, classificationHash, state }, notBefore) =>
  post(`${rebuildPath(id)}/approve`, { classificationHash, notBefore, acceptLoss: state === "HALTED" });

/** @type {(id: string, reason: string) => Promise<t.Rebuild>} */
export const decline = (id, reason) => post(`${rebuildPath(id)}/decline`, { reason });

/** @type {(id: string) => Promise<t.Rebuild>} */
export const abort = (id) => post(`${rebuildPath(id)}/abort`);

// Without confirm, the routes of undos and erasures only say what they would do.

/** @type {(tap: t.TapName, cursor: string) => Promise<t.Page<t.Undo>>} */
export const undos = ({ connection, tap }, cursor) => get("undos", { connection, tap, cursor, limit: 20 });

/** @type {(tap: t.TapName, selector: t.Selector, confirm: boolean) => Promise<t.UndoReply>} */
export const undo = (tap, selector, confirm) => post(`${tapPath(tap)}/undos`, { ...selector, confirm });

/** @type {(id: string, confirm: boolean) => Promise<t.UndoReply>} */
export const revertUndo = (id, confirm) => post(`undos/${id}/revert`, { confirm });

/** @type {(cursor: string) => Promise<t.Page<t.Erasure>>} */
export const erasures = (cursor) => get("erasures", { cursor, limit: 10 });

/** @type {(tap: t.TapName, keys: string[], confirm: boolean) => Promise<t.Erased>} */
export const eraseKeys = (tap, keys, confirm) => post(`${tapPath(tap)}/erasures`, { keys, confirm });

/** @type {(email: string, confirm: boolean) => Promise<t.Erased>} */
export const erasePerson = (email, confirm) => post("erasures", { email, confirm });

/** @type {(tap: t.TapName, keys: string[], confirm: boolean) => Promise<t.Forgotten>} */
export const forgetKeys = (tap, keys, confirm) => post(`${tapPath(tap)}/erasures/forget`, { keys, confirm });

/** @type {(id: string, confirm: boolean) => Promise<t.Forgotten>} */
export const forgetErasure = (id, confirm) => post(`erasures/${id}/forget`, { confirm });

/** @type {() => Promise<t.Mirror[]>} */
export const mirrors = () => getAll("mirrors");

/** @type {(name: string, target: t.MirrorTarget) => Promise<t.Mirror>} */
export const addMirror = (name, target) => post("mirrors", { name, ...target });

/** @type {(name: string, abandon: boolean) => Promise<t.Mirror>} */
export const removeMirror = (name, abandon) => remove(`mirrors/${encodeURIComponent(name)}`, { abandon });

/** @type {(since: string, allWorkspaces: boolean, cursor: string) => Promise<t.Page<t.AuditEntry>>} */
export const audit = (since, allWorkspaces, cursor) => get("audit", { since, allWorkspaces, cursor, newestFirst: true, limit: 50 });

/** @type {(asked: {q: string, as: string, ask: boolean}, limit: number, cursor: string) => Promise<t.Hits>} */
export const searchRows = ({ q, as, ask }, limit, cursor) => get("search", { q, as, ask, limit, cursor });

/** @type {(text: string, limit: number, cursor: string) => Promise<t.Hits>} */
export const searchCatalog = (q, limit, cursor) => get("catalog/search", { q, limit, cursor });

/** @type {(tap: t.TapName) => Promise<{tables: t.DescribedTable[]}>} */
export const describeTables = (tap) => get(`${tapPath(tap)}/tables`);

/** @type {(text: string, cursor: string) => Promise<t.Page<t.Person>>} */
export const people = (q, cursor) => get("people", { q, cursor });

/** @type {(id: string) => Promise<t.PersonAccounts>} */
export const person = (id) => get(`people/${encodeURIComponent(id)}`);

/** @type {(reader: string, tap: t.TapName, key: string) => Promise<t.Decision>} */
export const checkAccess = (reader, { connection, tap }, key) => post("access/check", { reader, connection, tap, key });

/** @type {(tap: t.TapName, key: string, cursor: string) => Promise<t.Page<t.Opener>>} */
export const openers = ({ connection, tap }, key, cursor) =>
  post(`access/who${queryText({ cursor, limit: 50 })}`, { connection, tap, key });
