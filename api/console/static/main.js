// Signs in, and shows the page that the address names.

/** @import {Visit} from "./address.js" */
/** @import {Content} from "./dom.js" */
import { currentVisit, refresh } from "./address.js";
import { describeToken } from "./api.js";
import { fill, h } from "./dom.js";
import { Failure } from "./http.js";
import { accessPage } from "./pages/access.js";
import { peoplePage } from "./pages/people.js";
import { personPage } from "./pages/person.js";
import { pipelinePage } from "./pages/pipeline.js";
import { rebuildPage } from "./pages/rebuild.js";
import { rebuildsPage } from "./pages/rebuilds.js";
import { searchPage } from "./pages/search.js";
import { signInPage } from "./pages/signin.js";
import { tapPage } from "./pages/tap.js";
import { header } from "./parts/layout.js";
import { empty, failed } from "./parts/states.js";
import { begin, end, session, takeLink } from "./session.js";
import { applyTheme, homeSection, markSection, shell } from "./shell.js";

const main = h("main", { tabindex: -1 });
let showing = new AbortController();

/** @param {Visit} visit @returns {Promise<Content> | Content} */
function pageFor(visit) {
  const [section, id] = visit.path;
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
    default:
      return [header("Not found"), empty("There is no such page", h("a", { href: "#/" }, "Go to the start"))];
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
  const start = main.querySelector("[data-start]") ?? title;
  if (start instanceof HTMLElement) start.focus({ preventScroll: true });
  if (start instanceof HTMLInputElement) start.select();
  scrollTo(0, 0);
}

/** @param {AbortSignal} left */
async function showPage(left) {
  if (!main.isConnected) fill(document.body, shell(main));
  if (location.hash.length <= "#/".length) history.replaceState(null, "", `#/${homeSection()}`);
  const visit = currentVisit(left);
  markSection(visit.path[0] ?? "");
  main.ariaBusy = "true";
  const content = await Promise.resolve(pageFor(visit)).catch((error) => [header("This page did not load"), failed(error)]);
  if (left.aborted) return;
  fill(main, content);
  main.ariaBusy = "false";
  announce();
}

async function show() {
  showing.abort();
  showing = new AbortController();
  const left = showing.signal;
  takeLink();
  if (!session.secret) return askForToken();
  if (!session.token) {
    main.remove();
    fill(main); // it may still hold what another token was shown
    try {
      const token = await describeToken(session.secret);
      if (left.aborted) return;
      begin(session.secret, token);
    } catch (error) {
      return askForToken(error);
    }
  }
  await showPage(left);
}

addEventListener("hashchange", show);
addEventListener("revoked", () => askForToken(new Failure(401, "The token was revoked. Sign in with another.")));
applyTheme();
refresh();
