// The lists of models, data sets and jobs, newest first.

import { get, v1 } from "../api.js";
import { h, show } from "../dom.js";
import { modelName, percent, when } from "../format.js";
import { table } from "../table.js";
import { attempt, badge, link, title } from "../widgets.js";

const plain = (name, key) => ({ name, value: (item) => item[key] });
const tasks = { name: "Tasks", numeric: true, value: (item) => item.n_tasks };
const created = { name: "Created", value: (item) => item.created_at, draw: (item) => when(item.created_at) };

async function listPage(name, path, columns, empty) {
  const items = [];
  const list = h("section", { class: "card" });
  const outcome = h("div");

  async function load(after) {
    const page = await get(`${path}?limit=500${after ? `&after=${encodeURIComponent(after)}` : ""}`);
    items.push(...page.items);
    const older = page.next && h("button", { onclick: attempt(outcome, () => load(page.next)) }, "Load older ones");
    show(list, table(name, columns, items, 20), older, outcome);
  }

  await load();
  return [title(name), items.length ? list : welcome(empty)];
}

const welcome = (heading) =>
  h(
    "section",
    { class: "card welcome" },
    h("h2", {}, heading),
    h("p", {}, "Many small prediction problems, one for each customer, site or sensor, learn better together."),
    h(
      "ol",
      {},
      h("li", {}, h("strong", {}, "Upload"), "A table with a task and a label in each row, or a file for each task."),
      h("li", {}, h("strong", {}, "Train"), "The method and its settings are chosen by cross-validation."),
      h("li", {}, h("strong", {}, "Compare"), "See for each task whether sharing beat training it alone."),
    ),
    h("a", { class: "button primary", href: "#/upload" }, "Upload data"),
  );

export const modelsPage = () =>
  listPage(
    "Models",
    v1`models`,
    [
      {
        name: "Model",
        value: modelName,
        draw: (model) => [link("models", model.id, modelName(model)), model.aliases.map((alias) => badge(alias, "alias"))],
      },
      plain("Method", "method"),
      plain("Problem", "problem"),
      tasks,
      created,
    ],
    "No models yet",
  );

export const datasetsPage = () =>
  listPage(
    "Data sets",
    v1`datasets`,
    [
      { name: "Data set", value: (item) => item.name ?? item.id, draw: (item) => link("datasets", item.id, item.name) },
      plain("Problem", "problem"),
      plain("Feature space", "feature_space"),
      tasks,
      created,
    ],
    "No data sets yet",
  );

export const jobsPage = () =>
  listPage(
    "Jobs",
    v1`jobs`,
    [
      { name: "Job", value: (job) => job.id, draw: (job) => link("jobs", job.id) },
      plain("Name", "name"),
      plain("Method", "method"),
      { name: "Status", value: (job) => job.status, draw: (job) => badge(job.status) },
      { name: "Progress", numeric: true, value: (job) => job.progress, draw: (job) => percent(job.progress) },
      { name: "Model", value: (job) => job.model_id, draw: (job) => job.model_id && link("models", job.model_id, "Open") },
      created,
    ],
    "No jobs yet",
  );
