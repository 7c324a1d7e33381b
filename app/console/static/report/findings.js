// What some methods find beside their weights: clusters, outlying tasks, selected features.

import { h } from "../dom.js";
import { number, some, text, words } from "../format.js";
import { table } from "../table.js";
import { about, card, meter } from "../widgets.js";

const MEANINGS = {
  clusters: "Tasks whose weights are alike, and are kept close.",
  groups: "Tasks that share their features with each other.",
  outlier_tasks: "Tasks that what the others share does not fit.",
  private_features: "Columns that a task uses, and the tasks do not share.",
  unlinked_tasks: "Tasks that no edge names.",
};

const listed = (value) => (Array.isArray(value) ? some(value, 40) || "None" : text(value));

function groupsTable(name, groups) {
  const total = groups.flat().length;
  const columns = [
    { name: "Number", value: (i) => i + 1 },
    { name: "Size", value: (i) => groups[i].length, draw: (i) => meter(groups[i].length / total, number(groups[i].length)) },
    { name: "Tasks", searched: total > 20, value: (i) => groups[i].join(), draw: (i) => listed(groups[i]) },
  ];
  return table(name, columns, [...groups.keys()]);
}

function finding(name, value) {
  if (Array.isArray(value) && value.some(Array.isArray)) return groupsTable(name, value);
  if (Array.isArray(value) || value === null || typeof value !== "object") return h("p", {}, listed(value));
  const columns = [
    { name: "Task", value: ([task]) => task },
    { name, value: ([, own]) => listed(own) },
  ];
  return table(name, columns, Object.entries(value));
}

export function findingsCard({ findings }) {
  const parts = Object.entries(findings).map(([key, value]) => [h("h3", {}, words(key)), MEANINGS[key] && about(MEANINGS[key]), finding(words(key), value)]);
  return parts.length > 0 && card("What the method found", null, parts);
}
