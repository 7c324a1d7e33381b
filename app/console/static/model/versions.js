// The versions of a model's name, and the aliases that point at them.

import { actionButton } from "../actions.js";
import { call, create, get, v1 } from "../api.js";
import { h, show } from "../dom.js";
import { modelName, when } from "../format.js";
import { field, grid } from "../forms/fields.js";
import { actionForm } from "../forms/form.js";
import { table } from "../table.js";
import { aliasBadges, card, link } from "../widgets.js";
import { aliasHistory } from "./alias_history.js";

const ALIAS_RULE = "It starts with a letter from A to Z, and may go on with letters, digits, dots, dashes and underscores.";

/**
 * `badges` shows this version's aliases elsewhere on the page, `compareWith(version)` leads to the form for that, and
 * `onMove()` is called once an alias has changed.
 */
export async function versionsCard(model, badges, compareWith, onMove) {
  const alias = h("input", { name: "alias", value: "production", required: true, autocomplete: "off" });
  const list = h("div");
  const status = h("div");
  const path = (name) => v1`models/${model.name}/aliases/${name}`;

  async function load() {
    const { items: versions } = await get(v1`models?name=${model.name}&limit=1000`);
    const histories = await Promise.all(versions.flatMap((own) => own.aliases).map(history));
    const columns = [
      { name: "Version", value: modelName, draw: (own) => (own.id === model.id ? `${modelName(own)} (this one)` : link("models", own.id, modelName(own))) },
      { name: "Aliases", value: (own) => own.aliases.join(), draw: (own) => own.aliases.map(removable) },
      { name: "Method", minor: true, value: (own) => own.method },
      { name: "Created", minor: true, value: (own) => own.created_at, draw: (own) => when(own.created_at) },
      versions.length > 1 && { name: "Compare", value: (own) => own.version, draw: comparer },
    ];
    // However many versions there are, those in use are on the first page.
    show(list, table("Versions", columns, versions.toSorted((a, b) => !a.aliases.length - !b.aliases.length)), histories);
    show(badges, aliasBadges(versions.find((own) => own.id === model.id)?.aliases ?? []));
  }

  async function history(name) {
    const { items: moves } = await get(`${path(name)}/history`);
    const undo = async (version) => {
      if (!confirm(`Move the alias? Requests for ${model.name}@${name} will then get version ${version}.`)) return;
      await create(`${path(name)}/undo`);
      await changed();
    };
    return aliasHistory(name, moves, (version) => actionButton(`Move ${name} back to version ${version}`, status, () => undo(version)));
  }

  async function changed() {
    form.forget();
    await Promise.all([load(), onMove()]);
    alias.focus();
  }

  function comparer(version) {
    const attributes = { class: "small", "aria-label": `Compare with ${modelName(version)}`, onclick: () => compareWith(version) };
    return version.id !== model.id && version.problem === model.problem && h("button", attributes, "Compare");
  }

  function removable(name) {
    const remove = async () => {
      if (!confirm(`Remove the alias? Requests for ${model.name}@${name} will then fail.`)) return;
      await call("DELETE", path(name));
      await changed();
    };
    const button = actionButton("Remove", status, remove, { class: "danger small", "aria-label": `Remove ${name}` });
    return h("div", { class: "actions" }, aliasBadges([name]), button);
  }

  async function point() {
    const name = alias.value.trim();
    // Checked here too, as a path could not carry such as `..`.
    if (!/^[a-z][\w.-]*$/i.test(name)) throw new Error(`\`alias\`: “${name}” cannot be one. ${ALIAS_RULE}`);
    await call("PUT", path(name), { body: { version: model.version } });
    await Promise.all([load(), onMove()]);
    return h("p", { class: "notice succeeded" }, `${model.name}@${name} now means version ${model.version}.`);
  }

  const form = actionForm(grid(field("Alias name", alias)), { "Point it at this version": point });
  await load();
  return card(
    "Versions and aliases",
    "Callers that use an alias follow it from one version to another. A version that has one cannot be deleted.",
    list,
    status,
    form,
  );
}
