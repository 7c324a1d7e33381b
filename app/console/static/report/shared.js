// What the tasks share.

import { h } from "../dom.js";
import { columnName, count, number, percent, signed, some } from "../format.js";
import { scrolling } from "../table.js";
import { barList, card, more, panel, panels } from "../widgets.js";
import { bars, extent, plot, ticks } from "./plot.js";

const FIRST_FEATURES = 3;

const limit = ({ spectrum, shared_features: shown }) =>
  shown.length < spectrum.length ? ` Only the ${shown.length} most important of ${number(spectrum.length)} are listed; the export has them all.` : "";

export function sharedCard(report) {
  const features = report.shared_features.map(loadings);
  if (!features.length) return null;
  return card(
    "Shared features",
    `The directions that the tasks have in common, each with its heaviest columns.${limit(report)}`,
    spectrumPlot(report.spectrum),
    panels(features.slice(0, FIRST_FEATURES)),
    features.length > FIRST_FEATURES && more(count(features.length - FIRST_FEATURES, "more feature"), panels(features.slice(FIRST_FEATURES))),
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

function loadings({ columns, importance }, i) {
  const places = columns.every(({ weight }) => Math.abs(weight) < 0.1) ? 3 : 2;
  const item = (own) => ({ name: columnName(own), value: own.weight, label: signed(own.weight, places) });
  return panel([`Feature ${i + 1} `, h("small", {}, `${percent(importance)}; top ${count(columns.length, "column")}`)], barList(columns.map(item)));
}

export function classesCard(report, classes) {
  const features = report.shared_features;
  if (!classes || !features.length || !features.every((feature) => feature.classes)) return null;
  const largest = extent([0, ...features.flatMap((feature) => feature.classes.map(Math.abs))])[1];
  const cell = (value) => {
    const share = Math.abs(value) / largest;
    return h("td", { style: { "--share": share } }, largest < 0.1 ? value.toPrecision(2) : value.toFixed(2));
  };
  return card(
    "Shared features against the classes",
    `The matrix H, one for all tasks: how strongly each shared feature belongs to each class.${limit(report)}`,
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
