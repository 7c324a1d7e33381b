"""From a data set to a model, in steps that workers can share: plan, trials, finish."""

import io
from collections.abc import Iterator, Sequence
from functools import cache, cached_property
from typing import Any

import numpy as np

from jointfit.archive import read_archive, write_archive
from jointfit.data.dataset import Dataset
from jointfit.data.tasks import Tasks
from jointfit.errors import LimitError
from jointfit.features.encoder import Encoder, Encoding
from jointfit.methods import AUTO, METHODS
from jointfit.methods.base import FitContext
from jointfit.model.blend import Blend
from jointfit.model.model import Model
from jointfit.reading.matching import Matched, Matcher
from jointfit.report.insight import add_insight
from jointfit.report.metrics import Decision
from jointfit.schemas import ModelInfo, TrainSpec
from jointfit.training import auto, search
from jointfit.training.additions import add_tasks, check_addition
from jointfit.training.assessment import make_report
from jointfit.training.encoded import encoded_tasks
from jointfit.training.folds import Folds, Structure, make_folds
from jointfit.training.held_out import HeldOut
from jointfit.training.plan import Family, Plan, expand
from jointfit.training.recipe import Recipe, fit_member
from jointfit.training.request import check
from jointfit.types import Progress, no_progress, within
from jointfit.wording import listed

__all__ = ["Plan", "Training", "add_tasks", "check", "check_addition"]

_TRIAL = "jointfit trial"
#: Candidates, and stored values × candidates, below which a whole search takes about a second.
_SMALL_FITS, _SMALL_VALUES = 30, 100_000
#: Stored values from which one family's fits outweigh the cost of a step.
_LARGE_VALUES = 1_000_000


