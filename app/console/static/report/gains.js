// How a model compares with others: overall, and for each task.

import { h, show } from "../dom.js";
import { count, figure, gain, number, some } from "../format.js";
import { select } from "../forms/fields.js";
import { table } from "../table.js";
import { about, badge, card, legend, more, tile, tiles } from "../widgets.js";
import { meaning, verdictOn } from "./metrics.js";
import { bars, extent, padded, plot, whiskers } from "./plot.js";

/** By the report's name for each: its title, and its name in a sentence and above a column. */
const BASELINES = {
  independent: ["Each task alone", "training alone", "Alone"],
  pooled: ["One pooled model", "one pooled model", "Pooled"],
  boosted: ["Plain boosted trees", "boosted trees", "Trees"],
  last_period: ["The last period", "the last period's value", "Last period"],
};
const VERDICTS = ["better", "unclear", "worse"];
const MOST_WHISKERS = 200;
const MOST_NAMED = 12;

const baselinesOf = (report) =>
  Object.entries(BASELINES)
    .filter(([key]) => report[key] && report[`versus_${key}`])
    .map(([key, [title, phrase, heading]]) => ({ title, phrase, heading, scores: report[key], versus: report[`versus_${key}`] }));

export function verdictCard(report) {
  const { metric } = report;
  const summary = report.summary.replace(report.update?.summary ?? "", "").trim();
  // An update of a model that had no report has nothing but its own part.
  if (!summary) return null;
  const baselines = baselinesOf(report);
  const sides = [{ title: "This model", scores: report.model }, ...baselines];
  const columns = Object.keys(report.model.overall).map((name) => ({ name, numeric: true, value: (side) => side.scores.overall[name] }));
  return card(
    "Did sharing help?",
    summary,
    tiles(
      tile("This model", figure(report.model.overall[metric]), `${metric}: ${meaning(metric)}`),
      baselines.map(({ title, scores, versus }) => tile(title, figure(scores.overall[metric]), verdictOn(versus))),
    ),
    more(
      "Every metric, and how it was measured",
      table("Held-out scores", [{ name: "Model", value: (side) => side.title }, ...columns], sides),
      about(report.validation.description),
    ),
  );
}

export function updateCard({ update, metric }) {
  if (!update) return null;
  return card(
    "What the update added",
    update.summary,
    tiles(
      tile("New rows", number(update.n_new), `${number(update.n_repeated)} repeated, ${count(update.n_replaced, "label")} replaced`),
      tile("New tasks", number(update.new_tasks.length), some(update.new_tasks, 4)),
      update.previous && tile("The version before", figure(update.previous.overall[metric]), `${metric} on the new rows, which it had not seen`),
    ),
  );
}

export function gainsCard(report) {
  const baselines = baselinesOf(report);
  if (!baselines.length) return null;
  const content = h("div");
  const draw = () => show(content, taskGains(report.metric, report.model, baselines[choice.selectedIndex]));
  const choice = select(baselines.map(({ phrase }) => `over ${phrase}`), { "aria-label": "Baseline", class: "corner", onchange: draw });
  draw();
  return card("Each task's gain", `In held-out ${report.metric}. Above zero, this model did better for that task.`, choice, content);
}

/** A chart and a table of `ours` against another's `scores`, which may be absent. */
export function taskGains(metric, ours, { phrase, heading, scores, versus }) {
  const byName = (side) => new Map(side?.tasks.map((task) => [task.name, task]));
  const [own, theirs] = [byName(ours), byName(scores)];
  const tasks = versus.tasks.toSorted((a, b) => (a.gain == null) - (b.gain == null) || b.gain - a.gain);
  const scored = tasks.filter((task) => task.gain != null).map((task, at) => ({ ...task, at }));
  const score = (name, side) => ({ name, numeric: true, minor: true, value: (task) => side.get(task.name)?.metrics[metric] });
  const withVerdict = (verdict) => scored.filter((task) => task.verdict === verdict);
  const errors = scored.length > MOST_WHISKERS ? [] : scored.map((task) => [task.at + 0.5, task.gain, task.standard_error ?? 0]);
  const columns = [
    { name: "Task", value: (task) => task.name },
    { name: "Rows", numeric: true, minor: true, value: (task) => own.get(task.name)?.n },
    score("This model", own),
    scores && score(heading, theirs),
    { name: "Gain", numeric: true, value: (task) => task.gain, draw: gain },
    { name: "Verdict", value: (task) => task.verdict, draw: (task) => badge(task.verdict) },
  ];
  return [
    scored.length > 0 &&
      plot({
        label: `Each task's gain over ${phrase}; the table below has the figures`,
        x: [0, scored.length],
        y: padded(extent([0, ...scored.map((task) => task.gain), ...errors.flatMap(([, at, by]) => [at - by, at + by])])),
        xTicks: scored.length > MOST_NAMED ? [] : scored.map(({ at, name }) => [at + 0.5, name.replace(/^(.{11}).{2,}/su, "$1…")]),
        xTitle: `tasks, by gain${errors.length ? " (± one standard error)" : ""}`,
        marks: (x, y) => [
          VERDICTS.map((verdict) => bars(verdict, withVerdict(verdict).map((task) => [task.at, task.gain]), x, y)),
          whiskers(errors, x, y),
        ],
        describe: (at) => `${scored[Math.floor(at)].name}: ${gain(scored[Math.floor(at)])}`,
      }),
    legend(VERDICTS.map((verdict) => [verdict, `${number(withVerdict(verdict).length)} ${verdict}`])),
    table(`Each task's gain over ${phrase}`, columns, tasks, 8),
  ];
}
