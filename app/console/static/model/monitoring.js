// Drift without labels: in the rows that the model has served, and in a file.

import { actionButton } from "../actions.js";
import { formOf, get, nullOn, post, v1 } from "../api.js";
import { h, show } from "../dom.js";
import { columnName, count, number, percent, some } from "../format.js";
import { field } from "../forms/fields.js";
import { actionForm } from "../forms/form.js";
import { driftPanel } from "../report/evaluation.js";
import { bars, plot } from "../report/plot.js";
import { table } from "../table.js";
import { about, card, legend, more, panel, panels, tile, tiles, warnings } from "../widgets.js";
import { unknownTasks } from "./row.js";

const DAYS = 30;
const DAY_MS = 86_400_000;
const dayName = new Intl.DateTimeFormat("en-GB", { day: "numeric", month: "short", timeZone: "UTC" }).format;

const driftedColumns = ({ drift }) => drift.filter((column) => column.drifted).map(columnName);
const whatDrifted = (report) => [...driftedColumns(report), ...(report.predictions?.drifted ? ["the predictions"] : [])];

/** Null for a model that keeps no record of its training rows. */
export async function monitoringCard(model) {
  const served = h("div");
  const status = h("div");
  const picker = h("input", { type: "file", multiple: true, required: true });
  const unknown = unknownTasks(model);

  async function load() {
    const found = await get(v1`models/${model.id}/monitor?days=${DAYS}`);
    return show(served, found.n_rows ? driftView(found, dayPanel(found.days)) : about(`It has predicted no rows in the last ${DAYS} days.`));
  }

  async function check(progress) {
    const path = `${v1`models/${model.id}/drift`}?${new URLSearchParams(unknown.option())}`;
    return h("div", {}, driftView(await post(path, formOf(picker.files, {}), progress)));
  }

  if (!(await load().catch(nullOn(409)))) return null;
  return card(
    "Monitoring",
    "Whether the rows that this version predicts still look like its training rows. Only counts are kept, never a row.",
    actionButton("Refresh", status, load, { class: "corner" }),
    status,
    served,
    more("Check a file for drift", actionForm([field("Files to check", picker, "They need no labels."), unknown.content], { "Check for drift": check })),
  );
}

function driftView(report, byDay) {
  const { n_rows: rows, drift, predictions } = report;
  const columns = driftedColumns(report);
  return [
    warnings(report.warnings),
    tiles(
      tile("Rows", number(rows), byDay && `served in the last ${DAYS} days`),
      drift.length > 0 && tile("Columns that drifted", `${number(columns.length)} of ${number(drift.length)}`, some(columns, 4)),
      predictions && tile("Predictions", predictions.drifted ? "drifted" : "no clear drift", `${percent(predictions.distance)} would have to change`),
    ),
    panels(byDay, drift.length > 0 && driftPanel(drift)),
  ];
}

function dayPanel(served) {
  const first = Date.parse(served.at(-1).day) - (DAYS - 1) * DAY_MS;
  const days = served.map((day) => ({ ...day, at: (Date.parse(day.day) - first) / DAY_MS, drifted: whatDrifted(day) }));
  const barsOf = (drifted) => days.filter((day) => day.drifted.length > 0 === drifted).map((day) => [day.at, day.n_rows]);
  const columns = [
    { name: "Day", value: (day) => day.day },
    { name: "Rows", numeric: true, value: (day) => day.n_rows },
    { name: "Drifted", value: (day) => some(day.drifted, 4) },
  ];
  return panel(
    "Rows served each day",
    plot({
      label: "Rows served each day; the table below has the figures",
      height: 180,
      x: [0, DAYS],
      y: [0, Math.max(5, 1.05 * Math.max(...days.map((day) => day.n_rows)))],
      xTicks: [1, 10, 19, 28].map((at) => [at + 0.5, dayName(first + at * DAY_MS)]),
      xTitle: "days in UTC",
      marks: (x, y) => [bars("faint", barsOf(false), x, y), bars("worse", barsOf(true), x, y)],
      describe: (at) => days.filter((day) => day.at === Math.floor(at)).map((day) => `${day.day}: ${count(day.n_rows, "row")}`),
    }),
    legend([["faint", "no clear drift"], ["worse", "drift"]]),
    more("Each day", table("Each day", columns, days.toReversed())),
  );
}
