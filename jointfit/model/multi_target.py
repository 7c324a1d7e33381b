"""Answers for several label columns, each from the part of the model that predicts it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import logit

from jointfit.api_types import ModelInfo
from jointfit.data.keys import followed_by, split_task
from jointfit.errors import InputError
from jointfit.io.options import Limits, Source
from jointfit.model.drift import Scored
from jointfit.model.explanation import Explanation
from jointfit.model.intake import Batch, Intake, UnknownTask
from jointfit.model.predictor import Answer, Predictor
from jointfit.schema.given_labels import given_labels
from jointfit.schema.kept import kept_cells
from jointfit.schema.schema import Schema
from jointfit.schema.task_index import TaskIndex
from jointfit.targets.known_labels import KnownLabels, Outcome
from jointfit.types import Floats, Ints
from jointfit.wording import distinct, listed

#: The column of an explanation that holds what the row's other labels add.
KNOWN_LABELS = "known_labels"
#: While files are read, the task of the rows that name none.
_EVERY_COLUMN = "(every label column)"
_NO_TOTALS = "Different label columns have no common total. Ask for the tasks of one."


class MultiTargetIntake(Intake):
    """A row's task is a key, a label column, or both. Without a column, it asks for them all."""

    def __init__(self, info: ModelInfo, parts: Mapping[str, Predictor]) -> None:
        first = next(iter(parts.values()))
        super().__init__(first.schema, first.blend)
        # A view of the model may hide some tasks: see `Model.for_tasks`.
        tasks = [
            name for part in dict.fromkeys(parts.values()) for name in part.schema.tasks.numbers
        ]
        split = [split_task(name, parts) for name in tasks]
        shown = {column for _, column in split}
        self._parts = {name: part for name, part in parts.items() if name in shown}
        self._label_columns = list(self._parts) if info.known_labels else []
        self._names = TaskIndex(tasks)
        self._keys = TaskIndex(list({key: 0 for key, _ in split}), self._tasks.key_columns)

    @cached_property
    def _file_schema(self) -> Schema:
        """That of a model of one label column, so that files' rows need name only their key."""
        schema = self._schema

        def keys(names: Sequence[str]) -> list[str]:
            return [split_task(name, schema.reading["targets"])[0] or name for name in names]

        return replace(
            schema,
            task_names=keys(schema.task_names),
            visible_tasks=None if schema.visible_tasks is None else keys(list(self._names.numbers)),
            reading=schema.reading | {"label_tasks": False},
        )

    def column_of(self, task: Any) -> str | None:
        """The label column that a task's name ends in."""
        name = task if isinstance(task, str) or not np.iterable(task) else next(iter(task), None)
        return split_task(self._names.spelled(str(name), any_case=True), self._parts)[1]

    def rows(
        self,
        X: Any,
        task: Any,
        unknown_task: UnknownTask,
        keep_columns: list[str] | None = None,
        **given: Any,
    ) -> Batch:
        column = task if self._lacks_key(task) else None
        named = self._keys.of_rows(X, None if column else task)
        names = [named] if isinstance(named, str) else named

        def prepare(part: Predictor, tasks: list[str]) -> Batch:
            task = tasks[0] if isinstance(named, str) else tasks
            return part.intake.rows(X, task, unknown_task, **given)

        kept = kept_cells(X, keep_columns) if keep_columns else None
        cells = kept_cells(X, self._label_columns, required=False) if self._label_columns else {}
        entry = None if isinstance(named, str) else np.arange(len(names))
        return self._batch(names, entry, column, prepare, cells, True)._replace(kept=kept)

    def files(
        self, files: Sequence[Source], limits: Limits, unknown_task: UnknownTask, **options: Any
    ) -> Batch:
        from jointfit.schema.read import read_rows  # Slow to import: see `Intake.files`.

        column = options.pop("task") if self._lacks_key(options.get("task")) else None
        keep = options.get("keep_columns") or []
        if "" in self._keys.numbers:
            options["default_task"] = options.get("default_task") or _EVERY_COLUMN
        data = read_rows(
            files, limits, self._file_schema, keep_if_present=self._label_columns, **options
        )
        names = ["" if name == _EVERY_COLUMN else name for name in data.task_names]

        def prepare(part: Predictor, tasks: list[str]) -> Batch:
            renamed = replace(data, task_names=tuple(tasks), kept={}, reading=part.schema.reading)
            return part.intake.read(renamed, unknown_task)

        entry = data.row_task if data.order is None else data.row_task[np.argsort(data.order)]
        cells = {name: data.kept[name] for name in self._label_columns if name in data.kept}
        batch = self._batch(names, entry, column, prepare, cells, False)
        return batch._replace(kept={name: data.kept[name] for name in keep} or None)

    def _lacks_key(self, task: Any) -> bool:
        """Whether it names a label column alone, and leaves the key to the rows."""
        return isinstance(task, str) and task in self._parts and task not in self._names.numbers

    def _batch(
        self,
        names: Sequence[str],
        entry: Ints | None,
        column: str | None,
        prepare: Callable[[Predictor, list[str]], Batch],
        cells: Mapping[str, list[Any]],
        typed: bool,
    ) -> Batch:
        """Row i has the task `names[entry[i]]`, or without `entry` the only one."""
        split = {name: self._split(name, column) for name in dict.fromkeys(names)}
        asked = dict.fromkeys(column for _, column in split.values() if column is not None)
        if asked and any(column is None for _, column in split.values()):
            raise InputError("Name a label column in the task of every row, or of none.")
        columns, batches, alike = [split[name][1] for name in names], {}, dict[Predictor, Batch]()
        for name in dict.fromkeys([*(asked or self._parts), *cells]):
            part = self._parts[name]
            if "" in self._keys.numbers and part in alike:  # Only the task's number differs.
                number, batch = part.intake.number(name), alike[part]
                batch = batch._replace(groups=[rows._replace(task=number) for rows in batch.groups])
            else:
                joined = {
                    n: followed_by(key, name) if key else name for n, (key, _) in split.items()
                }
                batch = prepare(part, [joined[n] for n in names])
                alike |= {part: batch} if part.schema.shared and not part.schema.layouts else {}
            if batch.tasks is None:  # Totals need them.
                key, n_rows = split[names[0]][0], len(batch.groups[0].frame)
                batch = batch._replace(tasks=[followed_by(key, name) if key else name] * n_rows)
            if name in cells:
                labels = given_labels(name, cells[name], typed, part.info, part.schema)
                batch = batch._replace(labels=labels)
            batches[name] = batch
        shown = {n: "/".join(filter(None, pair)) for n, pair in split.items()}
        tasks = (
            None if entry is None or not any(shown.values()) else [shown[names[k]] for k in entry]
        )
        columns = columns if entry is None else [columns[k] for k in entry]
        return Batch([], [], tasks, by_target=batches, asked=columns if asked else None)

    def _split(self, name: str, column: str | None) -> tuple[str, str | None]:
        """The key, as the model spells it, and the label column that is asked for."""
        key, own = split_task(self._names.spelled(name, any_case=True), self._parts)
        if key and "" in self._keys.numbers:
            raise self._names.unknown(name)
        if getattr(name, "key", None) and own is None:
            key = name  # It remembers the values that it was joined from.
        key = self._keys.spelled(key, any_case=True) if key else self._keys.of_rows(None)  # type: ignore[assignment]
        return key, column or own


