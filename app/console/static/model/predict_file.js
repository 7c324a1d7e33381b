// Predicting for the rows of files, and saving the answers.

import { actionButton } from "../actions.js";
import { download, formOf } from "../api.js";
import { h } from "../dom.js";
import { figure, number, percent, probability, resolving, some } from "../format.js";
import { checkbox, field, grid, labelled, schemaFields } from "../forms/fields.js";
import { actionForm } from "../forms/form.js";
import { previewing } from "../forms/preview.js";
import { table } from "../table.js";
import { about, meter, more, warnings } from "../widgets.js";
import { thresholdNote } from "./answer.js";
import { unknownTasks } from "./row.js";

const MOST_OFFERED = 30;

/** `task` is the control that names one, and `request(body, progress, query)` predicts. */
export function predictFileForm(model, schema, task, request) {
  const picker = h("input", { type: "file", multiple: true, required: true });
  const useTask = checkbox();
  const unknown = unknownTasks(model);
  const options = schemaFields(schema, { task: "One task for all rows" });
  let keepable = [];

  function offerColumns(preview) {
    const columns = (preview?.columns ?? []).filter((column) => column.role !== "task").toSorted((a, b) => b.is_id - a.is_id);
    keepable = columns.slice(0, MOST_OFFERED).map((column) => checkbox({ value: column.name, checked: column.is_id }));
    if (!keepable.length) return null;
    const others = columns.length > MOST_OFFERED && about(`The other ${number(columns.length - MOST_OFFERED)} can be named under More options.`);
    return h("fieldset", {}, h("legend", {}, "Keep beside the answers"), keepable.map((box) => labelled(box, box.value)), others);
  }

  async function predict(progress) {
    const { keep_columns: typed = [], ...given } = options.values();
    const kept = new Set([...keepable.filter((box) => box.checked).map((box) => box.value), ...typed]);
    const body = formOf(picker.files, { ...given, keep_columns: [...kept], ...(useTask.checked && { default_task: task.value }) });
    const reply = await request(body, progress, unknown.option());
    const status = h("div");
    const save = () => download("predictions.csv", "POST", reply.path, { body, accept: "text/csv" });
    return h(
      "div",
      { class: "spaced" },
      warnings(reply.warnings),
      thresholdNote(model),
      table("Predictions", columnsOf(reply), [...reply.predictions.keys()]),
      h("div", { class: "actions spaced" }, actionButton("Download as CSV", status, save)),
      status,
    );
  }

  const fields = [
    field("Files of rows", picker, "In any format that can be uploaded. Labels are ignored."),
    previewing(picker, options, offerColumns),
    labelled(useTask, "Rows that name no task belong to the task above"),
    unknown.content,
    more("More options", grid(options.except("default_task"))),
  ];
  return actionForm(fields, { "Predict for the file": predict });
}

/** The table's rows are the numbers of the reply's. */
function columnsOf({ tasks, predictions, classes, probabilities, lower, upper, sets, level, kept }) {
  const sureness = (i) => probabilities[i][classes.indexOf(predictions[i])];
  const precise = (i, usual) => resolving(lower ? upper[i] - lower[i] : Math.abs(predictions[i]) / 1e4, usual);
  const keptColumn = ([name, cells], k) => ({ name, searched: k === 0, minor: k > 0, value: (i) => String(cells[i] ?? "") });
  return [
    { name: "Task", value: (i) => tasks[i] },
    { name: "Row", numeric: true, minor: true, value: (i) => i + 1 },
    ...Object.entries(kept ?? {}).map(keptColumn),
    { name: "Prediction", numeric: !classes, value: (i) => predictions[i], draw: (i) => (classes ? String : precise(i, figure))(predictions[i]) },
    classes && { name: "Probability", value: sureness, draw: (i) => meter(sureness(i), probability(sureness(i))) },
    lower && { name: `${percent(level)} interval`, value: (i) => upper[i] - lower[i], draw: (i) => [lower[i], upper[i]].map((bound) => precise(i)(bound)).join(" to ") },
    sets && { name: `Could be, at ${percent(level)}`, minor: true, value: (i) => some(sets[i], 4) },
  ];
}
