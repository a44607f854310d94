// Signs in, and shows the page that the address names.

/** @import {Visit} from "./address.js" */
/** @import {Content} from "./dom.js" */
import { address, completeAddress, currentVisit, refresh } from "./address.js";
import { describeToken } from "./api.js";
import { keepInContact } from "./contact.js";
import { fill, h } from "./dom.js";
import { abandonReads, Failure } from "./http.js";
import { accessPage } from "./pages/access.js";
import { auditPage } from "./pages/audit.js";
import { erasuresPage } from "./pages/erasures.js";
import { mirrorsPage } from "./pages/mirrors.js";
import { peoplePage } from "./pages/people.js";
import { personPage } from "./pages/person.js";
import { pipelinePage } from "./pages/pipeline.js";
import { rebuildPage } from "./pages/rebuild.js";
import { rebuildsPage } from "./pages/rebuilds.js";
import { searchPage } from "./pages/search.js";
import { signInPage } from "./pages/signin.js";
import { tapPage } from "./pages/tap.js";
import { header, link } from "./parts/layout.js";
import { readOnce } from "./parts/live.js";
import { forgetOutcome, outcome } from "./parts/outcome.js";
import { empty, failed } from "./parts/states.js";
import { begin, end, remember, session, takeLink } from "./session.js";
import { applyTheme, homeSection, markSection, refusalOf, shell } from "./shell.js";
import { noteFollowedLinks, takeFollowedLink } from "./trail.js";

/** A page that takes longer than this to come no longer has the one before it standing in. */
const SLOW_MS = 3000;
const SIGN_IN_MS = 8000;

const main = h("main", { tabindex: -1 });
let showing = new AbortController();

/** @param {Visit} visit @returns {Promise<Content> | Content} */
function pageFor(visit) {
  const [section = "", id] = visit.path;
  const start = link(address([homeSection()]), "Go to the start");
  const workspace = visit.param("workspace");
  if (workspace !== session.workspace)
    return [header("Another workspace"), empty("This token does not open that workspace, or there is none of that name", start)];
  const refusal = refusalOf(section);
  if (refusal) return [header("Not for this token"), failed(new Failure(403, refusal)), start];
  switch (section) {
    case "pipeline":
      return pipelinePage(visit);
    case "taps":
      return tapPage(visit);
    case "rebuilds":
      return id ? rebuildPage(visit, id) : rebuildsPage(visit);
    case "search":
      return searchPage(visit);
    case "people":
      return id ? personPage(id) : peoplePage(visit);
    case "access":
      return accessPage(visit);
    case "erasures":
      return erasuresPage(visit);
    case "mirrors":
      return mirrorsPage(visit);
    case "audit":
      return auditPage(visit);
    case "none":
      return [header("No pages"), empty("This token opens no page", "Sign in with one that has read, query or rebuilds:view.")];
    default:
      return [header("Not found"), empty("There is no such page", start)];
  }
}

/** @param {unknown} [problem] */
function askForToken(problem) {
  showing.abort();
  if (problem instanceof Failure && problem.status === 401) end();
  fill(document.body, signInPage(problem));
  document.title = "Sign in · taplake";
  document.querySelector("input")?.focus();
}

/** Moves the focus to the new page, which is how a screen reader learns of it. */
function announce() {
  const title = main.querySelector("h1");
  document.title = `${title?.textContent} · taplake`;
  const marked = main.querySelector("[data-start]");
  const start = takeFollowedLink(main) ?? marked ?? title;
  scrollTo(0, 0);
  if (start instanceof HTMLElement || start instanceof SVGElement) start.focus();
  if (start instanceof HTMLInputElement) start.select();
}

/** Goes to the workspace that an address names, if the token opens it. @param {string} workspace */
function enter(workspace) {
  if (workspace === session.workspace || !session.token?.workspaces.includes(workspace)) return;
  remember(session.secret, workspace);
  clearPage();
}

/** Takes away what another token or workspace was shown, and has the shell drawn anew. */
function clearPage() {
  main.remove();
  fill(main);
  fill(outcome);
}

/** @param {AbortSignal} left */
async function showPage(left) {
  completeAddress(homeSection());
  const visit = currentVisit(left);
  enter(visit.param("workspace"));
  if (!main.isConnected) fill(document.body, shell(main));
  markSection(visit.path[0] ?? "");
  forgetOutcome();
  main.ariaBusy = "true";
  const slow = setTimeout(() => left.aborted || fill(main, header("Loading"), empty("The server has yet to answer")), SLOW_MS);
  const content = await Promise.resolve(pageFor(visit)).catch((error) => [header("This page did not load"), failed(error)]);
  clearTimeout(slow);
  if (left.aborted) return;
  fill(main, content);
  if (!main.querySelector(".live, .failed")) main.append(readOnce());
  main.ariaBusy = "false";
  announce();
}

async function show() {
  showing.abort();
  showing = new AbortController();
  const left = showing.signal;
  abandonReads();
  takeLink();
  if (!session.secret) return askForToken();
  const named = currentVisit(left).param("workspace");
  if (!session.token || (named && !session.token.workspaces.includes(named))) {
    clearPage(); // the workspace may be newer than the sign-in, so the token is described again
    try {
      const token = await describeToken(session.secret, AbortSignal.timeout(SIGN_IN_MS));
      if (left.aborted) return;
      begin(session.secret, token);
    } catch (error) {
      if (!left.aborted) askForToken(error);
      return;
    }
  }
  await showPage(left);
}

addEventListener("hashchange", show);
addEventListener("revoked", () => askForToken(new Failure(401, "The token was revoked, or has expired. Sign in with another.")));
noteFollowedLinks(main);
applyTheme();
refresh();
keepInContact();
