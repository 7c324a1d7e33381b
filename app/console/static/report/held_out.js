// Held-out predictions beside the truth: numbers, probabilities and intervals.

import { h, show } from "../dom.js";
import { count, percent, probability, quoted } from "../format.js";
import { select } from "../forms/fields.js";
import { table } from "../table.js";
import { about, card, legend, meter, panel, panels } from "../widgets.js";
import { curve, dateTicks, dots, extent, line, padded, plot, ticks, whiskers } from "./plot.js";

/** Equal ranges on both axes, so that the diagonal is where a perfect model would be. */
const againstDiagonal = (range, { marks, ...options }) =>
  plot({
    height: 260,
    x: range,
    y: range,
    xTicks: ticks(range),
    marks: (x, y) => [line("diagonal", range.map((at) => [at, at]), x, y), marks(x, y)],
    ...options,
  });

/** Tasks that are label columns have their own units, so `apart` plots one at a time. */
export function heldOutCard({ held_out: sample, validation }, apart) {
  if (!sample?.task.length) return null;
  const rows = sample.task.map((task, i) => ({ task, actual: sample.actual[i], predicted: sample.predicted[i], time: sample.time?.[i] }));
  const byTask = Map.groupBy(rows, (row) => row.task);
  const content = h("div");
  const choice = select([...byTask.keys()], { "aria-label": "Task to pick out", class: "corner", onchange: draw });

  function draw() {
    const own = byTask.get(choice.value);
    show(content, panels(scatter(apart ? own : rows, own), sample.time && overTime(own, sample.time_is_date)));
  }

  draw();
  const which = rows.length < validation.n ? `A sample of ${count(rows.length, "row")}` : `All ${count(rows.length, "held-out row")}`;
  return card("Predictions against the truth", `${which}, each predicted without its label.`, choice, content);
}

function scatter(rows, own) {
  const points = (some) => some.map((row) => [row.predicted, row.actual]);
  return panel(
    rows === own ? own[0].task : "Every task",
    againstDiagonal(padded(extent(points(rows).flat())), {
      label: "Held-out predictions against the truth",
      xTitle: "predicted",
      yTitle: "true",
      marks: (x, y) => [dots("faint", points(rows), x, y), dots("accent", points(own), x, y)],
    }),
    rows !== own && legend([["accent", own[0].task], ["", "other tasks"]]),
  );
}

function overTime(own, isDate) {
  const moments = [...Map.groupBy(own, (row) => row.time)].sort(([a], [b]) => a - b);
  const mean = (key) => moments.map(([time, rows]) => [time, rows.reduce((sum, row) => sum + row[key], 0) / rows.length]);
  const [actual, predicted] = [mean("actual"), mean("predicted")];
  const [first, last] = [moments[0][0], moments.at(-1)[0]];
  const x = first < last ? padded([first, last], 0.03) : [first - 1, first + 1];
  return panel(
    `${own[0].task} over time`,
    plot({
      label: `Held-out predictions and the truth over time, for ${own[0].task}`,
      height: 260,
      x,
      y: padded(extent([...actual, ...predicted].map(([, value]) => value))),
      xTicks: (isDate ? dateTicks : ticks)(x),
      xTitle: moments.length < own.length ? "time (the mean of the rows at each)" : "time",
      marks: (toX, toY) => [curve("ink", actual, toX, toY), curve("accent", predicted, toX, toY)],
    }),
    legend([["ink", "true"], ["accent", "predicted"]]),
  );
}

export function calibrationCard({ reliability, coverage }, model) {
  if (!reliability.length && !coverage.length) return null;
  return card(
    "Calibration",
    "Whether the model is as sure as it should be, on held-out rows.",
    panels(reliability.length > 0 && reliabilityPanel(reliability, model), coverage.length > 0 && coveragePanel(coverage, model)),
  );
}

function reliabilityPanel(bins, model) {
  const points = bins.map((bin) => [bin.predicted, bin.observed]);
  const errors = bins.map(({ predicted, observed, n }) => [predicted, observed, Math.sqrt((observed * (1 - observed)) / n)]);
  const said = (bin) => `said ${probability(bin.predicted)}, was ${probability(bin.observed)}`;
  return panel(
    `Probability of ${model.classes.length === 2 ? quoted(model.positive_class) : "the likeliest class"}`,
    againstDiagonal([0, 1], {
      label: `Predicted probabilities against what happened: ${bins.map(said).join("; ")}`,
      xTitle: "predicted; on the diagonal it is right",
      yTitle: "how often it was so",
      marks: (x, y) => [whiskers(errors, x, y), line("accent", points, x, y), dots("accent", points, x, y)],
      describe: (at) => {
        const [nearest] = bins.toSorted((a, b) => Math.abs(a.predicted - at) - Math.abs(b.predicted - at));
        return `${count(nearest.n, "row")}: ${said(nearest)}`;
      },
    }),
  );
}

function coveragePanel(coverage, model) {
  const name = model.classes ? "The classes that a row could be" : "Intervals";
  const columns = [
    { name: "Level", value: (own) => own.level, draw: (own) => percent(own.level) },
    { name: "Held the truth", value: (own) => own.coverage, draw: (own) => meter(own.coverage, `${(100 * own.coverage).toFixed(1)}%`) },
    { name: model.classes ? "Mean size" : "Mean width", numeric: true, value: (own) => own.width },
  ];
  return panel(name, table(name, columns, coverage), about(`Each should hold the truth about as often as its level, or more. Measured on ${count(coverage[0].n, "row")}.`));
}
