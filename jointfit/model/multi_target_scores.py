"""Scores of a model of several label columns, with and without each row's other labels."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from jointfit.api_types import Metric, Scores
from jointfit.data.dataset import Dataset
from jointfit.data.hashes import hashed
from jointfit.data.keys import split_task
from jointfit.data.label_tasks import of_label_columns, source_rows
from jointfit.errors import InputError
from jointfit.model import evaluation
from jointfit.model.intake import UnknownTask
from jointfit.model.multi_target import MultiTargetPredictor
from jointfit.model.predictor import Predictor
from jointfit.report.by_target import joined_scores, with_known_labels
from jointfit.targets.known_labels import KnownLabels, Outcome
from jointfit.types import Bools, Floats, Ints
from jointfit.wording import listed

_FOLDS = 5


class Tested(NamedTuple):
    """A part's `output` for the labelled `rows` of a data set."""

    part: Predictor
    dataset: Dataset
    rows: Bools
    output: Floats


@dataclass(frozen=True)
class SideBySide:
    """The parts' rows, lined up by the row of the input that they came from."""

    tested: Sequence[Tested]
    columns: Collection[str]

    def fit(self) -> KnownLabels:
        return KnownLabels.fit(self._outcomes)

    def scores(self, known: KnownLabels | None = None) -> Scores:
        """Given each row's other labels. Without `known`, that is fitted anew for each fold."""
        if known is not None:
            informed = known.informed(self._outcomes)
        else:
            informed = {name: outcome.output.copy() for name, outcome in self._outcomes.items()}
            for fold in range(min(_FOLDS, self._n_rows)):
                held = np.arange(self._n_rows) % _FOLDS == fold
                known = KnownLabels.fit(
                    {n: outcome.take(~held) for n, outcome in self._outcomes.items()}
                )
                found = known.informed(
                    {n: outcome.take(held) for n, outcome in self._outcomes.items()}
                )
                for name, output in found.items():
                    informed[name][held] = output
        scores = []
        for (part, data, rows, output), cells in zip(self.tested, self._cells, strict=True):
            output = output.copy()
            for name, (rows_of_part, places) in cells.items():
                output[rows_of_part] = informed[name][places]
            scorer = evaluation.scorer_for(part.info, data, rows)
            scores.append(scorer.summary(list(data.task_names), output))
        return joined_scores(scores, self.columns)

    @cached_property
    def _cells(self) -> list[dict[str, tuple[Bools, Ints]]]:
        """For each part's columns: which of its rows are the column's, and their input rows."""
        keys, hashes, columns = dict[str, int](), [], []
        for _, data, rows, _ in self.tested:
            split = [split_task(name, self.columns) for name in data.task_names]
            key = np.array([keys.setdefault(key, len(keys)) for key, _ in split])[data.row_task]
            hashes.append((source_rows(data) + hashed(key, -11))[rows])
            columns.append(np.array([column for _, column in split], object)[data.row_task[rows]])
        every = np.unique(np.concatenate(hashes))
        return [
            {
                name: (column == name, every.searchsorted(row[column == name]))
                for name in dict.fromkeys(column)
            }
            for column, row in zip(columns, hashes, strict=True)
        ]

    @cached_property
    def _n_rows(self) -> int:
        return 1 + max(int(places.max()) for cells in self._cells for _, places in cells.values())

    @cached_property
    def _outcomes(self) -> dict[str, Outcome]:
        outcomes = {}
        for (part, data, rows, output), cells in zip(self.tested, self._cells, strict=True):
            labels = data.targets(part.info.problem, part.info.classes)[0][rows]
            for name, (rows_of_part, places) in cells.items():
                wide, y = (np.full((self._n_rows, *a.shape[1:]), np.nan) for a in (output, labels))
                wide[places], y[places] = output[rows_of_part], labels[rows_of_part]
                outcomes[name] = Outcome(part.blend.target, wide, y)
        return outcomes


def evaluate(
    model: MultiTargetPredictor,
    dataset: Dataset,
    unknown_task: UnknownTask,
    versus: Predictor | None,
    metric: Metric | None,
) -> Scores:
    """As `evaluation.evaluate`, part by part. The gain over `versus` is without known labels."""
    scores, tested = [], []
    for part in dict.fromkeys(model.parts.values()):
        columns = [name for name, other in model.parts.items() if other is part]
        data = of_label_columns(dataset, columns, model.parts)
        if data is None or np.isnan(data.labels.y).all():
            continue
        other = versus.parts.get(columns[0]) if isinstance(versus, MultiTargetPredictor) else versus
        if other and not any(name in other.schema.tasks for name in data.task_names):
            other = other if len(set(model.parts.values())) == 1 else None
        scores.append(evaluation.evaluate(part, data, unknown_task, other, metric))
        if model.known is not None:
            data = part.intake.answerable(part.schema.adopt(data), unknown_task, [], "The model")
            rows = ~np.isnan((data := part.schema.conform(data)).labels.y)
            output = part.output(part.intake.dataset(data, unknown_task, []), [])
            tested.append(Tested(part, data, rows, output[rows]))
    if not scores:
        raise InputError(
            f"No row of this data set has a label in {listed(list(model.parts), 'column')}, so "
            "there is nothing to score."
        )
    joined = joined_scores(scores, model.parts)
    if versus is not None and joined.versus is None:
        raise InputError("`versus` predicts none of these label columns.")
    if strays := [name for name in dataset.task_names if not split_task(name, model.parts)[1]]:
        joined.warnings.append(f"The model lacks {listed(strays, 'task')}, which were left out.")
    if model.known is None:
        return joined
    return with_known_labels(joined, SideBySide(tested, model.parts).scores(model.known))
