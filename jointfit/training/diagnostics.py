"""What the report shows of the finished model: its columns' importance, and its held-out rows."""

from collections import defaultdict

import numpy as np

from jointfit.api_types import HeldOutSample, Importance, ReliabilityBin, Report
from jointfit.data.dataset import Dataset
from jointfit.data.label_tasks import are_label_columns
from jointfit.heads.trees import BoostedHead
from jointfit.model.model import Model
from jointfit.selection.folds import Folds
from jointfit.targets.classification import Classification
from jointfit.training.uncertainty import Backtest, drawn, matched_rows
from jointfit.types import Ints

_ROWS_SHOWN, _BINS, _BIN_ROWS = 1000, 10, 20
#: Explaining a row costs about one step for each leaf of the trees. Importance is measured on as
#: many rows as take a million steps, but on no fewer than 64 and no more than 500.
_LEAF_VISITS, _FEWEST_EXPLAINED, _MOST_EXPLAINED = 1_000_000, 64, 500
#: Where each task has its own columns, or is a label column, those of so many tasks are ranked.
_TASKS_RANKED, _RANKED = 10, 50


def add_diagnostics(report: Report, backtest: Backtest, folds: Folds) -> None:
    """`backtest` has the rows that `folds` score."""
    report.importance = importance(backtest.model, backtest.dataset, _RANKED)
    part, by_time = folds.part[folds.scored], folds.scheme == "time"
    by_time = by_time and len(folds.numbers) > 1
    first = part < folds.numbers[len(folds.numbers) // 2] if by_time else folds.halves()
    report.coverage = backtest.coverage(first, forward=by_time)
    if isinstance(target := backtest.model.blend.target, Classification):
        report.reliability = _reliability(backtest, target.explained_class(backtest.output))
        return
    some, data = backtest.take(drawn(len(backtest.rows), _ROWS_SHOWN)), backtest.dataset
    report.held_out = HeldOutSample(
        task=[backtest.model.info.tasks[t] for t in some.task],
        actual=some.labels.tolist(),
        predicted=some.output.tolist(),
        time=None if data.time is None else data.time[some.rows].tolist(),
        time_is_date=data.time_is_date,
    )


def importance(model: Model, data: Dataset, most: int | None = None) -> list[Importance]:
    """The columns that move the model's predictions for its own rows, the furthest first."""
    if not all(member.fit.head.explains for member in model.blend.members):
        return []
    heads = [member.fit.head for member in model.blend.members if member.weight]
    leaves = sum(head.forest.leaf_value.size for head in heads if isinstance(head, BoostedHead))
    count = int(np.clip(_LEAF_VISITS // (leaves + 1), _FEWEST_EXPLAINED, _MOST_EXPLAINED))
    n = data.n_rows if model.schema.shared else int(data.offsets[: _TASKS_RANKED + 1][-1])
    if not (model.schema.shared and are_label_columns(data)):
        return _ranked(model, data, drawn(n, count), most)
    # Label columns differ in unit and in level, so each is measured alone and has an equal say.
    tasks, shares = drawn(len(data.task_names), _TASKS_RANKED), defaultdict[str, float](float)
    for start, stop in zip(data.offsets[tasks], data.offsets[tasks + 1], strict=True):
        rows = start + drawn(stop - start, max(count // len(tasks), _FEWEST_EXPLAINED // 2))
        for item in _ranked(model, data, rows, None):
            shares[item.column] += item.share / len(tasks)
    ranked = [Importance(column=name, importance=v, share=v) for name, v in shares.items() if v]
    return sorted(ranked, key=lambda item: -item.share)[:most]


def _ranked(model: Model, data: Dataset, chosen: Ints, most: int | None) -> list[Importance]:
    groups, ranked = matched_rows(model, data, chosen), []
    for compared in [groups] if model.schema.shared else ([rows] for rows in groups):
        explainer = model.predictor.explainer(compared)
        sizes, task = explainer.importance(), model.info.tasks[compared[0].space]
        if not model.schema.shared:
            sizes = sizes[:-1]
        shares = sizes / (sizes.sum() or 1)
        ranked += [
            Importance(
                column=explainer.columns[j],
                task=None if model.schema.shared else task,
                importance=sizes[j],
                share=shares[j],
            )
            for j in np.argsort(-sizes, kind="stable")[:most]
        ]
    return sorted(ranked, key=lambda item: -item.importance)[:most]


def _reliability(backtest: Backtest, shown: Ints) -> list[ReliabilityBin]:
    """Bins of equally many rows, by the probability of the class that is `shown` for each."""
    P = backtest.output
    p, weights = P[np.arange(len(P)), shown], backtest.weights
    return [
        ReliabilityBin(
            predicted=np.average(p[rows], weights=weights[rows]),
            observed=np.average(backtest.labels[rows] == shown[rows], weights=weights[rows]),
            n=len(rows),
        )
        for rows in np.array_split(np.argsort(p), int(np.clip(len(p) // _BIN_ROWS, 1, _BINS)))
    ]
