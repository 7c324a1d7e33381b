// What a file of newer labelled rows is good for: evaluating, comparing two models, and updating.

import { announce } from "../actions.js";
import { call, create, deleteOnLeaving, get, post, refused, v1 } from "../api.js";
import { show } from "../dom.js";
import { modelName } from "../format.js";
import { field, grid, select } from "../forms/fields.js";
import { fileFields } from "../forms/files.js";
import { actionForm } from "../forms/form.js";
import { follow } from "../pages/job.js";
import { evaluationView } from "../report/evaluation.js";
import { card, prose } from "../widgets.js";
import { unknownTasks } from "./row.js";

/** The data sets that are stored only for a request that is under way. */
const temporary = new Set();
addEventListener("pagehide", () => temporary.forEach((id) => deleteOnLeaving(v1`datasets/${id}`)));

async function discard({ id }) {
  await call("DELETE", v1`datasets/${id}`);
  temporary.delete(id);
}

/** The name's other versions, then the latest other models of the same problem. */
async function rivalsOf(model) {
  const pages = await Promise.all([model.name && get(v1`models?name=${model.name}&limit=1000`), get(v1`models`)]);
  const others = pages.flatMap((page) => page?.items ?? []).filter((own) => own.id !== model.id && own.problem === model.problem);
  return new Map(others.map((own) => [own.id, [modelName(own), ...own.aliases].join(", ")]));
}

/** `trainedOn` is the model's data set, or null if that is gone. */
export async function newRowsCard(model, trainedOn, schema) {
  let rivals = new Map();
  const known = trainedOn && new Map(trainedOn.columns.map((column) => [column.name.toLowerCase(), column.kind]));
  const files = fileFields(schema, known);
  const rival = select([], { name: "versus" });
  const unknown = unknownTasks(model);
  let stored = null;

  /** Again whenever an alias may have moved, as the rivals are named with theirs. */
  async function listRivals() {
    rivals = await rivalsOf(model);
    const chosen = rivals.has(rival.value) ? rival.value : "";
    show(rival, [...select([["", "No other model"], ...rivals]).options]).value = chosen;
  }

  async function upload(progress) {
    const dataset = await files.upload({}, progress, model.id);
    temporary.add(dataset.id);
    return dataset;
  }

  async function evaluate(progress) {
    const versus = rival.value || undefined;
    const dataset = await upload(progress);
    try {
      const evaluation = await post(v1`models/${model.id}/evaluate`, { dataset_id: dataset.id, versus, ...unknown.option() });
      if (versus) await listRivals();
      return evaluationView({ ...evaluation, warnings: [...new Set([...dataset.warnings, ...evaluation.warnings])] }, rivals.get(versus));
    } finally {
      await discard(dataset);
    }
  }

  async function update(progress) {
    // Asked again after a lost reply, it must be the same request, and so name the same data set.
    const dataset = (stored ??= await upload(progress));
    try {
      const job = await create(v1`models/${model.id}/update`, { dataset_id: dataset.id });
      temporary.delete(dataset.id);
      for (const warning of dataset.warnings) announce("", prose(warning));
      follow(form, job);
    } catch (error) {
      if (refused(error)) {
        stored = null;
        await discard(dataset);
      }
      throw error;
    }
  }

  function chooseRival(id) {
    rival.value = id;
    form.forget();
  }

  await listRivals();
  const comparing = rivals.size > 0 && grid(field("Compare with", rival, "Both are scored on these rows, so choose rows that neither has learned from."));
  const fields = [files.content, comparing, unknown.content, files.options];
  const form = actionForm(fields, { Evaluate: evaluate, ...(trainedOn && { "Update the model": update }) });
  form.addEventListener("input", () => {
    if (stored) discard(stored);
    stored = null;
  });
  const updating = trainedOn
    ? `Updating builds on ${modelName(model)}: it makes a new version from that one's rows and these together, with the same settings. Aliases stay where they are.`
    : "It cannot be updated, as its data set has been deleted.";
  const lead = `Score the model on labelled rows that it has not learned from; they are not kept. ${updating}`;
  return Object.assign(card("Evaluate or update", lead, form), { chooseRival, listRivals });
}
