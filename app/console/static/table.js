// A table that draws one page of its rows, so that it stays quick however many there are.

import { h, show } from "./dom.js";
import { figure, number, text } from "./format.js";

const collator = new Intl.Collator(undefined, { numeric: true });

function compare(a, b, direction) {
  if (a == null || b == null) return (a == null) - (b == null);
  return direction * (typeof a === "number" && typeof b === "number" ? a - b : collator.compare(a, b));
}

/**
 * A column is {name, value(row), draw?(row), numeric?}. Rows are sorted by `value`, and found by
 * the first column's.
 */
export function table(name, columns, rows, pageSize = 10) {
  const body = h("tbody");
  const place = h("span", { role: "status" });
  let ordered = rows;
  let found = rows;
  let page = 0;
  const pages = () => Math.max(1, Math.ceil(found.length / pageSize));

  const cell = (column, row) =>
    h("td", { class: column.numeric && "numeric" }, column.draw?.(row) ?? (column.numeric ? figure : text)(column.value(row)));

  function draw(wanted) {
    page = Math.max(0, Math.min(wanted, pages() - 1));
    const start = page * pageSize;
    const shown = found.slice(start, start + pageSize);
    show(body, shown.map((row) => h("tr", {}, columns.map((column) => cell(column, row)))));
    show(place, shown.length ? `${number(start + 1)}–${number(start + shown.length)} of ${number(found.length)}` : "None found");
    previous.ariaDisabled = page === 0;
    next.ariaDisabled = page === pages() - 1;
  }

  function find() {
    const wanted = search.value.toLowerCase();
    found = ordered.filter((row) => String(columns[0].value(row)).toLowerCase().includes(wanted));
    draw(0);
  }

  function sort(column, header) {
    const direction = header.ariaSort === "ascending" ? -1 : 1;
    for (const other of headers) other.ariaSort = null;
    header.ariaSort = direction > 0 ? "ascending" : "descending";
    ordered = rows.toSorted((a, b) => compare(column.value(a), column.value(b), direction));
    find();
  }

  const label = `Find by ${columns[0].name.toLowerCase()}`;
  const search = h("input", { type: "search", placeholder: label, "aria-label": label, oninput: find });
  const previous = h("button", { type: "button", onclick: () => draw(page - 1) }, "Previous");
  const next = h("button", { type: "button", onclick: () => draw(page + 1) }, "Next");
  const headers = columns.map((column, i) =>
    h(
      "th",
      { scope: "col", class: column.numeric && "numeric" },
      rows.length > 3 ? h("button", { type: "button", onclick: () => sort(column, headers[i]) }, column.name) : column.name,
    ),
  );
  draw(0);
  return [
    scrolling(name, h("table", {}, h("thead", {}, h("tr", {}, headers)), body)),
    rows.length > pageSize && h("div", { class: "pager" }, search, place, previous, next),
  ];
}

/** A wide table scrolls by itself, by keyboard too, and the page does not. */
export const scrolling = (name, content) =>
  h("div", { class: "scrolling", role: "group", "aria-label": name, tabindex: 0 }, content);
