// One model: its report, a prediction to try, and its settings.

import { call, download, get, v1 } from "../api.js";
import { h, show } from "../dom.js";
import { field, grid } from "../fields.js";
import { count, modelName, settings, some, when } from "../format.js";
import { gainsCard, verdictCard } from "../report/gains.js";
import { searchCard } from "../report/search.js";
import { classesCard, findingsCard, sharedCard } from "../report/shared.js";
import { attempt, badge, card, deleteButton, facts, link, title, warnings } from "../widgets.js";
import { predictCard } from "./predict.js";

export async function modelPage(ref) {
  const model = await get(v1`models/${ref}`);
  const [report, prediction] = await Promise.all([reportCards(model), predictCard(model)]);
  const outcome = h("div");
  const aliases = h("span", {}, model.aliases.map((alias) => badge(alias, "alias")));
  const save = () => download(`${modelName(model)}.npz`, "GET", v1`models/${model.id}/export`, { accept: "*/*" });
  return [
    title(
      modelName(model),
      [`${model.method} · ${model.problem} · ${count(model.tasks.length, "task")} · ${when(model.created_at)}`, aliases],
      h("button", { onclick: () => prediction.querySelector("input").focus() }, "Try a prediction"),
      h("button", { onclick: attempt(outcome, save) }, "Export"),
      deleteButton(outcome, `Delete the model ${modelName(model)}?`, v1`models/${model.id}`, "#/models"),
    ),
    outcome,
    warnings(model.warnings),
    report,
    prediction,
    card(
      "Settings",
      null,
      facts([
        ["Id", model.id],
        ["Data set", model.dataset_id && link("datasets", model.dataset_id)],
        ["Parameters", settings(model.params) || null],
        ["Classes", model.classes && some(model.classes)],
        ["Positive class", model.positive_class == null ? null : `${model.positive_class}, from probability ${model.threshold}`],
        ["Feature space", model.feature_space],
        ["Solver", settings(model.fit) || null],
      ]),
    ),
    model.name && aliasCard(model, aliases),
  ];
}

async function reportCards(model) {
  let report;
  try {
    report = await get(v1`models/${model.id}/report`);
  } catch (error) {
    if (![404, 409].includes(error.status)) throw error;
    return card("No report", error.message);
  }
  return [verdictCard(report), gainsCard(report), searchCard(report), sharedCard(report), classesCard(report, model.classes), findingsCard(report)];
}

function aliasCard(model, badges) {
  const alias = h("input", { value: "production", required: true, autocomplete: "off" });
  const outcome = h("div", { "aria-live": "polite" });

  async function point() {
    await call("PUT", v1`models/${model.name}/aliases/${alias.value}`, { body: { version: model.version } });
    show(badges, (await get(v1`models/${model.id}`)).aliases.map((name) => badge(name, "alias")));
    show(outcome, h("p", { class: "notice succeeded" }, `${model.name}@${alias.value} now means version ${model.version}.`));
  }

  return card(
    "Alias",
    "Callers that use an alias follow it from one version to another.",
    h(
      "form",
      { onsubmit: attempt(outcome, point) },
      grid(field("Alias name", alias)),
      outcome,
      h("div", { class: "actions" }, h("button", {}, "Point it at this version")),
    ),
  );
}
