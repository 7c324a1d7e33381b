// A model's scores on other rows, its gain over another model, and how those rows have drifted.

import { h } from "../dom.js";
import { columnName, count, figure, number, percent } from "../format.js";
import { table } from "../table.js";
import { about, barList, more, panel, tile, tiles, warnings } from "../widgets.js";
import { taskGains } from "./gains.js";
import { scoreTile, verdictOn } from "./metrics.js";

const COLUMNS_SHOWN = 10;

/** `rival` names the model that it was compared with. */
export function evaluationView(evaluation, rival) {
  const { overall, tasks, versus, drift } = evaluation;
  const metrics = Object.keys(overall).filter((metric) => overall[metric] != null);
  const columns = [
    { name: "Task", value: (task) => task.name },
    { name: "Rows", numeric: true, value: (task) => task.n },
    ...metrics.map((name, i) => ({ name, numeric: true, minor: i > 0, value: (task) => task.metrics[name] })),
  ];
  const byTask = table("Each task's scores", columns, tasks);
  return [
    h("h3", {}, `Scores on ${count(tasks.reduce((sum, task) => sum + task.n, 0), "labelled row")}`),
    warnings(evaluation.warnings),
    tiles(metrics.map((metric) => scoreTile(metric, evaluation))),
    versus ? [more("Each task's scores", byTask), comparison(evaluation, rival)] : byTask,
    drift?.length > 0 && driftPanel(drift),
  ];
}

const comparison = (evaluation, rival) => [
  h("h3", {}, `Against ${rival}: `, verdictOn(evaluation.versus)),
  about(evaluation.versus.summary),
  tiles(
    tile("This model", figure(evaluation.versus.score), evaluation.versus.metric),
    tile(rival, figure(evaluation.versus.other_score), evaluation.versus.metric),
  ),
  taskGains(evaluation.versus.metric, evaluation, { phrase: rival, versus: evaluation.versus }),
];

export function driftPanel(drift) {
  const drifted = drift.filter((column) => column.drifted).length;
  const item = (own) => ({
    name: columnName(own),
    value: own.distance,
    kind: own.drifted ? "worse" : "faint",
    label: (own.drifted ? "drifted " : "") + percent(own.distance),
  });
  const limit = drift.length > COLUMNS_SHOWN ? ` These are the furthest ${COLUMNS_SHOWN} of ${number(drift.length)}.` : "";
  return panel(
    drifted ? `Drift in ${count(drifted, "column")}` : "No clear drift",
    about(`The share of these rows that would have to change for a column to look as it did in training.${limit}`),
    barList(drift.slice(0, COLUMNS_SHOWN).map(item), 1),
  );
}
