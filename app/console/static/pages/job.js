// One job, followed until it ends.

import { actionButton, leadTo, pause } from "../actions.js";
import { call, download, get, post, refused, v1 } from "../api.js";
import { h, show } from "../dom.js";
import { duration, number, percent, when } from "../format.js";
import { datasetLink, modelLink } from "../links.js";
import { about, badge, card, facts, failure, link, tile, tiles, title, warnings } from "../widgets.js";

export const ended = (job) => !["queued", "running"].includes(job.status);
const VERBS = { add_tasks: "Add tasks to", update: "Update", batch: "Predict a batch with" };
export const jobName = (job) => `${VERBS[job.kind] ?? "Train"} ${job.name ?? "a model"}`;

let submitted = null;

/** Show a job that `form` has just submitted, and its model once there is one. */
export function follow(form, job) {
  submitted = job.id;
  leadTo(form, link("jobs", job.id, jobName(job)), "The job has started:");
}

function outlook(job) {
  if (job.status === "cancelled") return `It was stopped, and made no ${job.kind === "batch" ? "answers" : "model"}.`;
  if (ended(job)) return null;
  return `${job.seconds_left ? `About ${duration(job.seconds_left)} left. ` : ""}The job goes on if you leave this page.`;
}

function answersCard({ id, n_rows: rows, n_skipped: skipped }) {
  const status = h("div");
  const path = v1`jobs/${id}/result`;
  const saver = (name, suffix, accept) => actionButton(`Download as ${name}`, status, () => download(`answers.${suffix}`, "GET", path, { accept }));
  const remove = async () => {
    if (!confirm("Delete this batch's answers?")) return;
    await call("DELETE", path);
    show(actions, about("The answers have been deleted."));
  };
  const actions = h(
    "div",
    { class: "actions" },
    saver("CSV", "csv", "text/csv"),
    saver("Parquet", "parquet", "application/vnd.apache.parquet"),
    actionButton("Delete the answers", status, remove, { class: "danger" }),
  );
  return card(
    "Answers",
    "One for each row, in the files' order. They expire, so save them.",
    tiles(tile("Rows answered", number(rows - skipped)), tile("Rows skipped", number(skipped), skipped > 0 && "the column “error” says why")),
    actions,
    status,
  );
}

export async function jobPage(id, signal) {
  let job = await get(v1`jobs/${id}`);
  const leadsToModel = job.kind !== "batch" && (!ended(job) || submitted === id);
  submitted = null;
  const [dataset, model] = await Promise.all([datasetLink(job.dataset_id), modelLink(leadsToModel ? null : (job.model_id ?? (job.kind === "batch" && job.parent_id)))]);
  const state = h("span", { role: "status" });
  const share = h("strong");
  const bar = h("progress", { max: 1, "aria-label": "Progress" });
  const details = h("div");
  const answers = h("div");
  const status = h("div");
  const cancel = actionButton("Cancel job", status, () => post(v1`jobs/${id}/cancel`), { class: "danger" });

  function draw() {
    if (state.textContent !== job.status) show(state, badge(job.status));
    show(share, percent(job.progress));
    bar.value = job.progress;
    cancel.hidden = ended(job);
    show(details, outlook(job) && about(outlook(job)), job.status === "failed" && failure({ message: job.error }), warnings(job.warnings));
    show(answers, job.kind === "batch" && job.status === "succeeded" && answersCard(job));
    if (job.model_id && leadsToModel && !signal.aborted) location.replace(`#/models/${job.model_id}`);
  }

  async function watch() {
    while (!ended(job) && !signal.aborted) {
      try {
        job = await get(v1`jobs/${id}?wait=0.5`);
        draw();
      } catch (error) {
        show(details, failure(error));
        if (refused(error)) return;
        await pause(2);
      }
    }
  }

  draw();
  watch();
  return [
    title(jobName(job), `Job · ${when(job.created_at)}`, cancel),
    status,
    card(
      "Progress",
      null,
      h("div", { class: "spread" }, state, share),
      bar,
      details,
      facts([
        ["Model", model],
        ["Data set", dataset],
        ["Method", job.method],
        ["Id", id],
      ]),
    ),
    answers,
  ];
}
