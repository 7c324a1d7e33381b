// Axes and scales for the report's charts.

import { h, show, svg } from "../dom.js";
import { resolving } from "../format.js";

const MARGIN = { top: 10, right: 16, bottom: 38 };
const widthOf = (labels) => 12 + 7 * Math.max(0, ...labels.map(([, name]) => name.length));

export function extent(values) {
  const low = values.reduce((a, b) => Math.min(a, b), Infinity);
  const high = values.reduce((a, b) => Math.max(a, b), -Infinity);
  const room = high > low ? 0 : Math.abs(low) / 10 || 1;
  return [low - room, high + room];
}

export const padded = ([low, high], share = 0.06) => [low - share * (high - low), high + share * (high - low)];

/** About four round values in the range, as [value, label]. */
export function ticks([low, high]) {
  const power = 10 ** Math.floor(Math.log10((high - low) / 5));
  const step = power * [1, 2, 5, 10].find((factor) => (high - low) / (factor * power) <= 5.5);
  const first = Math.ceil(low / step);
  return Array.from({ length: Math.floor(high / step) - first + 1 }, (_, i) => (first + i) * step).map((at) => [at, resolving(10 * step)(at)]);
}

/** The same for a range of seconds since 1970. */
export function dateTicks([low, high]) {
  const days = (high - low) / 86_400;
  const parts = days > 150 ? { year: "numeric" } : days > 4 ? { day: "numeric" } : { day: "numeric", hour: "2-digit", minute: "2-digit" };
  const format = new Intl.DateTimeFormat("en-GB", { month: "short", timeZone: "UTC", ...parts });
  return [0.125, 0.375, 0.625, 0.875].map((share) => low + share * (high - low)).map((at) => [at, format.format(1000 * at)]);
}

/**
 * A chart that is drawn again whenever its width changes, so that its text keeps its size.
 * `marks(x, y)` returns its shapes, given the two scales; `describe(x)` the words for a pointer there.
 */
export function plot({ label, height = 220, x, y, xTicks = [], xTitle, yTitle, marks, describe }) {
  const box = h("div", { class: "plot", style: { height: `${height}px` } });
  const tip = h("div", { class: "tip" });

  function draw(width) {
    const [left, right, bottom] = [widthOf(ticks(y)) + (yTitle ? 16 : 4), width - MARGIN.right, height - MARGIN.bottom];
    const toX = (value) => left + ((value - x[0]) / (x[1] - x[0])) * (right - left);
    const toY = (value) => bottom - ((value - y[0]) / (y[1] - y[0])) * (bottom - MARGIN.top);
    const stride = Math.ceil((xTicks.length * widthOf(xTicks)) / (right - left));
    const point = (event) => {
      const share = (event.clientX - box.getBoundingClientRect().left - left) / (right - left);
      show(tip, describe && share >= 0 && share < 1 && describe(x[0] + share * (x[1] - x[0])));
    };
    const chart = svg(
      "svg",
      { width, height, role: "img", "aria-label": label, onpointermove: point, onpointerleave: () => show(tip) },
      ticks(y).map(([at, name]) => [
        svg("line", { class: at === 0 ? "zero" : "rule", x1: left, x2: right, y1: toY(at), y2: toY(at) }),
        svg("text", { x: left - 8, y: toY(at) + 4, "text-anchor": "end" }, name),
      ]),
      xTicks.filter((_, i) => i % stride === 0).map(([at, name]) => svg("text", { x: toX(at), y: bottom + 16, "text-anchor": "middle" }, name)),
      svg("text", { x: (left + right) / 2, y: bottom + (xTicks.length ? 33 : 22), "text-anchor": "middle" }, xTitle),
      yTitle && svg("text", { transform: `translate(10 ${bottom / 2}) rotate(-90)`, "text-anchor": "middle" }, yTitle),
      marks(toX, toY),
    );
    show(box, chart, tip);
  }

  new ResizeObserver(([{ contentRect }]) => contentRect.width && draw(contentRect.width)).observe(box);
  return box;
}

/** One path for many bars, each [place, value]: ten thousand elements would be slow. */
export function bars(kind, values, x, y) {
  const slot = x(1) - x(0);
  const gap = slot > 4 ? Math.max(slot / 10, (slot - 48) / 2) : 0;
  const outline = ([at, value]) => `M${x(at) + gap} ${y(0)}V${y(value)}H${x(at + 1) - gap}V${y(0)}Z`;
  return svg("path", { class: `bars ${kind}`, d: values.map(outline).join("") });
}

/** One path for many error bars, each [place, value, error]. */
export const whiskers = (values, x, y) =>
  svg("path", { class: "whiskers", d: values.map(([at, value, error]) => `M${x(at)} ${y(value - error)}V${y(value + error)}`).join("") });

/** One path for many dots, each [x, y]. */
export const dots = (kind, points, x, y) =>
  svg("path", { class: `dots ${kind}`, d: points.map(([at, value]) => `M${x(at)} ${y(value)}h0`).join("") });

export const line = (kind, points, x, y) =>
  svg("polyline", { class: `line ${kind}`, points: points.map(([at, value]) => `${x(at)},${y(value)}`).join(" ") });

/** A line, with a dot at each point unless they are many. */
export const curve = (kind, points, x, y) => [line(kind, points, x, y), points.length < 80 && dots(kind, points, x, y)];

/** The area between two lines. */
export const band = (lower, upper, x, y) =>
  svg("polygon", { class: "band", points: [...lower, ...upper.toReversed()].map(([at, value]) => `${x(at)},${y(value)}`).join(" ") });
