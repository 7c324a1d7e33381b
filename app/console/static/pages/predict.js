// Trying a model, on one typed row or on a file.

import { download, formOf, get, post, v1 } from "../api.js";
import { h, show, uniqueId } from "../dom.js";
import { field } from "../fields.js";
import { figure, number, percent } from "../format.js";
import { table } from "../table.js";
import { attempt, card, failure, meter, more, tile, warnings } from "../widgets.js";

const MOST_FIELDS = 60;
const MOST_SUGGESTIONS = 50;
const MOST_LISTED_TASKS = 200;

/** A text box that suggests from `choices`, a few at a time however many there are. */
function suggesting(choices, attributes) {
  const list = h("datalist", { id: uniqueId() });
  const input = h("input", { list: list.id, autocomplete: "off", oninput: suggest, onfocus: suggest, ...attributes });

  function suggest() {
    const typed = input.value.toLowerCase();
    const matches = choices.filter((choice) => String(choice).toLowerCase().includes(typed));
    show(list, matches.slice(0, MOST_SUGGESTIONS).map((value) => h("option", { value: String(value) })));
  }

  return { input, list };
}

function taskChooser(tasks) {
  if (tasks.length > MOST_LISTED_TASKS) return suggesting(tasks, { value: tasks[0], required: true });
  return { input: h("select", {}, tasks.map((name) => h("option", { value: name }, name))) };
}

/** A field for each named column. `matrix()` is what was typed, as the API's X. */
function namedRow(columns) {
  const controls = columns.map((column) => {
    if (column.kind === "text") return { column, input: h("textarea", { rows: 2, placeholder: "text" }) };
    const choices = column.categories ?? (column.kind === "boolean" ? ["true", "false"] : []);
    return { column, ...suggesting(choices, { placeholder: column.kind === "date" ? "YYYY-MM-DD" : column.kind }) };
  });
  const value = ({ column, input }) => {
    if (!input.value.trim()) return null;
    return column.kind === "number" && Number.isFinite(Number(input.value)) ? Number(input.value) : input.value;
  };
  return {
    content: h("div", { class: "fields narrow" }, controls.map(({ column, input, list }) => [field(column.name, input), list])),
    matrix: () => [Object.fromEntries(controls.map((control) => [control.column.name, value(control)]))],
  };
}

/** One box for a row that is too wide for fields, or whose columns have no names. */
function typedRow({ width, columns }, indexBase) {
  const box = h("textarea", { rows: 2, required: true });
  const pairs = `pairs such as \`3:1 17:2\`, which count from ${indexBase} and leave the rest zero`;
  const forms = [width && `${number(width)} numbers`, width && pairs, columns && "a JSON object of column names and values"];
  const hint = `Type ${forms.filter(Boolean).join("; or ")}.`;

  function matrix() {
    if (box.value.trim().startsWith("{")) return [JSON.parse(box.value)];
    const items = box.value.trim().split(/[\s,;]+/).filter(Boolean).map((item) => item.split(":"));
    const wrong = items.flat().find((item) => item === "" || !Number.isFinite(Number(item)));
    if (wrong !== undefined) throw new Error(`“${wrong}” is not a number.`);
    if (items.every((item) => item.length === 1)) return [items.map(Number)];
    if (items.some((item) => item.length !== 2)) throw new Error("Give either plain numbers or index:value pairs.");
    const [col, data] = [items.map(([index]) => index - indexBase), items.map(([, value]) => Number(value))];
    return { format: "coo", shape: [1, width], row: col.map(() => 0), col, data };
  }

  return { content: h("div", { class: "spaced" }, field("Row", box, hint)), matrix };
}

export async function predictCard(model) {
  const task = taskChooser(model.tasks);
  const fields = h("div");
  const outcome = h("div", { "aria-live": "polite" });
  let row;
  let shape;

  async function loadInputs() {
    const inputs = await get(v1`models/${model.id}/inputs?task=${task.input.value}`);
    const loaded = JSON.stringify([inputs.width, inputs.columns]);
    // What was typed stays, as long as the new task has the same columns.
    if (loaded === shape) return;
    shape = loaded;
    row = inputs.columns?.length <= MOST_FIELDS ? namedRow(inputs.columns) : typedRow(inputs, model.index_base ?? 0);
    show(fields, row.content);
  }

  async function predict() {
    await loadInputs();
    const reply = await post(v1`models/${model.id}/predict`, { X: row.matrix(), task: task.input.value });
    show(outcome, warnings(reply.warnings), answer(reply));
  }

  await loadInputs();
  task.input.addEventListener("change", () => {
    show(outcome);
    loadInputs().catch((error) => show(outcome, failure(error)));
  });
  return card(
    "Try a prediction",
    "A field left empty is a missing value.",
    h(
      "form",
      { onsubmit: attempt(outcome, predict) },
      h("div", { class: "fields" }, field("Task", task.input), task.list),
      fields,
      h("div", { class: "actions" }, h("button", { class: "primary" }, "Predict")),
      outcome,
    ),
    more("Predict for a file", fileForm(model, task.input)),
  );
}

const label = (reply, i) => (reply.classes ? String : figure)(reply.predictions[i]);

function answer(reply) {
  const likeliest = (reply.classes ?? []).map((name, c) => [String(name), reply.probabilities[0][c]]).sort((a, b) => b[1] - a[1]);
  return h(
    "div",
    { class: "tiles answer" },
    tile("Prediction", label(reply, 0), `for ${reply.tasks[0]}`),
    likeliest.length > 0 &&
      h("dl", { class: "facts" }, likeliest.slice(0, 6).map(([name, share]) => h("div", {}, h("dt", {}, name), h("dd", {}, meter(share, percent(share)))))),
  );
}

function fileForm(model, task) {
  const picker = h("input", { type: "file", multiple: true, required: true });
  const useTask = h("input", { type: "checkbox" });
  const outcome = h("div");
  const path = v1`models/${model.id}/predict`;

  async function predict() {
    const body = formOf(picker.files, useTask.checked ? { task: task.value } : {});
    const reply = await post(path, body);
    const save = () => download("predictions.csv", "POST", path, { body, accept: "text/csv" });
    const saved = h("div");
    const sureness = (i) => reply.probabilities[i][reply.classes.indexOf(reply.predictions[i])];
    const columns = [
      { name: "Task", value: (i) => reply.tasks[i] },
      { name: "Row", numeric: true, value: (i) => i + 1 },
      { name: "Prediction", numeric: !reply.classes, value: (i) => reply.predictions[i], draw: (i) => label(reply, i) },
      reply.classes && { name: "Its probability", value: sureness, draw: (i) => meter(sureness(i), percent(sureness(i))) },
    ];
    show(
      outcome,
      warnings(reply.warnings),
      h("div", { class: "spaced" }, table("Predictions", columns.filter(Boolean), [...reply.predictions.keys()])),
      h("div", { class: "actions" }, h("button", { type: "button", onclick: attempt(saved, save) }, "Download as CSV")),
      saved,
    );
  }

  return h(
    "form",
    { onsubmit: attempt(outcome, predict) },
    field("Files of rows", picker, "In any format that can be uploaded. Labels are ignored."),
    h("label", { class: "check" }, useTask, "Rows that name no task belong to the task above"),
    h("div", { class: "actions" }, h("button", {}, "Predict for the file")),
    outcome,
  );
}
