"""Boosted trees that all tasks share, beside shrunk effects for each task and category level."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product
from typing import Any, Literal

import numpy as np
from pydantic import Field
from scipy import sparse

from jointfit.api_types import Diagnostics
from jointfit.data.tasks import UNSEEN, Tasks
from jointfit.features.columns import joined
from jointfit.features.encoder import Encoding
from jointfit.heads.base import Head
from jointfit.heads.trees import TASK, BoostedHead, Factor, level_codes
from jointfit.methods.auto import DataTraits, Entry, Role
from jointfit.methods.base import Fit, FitContext, Method, Params, QuantileParams
from jointfit.solvers.trees.boosting import Boosting, Effects
from jointfit.solvers.trees.effects import level_means, prior_rows
from jointfit.solvers.trees.forest import MAX_LEAVES, Forest
from jointfit.solvers.trees.task_covariates import TaskCovariates
from jointfit.targets.losses import Loss, LossName, loss_name, loss_named
from jointfit.transforms.base import Step
from jointfit.transforms.key_levels import KeyLevels
from jointfit.transforms.time_features import TimeUse
from jointfit.types import Floats, Ints, Matrix, Problem

#: A category with more levels than this is treated as the task is.
_FEW_LEVELS = 12
_MOST_TREES = 20_000
_RATE = 0.12
#: The numbers of trees to try, times the learning rate.
_LENGTHS = (0.5, 0.8, 1.2, 1.8, 2.7, 4, 6, 9, 13.5, 20, 30, 45, 70, 100)
#: A search ends where the trees have so many leaves in all, or so many a label if that is more.
_LEAVES_IN_ALL, _LEAVES_A_LABEL = 7000, 2
#: A search takes steps this many times as long, and so many fewer, up to this learning rate.
_STRIDE, _QUICKEST_RATE = 2, 0.25
#: With more classes than this, the trees see a level's shares of only the commonest.
_MOST_MEANS = 8
#: LightGBM's own `cat_smooth`, and the value that lets it split off a level of any size.
_USUAL_SMOOTHING, _LEAST_SMOOTHING = 10.0, 1.0
#: Boosted trees as users would otherwise fit them: the task is a category, and has no effect.
_PLAIN_TREES: dict[str, Any] = {"levels": "categories", "effects": False, "n_leaves": [4, 24]}
#: Trees that may split on any column, finely and into small leaves. They find sharp rules.
_SHARP: dict[str, Any] = {"column_share": 1.0, "n_bins": 255, "min_leaf_rows": 2}
_MEANS: dict[str, Any] = {"levels": "means", "effects": False}


class BoostParams(Params, QuantileParams):
    loss: LossName | None = Field(
        None, description="By default `squared` for regression and `logistic` for classes."
    )
    n_trees: int | None = Field(
        None, ge=1, le=_MOST_TREES, description="Rounds. With many classes each has a tree a class."
    )
    n_leaves: int | None = Field(None, ge=2, le=MAX_LEAVES, description="The most in a tree.")
    levels: Literal["hidden", "categories", "means"] | None = Field(
        None,
        description=f"How the trees see the task, and categories of over {_FEW_LEVELS} levels: not "
        "at all, as categories, or as each level's shrunk mean label.",
    )
    effects: bool = Field(True, description="Give the task and those levels shrunk intercepts.")
    learning_rate: float = Field(_RATE, gt=0, le=1, description="Scales each tree.")
    min_leaf_rows: int = Field(5, ge=1, le=10**6, description="The fewest rows in a leaf.")
    column_share: float = Field(
        0.5, gt=0, le=1, description="The share of the columns that each split may choose from."
    )
    random_splits: bool = Field(
        False, description="Try one random threshold a column, which makes the fit smoother."
    )
    n_bins: int = Field(
        127,
        ge=2,
        le=1023,
        description="The most ranges that a column's numbers are sorted into, to be split between.",
        exclude_if=lambda value: value == 127,
    )
    cat_smooth: float | None = Field(
        None,
        ge=0,
        le=1e6,
        description="The fewest rows of a task or level that the trees can split off. By default "
        "10; a search without `effects` also tries 1 where levels are small.",
        exclude_if=lambda value: value is None,
    )


class Boost(Method[BoostParams]):
    name = "boost"
    summary = "Boosted trees that all tasks share, with each task's own effect."
    params = BoostParams
    searched = ("n_trees", "n_leaves", "levels")
    takes_weights = True
    linear = False
    floors = True
    warm_start_param = "n_trees"
    cost = 3
    auto_text = ("none",)

    def auto_entries(self, data: DataTraits) -> Iterator[Entry]:
        if not data.suits_trees:
            return
        logs = data.log_labels
        if not data.has_only_time:
            yield Entry(4, _PLAIN_TREES | logs)
            slow = {"learning_rate": _RATE / 2} if data.effort == "high" else {}
            yield from (Entry(4, params | slow) for params in _kinds_of_trees(data))
        if data.is_dated:
            # With the time as their only column, more trees than these learn past dates by heart.
            few = {"n_trees": [8, 20, 45, 100]} if data.has_only_time else {}
            yield Entry(4, {"levels": "hidden", "n_leaves": 8, **data.recent, **few, **logs})

    def baselines(self, data: DataTraits) -> dict[Role, dict[str, Any]]:
        return {"boosted": _PLAIN_TREES | data.log_labels} if data.is_table else {}

    def encoding(self, params: BoostParams) -> Encoding:
        return Encoding(raw=True)

    def transforms(self, params: BoostParams) -> list[Step]:
        return [*super().transforms(params), Step(KeyLevels)]

    def time_use(self, params: BoostParams) -> TimeUse:
        return super().time_use(params)._replace(offset="if_close" if params.effects else "never")

    def check(
        self, params: BoostParams, problem: Problem, names: Sequence[str], narrowest: int
    ) -> None:
        loss_name(params.loss, problem)

    def candidates(self, tasks: Tasks, params: BoostParams) -> list[BoostParams]:
        levels = ["categories", "hidden" if params.effects else "means"]
        most_leaves = max(_LEAVES_IN_ALL, _LEAVES_A_LABEL * int(tasks.is_labelled.sum()))
        rate, candidates = params.learning_rate, []
        smoothings = [params.cat_smooth]
        if self.absent(params) and not params.effects and _has_small_levels(tasks):
            smoothings = [*_given(params.cat_smooth, [_USUAL_SMOOTHING, _LEAST_SMOOTHING])]
        for seen, leaves, smoothing in product(
            _given(params.levels, levels), _given(params.n_leaves, [4, 16]), smoothings
        ):
            lengths = [length for length in _LENGTHS if length / _RATE * leaves <= most_leaves]
            rounds = {min(max(round(length / rate), 1), _MOST_TREES) for length in lengths}
            values = {
                "levels": seen,
                "n_leaves": leaves,
                "cat_smooth": smoothing if seen == "categories" else params.cat_smooth,
                "loss": loss_name(params.loss, tasks.problem),
            }
            for n_trees in _given(params.n_trees, sorted(rounds)):
                candidates.append(params.model_copy(update=values | {"n_trees": n_trees}))
        return candidates

    def for_more_rows(self, params: BoostParams, factor: float) -> BoostParams:
        """More rows bear more detail. Larger trees give it in less time than more trees would."""
        assert params.n_leaves is not None
        leaves = min(round(params.n_leaves * factor**0.5), MAX_LEAVES)
        return params.model_copy(update={"n_leaves": leaves})

    def path(
        self, tasks: Tasks, candidates: Sequence[BoostParams], context: FitContext
    ) -> Iterator[Fit]:
        tasks, growth = tasks.keep(tasks.is_informative), None
        for params in candidates:
            assert params.n_trees is not None
            quick = context.screening and _STRIDE * params.learning_rate <= _QUICKEST_RATE
            stride = _STRIDE if quick else 1
            rounds = -(-params.n_trees // stride)
            alike = {"n_trees": None, "learning_rate": stride * params.learning_rate}
            params = params.model_copy(update=alike)
            if growth is None or growth.params != params or growth.boosting.rounds > rounds:
                growth = _Growth(tasks, params, context.seed)
            for done in range(growth.boosting.rounds, rounds, 10):
                growth.boosting.grow(min(done + 10, rounds))
                context.progress(done / rounds)
            yield Fit(growth, loss=growth.loss) if context.screening else growth.fit()

    def extend(self, fit: Fit, params: BoostParams, new: Tasks, context: FitContext) -> Fit:
        """The trees stay as they are. A new task gets its mean labels, or else its effect."""
        head, new = fit.head, new.keep(new.is_informative)
        assert isinstance(head, BoostedHead)
        old, T = head.factors[0], len(new)
        effects, seen_as = (np.repeat(table[-1:], T + 1, 0) for table in (old.effects, old.seen_as))
        if len(new.y) and "prior_rows" in fit.state:
            centred, weights = _labels(new, fit.loss)
            centred = (centred - fit.state["label_mean"])[:, fit.state["mean_outputs"]]
            seen_as = level_means(
                new.row_task, T, centred, weights, float(fit.state["prior_rows"]), 0
            )[0]
        elif len(new.y):
            own = _on_top(head, new, fit.loss)
            own.factors[0].penalty = float(fit.state["penalty"])
            # A task with a new level, such as a new store's, differs by more than the others did.
            own.settle(learn=new.levels is not None)
            effects = own.factors[0].values
        tables = np.vstack([old.effects[:-1], effects]), np.vstack([old.seen_as[:-1], seen_as])
        return replace(fit, head=head.with_tasks(*tables))

    def memory(self, tasks: Tasks, params: BoostParams) -> int:
        return 8 * (tasks.n_values + 10 * len(tasks.y) * tasks.n_outputs)


class _Growth(Head):
    """A fit in progress. As a head it scores a search's held-out rows with each new tree once."""

    def __init__(self, tasks: Tasks, params: BoostParams, seed: int) -> None:
        self.tasks, self.params = tasks, params
        self.loss = loss = loss_named(params.loss, tasks.n_classes, dict(params)).for_tasks(tasks)
        X, targets = tasks.X, loss.targets(tasks)
        by_column = {span.start: level_codes(X, span.start) for span in tasks.categorical}
        many = {j: codes for j, codes in by_column.items() if len(np.unique(codes)) > _FEW_LEVELS}
        codes = [tasks.row_task, *many.values()]
        sizes = [len(tasks), *(int(codes.max()) + 1 for codes in many.values())]
        columns = np.setdiff1d(_splittable(X, params.min_leaf_rows), list(many))
        categorical = np.flatnonzero(np.isin(columns, list(by_column))).tolist()

        intercepts = loss.constant(targets, tasks.weights, tasks.base_score)
        start = tasks.with_base_score(np.tile(intercepts, (len(targets), 1)))
        crossed = list(zip(codes, sizes, strict=True))
        traits, by_task = TaskCovariates.find(
            tasks, columns if params.effects else columns[:0], by_column
        )
        shrunk = crossed if params.effects else []
        effects = Effects(loss, targets, tasks.weights, start, shrunk, by_task)
        self.state: dict[str, Any] = {}
        forms = [params.levels] * len(crossed)
        forms[0] = "hidden" if _levels_suffice(tasks) else params.levels
        seen = (self._seen_as(*pair, form, seed) for pair, form in zip(crossed, forms, strict=True))
        tables, rows = zip(*seen, strict=True)
        categorical += range(len(columns), len(columns) + forms.count("categories"))
        K = len(intercepts)
        factors = tuple(map(Factor, [TASK, *many], (np.zeros((n + 1, K)) for n in sizes), tables))
        self._start = BoostedHead(intercepts, Forest.empty(K), columns, factors, traits)
        inputs = joined([X[:, columns], *rows])
        self.boosting = Boosting(inputs, categorical, effects, _settings(params, seed))
        self._held_out: tuple[Matrix, Matrix, int, Floats] | None = None

    def scores(self, X: Matrix, task: int) -> Floats:
        return self.score_rows(X, task)

    def score_rows(self, X: Matrix, task: int | Ints) -> Floats:
        head = self._without_trees()
        codes = [factor.codes(X, task) for factor in head.factors]
        if self._held_out is None or self._held_out[0] is not X:
            self._held_out = X, head.tree_inputs(X, codes), 0, head.intercepts
        _, inputs, rounds, scores = self._held_out
        scores = scores + self.boosting.predict(inputs, rounds)
        self._held_out = X, inputs, self.boosting.kept_rounds, scores
        return scores + head.effects(X, codes)

    def fit(self) -> Fit:
        head = self._without_trees()
        forest, used = self.boosting.forest().compacted(len(head.columns))
        head = replace(head, forest=forest, columns=head.columns[used])
        state, effects = dict(self.state), self.boosting.effects
        if not state:
            if self.params.levels != "hidden":
                # The trees hold part of what tasks differ in, and know nothing of a new one.
                effects = _on_top(head, _first_rows(self.tasks), self.loss)
                effects.settle()
            state["penalty"] = np.array(effects.factors[0].penalty if effects.factors else 1e300)
        diagnostics = Diagnostics(iterations=self.boosting.rounds)
        return Fit(head, diagnostics=diagnostics, state=state, loss=self.loss)

    def _without_trees(self) -> BoostedHead:
        head, fitted = self._start, self.boosting.effects.factors
        if not fitted:
            return head
        factors = tuple(
            replace(factor, effects=effects.values - effects.expected)
            for factor, effects in zip(head.factors, fitted, strict=True)
        )
        traits = replace(head.traits, weights=head.traits.weights * fitted[0].slopes)
        return replace(head, factors=factors, traits=traits)

    def _seen_as(
        self, codes: Ints, n_levels: int, form: str | None, seed: int
    ) -> tuple[Floats, Floats]:
        """A factor's columns for the trees: by level, and for each training row."""
        if form != "means":
            table = np.append(np.arange(n_levels), np.nan)[:, None]
            table = table if form == "categories" else table[:, :0]
            return table, table[codes]
        labels, weights = _labels(self.tasks, self.loss)
        mean = weights @ labels / weights.sum()
        outputs = np.sort(np.argsort(-mean, kind="stable")[:_MOST_MEANS])
        centred = (labels - mean)[:, outputs]
        prior = prior_rows(codes, n_levels, centred, weights)
        if codes is self.tasks.row_task:
            self.state = {
                "label_mean": mean,
                "mean_outputs": outputs,
                "prior_rows": np.array(prior),
            }
        return level_means(codes, n_levels, centred, weights, prior, seed)


