// What the tasks share, and what else the method found.

import { h } from "../dom.js";
import { number, percent, signed, some, text, words } from "../format.js";
import { scrolling, table } from "../table.js";
import { card, more } from "../widgets.js";
import { bars, extent, plot, ticks } from "./plot.js";

const FIRST_FEATURES = 3;

export function sharedCard({ spectrum, shared_features: features }) {
  if (!spectrum.length && !features.length) return null;
  const panels = features.map(loadings);
  return card(
    "Shared features",
    "The directions that the tasks have in common, and the columns that make up each.",
    spectrum.length > 0 && spectrumPlot(spectrum),
    h("div", { class: "panels" }, panels.slice(0, FIRST_FEATURES)),
    panels.length > FIRST_FEATURES && more("The next ones", h("div", { class: "panels" }, panels.slice(FIRST_FEATURES))),
  );
}

const spectrumPlot = (spectrum) =>
  plot({
    label: `Importance of each shared feature: ${some(spectrum.map(percent), 5)}`,
    height: 170,
    x: [0, spectrum.length],
    y: [0, 1.05 * extent([0, ...spectrum])[1]],
    xTicks: (spectrum.length <= 12 ? spectrum.map((_, i) => [i + 1]) : ticks([1, spectrum.length])).map(([at]) => [at - 0.5, number(at)]),
    xTitle: "spectrum: each feature's importance",
    marks: (x, y) => bars("accent", [...spectrum.entries()], x, y),
    describe: (at) => `Feature ${Math.floor(at) + 1}: ${percent(spectrum[Math.floor(at)])}`,
  });

function loadings(feature, i) {
  const columns = feature.columns.slice(0, 12);
  const largest = Math.max(...columns.map((item) => Math.abs(item.weight))) || 1;
  const row = ({ column, task, weight }) =>
    h(
      "li",
      {},
      h("span", { title: column }, task != null && h("small", {}, task, " "), column),
      h("span", { class: weight < 0 ? "weight negative" : "weight", style: { "--share": Math.abs(weight) / largest } }),
      h("span", { class: "numeric" }, signed(weight, largest < 0.1 ? 3 : 2)),
    );
  return h(
    "figure",
    {},
    h("figcaption", {}, `Feature ${i + 1} `, h("small", {}, percent(feature.importance))),
    h("ul", { class: "loadings" }, columns.map(row)),
  );
}

export function classesCard({ shared_features: features }, classes) {
  if (!classes || !features.length || !features.every((feature) => feature.classes)) return null;
  const largest = extent([0, ...features.flatMap((feature) => feature.classes.map(Math.abs))])[1];
  const cell = (value) => {
    const share = Math.abs(value) / largest;
    return h("td", { class: share > 0.6 && "strong", style: { "--share": share } }, largest < 0.1 ? value.toPrecision(2) : value.toFixed(2));
  };
  return card(
    "Shared features against the classes",
    "The matrix H, one for all tasks: how strongly each shared feature belongs to each class.",
    scrolling(
      "H",
      h(
        "table",
        { class: "heat" },
        h("thead", {}, h("tr", {}, h("th", { scope: "col" }, "Class"), features.map((_, i) => h("th", { scope: "col" }, `${i + 1}`)))),
        h(
          "tbody",
          {},
          classes.map((label, c) => h("tr", {}, h("th", { scope: "row" }, String(label)), features.map((feature) => cell(feature.classes[c])))),
        ),
      ),
    ),
  );
}

const listed = (value) => (Array.isArray(value) ? some(value, 40) || "none" : text(value));

function finding(name, value) {
  const nested = Array.isArray(value) ? value.some(Array.isArray) : value !== null && typeof value === "object";
  if (!nested) return h("p", {}, listed(value));
  const rows = Array.isArray(value) ? value.map((item, i) => [i + 1, item]) : Object.entries(value);
  const columns = [
    { name: Array.isArray(value) ? "Number" : "Name", value: (row) => row[0] },
    { name: words(name), value: (row) => row[1], draw: (row) => listed(row[1]) },
  ];
  return table(words(name), columns, rows);
}

export function findingsCard({ findings }) {
  const entries = Object.entries(findings);
  return entries.length > 0 && card("What the method found", null, entries.map(([name, value]) => [h("h3", {}, words(name)), finding(name, value)]));
}
