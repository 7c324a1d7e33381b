// Predicting for the rows of files, and saving the answers.

import { actionButton } from "../actions.js";
import { create, download, formOf, v1 } from "../api.js";
import { h } from "../dom.js";
import { figure, number, percent, probability, resolving, some } from "../format.js";
import { checkbox, field, grid, labelled, schemaFields } from "../forms/fields.js";
import { actionForm } from "../forms/form.js";
import { previewing } from "../forms/preview.js";
import { follow } from "../pages/job.js";
import { table } from "../table.js";
import { about, meter, more, warnings } from "../widgets.js";
import { thresholdNote } from "./answer.js";
import { unknownTasks } from "./row.js";

const MOST_OFFERED = 30;

/** `task` and `level` are the controls of a task and an interval, and `request(body, progress, query)` predicts. */
export function predictFileForm(model, schema, task, level, request) {
  const picker = h("input", { type: "file", multiple: true, required: true });
  const useTask = checkbox();
  const skip = checkbox();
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

  function filledIn(more) {
    const { keep_columns: typed = [], ...given } = options.values();
    const kept = new Set([...keepable.filter((box) => box.checked).map((box) => box.value), ...typed]);
    return formOf(picker.files, { ...given, keep_columns: [...kept], ...(useTask.checked && { default_task: task.value }), ...more });
  }

  async function startBatch(progress) {
    const asked = { ...unknown.option(), on_error: skip.checked ? "skip" : "fail" };
    const submit = (more) => create(v1`models/${model.id}/batches`, filledIn({ ...asked, ...more }), progress);
    const job = await submit(level.value ? { interval: level.value } : {}).catch((error) => {
      if (error.code !== "no_intervals") throw error;
      return submit();
    });
    follow(form, job);
  }

  async function predict(progress) {
    const body = filledIn();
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
    field("Files of rows", picker, "In any format that can be uploaded. Labels are ignored. For very many rows, start a batch job."),
    previewing(picker, options, offerColumns),
    labelled(useTask, "Rows that name no task belong to the task above"),
    unknown.content,
    labelled(skip, "In a batch job, skip bad rows and say why"),
    more("More options", grid(options.except("default_task"))),
  ];
  const form = actionForm(fields, { "Predict for the file": predict, "Start a batch job": startBatch });
  return form;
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