def _kinds_of_trees(data: DataTraits) -> Iterator[dict[str, Any]]:
    """Trees that differ enough to gain from being blended. Sharp rules seldom last over time."""
    logs, is_high = data.log_labels, data.effort == "high"
    if not data.is_dated:
        yield _SHARP | {"levels": "hidden", "n_leaves": 16}
        yield _SHARP | {"levels": "hidden", "n_leaves": 16, "random_splits": True}
    if is_high or data.is_dated:
        yield {"levels": "hidden", "n_leaves": 4}
    yield _MEANS | {"n_leaves": 8} | logs
    if data.log_link:  # A category can then scale the label, not just shift it.
        yield (logs or data.log_link) | {"levels": "categories", "n_leaves": 8}
    if is_high and not data.is_dated:
        yield _SHARP | _MEANS | {"n_leaves": 24} | logs
        yield _SHARP | {"levels": "categories", "n_leaves": 24, "random_splits": True}


def _given(value: Any, otherwise: Sequence[Any]) -> Sequence[Any]:
    return otherwise if value is None else [value]


def _levels_suffice(tasks: Tasks) -> bool:
    """Whether the levels tell the tasks apart, as a store and a product do.

    The trees are then not shown the task: what they learned of it would be lost to a new pair.
    """
    return tasks.levels is not None and len(np.unique(tasks.levels, axis=0)) == len(tasks)