class MultiTargetPredictor(Predictor):
    """`parts` has each label column's predictor. Its own schema and profile are the first one's."""

    intake: MultiTargetIntake

    def __init__(
        self, info: ModelInfo, parts: Mapping[str, Predictor], known: KnownLabels | None
    ) -> None:
        first = next(iter(parts.values()))
        # Drift is of the columns alone: predictions of different kinds have no one histogram.
        is_common = first.schema.shared or len(set(parts.values())) == 1
        profile = replace(first.profile, outputs=()) if first.profile and is_common else None
        super().__init__(info, first.schema, first.blend, profile, first.conformal)
        self.parts, self.known, self.intake = parts, known, MultiTargetIntake(info, parts)

    def answer(
        self,
        batch: Batch,
        interval: float | None = None,
        threshold: float | None = None,
        total_by: Sequence[str] | None = None,
        output: Floats | None = None,
    ) -> Answer:
        """A `threshold` is for the label columns that have two classes."""
        (batches, outputs), answers = self._outputs(batch), {}
        if total_by is not None and batch.asked and len(batches) > 1:
            raise InputError(_NO_TOTALS)
        binary = [name for name in batches if self.parts[name].info.threshold is not None]
        for name, target_batch in batches.items():
            cut = threshold if name in (binary or batches) else None
            answers[name] = self.parts[name].answer(
                target_batch, interval, cut, total_by, outputs[name]
            )
        answer = self._together(answers, batch, ("probabilities", "lower", "upper", "sets"))
        scored = self.profile and Scored(target_batch.groups, np.zeros(len(answer.predictions)))
        if answer.targets:
            answer = replace(answer, classes=None, totals=None)
        return replace(answer, scored=scored)

    def explanation(self, batch: Batch) -> Explanation:
        batches, outputs = self._outputs(batch)
        found = {
            name: self.parts[name].explanation(target_batch)
            for name, target_batch in batches.items()
        }
        for name in found if self.known else ():
            answer = self.parts[name].answer(batches[name], output=outputs[name])
            found[name] = _with_known_labels(found[name], answer, self.parts[name].info)
        return self._together(found, batch, ("base", "contributions"))

    def _outputs(self, batch: Batch) -> tuple[dict[str, Batch], dict[str, Floats]]:
        """The batch of each column that is asked for, and its output given the known labels."""
        batches = batch.by_target or {}
        outputs = {
            name: self.parts[name].output(asked_batch.groups, asked_batch.warnings)
            for name, asked_batch in batches.items()
        }
        if self.known is not None and any(
            target_batch.labels is not None for target_batch in batches.values()
        ):
            outcomes = {}
            for name, target_batch in batches.items():
                y = (
                    np.full(len(outputs[name]), np.nan)
                    if target_batch.labels is None
                    else target_batch.labels
                )
                y = y if target_batch.place is None else y[np.argsort(target_batch.place)]
                outcomes[name] = Outcome(self.parts[name].blend.target, outputs[name], y)
            outputs = self.known.informed(outcomes)
        asked = set(batch.asked or batches)
        return {
            name: target_batch for name, target_batch in batches.items() if name in asked
        }, outputs

    def _together(self, found: dict[str, Any], batch: Batch, by_row: Sequence[str]) -> Any:
        """One answer or explanation from those of the columns. Its fields `by_row` are optional."""
        first, fields = next(iter(found.values())), dict[str, Any]()
        if batch.asked is None:
            rows = zip(*(answer.predictions for answer in found.values()), strict=True)
            fields = dict.fromkeys(by_row) | {
                "predictions": list(map(list, rows)),
                "targets": found,
            }
        elif len(found) > 1:
            kinds = {
                str([vars(answer).get(k) for k in ("classes", "link")]) for answer in found.values()
            }
            if len(kinds) > 1:
                raise InputError(
                    f"These rows ask for the {listed(list(found), 'label column')}, which are of "
                    "different kinds. Ask for one kind at a time, or name no column to get all."
                )
            for field in ("predictions", *by_row):
                if (whole := getattr(first, field)) is not None:
                    rows_ = [getattr(found[name], field)[i] for i, name in enumerate(batch.asked)]
                    fields[field] = rows_ if isinstance(whole, list) else np.array(rows_)
        assert batch.by_target is not None
        warnings = distinct([text for part in batch.by_target.values() for text in part.warnings])
        return replace(first, **fields, warnings=warnings, tasks=batch.tasks, kept=batch.kept)