class Training:
    """One request on one data set. It caches the encoded rows, so keep it between steps.

    Each step depends only on the data, the request and its arguments, so any process may run it.
    """

    def __init__(self, dataset: Dataset, spec: TrainSpec, memory_limit: int | None = None) -> None:
        self._dataset, self._memory_limit = dataset, memory_limit
        self._matcher = Matcher.of(dataset)
        self._summary = dataset.summary()
        self._spec = check(spec, self._summary)
        assert self._spec.problem is not None
        self._y, self._classes = dataset.targets(self._spec.problem)
        self._encodings: dict[Encoding, tuple[Encoder, Tasks]] = {}

    def run(self, progress: Progress = no_progress) -> Model:
        plan = self.plan()
        steps = plan.n_trials + 1
        trials = [
            self.run_trial(plan, k, within(progress, k / steps, 1 / steps))
            for k in range(plan.n_trials)
        ]
        return self.finish(plan, trials, within(progress, 1 - 1 / steps, 1 / steps))

    def plan(self) -> Plan:
        spec = self._spec
        families = (
            list(self._auto_families())
            if spec.method == AUTO
            else self._families(spec.method, spec.params)
        )
        n_candidates = sum(len(family.candidates) for family in families)
        report = n_candidates > 1 if spec.report == "auto" else spec.report
        # Even with nothing to choose, held-out scores are what calibrates the probabilities.
        wanted = n_candidates > 1 or report or bool(self._classes)
        if not wanted or self._folds.scored.sum() < search.MIN_HELD_OUT:
            return Plan(families=families, folds=[])
        if report:
            families += self._baselines(families)
        fits = sum(len(family.candidates) for family in families)
        small = fits <= _SMALL_FITS and fits * self._tasks.n_values < _SMALL_VALUES
        large, folds = self._tasks.n_values >= _LARGE_VALUES, self._folds.numbers
        return Plan(families=families, folds=folds, report=report, small=small, large=large)

    def run_trial(self, plan: Plan, index: int, progress: Progress = no_progress) -> bytes:
        fold, group = plan.trials()[index]
        families = [plan.families[number] for number in group]
        tasks = self._encode(families[0].recipe.encoding)[1]
        results = search.run_trial(tasks, self._folds, fold, families, self._spec.seed, progress)
        file = io.BytesIO()
        write_archive(file, _TRIAL, 1, {}, {str(k): scores for k, scores in enumerate(results)})
        return file.getvalue()

    def finish(
        self, plan: Plan, trials: Sequence[bytes], progress: Progress = no_progress
    ) -> Model:
        """Choose by the trials' results, fit the choice on all rows, and write the report."""
        spec = self._spec
        held_out = self._gather(plan, trials) if plan.folds else None
        place = held_out.choose() if held_out else (0, len(plan.families[0].candidates) // 2)
        family = plan.families[place[0]]
        method, params = METHODS[family.method], family.params()[place[1]]
        context = FitContext(spec.seed, within(progress, 0.05, 0.9))
        calibration = held_out.calibration(place) if held_out else None
        member = fit_member(method, params, self._encode, context, calibration)
        tasks, fit, matcher, report = self._tasks, member.fit, self._matcher, None
        if held_out and plan.report:
            report = make_report(tasks, self._folds, held_out, place)
            if method.shares:
                names = cache(lambda k: member.encoder.spaces[k].names(matcher.spaces[k]))
                add_insight(report, fit, lambda t: names(matcher.space(t)), tasks.names)
        info = ModelInfo(
            **spec.model_dump(
                include={"problem", "preprocess", "positive_class", "threshold", "seed"}
            ),
            method=method.name,
            params=params.model_dump(),
            feature_space=self._dataset.feature_space,
            tasks=list(tasks.names),
            classes=list(self._classes) or None,
            calibrated=held_out is not None if self._classes else None,
            shared_dim=fit.space.dim if fit.space else None,
            index_base=matcher.index_base,
            fit=fit.diagnostics,
            warnings=[*self._warnings(plan, family.recipe, method.shares), *fit.warnings],
        )
        progress(1.0)
        return Model(info, matcher, Blend((member,), task_labels=tasks.label_counts()), report)

    @cached_property
    def _tasks(self) -> Tasks:
        """The tasks as the requested method takes them."""
        return self._encode(
            Encoding(self._spec.method != AUTO and METHODS[self._spec.method].nonnegative)
        )[1]

    @cached_property
    def _folds(self) -> Folds:
        data = self._dataset
        return make_folds(self._tasks, Structure(data.time, data.group, data.fold), self._spec.seed)

    @cached_property
    def _matched(self) -> list[Matched]:
        numbers = np.arange(len(self._dataset.task_names))
        return self._matcher.match_dataset(self._dataset, numbers, [])

    def _encode(self, encoding: Encoding) -> tuple[Encoder, Tasks]:
        if encoding not in self._encodings:
            data, n_classes = self._dataset, len(self._classes)
            encoder = Encoder.fit(data, self._matcher, self._spec.preprocess, encoding)
            tasks = encoded_tasks(data, self._matched, encoder, self._y, n_classes, [])
            self._encodings[encoding] = encoder, tasks
        return self._encodings[encoding]

    def _families(self, name: str, params: dict[str, Any], rank: int | None = 0) -> list[Family]:
        method, tasks = METHODS[name], self._encode(Encoding(METHODS[name].nonnegative))[1]
        families = search.families_of(method, expand(method, params), tasks, rank)
        needed = max(method.memory(tasks, p) for family in families for p in family.params())
        if self._memory_limit is not None and needed > self._memory_limit:
            raise LimitError(
                f"`{name}` needs at least {needed / 2**20:,.0f} MiB for these tasks, and a job may "
                f"use {self._memory_limit / 2**20:,.0f} MiB. Use fewer tasks or features, or "
                "raise the workers' memory limit.",
                code="memory_limit",
            )
        return families

    def _affordable(self, name: str, params: dict[str, Any], rank: int | None) -> list[Family]:
        """The families of a method that the user did not ask for, if it can run at all."""
        negative = self._spec.preprocess == "none" and self._summary.negative_column is not None
        if negative and METHODS[name].nonnegative:
            return []
        try:
            return self._families(name, params, rank)
        except LimitError:
            if name == "pooled" or (name == "independent" and not self._tasks.shared):
                raise
            return []

    def _auto_families(self) -> Iterator[Family]:
        for entry in sorted(auto.entries(self._tasks), key=lambda entry: entry.rank):
            yield from self._affordable(entry.method, entry.params, entry.rank)

    def _baselines(self, families: list[Family]) -> list[Family]:
        """Mark the baselines that are being searched anyway, and return the others."""
        extra, wanted = [], list[tuple[str, dict[str, Any]]]([("independent", {})])
        if self._tasks.shared:
            wanted.append(("pooled", {}))
        if any(family.self_trains and METHODS[family.method].shares for family in families):
            # It tells what the unlabelled rows gave from what sharing gave.
            wanted.append(("independent", {"self_training": True}))
        for name, params in wanted:
            for baseline in self._affordable(name, params, None):
                same = [
                    f for f in families if (f.method, f.candidates) == (name, baseline.candidates)
                ]
                (same or [baseline])[0].baseline = True
                extra += [] if same else [baseline]
        return extra

    def _gather(self, plan: Plan, trials: Sequence[bytes]) -> HeldOut:
        assert self._spec.metric is not None
        results = [list(read_archive(io.BytesIO(t), _TRIAL, 1)[1].values()) for t in trials]
        decision = Decision.of(self._classes, self._spec.positive_class, self._spec.threshold)
        return search.gather(self._tasks, self._folds, plan, results, self._spec.metric, decision)

    def _warnings(self, plan: Plan, recipe: Recipe, shares: bool) -> Iterator[str]:
        tasks = self._tasks
        labels = tasks.label_counts()
        thin = {"no labels": labels == 0, "only one labelled row": labels == 1}
        if tasks.n_classes:
            thin["labels of only one class"] = (labels > 1) & (
                (tasks.class_counts() > 0).sum(1) == 1
            )
        fate = "can say little"
        if shares and tasks.shared:
            fate = "rest on what the other tasks have in common"
        for lack, has in thin.items():
            if has.any():
                names = [tasks.names[t] for t in np.flatnonzero(has)]
                yield f"With {lack} in {listed(names, 'task')}, predictions there {fate}."
        if recipe.self_training and tasks.is_labelled.all():
            yield "`self_training` had no effect, as every row is labelled."
        if not plan.folds and (len(plan.families) > 1 or len(plan.families[0].candidates) > 1):
            yield "Too few labelled rows could be held out to search, so default values were used."
        if not plan.folds and tasks.n_classes:
            yield "Too few labelled rows could be held out to calibrate the probabilities."
