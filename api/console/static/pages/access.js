// Whether a reader can open a row, and why.

/** @import {Visit} from "../address.js" */
import { labelOf, tapOf } from "../address.js";
import * as api from "../api.js";
import { h } from "../dom.js";
import { field, question } from "../parts/forms.js";
import { badge, header } from "../parts/layout.js";
import { empty, failed } from "../parts/states.js";
import { can } from "../session.js";

/** @param {string} reader @param {string} tap @param {string} key */
async function verdict(reader, tap, key) {
  if (!reader || !tap || !key)
    return empty("Name a reader and a row", "The answer follows the source's own owners, groups and folders, step by step.");
  const { allowed, level, because } = await api.checkAccess(reader, tapOf(tap), key);
  const title = h("h2", { tabindex: -1, "data-start": true }, `${reader} ${allowed ? "can" : "cannot"} open ${key}`);
  const steps = because.map((step) => h("li", {}, step));
  return h(
    "section",
    { class: "card" },
    h("div", { class: "row spread" }, title, allowed ? badge(`Allowed: ${level}`, "good") : badge("Denied", "bad")),
    h("ol", { class: `chain ${allowed ? "allowed" : "denied"}`, "aria-label": "Because" }, steps),
  );
}

/** @param {Visit} visit */
export async function accessPage(visit) {
  const [reader, tap, key] = [visit.param("reader"), visit.param("tap"), visit.param("key")];
  const [taps, answer] = await Promise.all([can("read") ? api.taps() : [], verdict(reader, tap, key).catch(failed)]);
  const options = taps.map((known) => h("option", { value: labelOf(known) }));
  const fields = [
    field("Reader", { name: "reader", value: reader, placeholder: "name@example.com", required: true }),
    field("Tap", { name: "tap", value: tap, placeholder: "connection.tap", pattern: "[^.]+\\..+", list: "taps", required: true }),
    field("Key of the row", { name: "key", value: key, required: true }),
    h("datalist", { id: "taps" }, options),
  ];
  return [header("Access", "Why a reader can open a row, or what stands in the way"), question("access", "Check", fields), answer];
}
