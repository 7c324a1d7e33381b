// Whether sharing helped: overall, and for each task.

import { h, show } from "../dom.js";
import { figure, gain, number } from "../format.js";
import { table } from "../table.js";
import { badge, card, more, prose, tile } from "../widgets.js";
import { bars, extent, padded, plot, whiskers } from "./plot.js";

const BASELINES = { independent: "training alone", pooled: "one pooled model" };
const VERDICTS = ["better", "unclear", "worse"];
const MOST_WHISKERS = 200;

export function verdictCard(report) {
  const { metric } = report;
  const baselines = Object.keys(BASELINES).filter((name) => report[name] && report[`versus_${name}`]);
  const scores = [["this model", report.model], ...baselines.map((name) => [name, report[name]])];
  const columns = Object.keys(report.model.overall).map((name) => ({ name, numeric: true, value: (row) => row[1].overall[name] }));
  const verdict = report.sharing_helped ? "Sharing helped" : "Sharing did not clearly help";
  return card(
    verdict,
    report.summary.replace(`${verdict}. `, ""),
    h(
      "div",
      { class: "tiles" },
      tile("This model", figure(report.model.overall[metric]), `held-out ${metric}; ${report.higher_is_better ? "higher" : "lower"} is better`),
      baselines.map((name) => {
        const versus = report[`versus_${name}`];
        const label = name === "pooled" ? "One pooled model" : "Each task alone";
        return tile(label, figure(report[name].overall[metric]), "this model is", badge(versus.verdict), gain(versus));
      }),
    ),
    more(
      "Every metric, and how it was measured",
      table("Held-out scores", [{ name: "Model", value: (row) => row[0] }, ...columns], scores),
      h("p", { class: "about" }, prose(report.validation.description)),
    ),
  );
}

export function gainsCard(report) {
  const baselines = Object.keys(BASELINES).filter((name) => report[`versus_${name}`]);
  if (!baselines.length) return null;
  const content = h("div");
  const draw = () => show(content, taskGains(report, choice.value));
  const choice = h(
    "select",
    { "aria-label": "Compare with", class: "corner", onchange: draw },
    baselines.map((name) => h("option", { value: name }, `over ${BASELINES[name]}`)),
  );
  draw();
  return card("Each task's gain", `In held-out ${report.metric}. Above zero, this model did better for that task.`, choice, content);
}

function taskGains(report, baseline) {
  const byName = (scores) => new Map(scores.tasks.map((task) => [task.name, task]));
  const [ours, theirs] = [byName(report.model), byName(report[baseline])];
  const tasks = report[`versus_${baseline}`].tasks.toSorted((a, b) => (a.gain == null) - (b.gain == null) || b.gain - a.gain);
  const scored = tasks.filter((task) => task.gain != null).map((task, at) => ({ ...task, at }));
  const score = (scores) => (task) => scores.get(task.name)?.metrics[report.metric];
  const withVerdict = (verdict) => scored.filter((task) => task.verdict === verdict);
  const errors = scored.length > MOST_WHISKERS ? [] : scored.map((task) => [task.at + 0.5, task.gain, task.standard_error ?? 0]);
  return [
    scored.length > 0 &&
      plot({
        label: `Each task's gain over ${BASELINES[baseline]}; the table below has the figures`,
        x: [0, scored.length],
        y: padded(extent([0, ...scored.map((task) => task.gain), ...errors.flatMap(([, at, by]) => [at - by, at + by])])),
        xTitle: `tasks, by gain${errors.length ? " (± one standard error)" : ""}`,
        marks: (x, y) => [
          VERDICTS.map((verdict) => bars(verdict, withVerdict(verdict).map((task) => [task.at, task.gain]), x, y)),
          whiskers(errors, x, y),
        ],
        describe: (at) => `${scored[Math.floor(at)].name}: ${gain(scored[Math.floor(at)])}`,
      }),
    h("p", { class: "legend" }, VERDICTS.map((verdict) => h("span", { class: verdict }, `${number(withVerdict(verdict).length)} ${verdict}`))),
    table(
      "Each task's gain",
      [
        { name: "Task", value: (task) => task.name },
        { name: "Rows", numeric: true, value: (task) => ours.get(task.name)?.n },
        { name: "This model", numeric: true, value: score(ours) },
        { name: baseline === "pooled" ? "Pooled" : "Alone", numeric: true, value: score(theirs) },
        { name: "Gain", numeric: true, value: (task) => task.gain, draw: gain },
        { name: "Verdict", value: (task) => task.verdict, draw: (task) => badge(task.verdict) },
      ],
      tasks,
      8,
    ),
  ];
}
