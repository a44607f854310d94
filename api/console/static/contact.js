// Asks the server every few seconds whether it is there. A call that hangs fails only after minutes, and some calls
// are slow by nature, so no timeout on the calls themselves could tell a hang in time.

/** @import {Token} from "./types.js" */
import { describeToken } from "./api.js";
import { h, patch } from "./dom.js";
import { clock } from "./format.js";
import { Failure } from "./http.js";
import { notice } from "./parts/states.js";
import { session } from "./session.js";

const EVERY_MS = 2000;
const PATIENCE_MS = 3000;
/** After this long a question is taken for lost, and asked again. */
const LOST_MS = 15_000;

/** Is empty while the server answers. */
export const silence = h("div", { class: "silence", role: "alert" });

let answeredAt = Date.now();

const reportSilence = () =>
  patch(silence, notice("bad", `The server does not answer. It last did at ${clock(answeredAt)}, so nothing here is known to be current.`));

/** Workspaces are made and dropped while a tab is open. @param {Token} token @param {string[]} workspaces */
function noteWorkspaces(token, workspaces) {
  if (String(workspaces) === String(token.workspaces)) return;
  token.workspaces = workspaces;
  dispatchEvent(new Event("workspaces"));
}

/** @param {Token} token */
async function ask(token) {
  const overdue = setTimeout(reportSilence, PATIENCE_MS);
  try {
    const { workspaces } = await describeToken(session.secret, AbortSignal.timeout(LOST_MS));
    noteWorkspaces(token, workspaces);
    answeredAt = Date.now();
    patch(silence);
  } catch (error) {
    if (error instanceof Failure && error.status === 401) patch(silence);
    else reportSilence();
  }
  clearTimeout(overdue);
}

export async function keepInContact() {
  if (session.token && !document.hidden) await ask(session.token);
  setTimeout(keepInContact, EVERY_MS);
}
