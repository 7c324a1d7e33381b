"""A cross-validated search, in steps that any process can take: trials, and what follows them.

Where candidates compete, or a path can be cut short, two of the folds are run first as a race.
"""

import io
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from jointfit.api_types import Metric
from jointfit.archive import read_archive, write_archive
from jointfit.data.tasks import Tasks
from jointfit.errors import LimitError
from jointfit.features.nystroem import Nystroem
from jointfit.methods import METHODS
from jointfit.methods.base import FitContext, Method, P
from jointfit.selection import racing
from jointfit.selection.candidates import families_of
from jointfit.selection.folds import Folds, SplitSpec, make_folds
from jointfit.selection.out_of_fold import OutOfFoldPredictions
from jointfit.selection.plan import CandidateId, CandidatePath, Plan, Trial
from jointfit.targets.metrics import Decision, Scorer, metrics_for
from jointfit.training.dated import Dated
from jointfit.training.recipe import Encode, Recipe, mapped
from jointfit.types import Array, Bools, Floats, Progress, no_progress, within

#: Fewer held-out rows than this cannot rank candidates or calibrate one.
MIN_HELD_OUT = 4

_TRIAL = "jointfit trial"
#: Candidates, and stored values × candidates, below which a whole search takes about a second.
_SMALL_FITS, _SMALL_VALUES = 30, 100_000
#: Stored values from which one family's fits on one fold outweigh the cost of a step.
_LARGE_VALUES = 1_000_000


