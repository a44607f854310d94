// The reader whom the user last named, so that Search and Access offer them again.

/** @import {Token} from "../types.js" */
import { session } from "../session.js";
import { field } from "./forms.js";

/** @type {{email: string, token: Token | null, workspace: string}} */
let chosen = { email: "", token: null, workspace: "" };

/** @param {string} email */
function choose(email) {
  chosen = { email, token: session.token, workspace: session.workspace };
}

/**
 * An answer goes by its address alone, so that a link shows everyone the same. Only a form that has yet to be sent takes the last reader.
 * @param {string} named The reader in the address.
 * @param {boolean} answers Whether the address holds a whole question.
 */
export function readerFor(named, answers) {
  if (named || answers || chosen.token !== session.token || chosen.workspace !== session.workspace) choose(named.trim());
  return session.token?.reader || chosen.email;
}

/** @param {string} label @param {string} name @param {string} value */
export const readerField = (label, name, value) =>
  field(session.token?.reader ? label : `${label} (optional)`, {
    name,
    value,
    placeholder: "name@example.com",
    readonly: Boolean(session.token?.reader),
    oninput: ({ target }) => target instanceof HTMLInputElement && choose(target.value.trim()),
  });