def _has_small_levels(tasks: Tasks) -> bool:
    """Whether a tenth of the labels are in tasks, or levels, that LightGBM would not split off.

    The bound is twice its own, as a fold trains on part of a level and a node holds part of that.
    """
    categories = (level_codes(tasks.X, span.start) + 1 for span in tasks.categorical)
    labelled = (codes[tasks.is_labelled] for codes in (tasks.row_task, *categories))
    return any(
        np.mean(np.bincount(codes)[codes] < 2 * _USUAL_SMOOTHING) > 0.1 for codes in labelled
    )


def _settings(params: BoostParams, seed: int) -> dict[str, Any]:
    smoothing = _USUAL_SMOOTHING if params.cat_smooth is None else params.cat_smooth
    # These two limits would also pass over a small level, whatever `cat_smooth` allows.
    fewest_rows = int(np.clip(smoothing, 1, 3))
    return {
        "learning_rate": params.learning_rate,
        "num_leaves": params.n_leaves,
        "min_data_in_leaf": params.min_leaf_rows,
        "feature_fraction_bynode": params.column_share,
        "extra_trees": params.random_splits,
        "lambda_l2": 5,
        "cat_smooth": smoothing,
        "min_data_per_group": fewest_rows,
        "min_data_in_bin": fewest_rows,
        "max_bin": params.n_bins,
        "seed": seed % 2**31,
    }


