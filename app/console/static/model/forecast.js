// The next steps of each task, or of their totals, with the band that should hold the truth.

import { actionButton } from "../actions.js";
import { download, post, v1 } from "../api.js";
import { h, show } from "../dom.js";
import { figure, number, percent, resolving } from "../format.js";
import { field, grid, select } from "../forms/fields.js";
import { actionForm } from "../forms/form.js";
import { band, curve, dateTicks, extent, padded, plot, ticks } from "../report/plot.js";
import { table } from "../table.js";
import { card, legend, warnings } from "../widgets.js";
import { taskChooser } from "./row.js";

const LEVEL = 0.9;
/** So many earlier labels are drawn for each step ahead. */
const PAST_A_STEP = 4;

/** As the report's times are: a date is seconds since 1970, and one without a zone is in UTC. */
const position = (time) => (typeof time === "number" ? time : Date.parse(/T[\d:.]+$/.test(time) ? `${time}Z` : time) / 1000);

/** Null unless the model needs nothing but the time, going by its `inputs`. `heldOut` is the report's sample, if any. */
export function forecastCard(model, inputs, heldOut) {
  if (inputs.columns?.length || inputs.width || inputs.carried.map(({ role }) => role).join() !== "time" || model.classes) return null;
  const keys = [inputs.upload_options.task_column].flat();
  const totals = new Map([["Each task", null], ["The total of all tasks", []], ...(keys.length > 1 ? keys : []).map((key) => [`Totals by ${key}`, [key]])]);
  const what = select([...totals.keys()], { name: "total_by" });
  const horizon = h("input", { name: "horizon", type: "number", min: 1, required: true, value: model.horizon });

  async function forecast() {
    const body = { horizon: horizon.valueAsNumber, total_by: totals.get(what.value) };
    let path = v1`models/${model.id}/forecast?interval=${LEVEL}`;
    const reply = await post(path, body).catch((error) => {
      if (error.code !== "no_intervals") throw error;
      return post((path = v1`models/${model.id}/forecast`), body);
    });
    const { groups, tasks: names = groups, times, predictions, lower, upper } = reply.totals ?? reply;
    const steps = names.map((name, i) => ({ name, time: times[i], value: predictions[i], low: lower?.[i], high: upper?.[i] }));
    const series = Map.groupBy(steps, (step) => step.name);
    const [chosen, view, status] = [taskChooser([...series.keys()]), h("div"), h("div")];
    const draw = () => series.has(chosen.input.value) && show(view, seriesView(series.get(chosen.input.value), !groups && heldOut));
    chosen.input.addEventListener("change", draw);
    draw();
    const save = actionButton("Download the forecast", status, () => download("forecast.csv", "POST", path, { body, accept: "text/csv" }));
    const chooser = series.size > 1 && grid(field("Series", chosen.input), chosen.list);
    return h("div", {}, warnings(reply.warnings), chooser, view, h("div", { class: "actions spaced" }, save), status);
  }

  const form = actionForm(grid(field("Forecast for", what), field("Steps ahead", horizon)), { Forecast: forecast });
  return card("Forecast", "The steps after each task's last label.", form);
}

function seriesView(steps, heldOut) {
  const [{ name, time, low, high }] = steps;
  const hasBand = low != null;
  const ahead = (key) => steps.map((step) => [position(step.time), step[key]]);
  const past = (heldOut?.time ? heldOut.task : [])
    .flatMap((task, i) => (task === name ? [[heldOut.time[i], heldOut.actual[i]]] : []))
    .sort(([a], [b]) => a - b)
    .slice(-PAST_A_STEP * steps.length);
  const points = [...past, ...(hasBand ? [...ahead("low"), ...ahead("high")] : []), ...ahead("value")];
  const x = padded(extent(points.map(([at]) => at)), 0.03);
  const [exact, bound] = [figure, number].map((usual) => resolving(hasBand ? high - low : 0, usual));
  const interval = `${percent(LEVEL)} interval`;
  const columns = [
    { name: "Time", value: (step) => step.time, draw: (step) => String(step.time) },
    { name: "Forecast", numeric: true, value: (step) => step.value, draw: (step) => exact(step.value) },
    hasBand && { name: interval, numeric: true, value: (step) => step.high - step.low, draw: (step) => `${bound(step.low)} to ${bound(step.high)}` },
  ];
  return h(
    "div",
    { class: "spaced" },
    plot({
      label: `The forecast for ${name}; the table below has the figures`,
      height: 260,
      x,
      y: padded(extent(points.map(([, value]) => value))),
      xTicks: (typeof time === "number" ? ticks : dateTicks)(x),
      marks: (toX, toY) => [hasBand && band(ahead("low"), ahead("high"), toX, toY), curve("ink", past, toX, toY), curve("accent", ahead("value"), toX, toY)],
    }),
    legend([past.length > 0 && ["ink", "earlier labels"], ["accent", "forecast"], hasBand && ["band", interval]].filter(Boolean)),
    table(`The forecast for ${name}`, columns, steps, 6),
  );
}
