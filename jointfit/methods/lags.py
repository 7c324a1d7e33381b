"""One forecaster of all tasks from their lags and rolling means, and from the other columns."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from pydantic import Field
from scipy import sparse

from jointfit.data.frame import dense_columns
from jointfit.data.tasks import Tasks
from jointfit.features.encoder import Encoding
from jointfit.features.time.series import Series, Smoother
from jointfit.heads.constant import ConstantHead
from jointfit.methods.auto import DataTraits, Entry
from jointfit.methods.base import Fit, FitContext, Method, Params
from jointfit.methods.bayes import Bayes, BayesParams
from jointfit.methods.boost import Boost, BoostParams
from jointfit.methods.history import NoParams, Seasonal
from jointfit.solvers.forecasting.grid import ratio
from jointfit.solvers.forecasting.lags import Lags
from jointfit.targets.losses import LossName, loss_named
from jointfit.transforms.base import (
    Contributions,
    EncodedRows,
    Pipeline,
    Step,
    Transform,
    TransformContext,
    append_features,
)
from jointfit.transforms.time_features import TimeFeatures, TimeUse
from jointfit.types import Floats, Ints

#: Of the first so many columns, so many get slopes: those that move most with the labels.
_MOST_EXAMINED, _MOST_COLUMNS = 200, 12
#: Slopes are learned from how columns and labels depart from their means over so many steps.
_WINDOW = 40


@dataclass(frozen=True, eq=False)
class ColumnEffects(Transform):
    """Takes what columns such as price and promotion did out of the labels, before a level is read.

    Each task has its own slopes, shrunk towards those of all. It appends each column's effect, and
    adds those to the scores.

    Attributes:
        columns: the encoded columns that have slopes. `bounds` is their (2, columns) range.
        centres, slopes: (T + 1, columns), ending in those of a task never seen.
        log: the effects are on the logarithm of the label.
    """

    kind = "column_effects"
    columns: Ints
    bounds: Floats
    centres: Floats
    slopes: Floats
    log: bool

    @classmethod
    def applies(cls, settings: bool, context: TransformContext) -> bool:
        return context.calendar is not None

    @classmethod
    def fit_transform(
        cls, tasks: Tasks, settings: bool, context: TransformContext
    ) -> tuple[Self, Tasks]:
        """`settings`: whether the scores are logarithms, if no label is negative."""
        assert context.calendar is not None
        assert tasks.time is not None
        days, known = context.calendar.days(tasks.time), np.flatnonzero(tasks.is_informative)
        rows = known[np.lexsort((days[known], tasks.row_task[known]))]
        y, task, ones = tasks.y[rows], tasks.row_task[rows], np.ones(len(rows))
        series, log = Series(len(tasks), task, days[rows], y, ones), settings and y.min() >= 0
        columns, X = _ordered_columns(tasks, rows)
        windows = series.around(_WINDOW * context.calendar.step)

        def departures(values: Floats) -> Floats:
            return values - Smoother(series, values, ones).means(windows)

        if log:
            y = y / np.exp(tasks.with_base_score(np.zeros((len(tasks.y), 1))))[rows, 0]
            y = np.log(np.maximum(y, 0.1 * series.task_means(y, ones)[task] * (y == 0) + 1e-300))
        moves, y = np.reshape([departures(x) for x in X.T], X.shape[::-1]).T, departures(y)
        sizes = np.sqrt(series.task_means(y**2, ones))
        units = np.ones(len(tasks) + 1) if log else np.append(sizes, sizes.mean())
        y, spread = ratio(y, units[task]), moves.std(axis=0)
        strength = ratio(np.abs(y @ moves), spread * (spread > 1e-9 * np.abs(X).max(axis=0)))
        kept = np.sort(np.argsort(-strength)[: min(np.count_nonzero(strength), _MOST_COLUMNS)])
        X, slopes = X[:, kept], np.zeros((len(tasks) + 1, len(kept)))
        if len(kept):
            moved = Tasks(tasks.names, series.offsets, (moves[:, kept] / spread[kept],), True, y)
            slopes = _slopes(moved, context.seed) * units[:, None] / spread[kept]
        centres = np.reshape([series.task_means(x, ones) for x in X.T], (-1, len(tasks))).T
        centres[np.diff(series.offsets) == 0] = overall = X.mean(axis=0)
        bounds = np.array([X.min(axis=0), X.max(axis=0)])
        fitted = cls(columns[kept], bounds, np.vstack([centres, overall]), slopes, bool(log))
        return fitted, fitted._without_effects(tasks, 0)

    def extend(self, new: Tasks, context: TransformContext) -> tuple[Self, Tasks]:
        first = context.n_earlier_tasks
        extended = self.take_tasks(np.append(np.arange(first), np.full(len(new), -1)))
        return extended, extended._without_effects(new, first)

    def feature_names(self) -> list[str]:
        return [f"effect of feature {column}" for column in self.columns]

    def sources(self) -> Ints:
        return self.columns

    def features(self, rows: EncodedRows, warnings: list[str]) -> Floats:
        values = dense_columns(rows.X, self.columns.tolist()).clip(*self.bounds)
        return np.nan_to_num(values - self.centres[rows.task]) * self.slopes[rows.task]

    def inverse_transform(self, scores: Floats, added: Floats, task: int | Ints) -> Floats:
        return scores + added.sum(axis=1, keepdims=True)

    def contributions(self, rows: EncodedRows, mix: Floats, rest: Pipeline) -> Contributions:
        terms, places = super().contributions(rows, mix, rest), np.arange(len(self.columns))
        shape = (len(places), rows.X.shape[1])
        to_columns = sparse.csr_array((np.ones(len(places)), (places, self.columns)), shape)
        effects = sparse.csr_array(mix * self.features(rows, [])) @ to_columns
        return terms._replace(features=terms.features + effects)

    def take_tasks(self, order: Ints) -> Self:
        rows = np.append(order, -1)
        return replace(self, centres=self.centres[rows], slopes=self.slopes[rows])

    def _without_effects(self, tasks: Tasks, first_task: int) -> Tasks:
        tasks = append_features(tasks, added := self.features_of(tasks, first_task))
        effects = added.sum(axis=1)
        if self.log:
            return replace(tasks, base_score=tasks.with_base_score(effects[:, None])[:, 0])
        return replace(tasks, y=tasks.y - effects)


class LagsParams(Params):
    loss: LossName | None = Field(
        None,
        description="Of the trees on the other columns. By default `tweedie`, under which a column "
        "scales the forecast, or `squared` where labels are negative.",
    )
    n_trees: int | None = Field(
        None, ge=0, le=20_000, description="Trees on the other columns, after their slopes."
    )


class LagsMethod(Method[LagsParams]):
    """The forecast is the columns' effects, the season and the level, which transforms supply.

    The head is trees on what those leave, or else nothing.
    """

    name = "lags"
    summary = "One model of all tasks' lags and rolling means, and of the other columns."
    params = LagsParams
    searched = ("n_trees",)
    problems = ("regression",)
    linear = False
    floors = True
    takes_weights = True
    cost = 3
    auto_text = ("none",)

    def auto_entries(self, data: DataTraits) -> Iterable[Entry]:
        if not (data.is_series and data.tasks.shared):
            return []
        return [Entry(0, {"n_trees": 0, "loss": "squared"} if data.has_only_time else {})]

    def encoding(self, params: LagsParams) -> Encoding:
        return Encoding(raw=True)

    def transforms(self, params: LagsParams) -> list[Step]:
        """Effects and levels are on each task's own scale. Only trees on differences need one."""
        steps, log = super().transforms(params), self.time_use(params).log
        timed = [step for step in steps if step.transform is TimeFeatures]
        is_scaled = params.log_labels or not (log or params.n_trees == 0)
        scales = [step for step in steps if is_scaled and step not in timed]
        return [*scales, Step(ColumnEffects, log), *timed]

    def time_use(self, params: LagsParams) -> TimeUse:
        use = super().time_use(params)
        return use._replace(
            forecaster=Lags, offset="always", log=use.log or not (params.loss or params.log_labels)
        )

    def candidates(self, tasks: Tasks, params: LagsParams) -> list[LagsParams]:
        loss = params.loss or ("squared" if tasks.base_score is None else "tweedie")
        counts = [0, 20, 70] if params.n_trees is None else [params.n_trees]
        return [params.model_copy(update={"loss": loss, "n_trees": n}) for n in counts]

    def path(
        self, tasks: Tasks, candidates: Sequence[LagsParams], context: FitContext
    ) -> Iterator[Fit]:
        with_trees = [_trees(params, tasks) for params in candidates if params.n_trees]
        grown = Boost().path(tasks, with_trees, context)
        for params in candidates:
            if params.n_trees:
                yield next(grown)
            elif tasks.has_offset:
                yield Fit(ConstantHead(np.zeros(len(tasks) + 1)), loss=loss_named(params.loss, 0))
            else:
                yield Seasonal().fit(tasks, NoParams(), context)

    def extend(self, fit: Fit, params: LagsParams, new: Tasks, context: FitContext) -> Fit:
        if params.n_trees:
            return Boost().extend(fit, _trees(params, new), new, context)
        return Seasonal().extend(fit, NoParams(), new, context)


