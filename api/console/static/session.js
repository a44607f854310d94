// Who is signed in. The token lasts as long as the browser's tab, and no cookie holds it.

/** @import {Permission, Token} from "./types.js" */

export const session = {
  secret: sessionStorage.getItem("token") ?? "",
  workspace: sessionStorage.getItem("workspace") ?? "",
  /** @type {Token | null} */
  token: null,
};

/** @param {string} secret @param {string} workspace */
export function remember(secret, workspace) {
  Object.assign(session, { secret, workspace });
  sessionStorage.setItem("token", secret);
  sessionStorage.setItem("workspace", workspace);
}

/** Signs in with a token that the API has described. @param {string} secret @param {Token} token */
export function begin(secret, token) {
  session.token = token;
  remember(secret, [session.workspace, "default", ...token.workspaces].find((name) => token.workspaces.includes(name)) ?? "");
}

export function end() {
  session.token = null;
  remember("", "");
}

/** Takes the token out of a sign-in link, so that it stays neither in the address bar nor behind the Back button. */
export function takeLink() {
  const link = new URLSearchParams(location.hash.slice(1));
  const secret = link.get("token");
  if (!secret || location.hash.startsWith("#/")) return;
  session.token = null;
  const workspace = link.get("workspace") ?? "";
  remember(secret, workspace);
  history.replaceState(null, "", workspace ? `#/?${new URLSearchParams({ workspace })}` : "#/"); // so that no other stands in for it
}

/** @param {Permission} permission */
export const can = (permission) => session.token?.permissions.some((held) => held === permission || held === "admin") ?? false;

/** Whether the token may see what is not filtered for a reader. */
export const canSeeAll = () => can("query") && !session.token?.reader;
