// One data set: how it was read, and the form that trains on it.

import { deleteButton } from "../actions.js";
import { get, v1 } from "../api.js";
import { h } from "../dom.js";
import { datasetName, number, when } from "../format.js";
import { trainCard } from "../forms/train.js";
import { table } from "../table.js";
import { badge, buttonLink, card, tile, tiles, title, warnings } from "../widgets.js";
import { canReadAgain } from "./upload.js";

const size = (name, key) => ({ name, numeric: true, value: (task) => task[key] });

export async function datasetPage(id) {
  const dataset = await get(v1`datasets/${id}`);
  const name = datasetName(dataset);
  const status = h("div");
  const labelled = dataset.tasks.reduce((sum, task) => sum + task.n_labelled, 0);
  const widest = dataset.tasks.reduce((most, task) => Math.max(most, task.n_features), 0);
  const classes = dataset.problem === "classification" && `${number(dataset.labels.n_distinct)} classes`;
  return [
    title(
      name,
      `Data set · ${when(dataset.created_at)}`,
      canReadAgain(id) && buttonLink(`#/upload/${id}`, "Read with other options"),
      deleteButton(status, `Delete the data set ${name}? Its models stay, but can no longer be updated.`, v1`datasets/${id}`, "#/datasets"),
    ),
    status,
    tiles(
      tile("Tasks", number(dataset.tasks.length)),
      tile("Rows", number(dataset.n_rows), `${number(labelled)} labelled`),
      tile("Features", number(widest), dataset.feature_space === "shared" ? "shared by all tasks" : "at most; each task has its own"),
      tile("Problem", dataset.problem ?? "either", dataset.problem ? classes : "choose one below"),
    ),
    warnings(dataset.warnings),
    dataset.columns.length > 0 &&
      card(
        "How the columns were read",
        null,
        table(
          "Columns",
          [
            { name: "Column", value: (column) => column.name },
            { name: "Read as", value: (column) => column.kind, draw: (column) => badge(column.kind, "") },
            dataset.columns.some((column) => column.note) && { name: "Details", value: (column) => column.note },
          ],
          dataset.columns,
          12,
        ),
      ),
    await trainCard(dataset),
    card(
      "Tasks",
      null,
      table(
        "Tasks",
        [{ name: "Task", value: (task) => task.name }, size("Rows", "n_rows"), size("Labelled", "n_labelled"), size("Features", "n_features")],
        dataset.tasks,
      ),
    ),
  ];
}
