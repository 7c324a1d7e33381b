// Choosing each column's role, from a preview of the files.

import { h, show } from "../dom.js";
import { count, number, quoted, some } from "../format.js";
import { table } from "../table.js";
import { about, more } from "../widgets.js";
import { select } from "./fields.js";

/** The name of each role, by the option that gives it. One that ends in `_column` takes one column. */
export const ROLES = {
  task_column: "Task",
  label_columns: "Label",
  ignore_columns: "Leave out",
  time_column: "Time",
  group_column: "Group",
  fold_column: "Fold",
  weight_column: "Weight",
  exposure_column: "Exposure",
  numeric_columns: "Feature: number",
  categorical_columns: "Feature: category",
  text_columns: "Feature: text",
};
/** The option that makes a column be read as each kind. */
const OPTIONS = {
  ...Object.fromEntries(["task", "time", "group", "fold", "weight", "exposure"].map((kind) => [kind, `${kind}_column`])),
  label: "label_columns",
  category: "categorical_columns",
  text: "text_columns",
  ignored: "ignore_columns",
};
const isFeature = (role) => !role || ROLES[role].startsWith("Feature");

/** `known`, if given, has the kind of each column that a model was trained on, and replaces the guesses. */
export function roleChooser(preview, known) {
  const summary = h("div", { role: "status" });
  const all = preview.columns.map((column) => ({
    ...column,
    chosen: OPTIONS[known ? known.get(column.name.toLowerCase()) : column.suggested] ?? "",
    guessed: !known && column.suggested !== null,
  }));
  const having = (role) => all.filter((column) => column.chosen === role);
  for (const role of ["task", "label"].filter((own) => !having(OPTIONS[own]).length)) {
    for (const column of all) if (column.role === role) column.chosen ||= OPTIONS[role];
  }

  function choose(column, role) {
    if (role.endsWith("_column")) for (const other of having(role)) other.chosen = "";
    Object.assign(column, { chosen: role, guessed: false });
    // The service takes a column called `task` for the task, unless it has another role or there is another.
    const named = all.find((own) => own.role === "task" && isFeature(own.chosen));
    if (named && !having("task_column").length) named.chosen = "task_column";
    for (const own of all) if (own.control) own.control.value = own.chosen;
    describe();
  }

  function control(column) {
    const onchange = (event) => choose(column, event.target.value);
    const automatic = ["", column.is_id ? "Id: left out" : "Feature"];
    column.control ??= select([automatic, ...Object.entries(ROLES)], { "aria-label": `Role of ${column.name}`, onchange });
    column.control.value = column.chosen;
    return column.control;
  }

  function describe() {
    const [[task], labels] = [having("task_column"), having("label_columns")];
    const named = (column) => quoted(column.name) + (column.guessed ? " (a guess: check it)" : "");
    const said = (content) => h("p", { class: "notice succeeded" }, content);
    const asked = (content) => h("p", { class: "notice" }, content);
    const tasks = () => {
      if (task) return said(`The task is ${named(task)}${preview.partial || preview.n_tables > 1 ? "" : `: ${count(task.n_distinct, "task")}`}.`);
      if (preview.has_tasks || preview.n_tables > 1) return said("The files, or their parts, are the tasks.");
      if (labels.length > 1) return said("Each label is a task.");
      return asked("Which column names the task, such as the customer or the site? Without one, all rows are one task.");
    };
    const label = labels.length ? said(`The label, which is predicted, is ${some(labels.map(named))}.`) : asked("Which column is the label, to be predicted?");
    show(summary, tasks(), !preview.has_labels && label);
  }

  function values() {
    // `task` has its role by its name. Without the option, a file that lacks it is a task of its own.
    const given = all.filter(({ chosen, role }) => chosen && !(chosen === "task_column" && role === "task"));
    return Object.fromEntries(given.map(({ chosen }) => [chosen, having(chosen).map((column) => column.name)]));
  }

  describe();
  const size = preview.partial ? "The files are large, so only their start was looked at." : `${count(preview.n_rows, "row")}.`;
  const limit = preview.n_columns > all.length ? ` The first ${number(all.length)} of ${number(preview.n_columns)} columns are listed.` : "";
  const columns = [
    { name: "Column", value: (column) => column.name },
    { name: "Role", value: (column) => ROLES[column.chosen], draw: control },
    { name: "First cells", value: (column) => column.cells.join(), draw: (column) => h("span", { class: "cells" }, column.cells.map((cell) => cell || "–").join(" · ")) },
  ];
  const rolesFirst = all.toSorted((a, b) => !a.chosen - !b.chosen);
  const list = [about(size + limit), table("Columns of the files", columns, rolesFirst)];
  const settled = known && having("label_columns").length > 0;
  return { content: h("div", { class: "roles" }, summary, settled ? more("The columns' roles, as in training", list) : list), values };
}