def _first_rows(tasks: Tasks, most: int = 20_000) -> Tasks:
    """Enough rows to learn one variance from: up to 50 of each task, until there are `most`."""
    early = np.arange(len(tasks.y)) - tasks.offsets[tasks.row_task] < 50
    return tasks.keep(early & (np.cumsum(early) <= most))


def _labels(tasks: Tasks, loss: Loss) -> tuple[Floats, Floats]:
    """What a level's mean is taken of, and each row's weight in it. Exposures give rates."""
    exposure = np.exp(tasks.with_base_score(np.zeros((len(tasks.y), 1))))
    weights = exposure[:, 0] * (1.0 if tasks.weights is None else tasks.weights)
    return loss.targets(tasks) / exposure, weights


def _on_top(head: BoostedHead, tasks: Tasks, loss: Loss) -> Effects:
    """Effects for `tasks`, to add to what the head says of a task that it has never seen."""
    start = tasks.with_base_score(head.score_rows(tasks.X, UNSEEN))
    loss = loss.for_tasks(tasks)
    return Effects(loss, loss.targets(tasks), tasks.weights, start, [(tasks.row_task, len(tasks))])


def _splittable(X: Matrix, min_rows: int) -> Ints:
    """All columns but the sparse ones that have too few values to fill a leaf."""
    if not sparse.issparse(X):
        return np.arange(X.shape[1])
    columns, counts = np.unique(X.indices, return_counts=True)
    return columns[counts >= min_rows].astype(np.int64)
