// Puts numbers, times and codes into words.

const whole = new Intl.NumberFormat("en");
const percent = new Intl.NumberFormat("en", { style: "percent", maximumSignificantDigits: 2 });
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });

/** @param {number} n */
export const count = (n) => whole.format(n);

/** Rounds, as in 1.2M. @param {number} n */
export const about = (n) => compact.format(n);

/** @param {number} part @param {number} all */
export const share = (part, all) => percent.format(part / Math.max(all, part, 1));

/** @param {number} n @param {string} noun */
export const counted = (n, noun) => `${count(n)} ${noun}${n === 1 ? "" : "s"}`;

/** @param {number[]} numbers */
export const sum = (numbers) => numbers.reduce((total, n) => total + n, 0);

/** @param {number} seconds */
export function duration(seconds) {
  if (seconds < 90) return `${Math.round(seconds)} s`;
  if (seconds < 90 * 60) return `${Math.round(seconds / 60)} min`;
  if (seconds < 48 * 3600) return `${Math.round(seconds / 3600)} h`;
  return `${Math.round(seconds / 86400)} days`;
}

/** @param {string | null} time */
export function ago(time) {
  if (!time) return "never";
  const seconds = (Date.now() - Date.parse(time)) / 1000;
  return seconds < 5 ? "just now" : `${duration(seconds)} ago`;
}

/** @param {string} time */
export const moment = (time) => new Date(time).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "medium" });

/** The time of day, with the date if that is not today. @param {number} millis */
export function clock(millis) {
  const time = new Date(millis);
  return time.toDateString() === new Date().toDateString() ? time.toLocaleTimeString() : moment(time.toJSON());
}

/** Turns PENDING_APPROVAL into Pending approval. @param {string} code */
export const words = (code) => code.charAt(0).toUpperCase() + code.slice(1).toLowerCase().replaceAll("_", " ");
