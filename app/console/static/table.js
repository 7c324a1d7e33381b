// A table that draws one page of its rows, so that it stays quick however many there are.

import { h, show } from "./dom.js";
import { figure, number, text } from "./format.js";

const collator = new Intl.Collator(undefined, { numeric: true });
const alternatives = new Intl.ListFormat("en-GB", { type: "disjunction" });

function compare(a, b, direction) {
  if (a == null || b == null) return (a == null) - (b == null);
  return direction * (typeof a === "number" && typeof b === "number" ? a - b : collator.compare(a, b));
}

/**
 * A column is {name, value(row), draw?(row), numeric?, searched?, minor?}, or false. Rows are sorted
 * by `value`, and found by the first column and the `searched` ones. A phone leaves out the `minor`.
 * The result's `update(rows)` keeps the order, the search and the page.
 */
export function table(name, possibleColumns, rows, pageSize = 10) {
  const columns = possibleColumns.filter(Boolean);
  const searched = columns.filter((column, i) => i === 0 || column.searched);
  const kinds = (column) => [column.numeric && "numeric", column.minor && "minor"].filter(Boolean).join(" ") || null;
  const body = h("tbody");
  const place = h("span", { role: "status" });
  let order = () => 0;
  let page = 0;

  const cell = (column, row) =>
    h("td", { class: kinds(column) }, column.draw?.(row) ?? (column.numeric ? figure : text)(column.value(row)));

  function draw(wanted) {
    const typed = search.value.trim().toLowerCase();
    const matches = (row) => searched.some((column) => String(column.value(row) ?? "").toLowerCase().includes(typed));
    const found = rows.filter(matches).sort(order);
    const last = Math.max(0, Math.ceil(found.length / pageSize) - 1);
    page = Math.max(0, Math.min(wanted, last));
    const start = page * pageSize;
    const shown = found.slice(start, start + pageSize);
    show(place, shown.length ? `${number(start + 1)}–${number(start + shown.length)} of ${number(found.length)}` : "None found");
    previous.ariaDisabled = page === 0;
    next.ariaDisabled = page === last;
    pager.hidden = rows.length <= (searched.length > 1 ? 1 : pageSize);
    return shown.map((row) => h("tr", {}, columns.map((column) => cell(column, row))));
  }

  const turnTo = (wanted) => show(body, draw(wanted));

  function update(newer) {
    rows = newer;
    const lines = draw(page);
    if (lines.length !== body.rows.length) return show(body, lines);
    // A cell that is the same stays, and so does the focus in it.
    const [olds, news] = [[...body.rows], lines].map((own) => own.flatMap((line) => [...line.cells]));
    olds.forEach((old, i) => old.isEqualNode(news[i]) || old.replaceWith(news[i]));
  }

  function sort(column, header) {
    const direction = header.ariaSort === "ascending" ? -1 : 1;
    for (const other of headers) other.ariaSort = null;
    header.ariaSort = direction > 0 ? "ascending" : "descending";
    order = (a, b) => compare(column.value(a), column.value(b), direction);
    turnTo(0);
  }

  const label = `Find by ${alternatives.format(searched.map((column) => column.name.toLowerCase()))}`;
  const search = h("input", {
    type: "search",
    placeholder: label,
    "aria-label": label,
    oninput: () => turnTo(0),
    // In a form, Enter would submit it.
    onkeydown: (event) => event.key === "Enter" && event.preventDefault(),
  });
  const previous = h("button", { type: "button", onclick: () => turnTo(page - 1) }, "Previous");
  const next = h("button", { type: "button", onclick: () => turnTo(page + 1) }, "Next");
  const pager = h("div", { class: "pager" }, search, place, previous, next);
  const headers = columns.map((column, i) =>
    h(
      "th",
      { scope: "col", class: kinds(column) },
      rows.length > 3 ? h("button", { type: "button", onclick: () => sort(column, headers[i]) }, column.name) : column.name,
    ),
  );
  turnTo(0);
  return Object.assign(h("div", {}, scrolling(name, h("table", {}, h("thead", {}, h("tr", {}, headers)), body)), pager), { update });
}

/** A wide table scrolls by itself, by keyboard too, and the page does not. */
export const scrolling = (name, content) =>
  h("div", { class: "scrolling", role: "group", "aria-label": name, tabindex: 0 }, content);
