// What a model is made of, and which columns it leans on.

import { count, percent, settings } from "../format.js";
import { about, barList, card, facts, more } from "../widgets.js";

const COLUMNS_SHOWN = 10;

export function importanceCard({ importance }) {
  if (!importance.length) return null;
  const shown = importance.slice(0, COLUMNS_SHOWN);
  const rest = 1 - shown.reduce((sum, { share }) => sum + share, 0);
  return card(
    "What matters most",
    "Each column's share in moving the predictions.",
    barList(shown.map(({ column, share }) => ({ name: column, value: share, label: percent(share) }))),
    importance.length > shown.length && about(`These are the first ${count(shown.length, "column")}. The others share ${percent(Math.max(rest, 0))}.`),
  );
}

export function membersCard({ params }) {
  const members = params.members?.toSorted((a, b) => b.weight - a.weight);
  if (!members) return null;
  return card(
    "Members of the blend",
    "A prediction is the weighted mean of theirs.",
    barList(members.map(({ method, weight }) => ({ name: method, value: weight, label: percent(weight) })), 1),
    members.some(({ weight }) => !weight) && about("A member of no weight is kept for its coefficients."),
    more("Their parameters", facts(members.map(({ method, params: own }) => [method, settings(own)]))),
  );
}