@dataclass(frozen=True)
class Search:
    """`tasks` are the training rows in any encoding. `compete`: families may lose the race."""

    encode: Encode
    tasks: Tasks
    folds: Folds
    seed: int
    metric: Metric
    decision: Decision = field(default_factory=Decision)
    floor: float | None = None
    compete: bool = False
    dated: Dated | None = None

    def plan(self, families: list[CandidatePath], report: bool = False) -> Plan:
        fits = sum(len(family.candidates) for family in families)
        is_race = self.compete or any(family.grows for family in families)
        everything = {n: list(range(len(f.candidates))) for n, f in enumerate(families)}
        return Plan(
            version=2,
            families=families,
            trials=self._trials(families, everything, self._first if is_race else None),
            report=report,
            small=fits <= _SMALL_FITS and fits * self.tasks.n_values < _SMALL_VALUES,
            racing=is_race,
        )

    def run_trial(self, plan: Plan, index: int, progress: Progress = no_progress) -> bytes:
        """Each candidate's scores on the trial's folds, as an archive."""
        trial, arrays = plan.trials[index], {}
        recipe = plan.families[next(iter(trial.candidates))].recipe
        tasks = self.encode(replace(recipe.encoding, time=None))[1]
        feature_map = None if self.dated else recipe.feature_map(tasks, self.seed)
        splits = [self._split(tasks, fold, recipe, feature_map) for fold in trial.folds]
        for done, (number, chosen) in enumerate(trial.candidates.items()):
            family, own = plan.families[number], within(progress, done, 1, len(trial.candidates))
            by_fold = zip(*self._path(family, chosen, splits, plan.racing, own), strict=True)
            for fold, scores in zip(trial.folds, by_fold, strict=True):
                # Amounts far from zero need their digits; class scores do not.
                kind = np.float32 if tasks.n_classes else np.float64
                arrays[f"{number} {fold}"] = np.array(scores, kind)
        write_archive(file := io.BytesIO(), _TRIAL, 2, {}, arrays)
        return file.getvalue()

    def advance(self, plan: Plan, results: Sequence[bytes]) -> Plan | OutOfFoldPredictions:
        """A longer plan, or else all held-out scores. An empty result is a trial that was lost."""
        if not plan.racing:
            kept = plan.kept and plan.kept[0] + plan.kept[1]
            return self._gather(plan, results, self.folds.numbers).keep(slice(None), kept)
        race = self._gather(plan, results, self._first)
        first, second = (self._survivors(race.keep(half)) for half in self._race_halves)
        going: dict[int, list[int]] = {}
        for number, k in sorted({*first, *second}):
            going.setdefault(number, []).append(k)
        trials = plan.trials + self._trials(plan.families, going, None, self._first)
        return plan.model_copy(update={"trials": trials, "racing": False, "kept": (first, second)})

    @cached_property
    def _first(self) -> list[int]:
        """The folds of the race: one of each half, and by time the earliest, which see no other."""
        return self.folds.numbers[:2] if self.folds.scheme == "time" else self.folds.numbers[-2:]

    @cached_property
    def _race_halves(self) -> tuple[Bools, Bools]:
        first = self.folds.halves()[np.isin(self.folds.part[self.folds.scored], self._first)]
        return first, ~first

    def _trials(
        self,
        families: list[CandidatePath],
        candidates: dict[int, list[int]],
        race: list[int] | None,
        done: Sequence[int] = (),
    ) -> list[Trial]:
        """Trials on the folds of the `race`, or else on all that are not `done`.

        Families stay together to save steps, or for the work that their recipe shares. In a race
        each has trials of its own, so that one that runs out of memory takes no other with it.
        """
        large, groups = self.tasks.n_values >= _LARGE_VALUES, dict[object, dict[int, list[int]]]()
        for number, chosen in candidates.items():
            recipe = families[number].recipe
            if self.dated is None:
                recipe = replace(recipe, encoding=replace(recipe.encoding, time=None))
            alone = (large or race) and recipe.is_plain
            groups.setdefault(number if alone else recipe, {})[number] = chosen
        trials = []
        for group in groups.values():
            in_step = race and (not large or any(families[number].grows for number in group))
            each = [[fold] for fold in race or self.folds.numbers if fold not in done]
            trials += [Trial(folds=own, candidates=group) for own in ([race] if in_step else each)]
        efforts = [len(t.folds) * sum(_effort(families[n]) for n in t.candidates) for t in trials]
        for trial, effort in zip(trials, efforts, strict=True):
            trial.share = self._share(race, done) * effort / sum(efforts)
        return trials

    def _share(self, race: list[int] | None, done: Sequence[int]) -> float:
        """About a round's part of the job. Half of the work survives a race."""
        later = len(self.folds.numbers) - len(race or done)
        racing, rest = len(race or done), later / 2 if race or done else later
        return (racing if race else rest) / (racing + rest + self.folds.more_rows)

    def _split(
        self, tasks: Tasks, fold: int, recipe: Recipe, feature_map: Nystroem | None
    ) -> tuple[Tasks, Tasks]:
        """All that is learned from labels, self-training included, sees the training rows alone."""
        if self.dated is None:
            training = tasks.keep(self.folds.training(fold))
            held_out = tasks.keep(self.folds.held_out(fold))
        else:
            training, held_out = self.dated.split(tasks, recipe.encoding, self.folds, fold)
            feature_map = recipe.feature_map(training, self.seed)
        if not tasks.shared:
            # Such a task has no scored rows in this fold either.
            present = np.unique(training.row_task[training.is_labelled])
            training, held_out = training.subset(present), held_out.subset(present)
        return recipe.prepare(training, feature_map, self.seed), mapped(held_out, feature_map)

    def _path(
        self,
        family: CandidatePath,
        chosen: Sequence[int],
        splits: Sequence[tuple[Tasks, Tasks]],
        is_race: bool,
        progress: Progress,
    ) -> Iterator[list[Floats]]:
        """Each candidate's scores on every split, for as long as either half wants more."""
        method, context = METHODS[family.method], FitContext(self.seed, screening=True)
        params = [family.params(k) for k in chosen]
        paths = [method.path(training, params, context) for training, _ in splits]
        losses: list[Floats] = []
        for k, fits in enumerate(zip(*paths, strict=True)):
            scores = [
                rows.with_base_score(fit.head.score_tasks(rows))
                for fit, (_, rows) in zip(fits, splits, strict=True)
            ]
            yield scores
            progress((k + 1) / len(chosen))
            if is_race and family.grows:
                losses.append(_row_losses(family, self._race, self._in_order(scores, self._first)))
                if all(racing.path_length([own[h] for own in losses]) for h in self._race_halves):
                    return

    def _survivors(self, half: OutOfFoldPredictions) -> list[CandidateId]:
        """A half does not see the candidates past where it would have ended a path itself."""
        seen = list[CandidateId]()
        for number in half.numbers(lambda _: True):
            family, places = half.families[number], [p for p in half.scores if p[0] == number]
            if family.grows:
                losses = [_row_losses(family, half.scorer, half.scores[p]) for p in places]
                places = places[: racing.path_length(losses)]
            seen += places
        return racing.survivors(
            half.keep(slice(None), seen), self.compete, self.folds.scheme == "time"
        )

    @cached_property
    def _race(self) -> Scorer:
        return self._scorer(self._first)

    def _scorer(self, folds: Sequence[int]) -> Scorer:
        tasks, scored = self.tasks, self.folds.scored
        y, row_task, part = tasks.y[scored], tasks.row_task[scored], self.folds.part[scored]
        weights = None if tasks.weights is None else tasks.weights[scored]
        layout = len(tasks), tasks.n_classes, self.decision, self.folds.block, part, weights
        return Scorer(y, row_task, *layout).keep(np.isin(part, folds))

    def _in_order(self, by_fold: Sequence[Array], folds: Sequence[int]) -> Array:
        """The folds' rows as one array, in the order of the data set."""
        part = self.folds.part[self.folds.scored]
        joined = np.empty((sum(map(len, by_fold)), *by_fold[0].shape[1:]), by_fold[0].dtype)
        joined[np.argsort(part[np.isin(part, folds)], kind="stable")] = np.concatenate(by_fold)
        return joined

    def _gather(
        self, plan: Plan, results: Sequence[bytes], folds: Sequence[int]
    ) -> OutOfFoldPredictions:
        """The candidates that have finite scores on all of `folds`."""
        found: dict[CandidateId, dict[int, Array]] = {}
        for trial, result in zip(plan.trials, results, strict=True):
            arrays = read_archive(io.BytesIO(result), _TRIAL, 2)[1] if result else {}
            for key, path in arrays.items():
                number, fold = map(int, key.split())
                for k, scores in zip(trial.candidates[number], path, strict=False):
                    found.setdefault((number, k), {})[fold] = scores
        whole = {
            place: self._in_order([by_fold[fold] for fold in folds], folds)
            for place, by_fold in sorted(found.items())
            if by_fold.keys() >= set(folds)
        }
        if not any(plan.families[number].rank is not None for number, _ in whole):
            raise LimitError(
                "Every candidate ran out of memory. Use fewer tasks or features, or raise the "
                "workers' memory limit.",
                code="memory_limit",
            )
        return OutOfFoldPredictions(
            plan.families, whole, self._scorer(folds), self.metric, self.floor
        )


