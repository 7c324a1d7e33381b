// One job, followed until it ends.

import { get, post, v1 } from "../api.js";
import { h, show } from "../dom.js";
import { percent, when } from "../format.js";
import { attempt, badge, card, facts, failure, link, title, warnings } from "../widgets.js";

const ended = (job) => !["queued", "running"].includes(job.status);
let submitted = null;

/** Show a job that was just submitted, and its model once there is one. */
export function follow(job) {
  submitted = job.id;
  location.hash = `#/jobs/${job.id}`;
}

export async function jobPage(id, signal) {
  let job = await get(v1`jobs/${id}`);
  const leadsToModel = !ended(job) || submitted === id;
  submitted = null;
  const status = h("span", { role: "status" });
  const share = h("strong");
  const bar = h("progress", { max: 1, "aria-label": "Progress" });
  const details = h("div");
  const outcome = h("div");
  const cancel = h("button", { class: "danger", onclick: attempt(outcome, () => post(v1`jobs/${id}/cancel`)) }, "Cancel job");

  function draw() {
    if (status.textContent !== job.status) show(status, badge(job.status));
    show(share, percent(job.progress));
    bar.value = job.progress;
    cancel.hidden = ended(job);
    show(
      details,
      job.status === "failed" && failure({ message: job.error }),
      warnings(job.warnings),
      job.model_id && h("a", { class: "button primary", href: `#/models/${job.model_id}` }, "Open the model"),
    );
    if (job.model_id && leadsToModel && !signal.aborted) location.replace(`#/models/${job.model_id}`);
  }

  async function watch() {
    while (!ended(job) && !signal.aborted) {
      try {
        job = await get(v1`jobs/${id}?wait=0.5`);
        draw();
      } catch (error) {
        show(details, failure(error));
        if (error.status >= 400 && error.status < 500) return;
        await new Promise((resume) => setTimeout(resume, 2000));
      }
    }
  }

  draw();
  watch();
  return [
    title("Job", id, cancel),
    outcome,
    card(
      "Progress",
      !ended(job) && "The job goes on if you leave this page.",
      h("div", { class: "spread" }, status, share),
      bar,
      facts([
        ["Model name", job.name],
        ["Method", job.method],
        ["Submitted", when(job.created_at)],
        ["Data set", job.dataset_id && link("datasets", job.dataset_id)],
      ]),
      details,
    ),
  ];
}
