// Charts. Each stands beside its figures as text, so a screen reader gets only a label.

/** @import {Leaf} from "../dom.js" */
import { h, svg } from "../dom.js";
import { about, count, sum, words } from "../format.js";

/** The least round number that is not below a value, and whose half is whole. @param {number} value */
function ceiling(value) {
  const power = 10 ** Math.floor(Math.log10(Math.max(value, 1)));
  return power * ([2, 4, 6, 8].find((step) => step * power >= value) ?? 10);
}

/**
 * Puts marks on a scale from 0 to top. They are drawn in a square of 100 units, which is stretched.
 * @param {string} label
 * @param {number} top
 * @param {Leaf[]} marks
 * @param {string[]} ticks
 * @param {string} kind
 */
function plot(label, top, marks, ticks, kind) {
  const spans = (/** @type {string[]} */ texts) => texts.map((text) => h("span", {}, text));
  const grid = svg("path", { class: "grid", d: "M0 0H100M0 50H100M0 100H100" });
  return h(
    "div",
    { class: `chart ${kind}`, role: "img", "aria-label": label },
    h("div", { class: "scale" }, spans([top, top / 2, 0].map(about))),
    svg("svg", { viewBox: "0 0 100 100", preserveAspectRatio: "none" }, grid, marks),
    h("div", { class: "ticks" }, spans(ticks)),
  );
}

/** Draws the latest values at the right, with room for so many. @param {string} label @param {number[]} values @param {number} room @param {string[]} ticks */
export function lineChart(label, values, room, ticks) {
  const top = ceiling(Math.max(0, ...values));
  const x = (/** @type {number} */ i) => ((room - values.length + i) * 100) / (room - 1);
  const points = values.map((value, i) => `${x(i)},${100 - (value * 100) / top}`).join(" ");
  const area = svg("polygon", { class: "area", points: `${x(0)},100 ${points} 100,100` });
  return plot(label, top, values.length ? [area, svg("polyline", { class: "line", points })] : [], ticks, "over-time");
}

/** Long names, such as loads that are numbered by the clock, differ at their ends. @param {string} name @param {number} slots */
function tail(name, slots) {
  const room = slots > 15 ? 3 : 6;
  return name.length > room + 1 ? `…${name.slice(-room)}` : name;
}

/**
 * Draws a column for each item, made of one part for each series. A series is also its colour's class.
 * @template {string} S
 * @param {string} label
 * @param {readonly S[]} series
 * @param {{name: string, values: Record<S, number>}[]} items
 */
export function stackedChart(label, series, items) {
  const top = ceiling(Math.max(...items.map(({ values }) => sum(series.map((part) => values[part])))));
  const slots = Math.max(items.length, 10);
  const marks = items.flatMap(({ name, values }, i) => {
    let y = 100;
    return series.map((part) => {
      const height = (values[part] * 100) / top;
      y -= height;
      const tip = svg("title", {}, `${name}: ${count(values[part])} ${part}`);
      return svg("rect", { class: part, x: ((i + 0.2) * 100) / slots, width: 60 / slots, y, height }, tip);
    });
  });
  const ticks = Array.from({ length: slots }, (_, i) => tail(items[i]?.name ?? "", slots));
  const legend = series.map((part) => h("li", { class: part }, words(part)));
  return [plot(label, top, marks, ticks, "by-item"), h("ul", { class: "legend", "aria-hidden": "true" }, legend)];
}

/** One bar of a chart that is laid out as a table. @param {number} value @param {number} full @param {string} colour */
export const bar = (value, full, colour) =>
  svg(
    "svg",
    { class: "bar", "aria-hidden": "true" },
    svg("rect", { class: colour, height: "100%", width: `${value && Math.min(Math.max((value * 100) / full, 1), 100)}%` }),
  );
