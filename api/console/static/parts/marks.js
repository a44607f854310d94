// Marks in a snippet the words that were searched for.

import { h } from "../dom.js";

const segmenter = new Intl.Segmenter(undefined, { granularity: "word" });
const loosely = new Intl.Collator("en", { sensitivity: "base" });
const WORD = /([\p{L}\p{N}\p{M}]+)/u;
/** A question's shorter words in Latin letters are mostly stop words. */
const SHORT = /^[a-z]{1,3}$/;
/** In these scripts any run of letters is found, also inside what the browser takes for one word. */
const UNSPACED = /[\p{sc=Han}\p{sc=Hira}\p{sc=Kana}\p{sc=Hang}\p{sc=Thai}\p{sc=Laoo}\p{sc=Khmr}\p{sc=Mymr}\p{sc=Tibt}]/u;
const SHORTEST_STEM = 4;
const LONGEST_ENDING = 2;

/** Cuts a text into words and what lies between them. @param {string} text */
const piecesOf = (text) => text.split(WORD).flatMap((run) => Array.from(segmenter.segment(run), ({ segment }) => segment));

/** @param {string} a @param {string} b */
const same = (a, b) => loosely.compare(a, b) === 0;

/** The server stems, and does not say which words it matched. So this goes by how two words start. @param {string} a @param {string} b */
function alike(a, b) {
  const stem = Math.max(SHORTEST_STEM, Math.min(a.length, b.length) - LONGEST_ENDING);
  return same(a.slice(0, stem), b.slice(0, stem));
}

/** @param {string} text @param {boolean} question @returns {(snippet: string) => (string | HTMLElement)[]} */
export function marker(text, question) {
  const sought = piecesOf(text).filter((piece) => WORD.test(piece) && !(question && SHORT.test(piece)));
  const matches = question ? alike : same;
  const runs = sought.filter((word) => UNSPACED.test(word)).sort((a, b) => b.length - a.length);
  const anyRun = new RegExp(`(${runs.join("|")})`); // a word has no character that a pattern takes for more than itself
  const cut = (/** @type {string} */ snippet) => (runs.length ? snippet.split(anyRun) : [snippet]).flatMap(piecesOf);
  return (snippet) => cut(snippet).map((piece) => (sought.some((word) => matches(word, piece)) ? h("mark", {}, piece) : piece));
}
