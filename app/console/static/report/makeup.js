// What a model is made of, and which columns it leans on.

import { columnName, count, percent, settings } from "../format.js";
import { about, barList, card, facts, more, prose } from "../widgets.js";

const COLUMNS_SHOWN = 10;

export function importanceCard({ importance }) {
  // That a task's only column has all of its share is no news.
  const telling = importance.filter(({ task, share }) => task == null || share < 1);
  if (!telling.length) return null;
  const shown = telling.toSorted((a, b) => b.share - a.share).slice(0, COLUMNS_SHOWN);
  return card(
    "What matters most",
    `Each column's share in moving ${shown[0].task == null ? "the" : "its own task's"} predictions.`,
    barList(shown.map((own) => ({ name: columnName(own), value: own.share, label: percent(own.share) }))),
    telling.length > shown.length && about(`Only the first ${count(shown.length, "column")} are listed.`),
  );
}

/** `summaries` says what each method is, by its name. */
export function membersCard({ params, classes }, summaries) {
  const members = params.members?.toSorted((a, b) => b.weight - a.weight);
  if (!members) return null;
  const methods = [...new Set(members.map(({ method }) => method))];
  return card(
    "Members of the blend",
    `Their ${classes ? "log-odds" : "predictions"} are averaged with these weights.`,
    barList(members.map(({ method, weight }) => ({ name: method, value: weight, label: percent(weight) })), 1),
    members.some(({ weight }) => !weight) && about("A member of no weight is kept for its coefficients."),
    facts(methods.map((method) => [method, prose(summaries.get(method))])),
    more("Their parameters", facts(members.map(({ method, params: own }) => [method, settings(own)]))),
  );
}