def _trees(params: LagsParams, tasks: Tasks) -> BoostParams:
    """Without a time column there is no level, so each task needs an effect."""
    return BoostParams(
        **params.model_dump(include={"loss", "n_trees"}),
        n_leaves=15,
        levels="hidden",
        effects=not tasks.has_offset,
        min_leaf_rows=int(np.clip(len(tasks.y) // 200, 5, 50)),
        random_splits=True,
    )


def _ordered_columns(tasks: Tasks, rows: Ints) -> tuple[Ints, Floats]:
    """Numbers and categories of two levels, and their values in `rows`, with gaps at the mean."""
    columns = np.arange(min(tasks.X.shape[1], _MOST_EXAMINED))
    X = dense_columns(tasks.X, columns.tolist())[rows]
    is_category = np.isin(columns, [span.start for span in tasks.categorical])
    kept = ~(is_category & (X > 1).any(axis=0)) & ~np.isnan(X).all(axis=0)
    X = X[:, kept]
    return columns[kept], np.where(np.isnan(X), np.nanmean(X, axis=0), X)


def _slopes(tasks: Tasks, seed: int) -> Floats:
    """(T + 1, features) of a hierarchical regression, ending in the common ones."""
    params = BayesParams(loss="squared", covariance="diagonal")
    head, width = (
        Bayes().fit(tasks, params, FitContext(seed, screening=True)).head,
        tasks.X.shape[1],
    )
    task = np.repeat(np.append(np.arange(len(tasks)), -1), width + 1)
    scores = head.score_rows(np.tile(np.eye(width + 1, width), (len(tasks) + 1, 1)), task)
    scores = scores.reshape(-1, width + 1)
    return scores[:, :-1] - scores[:, -1:]
