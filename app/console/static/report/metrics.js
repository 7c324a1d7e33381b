// Scores and verdicts, in words for someone who has not met them.

import { h } from "../dom.js";
import { figure, gain, plusMinus } from "../format.js";
import { badge, tile } from "../widgets.js";

const MEANINGS = {
  rmse: "the typical error; lower is better",
  relative_rmse: "each task's typical error over its own scale; lower is better",
  mae: "the mean size of the error; lower is better",
  pinball: "how far the quantile is off; lower is better",
  cost: "what the mistakes cost, a row; lower is better",
  log_loss: "how far the probabilities are off; lower is better",
  accuracy: "the share of answers that are right",
  balanced_accuracy: "accuracy, with each class weighing the same",
  roc_auc: "how well rows are ranked: 0.5 is chance and 1 perfect",
  average_precision: "how well the positive rows are found; 1 is perfect",
};

export const meaning = (metric) => MEANINGS[metric];

export const scoreTile = (metric, { overall, standard_errors: errors }) =>
  tile(metric, [figure(overall[metric]), " ", errors[metric] != null && h("small", {}, plusMinus(errors[metric]))], meaning(metric));

export const verdictOn = (versus) => [
  versus.verdict === "unclear" ? badge("no clear difference", "unclear") : ["this model is ", badge(versus.verdict)],
  h("span", {}, ` ${gain(versus)}`),
];
