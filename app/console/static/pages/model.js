// One model: its report, the ways to use it, and how it was made.

import { actionButton, deleteButton } from "../actions.js";
import { download, formSchemas, get, nullOn, v1 } from "../api.js";
import { h, show } from "../dom.js";
import { count, datasetName, modelName, number, settings, some, when } from "../format.js";
import { select } from "../forms/fields.js";
import { forecastCard } from "../model/forecast.js";
import { monitoringCard } from "../model/monitoring.js";
import { newRowsCard } from "../model/new_rows.js";
import { predictCard } from "../model/predict.js";
import { versionsCard } from "../model/versions.js";
import { findingsCard } from "../report/findings.js";
import { gainsCard, updateCard, verdictCard } from "../report/gains.js";
import { calibrationCard, heldOutCard } from "../report/held_out.js";
import { importanceCard, membersCard } from "../report/makeup.js";
import { searchCard } from "../report/search.js";
import { classesCard, sharedCard } from "../report/shared.js";
import { aliasBadges, card, facts, link, prose, title, warnings } from "../widgets.js";

export async function modelPage(ref) {
  const model = await get(v1`models/${ref}`);
  const [report, dataset, schemas, methods, inputs] = await Promise.all([
    get(v1`models/${model.id}/report`).catch(nullOn(404)),
    model.dataset_id && get(v1`datasets/${model.dataset_id}`).catch(nullOn(404)),
    formSchemas(),
    get(v1`methods`),
    get(v1`models/${model.id}/inputs`),
  ]);
  const summaries = new Map(methods.items.map(({ name, summary }) => [name, summary]));
  const aliases = h("span", {}, aliasBadges(model.aliases));
  const [prediction, monitoring, newRows, versions] = await Promise.all([
    predictCard(model, schemas.predict),
    monitoringCard(model),
    newRowsCard(model, dataset, schemas.upload),
    model.name && versionsCard(model, aliases, compareWith, () => newRows.listRivals()),
  ]);

  function compareWith(version) {
    newRows.chooseRival(version.id);
    jumpTo(newRows, "input");
  }

  const reports = report?.parts?.length ? report.parts : [report];
  const columnsOf = (k) => Object.keys(model.targets ?? {}).filter((name) => model.targets[name].part === k);
  const part = select(reports.map((_, k) => some(columnsOf(k))), { "aria-label": "Label columns to show", onchange: drawReport });
  const [results, details] = [h("div"), h("div")];

  function drawReport() {
    const [shown, columns] = [reports[part.selectedIndex], columnsOf(part.selectedIndex)];
    const fitted = { ...model, ...model.targets?.[columns[0]] };
    show(
      results,
      shown && [verdictCard(shown), gainsCard(shown), heldOutCard(shown, columns.length > 1), calibrationCard(shown, fitted)],
      h("div", { class: "side-by-side" }, shown && importanceCard(shown), membersCard(fitted, summaries)),
      shown && findingsCard(shown),
    );
    show(details, shown && [searchCard(shown), sharedCard(shown), classesCard(shown, fitted.classes)]);
  }

  drawReport();
  const status = h("div");
  const save = () => download(`${model.name ? modelName(model) : model.id}.npz`, "GET", v1`models/${model.id}/export`, { accept: "*/*" });
  return [
    title(
      modelName(model),
      [`${model.method} · ${model.problem} · ${count(model.tasks.length, "task")} · ${when(model.created_at)}`, aliases],
      h("button", { onclick: () => jumpTo(prediction, ".row :is(input, textarea)") }, "Try a prediction"),
      h("button", { onclick: () => jumpTo(newRows, "input") }, "Evaluate or update"),
      actionButton("Export", status, save),
      deleteButton(status, `Delete the model ${modelName(model)}?`, v1`models/${model.id}`, "#/models"),
    ),
    status,
    warnings(model.warnings),
    report ? updateCard(report) : card("No report", "To compare a model with its baselines, train it with `report` set to true, under More options."),
    report?.parts?.length > 0 && card("Label columns", "Columns of one kind are fitted together, and have a report of their own.", part),
    results,
    forecastCard(model, inputs, report?.held_out),
    prediction,
    monitoring,
    newRows,
    versions,
    details,
    settingsCard(model, dataset, summaries),
  ];
}

function jumpTo(target, field) {
  target.querySelector(field)?.focus({ preventScroll: true });
  target.scrollIntoView();
}

const settingsCard = (model, dataset, summaries) =>
  card(
    "Settings",
    null,
    facts([
      ["Id", model.id],
      ["Data set", dataset ? link("datasets", dataset.id, datasetName(dataset)) : model.dataset_id && "Deleted"],
      ["Method", prose(`${model.method}: ${summaries.get(model.method)}`)],
      ["Parameters", model.params.members ? null : settings(model.params) || null],
      ["Classes", model.classes && some(model.classes)],
      ["Positive class", model.positive_class == null ? null : `${model.positive_class}, from probability ${number(model.threshold)}`],
      ["Costs", model.costs && `${number(model.costs.false_negative)} for a miss, ${number(model.costs.false_positive)} for a false alarm`],
      ["Text encoders", some(model.text_encoders) || null],
      ["Image encoders", some(model.image_encoders) || null],
      ["Feature space", model.feature_space],
      ["Lowest prediction", model.floor == null ? null : number(model.floor)],
      ["Solver", settings(model.fit) || null],
    ]),
  );
