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
  image_columns: "Feature: image",
};
/** No option of its own: such columns follow the task's in `task_column`. */
const FURTHER_KEY = "further_key";
const CHOICES = { ...ROLES, [FURTHER_KEY]: "Task: further key" };
/** The option that makes a column be read as each kind. */
const OPTIONS = {
  ...Object.fromEntries(["task", "time", "group", "fold", "weight", "exposure"].map((kind) => [kind, `${kind}_column`])),
  label: "label_columns",
  category: "categorical_columns",
  text: "text_columns",
  image: "image_columns",
  ignored: "ignore_columns",
};
/** What the choice of no role is called, by what the service then makes of the column. */
const AUTOMATIC = { time: "Time (found)", ignored: "Left out (no use)", group: "Group (found)", image: "Image (found)" };
const isFeature = (role) => !role || CHOICES[role].startsWith("Feature");

/**
 * `choices` has the roles that the user gave, by column and oldest first. It outlives this chooser.
 * `known`, if given, has the kind of each column that a model was trained on, and replaces the guesses.
 * `tryOut(options)` resolves to a preview of the files as those options read them.
 */
export function roleChooser(preview, choices, known, tryOut) {
  const summary = h("div", { role: "status" });
  const all = preview.columns.map((column) => ({ ...column }));
  const having = (role) => all.filter((column) => column.chosen === role);
  const keyColumns = () => [...having("task_column"), ...having(FURTHER_KEY)];
  let trial;

  /** A column that loses a role to another keeps its claim, and has the role again once the other lets go. */
  function settle() {
    const picked = [...choices.keys()].flatMap((name) => all.filter((column) => column.name === name));
    for (const column of all) Object.assign(column, { chosen: "", guessed: false });
    const give = (column, role) => {
      if (role.endsWith("_column")) for (const other of having(role)) other.chosen = "";
      column.chosen = role;
    };
    const open = all.filter((column) => !choices.has(column.name));
    for (const column of known ? open : []) {
      const role = OPTIONS[known.get(column.name.toLowerCase())] ?? "";
      give(column, role === "task_column" && having(role).length ? FURTHER_KEY : role);
    }
    for (const column of picked) give(column, choices.get(column.name));
    for (const kind of ["task", "label"].filter((own) => !having(OPTIONS[own]).length)) {
      // The service gives these roles by a column's name, unless that column has another or another column has them.
      const named = all.filter((column) => column.role === kind && isFeature(column.chosen));
      const guesses = known || named.length ? [] : open.filter((column) => column.suggested === kind);
      for (const column of [...named, ...guesses]) Object.assign(column, { chosen: OPTIONS[kind], guessed: guesses.includes(column) });
    }
    for (const column of all) if (column.control) column.control.value = column.chosen;
    describe();
    clearTimeout(trial);
    if (!known && having("label_columns").length) trial = setTimeout(learnOutcomes, 300);
  }

  const automatic = (column) => (column.is_id ? "Id: left out" : (AUTOMATIC[column.read_as] ?? "Feature"));

  /** Whether a date becomes the time, or a column is left out, depends on the other columns' roles. */
  async function learnOutcomes() {
    const mine = trial;
    const tried = await tryOut(values()).catch(() => null);
    if (mine !== trial) return;
    const outcomes = new Map(tried?.columns.map((column) => [column.name, column.read_as]));
    for (const column of all) {
      column.read_as = column.chosen ? null : outcomes.get(column.name);
      if (column.control) column.control.options[0].text = automatic(column);
    }
  }

  function control(column) {
    const onchange = (event) => {
      choices.delete(column.name);
      choices.set(column.name, event.target.value);
      settle();
    };
    column.control ??= select([["", automatic(column)], ...Object.entries(CHOICES)], { "aria-label": `Role of ${column.name}`, onchange });
    column.control.value = column.chosen;
    return column.control;
  }

  function describe() {
    const [[task, ...further], labels] = [keyColumns(), having("label_columns")];
    const named = (column) => quoted(column.name) + (column.guessed ? " (a guess: check it)" : "");
    const said = (content) => h("p", { class: "notice succeeded" }, content);
    const asked = (content) => h("p", { class: "notice" }, content);
    const tasks = () => {
      const counted = task && !preview.partial && preview.n_tables === 1;
      const each = labels.length > 1 ? `, each with ${number(labels.length)} labels` : "";
      if (further.length) return said(`The task is ${[task, ...further].map(named).join(" / ")} together.`);
      if (task) return said(`The task is ${named(task)}${counted ? `: ${count(task.n_distinct, "task")}${each}` : ""}.`);
      if (preview.has_tasks || preview.n_tables > 1) return said("The files, or their parts, are the tasks.");
      if (labels.length > 1) return said("Each label is a task.");
      return asked("Which column names the task, such as the customer or the site? Without one, all rows are one task.");
    };
    const label = labels.length ? said(`The label, which is predicted, is ${some(labels.map(named))}.`) : asked("Which column is the label, to be predicted?");
    show(summary, tasks(), !preview.has_labels && label);
  }

  function values() {
    const given = all.filter(({ chosen }) => chosen in ROLES && chosen !== "task_column");
    const roles = Object.fromEntries(given.map(({ chosen }) => [chosen, having(chosen).map((column) => column.name)]));
    const keys = keyColumns();
    // `task` has its role by its name, and without the option a file that lacks it is a task of its own.
    const byName = keys.length === 1 && keys[0].role === "task";
    const asInTraining = known && !keys.some((column) => choices.has(column.name));
    return !keys.length || byName || asInTraining ? roles : { ...roles, task_column: keys.map((column) => column.name) };
  }

  settle();
  const size = preview.partial ? "The files are large, so only their start was looked at." : `${count(preview.n_rows, "row")}.`;
  const limit = preview.n_columns > all.length ? ` The first ${number(all.length)} of ${number(preview.n_columns)} columns are listed.` : "";
  const columns = [
    { name: "Column", value: (column) => column.name },
    { name: "Role", value: (column) => CHOICES[column.chosen], draw: control },
    { name: "First cells", value: (column) => column.cells.join(), draw: (column) => h("span", { class: "cells" }, column.cells.map((cell) => cell || "–").join(" · ")) },
  ];
  const rolesFirst = all.toSorted((a, b) => !a.chosen - !b.chosen);
  const list = [about(size + limit), table("Columns of the files", columns, rolesFirst)];
  const settled = known && having("label_columns").length > 0;
  return { content: h("div", { class: "roles" }, summary, settled ? more("The columns' roles, as in training", list) : list), values };
}
