// Tables that sort by any column.

/** @typedef {string | {content: Child, sortKey: string | Figure}} Cell */

/** The sort order that the user chose for each table. @type {Map<string, {column: number, sign: number}>} */
const sortOrders = new Map();

/** @param {Figure} value @param {(value: Figure) => string} format @returns {Cell} */
function numberCell(value, format = formatCount) {
  return { content: format(value), sortKey: value };
}

/**
 * A figure that should be 0, in red if it is not.
 * @param {Figure} value @param {(value: Figure) => string} format @returns {Cell}
 */
function errorCell(value, format = formatCount) {
  return { content: colored(value ? "bad" : "faint", format(value)), sortKey: value };
}

/**
 * @template F
 * @param {Record<string, F>} entries
 * @param {(entry: F) => Cell[]} cells
 * @returns {Cell[][]}
 */
function rowsByName(entries, cells) {
  return Object.entries(entries).map(([name, entry]) => [name, ...cells(entry)]);
}

/** @param {Cell} a @param {Cell} b */
function compareCells(a, b) {
  const [x, y] = [a, b].map((cell) => (typeof cell === "string" ? cell : (cell.sortKey ?? -Number.MAX_VALUE)));
  return typeof x === "number" && typeof y === "number" ? x - y : String(x).localeCompare(String(y));
}

/** @param {Cell} cell */
function isFigure(cell) {
  return typeof cell !== "string" && typeof cell.sortKey !== "string";
}

/** @param {Cell[]} cells */
function tableRow(cells) {
  const elements = cells.map((cell, i) => {
    const content = typeof cell === "string" ? cell : cell.content;
    const attributes = { class: isFigure(cell) && "figure" };
    // The first column stays in view, so its width is limited. That takes a box, since a cell ignores max-width.
    return i ? html("td", attributes, content) : html("th", { ...attributes, scope: "row" }, html("div", {}, content));
  });
  return html("tr", {}, elements);
}

/**
 * @param {string} name identifies the table on the page
 * @param {string[]} header
 * @param {Cell[][]} rows at least one
 * @param {Cell[]} [total] is shown if there are at least two rows
 */
function table(name, header, rows, total) {
  const order = sortOrders.get(name);
  const headerCells = header.map((title, column) => {
    const numeric = isFigure(rows[0][column]);
    const sign = order?.column === column ? order.sign : 0;
    const sort = () => sortOrders.set(name, { column, sign: -sign || (numeric ? -1 : 1) });
    const sorted = sign !== 0 && (sign > 0 ? "ascending" : "descending");
    return html("th", { scope: "col", class: numeric && "figure", "aria-sort": sorted }, button({}, sort, title));
  });
  const sorted = order ? rows.toSorted((a, b) => order.sign * compareCells(a[order.column], b[order.column])) : rows;
  const element = html(
    "table",
    { "aria-label": name },
    html("thead", {}, html("tr", {}, headerCells)),
    html("tbody", {}, sorted.map(tableRow)),
    total && rows.length > 1 && html("tfoot", {}, tableRow(total)),
  );
  return html("div", { class: "scroll" }, element);
}

/**
 * A table in a card, unless it has no rows.
 * @param {string} title @param {string} subtitle @param {string[]} header
 * @param {Cell[][]} rows @param {Cell[]} [total]
 */
function tableCard(title, subtitle, header, rows, total) {
  return rows.length > 0 && card(title, subtitle, table(title, header, rows, total));
}
