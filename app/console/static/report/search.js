// The search: a curve for each method, along the parameter that it varied most.

import { svg } from "../dom.js";
import { count, number, settings, text } from "../format.js";
import { table } from "../table.js";
import { badge, card, more, panel, panels } from "../widgets.js";
import { extent, line, padded, plot, ticks, whiskers } from "./plot.js";

export function searchCard(report) {
  const points = report.search.filter((point) => point.score != null);
  if (points.length < 2) return null;
  const y = padded(extent(points.flatMap(({ score, standard_error: error }) => [score - error, score + error])));
  const best = points.toSorted((a, b) => (report.higher_is_better ? b.score - a.score : a.score - b.score));
  const dropped = report.search.filter((point) => point.dropped);
  const behind = dropped.length ? ` Dropped early, as clearly behind: ${count(dropped.length, "more setting")}.` : "";
  const verdict = (point) => (point.chosen ? badge("chosen", "alias") : point.dropped && badge("dropped"));
  return card(
    "Search",
    `Cross-validated ${report.metric} of the settings tried. A ring marks each one chosen.${behind}`,
    panels([...Map.groupBy(points, (point) => point.method)].map(([method, own]) => panel(method, curves(method, own, y)))),
    more(
      "Every setting tried",
      table(
        "Settings tried",
        [
          { name: "Method", value: (point) => point.method, draw: (point) => [point.method, verdict(point)] },
          { name: report.metric, numeric: true, value: (point) => point.score },
          { name: "Parameters", value: (point) => settings(point.params) },
        ],
        [...best, ...dropped],
      ),
    ),
  );
}

/** Where each point stands along the horizontal axis, and what that axis says. */
function axis(points) {
  const variety = (name) => new Set(points.map((point) => point.params[name])).size;
  // A zero among values that grow tenfold would rule out the logarithmic axis that they need.
  const positive = (name) => points.every((point) => point.params[name] > 0);
  const [name] = Object.keys(points[0].params)
    .filter((key) => points.every((point) => typeof point.params[key] === "number") && variety(key) > 1)
    .sort((a, b) => positive(b) - positive(a) || variety(b) - variety(a));
  if (!name) {
    const varied = Object.keys(points[0].params).find((key) => variety(key) > 1);
    const xTicks = varied ? points.map((point, i) => [i, text(point.params[varied])]) : [];
    return { name: varied, place: (point) => points.indexOf(point), x: [-0.5, points.length - 0.5], xTicks };
  }
  const [low, high] = extent(points.map((point) => point.params[name]));
  if (low <= 0 || high / low < 30) {
    return { name, place: (point) => point.params[name], x: padded([low, high]), xTicks: ticks([low, high]) };
  }
  const powers = [Math.log10(low), Math.log10(high)];
  const xTicks = ticks(powers)
    .filter(([at]) => Number.isInteger(at))
    .map(([at]) => [at, Math.abs(at) > 3 ? `1e${at}` : number(10 ** at)]);
  return { name, place: (point) => Math.log10(point.params[name]), x: padded(powers), xTicks };
}

function curves(method, points, y) {
  const { name, place, x, xTicks } = axis(points);
  const alike = Map.groupBy(points.toSorted((a, b) => place(a) - place(b)), (point) => JSON.stringify({ ...point.params, [name]: 0 }));
  const curve = (own, toX, toY) =>
    svg(
      "g",
      { class: own.some((point) => point.chosen) ? "curve chosen" : "curve" },
      whiskers(own.map((point) => [place(point), point.score, point.standard_error ?? 0]), toX, toY),
      line("", own.map((point) => [place(point), point.score]), toX, toY),
      own.map((point) =>
        svg(
          "circle",
          { cx: toX(place(point)), cy: toY(point.score), r: point.chosen ? 6 : 3, class: point.chosen && "ring" },
          svg("title", {}, `${number(point.score)} with ${settings(point.params) || "no parameters"}`),
        ),
      ),
    );
  return plot({
    label: `Scores of ${method}; the table below has the figures`,
    height: 190,
    x,
    y,
    xTicks,
    xTitle: name ?? (points.length > 1 ? "settings" : "one setting"),
    marks: (toX, toY) => [...alike.values()].map((own) => curve(own, toX, toY)),
  });
}
