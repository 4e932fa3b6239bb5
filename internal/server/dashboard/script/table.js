// Tables that sort by any column.

/** @typedef {string | {shown: Child, order: string | Figure}} Cell */

/** The order that the reader chose for each table. @type {Map<string, {column: number, sign: number}>} */
const orders = new Map();

/** @param {Figure} value @param {(value: Figure) => string} write @returns {Cell} */
function figure(value, write = count) {
  return { shown: write(value), order: value };
}

/** A figure that ought to be 0. @param {Figure} value @param {(value: Figure) => string} write @returns {Cell} */
function trouble(value, write = count) {
  return { shown: toned(value ? "bad" : "faint", write(value)), order: value };
}

/**
 * @template F
 * @param {Record<string, F>} entries
 * @param {(entry: F) => Cell[]} cells
 * @returns {Cell[][]}
 */
function byName(entries, cells) {
  return Object.entries(entries).map(([name, entry]) => [name, ...cells(entry)]);
}

/** @param {Cell} a @param {Cell} b */
function compareCells(a, b) {
  const [x, y] = [a, b].map((cell) => (typeof cell === "string" ? cell : (cell.order ?? -Number.MAX_VALUE)));
  return typeof x === "number" && typeof y === "number" ? x - y : String(x).localeCompare(String(y));
}

/** @param {Cell} cell */
function isFigure(cell) {
  return typeof cell !== "string" && typeof cell.order !== "string";
}

/** @param {Cell[]} cells */
function tableRow(cells) {
  const elements = cells.map((cell, i) =>
    html(
      i ? "td" : "th",
      { class: isFigure(cell) && "figure", scope: !i && "row" },
      typeof cell === "string" ? cell : cell.shown,
    ),
  );
  return html("tr", {}, elements);
}

/**
 * @param {string} name tells it from the page's other tables
 * @param {string[]} header
 * @param {Cell[][]} rows at least one
 * @param {Cell[]} [total] is shown if there is anything to sum
 */
function table(name, header, rows, total) {
  const order = orders.get(name);
  const heads = header.map((title, column) => {
    const numeric = isFigure(rows[0][column]);
    const sign = order?.column === column ? order.sign : 0;
    const sort = () => orders.set(name, { column, sign: -sign || (numeric ? -1 : 1) });
    const sorted = sign !== 0 && (sign > 0 ? "ascending" : "descending");
    return html("th", { scope: "col", class: numeric && "figure", "aria-sort": sorted }, button({}, sort, title));
  });
  const sorted = order ? rows.toSorted((a, b) => order.sign * compareCells(a[order.column], b[order.column])) : rows;
  const element = html(
    "table",
    { "aria-label": name },
    html("thead", {}, html("tr", {}, heads)),
    html("tbody", {}, sorted.map(tableRow)),
    total && rows.length > 1 && html("tfoot", {}, tableRow(total)),
  );
  return html("div", { class: "scroll" }, element);
}

/**
 * A table in a card, unless it has no rows.
 * @param {string} title @param {string} aside @param {string[]} header @param {Cell[][]} rows @param {Cell[]} [total]
 */
function tableCard(title, aside, header, rows, total) {
  return rows.length > 0 && card(title, aside, table(title, header, rows, total));
}
