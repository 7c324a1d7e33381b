// Choosing each column's role, from a preview of the files.

import { h, show } from "../dom.js";
import { count, number, quoted, some } from "../format.js";
import { table } from "../table.js";
import { about } from "../widgets.js";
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
const OPTIONS = { task: "task_column", label: "label_columns" };
const isFeature = (role) => !role || ROLES[role].startsWith("Feature");

/** `known`, if given, has the kind of each column that a model was trained on, and replaces the guesses. */
export function roleChooser(preview, known) {
  const summary = h("div", { role: "status" });
  const all = preview.columns.map((column) => {
    const guess = known ? known.get(column.name.toLowerCase()) : column.suggested;
    return { ...column, guess: OPTIONS[guess] };
  });
  for (const column of all) {
    const named = OPTIONS[column.role];
    column.chosen = column.guess ?? (all.some((other) => other.guess === named) ? undefined : named) ?? "";
  }
  const having = (role) => all.filter((column) => column.chosen === role);

  function choose(column, role) {
    if (role.endsWith("_column")) for (const other of having(role)) other.chosen = "";
    column.chosen = role;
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
    const named = (column) => quoted(column.name) + (column.suggested && column.guess === column.chosen ? " (a guess: check it)" : "");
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
    const given = Map.groupBy(all.filter((column) => column.chosen), (column) => column.chosen);
    // Columns that have their role by name need no option, and other files may then lack them.
    const usual = ([role, columns]) => columns.length === 1 && role === "task_column" && columns[0].role === "task";
    return Object.fromEntries([...given].filter((entry) => !usual(entry)).map(([role, columns]) => [role, columns.map((column) => column.name)]));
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
  return { content: h("div", { class: "roles" }, summary, about(size + limit), table("Columns of the files", columns, rolesFirst)), values };
}