def one_after_another(forecasts: Sequence[Answer]) -> Answer:
    """The forecasts of several parts as one."""
    first = forecasts[0]
    if len(forecasts) > 1 and first.totals is not None:
        raise InputError(_NO_TOTALS)
    if any(forecast.classes != first.classes for forecast in forecasts):
        raise InputError("The label columns are of different kinds. Give the `tasks` of one kind.")
    fields: dict[str, Any] = {"scored": None}
    for name, value in vars(first).items():
        if isinstance(value, list | np.ndarray) and name != "classes":
            entries = [entry for forecast in forecasts for entry in getattr(forecast, name)]
            fields[name] = entries if isinstance(value, list) else np.array(entries)
    fields["warnings"] = distinct(fields["warnings"])
    return replace(first, **fields)


def _with_known_labels(explanation: Explanation, answer: Answer, info: ModelInfo) -> Explanation:
    """With a column, before the task's, for the rest of the way to the informed `answer`."""
    explained = np.array(answer.predictions)
    if (P := answer.probabilities) is not None and info.classes:
        positive = info.positive_class
        explained = P.max(axis=1) if positive is None else P[:, info.classes.index(positive)]
    link = {"identity": np.asarray, "log": np.log, "logit": logit}[explanation.link]
    with np.errstate(all="ignore"):
        rest = link(explained) - explanation.base - explanation.contributions.sum(axis=1)
    rest = np.where(np.isfinite(rest) & (np.abs(rest) > 1e-9 * np.abs(explanation.base)), rest, 0)
    return replace(
        explanation,
        columns=[*explanation.columns[:-1], KNOWN_LABELS, explanation.columns[-1]],
        contributions=np.insert(explanation.contributions, -1, rest, axis=1),
        predictions=answer.predictions,
    )
