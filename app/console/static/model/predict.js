// Trying a model on one typed row, or on a file.

import { get, nullOn, post, v1 } from "../api.js";
import { h, show } from "../dom.js";
import { percent } from "../format.js";
import { field, grid, select } from "../forms/fields.js";
import { actionForm } from "../forms/form.js";
import { card, failure, warnings } from "../widgets.js";
import { answer, contributions } from "./answer.js";
import { predictFileForm } from "./predict_file.js";
import { rowFields, taskChooser } from "./row.js";

const LEVELS = [0.9, 0.5, 0.8, 0.95].map((level) => [level, percent(level)]);

export async function predictCard(model, fileSchema) {
  const task = taskChooser(model.tasks);
  const level = select([...LEVELS, ["", "None"]]);
  const fields = h("div");
  const problem = h("div");
  let row;
  let shape;

  async function loadInputs() {
    const { task: _, ...inputs } = await get(v1`models/${model.id}/inputs?task=${task.input.value}`);
    // What was typed stays, as long as the new task has the same columns.
    if (JSON.stringify(inputs) === shape) return;
    shape = JSON.stringify(inputs);
    row = rowFields(inputs, model.index_base ?? 0);
    show(fields, row.content);
  }

  /** Resolves to the reply, with the `path` that gave it and its interval's `level`, if it has one. */
  async function request(body, progress, query = {}) {
    const ask = async (asked) => {
      const path = `${v1`models/${model.id}/predict`}?${new URLSearchParams(asked)}`;
      return { ...(await post(path, body, progress)), path, level: asked.interval };
    };
    try {
      return await ask(level.value ? { ...query, interval: Number(level.value) } : query);
    } catch (error) {
      if (error.code !== "no_intervals") throw error;
      return { ...(await ask(query)), whyNoInterval: error.message };
    }
  }

  async function predict() {
    show(problem);
    await loadInputs();
    const body = { ...(await row.body()), task: task.input.value };
    const [reply, explanation] = await Promise.all([request(body), post(v1`models/${model.id}/explain`, body).catch(nullOn(409))]);
    return h("div", { class: "answer" }, warnings(reply.warnings), answer(reply, model), explanation && contributions(explanation, reply, model));
  }

  await loadInputs();
  const choices = grid(field("Task", task.input), task.list, field("Interval", level));
  const form = actionForm([choices, problem, fields], { Predict: predict });
  const fileForm = predictFileForm(model, fileSchema, task.input, level, request);
  choices.addEventListener("input", fileForm.forget);
  task.input.addEventListener("change", () => {
    show(problem);
    loadInputs().catch((error) => show(problem, failure(error)));
  });
  return card("Try a prediction", "A field left empty is a missing value.", form, h("h3", { class: "divided" }, "Predict for a file"), fileForm);
}
