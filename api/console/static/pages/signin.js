// Asks for a token.

import { refresh } from "../address.js";
import { h } from "../dom.js";
import { field, form } from "../parts/forms.js";
import { messageOf, notice, prose } from "../parts/states.js";
import { remember } from "../session.js";
import { brand } from "../shell.js";

/** @param {Record<string, string>} values */
function signIn({ token = "" }) {
  remember(token.trim(), "");
  refresh();
}

/** @param {unknown} problem Why the last try failed, if there was one. */
export const signInPage = (problem) =>
  h(
    "main",
    { class: "signin" },
    form(
      { class: "card" },
      signIn,
      brand(),
      h("h1", {}, "Sign in"),
      problem !== undefined && h("div", { role: "alert" }, notice("bad", messageOf(problem))),
      field("Token", { name: "token", type: "password", required: true }),
      h("button", { class: "primary" }, "Sign in"),
      h("p", { class: "quiet" }, prose("`taplake console` prints a link that signs in, and `taplake token create` makes a token.")),
    ),
  );