def run_to_end(
    plan: Plan,
    run_trial: Callable[[Plan, int, Progress], bytes],
    advance: Callable[[Plan, list[bytes], Progress], Any],
    progress: Progress = no_progress,
) -> Any:
    """Take every step in this process, and return what `advance` gives in the end."""
    results: list[bytes] = []
    while isinstance(plan, Plan):
        for k in range(len(results), plan.n_trials):
            own = within(progress, sum(plan.shares[:k]), plan.shares[k])
            results.append(run_trial(plan, k, own))
        done = sum(plan.shares)
        plan = advance(plan, results, within(progress, done, 1 - done))
    return plan


def tune(method: Method[P], encode: Encode, params: P, seed: int) -> P:
    """`params` with what it leaves out chosen by cross-validation, where labels allow that."""
    (family,) = families_of(method, [params], encode)
    tasks, k = encode(family.recipe.encoding)[1], len(family.candidates) // 2
    if k and (folds := make_folds(tasks, SplitSpec(), seed)).scored.sum() >= MIN_HELD_OUT:
        search = Search(encode, tasks, folds, seed, metrics_for(tasks.n_classes)[0])
        held_out = run_to_end(
            search.plan([family]), search.run_trial, lambda *done: search.advance(*done[:2])
        )
        k = held_out.best([0])[1]
    return method.params(**family.candidates[k])


def _row_losses(family: CandidatePath, scorer: Scorer, scores: Array) -> Floats:
    """Each row's weighted loss, before any calibration: squared error, or the family's own."""
    loss = family.loss(0, scorer.n_classes)
    own = loss.default_calibration()
    output = loss.mean(scores)[:, 0] if own is None else own.probabilities(scores.astype(float))
    return scorer.row_losses(output)


def _effort(family: CandidatePath) -> float:
    """About what a fold of it costs, relative to a linear model."""
    return 3 if family.grows or not family.recipe.is_plain else 1
