// The lists of models, data sets and jobs, newest first.

import { actionButton, pause } from "../actions.js";
import { get, refused, v1 } from "../api.js";
import { h, show } from "../dom.js";
import { datasetName, modelName, percent, when } from "../format.js";
import { table } from "../table.js";
import { aliasBadges, badge, buttonLink, failure, link, title } from "../widgets.js";
import { ended, jobName } from "./job.js";

const plain = (name, key, more) => ({ name, value: (item) => item[key], ...more });
const tasks = plain("Tasks", "n_tasks", { numeric: true });
const created = plain("Created", "created_at", { minor: true, draw: (item) => when(item.created_at) });

/** With `changing`, the list is loaded again every other second while that holds for any item, and else less often. */
async function listPage({ name, path, columns, changing, prepare }, signal) {
  const status = h("div");
  const older = actionButton("Load older ones", status, async () => list.update(await load((pages += 1))));
  let pages = 1;
  let items;

  async function load(wanted) {
    const loaded = [];
    let after = "";
    for (let n = 0; n < wanted && after !== null; n++) {
      const page = await get(`${path}?limit=500${after && `&after=${after}`}`);
      loaded.push(...page.items);
      after = page.next;
    }
    older.hidden = after === null;
    await prepare?.(loaded);
    return (items = loaded);
  }

  async function watch() {
    for (;;) {
      await pause(items.some(changing) ? 2 : 5);
      if (signal.aborted) return;
      if (document.hidden) continue;
      try {
        list.update(await load(pages));
        reveal();
        show(status);
      } catch (error) {
        show(status, failure(error));
        if (refused(error)) return;
      }
    }
  }

  const list = table(name, columns, await load(pages), 20);
  const [full, empty] = [h("section", { class: "card" }, list, older), welcome(`No ${name.toLowerCase()} yet`)];
  const body = h("div");
  const reveal = (wanted = items.length ? full : empty) => wanted.parentNode || show(body, wanted);
  reveal();
  if (changing) watch();
  return [title(name), status, body];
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
    buttonLink("#/upload", "Upload data", "primary"),
  );

export function modelsPage() {
  const columns = [
    { name: "Model", value: modelName, draw: (model) => [link("models", model.id, modelName(model)), aliasBadges(model.aliases)] },
    plain("Method", "method", { searched: true }),
    plain("Problem", "problem", { minor: true }),
    tasks,
    created,
  ];
  return listPage({ name: "Models", path: v1`models`, columns });
}

export function datasetsPage() {
  const columns = [
    { name: "Data set", value: datasetName, draw: (item) => link("datasets", item.id, datasetName(item)) },
    plain("Problem", "problem", { minor: true, draw: (item) => item.problem ?? "either" }),
    tasks,
    plain("Rows", "n_rows", { numeric: true }),
    created,
  ];
  return listPage({ name: "Data sets", path: v1`datasets`, columns });
}

export function jobsPage(_, signal) {
  const datasets = new Map();

  async function prepare(jobs) {
    if (jobs.every((job) => datasets.has(job.dataset_id))) return;
    const { items } = await get(v1`datasets?limit=1000`);
    for (const job of jobs) datasets.set(job.dataset_id, null);
    for (const dataset of items) datasets.set(dataset.id, datasetName(dataset));
  }

  const columns = [
    { name: "Job", value: (job) => `${jobName(job)} ${job.id}`, draw: (job) => link("jobs", job.id, jobName(job)) },
    { name: "Data set", searched: true, value: (job) => datasets.get(job.dataset_id) },
    plain("Method", "method", { searched: true, minor: true }),
    plain("Status", "status", { searched: true, draw: (job) => [badge(job.status), job.status === "running" && ` ${percent(job.progress)}`] }),
    created,
  ];
  return listPage({ name: "Jobs", path: v1`jobs`, columns, prepare, changing: (job) => !ended(job) }, signal);
}
