// One row's prediction: how sure it is, and why.

import { h } from "../dom.js";
import { count, figure, number, percent, probability, resolving, some } from "../format.js";
import { about, barList, facts, meter, panel, tile, tiles } from "../widgets.js";

const CLASSES_SHOWN = 6;
const CONTRIBUTIONS_SHOWN = 8;

export function answer(reply, model) {
  const [prediction] = reply.predictions;
  const within = `${percent(reply.level)} interval`;
  const spread = reply.lower ? reply.upper[0] - reply.lower[0] : Math.abs(prediction) / 1e4;
  const [exact, bound] = [resolving(spread, figure), resolving(spread)];
  const likeliest = (reply.classes ?? []).map((name, c) => [String(name), reply.probabilities[0][c]]).sort((a, b) => b[1] - a[1]);
  return [
    tiles(
      tile("Prediction", reply.classes ? String(prediction) : exact(prediction), `for ${reply.tasks[0]}`),
      reply.lower && tile(within, `${bound(reply.lower[0])} to ${bound(reply.upper[0])}`, `holds the truth for about ${percent(reply.level)} of rows`),
      reply.sets && tile(`Could be, at ${percent(reply.level)}`, some(reply.sets[0], 4) || "none", `the truth is among these for about ${percent(reply.level)} of rows, or more`),
      reply.classes && facts(likeliest.slice(0, CLASSES_SHOWN).map(([name, share]) => [name, meter(share, probability(share))])),
    ),
    likeliest.length > CLASSES_SHOWN && about(`These are the ${CLASSES_SHOWN} likeliest of ${number(likeliest.length)} classes.`),
    thresholdNote(model),
    reply.whyNoInterval && about(reply.whyNoInterval),
  ];
}

export const thresholdNote = ({ threshold, positive_class: positive }) =>
  threshold != null && threshold !== 0.5 && h("p", { class: "about" }, `The answer is “${positive}” from a probability of ${number(100 * threshold)}% up.`);

export function contributions({ columns, base: [base], contributions: [values], link }, reply, model) {
  const ranked = columns.map((name, j) => ({ name, value: values[j] })).filter(({ value }) => value).sort((a, b) => Math.abs(b.value) - Math.abs(a.value));
  const rest = ranked.splice(CONTRIBUTIONS_SHOWN);
  if (rest.length) ranked.push({ name: count(rest.length, "other column"), value: rest.reduce((sum, { value }) => sum + value, 0) });
  const label = (value) => (link === "log" ? `×${number(Math.exp(value))}` : (value > 0 ? "+" : "") + number(value));
  const scored = reply.classes?.length === 2 ? model.positive_class : reply.predictions[0];
  const subject = !reply.classes ? "the prediction" : `the ${link === "logit" ? "log-odds" : "probability"} of “${scored}”`;
  return panel(
    "Why",
    h("p", { class: "about" }, `How each column moves ${subject}, from a base of ${number(link === "log" ? Math.exp(base) : base)}.`),
    barList(ranked.map((item) => ({ ...item, label: label(item.value) }))),
  );
}
