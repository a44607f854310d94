// A tap's tables and their relations, as a diagram. From the left it has the tables that child tables
// refer to, the child tables, the main table, and the tables that it refers to, so no line crosses a box.

/** @import {Column, ForeignKey, Table} from "../types.js" */
import { svg } from "../dom.js";
import { counted, sum } from "../format.js";
import { isAdded, rolesOf } from "./columns.js";
import { wide } from "./layout.js";

const [WIDTH, HEAD, ROW, PAD, GAP_X, GAP_Y] = [250, 34, 24, 6, 70, 20];
/** Beyond so many, a box leaves out the columns that have no role. */
const MOST_ROWS = 12;

/** @typedef {{name: string, note: string, mark: string}} Row */
/** @typedef {{name: string, kind: "main" | "child" | "other", rows: Row[], x: number, y: number}} Box */

/** @param {Table} table @param {Box["kind"]} kind @param {string[]} joined The columns that join child tables to the main one. @returns {Box} */
function boxOf(table, kind, joined) {
  const roleOf = (/** @type {Column} */ column) => (joined.includes(column.name) ? "key" : rolesOf(table, column)[0]);
  const own = table.columns.filter((column) => !isAdded(column) || joined.includes(column.name));
  let room = MOST_ROWS - own.filter(roleOf).length;
  const rows = own.flatMap((column) => {
    const role = roleOf(column);
    const mark = role === undefined ? "" : ({ key: "KEY", ordering: "ORD", partition: "DAY" }[role] ?? "REF");
    return mark || room-- > 0 ? [{ name: column.name, note: isAdded(column) ? "" : column.type, mark }] : [];
  });
  if (rows.length < own.length) rows.push({ name: "", note: `and ${counted(own.length - rows.length, "more column")}`, mark: "" });
  return { name: table.name, kind, rows, x: 0, y: 0 };
}

/** A box for each table that some tables refer to, with the columns that they refer to. @param {Table[]} tables @returns {Box[]} */
function targetsOf(tables) {
  const keys = tables.flatMap((table) => table.foreignKeys);
  return [...Map.groupBy(keys, (key) => key.table)].map(([name, toIt]) => {
    const rows = [...new Set(toIt.map((key) => key.references))].map((column) => ({ name: column, note: "", mark: "" }));
    return { name, kind: "other", rows, x: 0, y: 0 };
  });
}

/** @param {Box} box */
const heightOf = (box) => HEAD + box.rows.length * ROW + 2 * PAD;

/** @param {Box[][]} lanes */
function arrange(lanes) {
  for (const [i, lane] of lanes.entries()) {
    let y = 1;
    for (const box of lane) {
      Object.assign(box, { x: 1 + i * (WIDTH + GAP_X), y });
      y += heightOf(box) + GAP_Y;
    }
  }
  const height = Math.max(...lanes.map((lane) => sum(lane.map((box) => heightOf(box) + GAP_Y)))) - GAP_Y + 2;
  return { width: lanes.length * (WIDTH + GAP_X) - GAP_X + 2, height };
}

/**
 * Cuts a long name in its middle, as the names of child tables and flattened columns differ only at their ends.
 * @param {string} text
 * @param {number} room
 * @param {Record<string, string | number>} attributes
 */
function label(text, room, attributes) {
  const letters = [...text];
  if (letters.length <= room) return svg("text", attributes, text);
  const end = Math.floor(room / 2);
  return svg("text", attributes, [...letters.slice(0, room - end - 1), "…", ...letters.slice(-end)].join(""), svg("title", {}, text));
}

/** @param {Box} box @param {string | undefined} href */
function drawBox(box, href) {
  const title = label(box.name, 28, { class: "name", x: 12, y: 22 });
  const rows = box.rows.map(({ name, note, mark }, i) => {
    const y = HEAD + PAD + i * ROW + 16;
    return [
      label(mark, 3, { class: `mark ${mark.toLowerCase()}`, x: 12, y }),
      label(name, 27 - Math.ceil(note.length * 0.8), { x: 42, y }),
      label(note, 30, { class: "note", x: WIDTH - 12, y }),
    ];
  });
  return svg(
    "g",
    { class: `box ${box.kind}`, transform: `translate(${box.x} ${box.y})` },
    svg("rect", { width: WIDTH, height: heightOf(box), rx: 8 }),
    svg("path", { d: `M0 ${HEAD}H${WIDTH}` }),
    href ? svg("a", { href }, title) : title,
    rows,
  );
}

/** Draws an arrow between two columns. @param {Box} from @param {string} column @param {Box} to @param {string} target */
function drawEdge(from, column, to, target) {
  /** @param {Box} box @param {string} name */
  const level = (box, name) => box.y + HEAD + PAD + (box.rows.findIndex((row) => row.name === name) + 0.5) * ROW;
  const rightwards = from.x < to.x;
  const [x1, x2, back] = rightwards ? [from.x + WIDTH, to.x, -7] : [from.x, to.x + WIDTH, 7];
  const [y1, y2, middle] = [level(from, column), level(to, target), (x1 + x2) / 2];
  return svg(
    "g",
    { class: "edge" },
    svg("title", {}, `${from.name}.${column} refers to ${to.name}.${target}`),
    svg("path", { d: `M${x1} ${y1}C${middle} ${y1} ${middle} ${y2} ${x2 + back} ${y2}H${x2}m${back} -4L${x2} ${y2}l${back} 4` }),
    svg("circle", { cx: x1, cy: y1, r: 3 }),
  );
}

/** @param {Table} table @param {Box} box @param {Box[]} targets */
const drawReferences = (table, box, targets) =>
  targets.flatMap((to) =>
    table.foreignKeys.filter((key) => key.table === to.name).map((key) => drawEdge(box, key.column, to, key.references)),
  );

/**
 * @param {Table} main
 * @param {{table: Table, toMain: ForeignKey[]}[]} children
 * @param {(table: string) => string | undefined} addressOf Leads to a table of another tap.
 */
export function diagram(main, children, addressOf) {
  const referred = children.flatMap(({ toMain }) => toMain.map((key) => key.references));
  const mainBox = boxOf(main, "main", referred);
  const placed = children.map(({ table, toMain }) => {
    const joined = toMain.map((key) => key.column);
    return { table, toMain, box: boxOf(table, "child", joined) };
  });
  const [left, right] = [targetsOf(children.map(({ table }) => table)), targetsOf([main])];
  const lanes = [left, placed.map(({ box }) => box), [mainBox], right].filter((lane) => lane.length);
  const { width, height } = arrange(lanes);
  const picture = svg(
    "svg",
    { class: "diagram", viewBox: `0 0 ${width} ${height}`, width },
    lanes.flat().map((box) => drawBox(box, box.kind === "other" ? addressOf(box.name) : undefined)),
    placed.map(({ table, toMain, box }) => [
      ...toMain.map((key) => drawEdge(box, key.column, mainBox, key.references)),
      ...drawReferences(table, box, left),
    ]),
    drawReferences(main, mainBox, right),
  );
  return wide("Diagram of the tables, which are also listed below", picture);
}
