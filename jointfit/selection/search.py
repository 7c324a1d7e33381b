"""A cross-validated search, in steps that any process can take: trials, and what follows them.

Where candidates compete, or a path can be cut short, two of the folds are run first as a race.
"""

import io
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from jointfit.api_types import Metric
from jointfit.archive import read_archive, write_archive
from jointfit.data.task_sizes import TaskMoments
from jointfit.errors import InputError
from jointfit.methods import METHODS
from jointfit.methods.base import FitContext, Method, P, clear_errors, overflow
from jointfit.selection import racing
from jointfit.selection.candidates import families_of
from jointfit.selection.folds import Folds, SplitSpec, make_folds
from jointfit.selection.out_of_fold import OutOfFoldPredictions
from jointfit.selection.pacing import Pace
from jointfit.selection.plan import CandidateId, CandidatePath, Failure, Plan, Trial
from jointfit.selection.training_data import Split, TrainingData
from jointfit.targets.kinds import make_target
from jointfit.targets.metrics import Scorer
from jointfit.targets.target import MemberScores, Target
from jointfit.types import Array, Bools, Floats, Progress, no_progress, within

#: Fewer held-out rows than this cannot rank candidates or calibrate one.
MIN_HELD_OUT = 4

_TRIAL = "jointfit trial"
_OUT_OF_MEMORY = (
    "The fits ran out of memory. Use fewer tasks or features, or raise the workers' memory limit."
)
#: Candidates, and stored values × candidates, below which a whole search takes about a second.
_SMALL_FITS, _SMALL_VALUES = 30, 100_000
#: Stored values from which one family's fits on one fold outweigh the cost of a step.
_LARGE_VALUES = 1_000_000


@dataclass(frozen=True)
class Search:
    """If families `compete`, those that are clearly behind after the race are dropped."""

    data: TrainingData
    folds: Folds
    seed: int
    metric: Metric
    target: Target
    compete: bool = False

    def plan(self, families: list[CandidatePath], report: bool = False) -> Plan:
        fits = sum(len(family.candidates) for family in families)
        is_race = self.compete or any(family.grows for family in families)
        everything = {n: list(range(len(f.candidates))) for n, f in enumerate(families)}
        plan = Plan(
            version=3,
            families=families,
            report=report,
            small=fits <= _SMALL_FITS and fits * self.data.tasks.n_values < _SMALL_VALUES,
            racing=is_race,
        )
        trials = self._trials(families, everything, self._first if is_race else None)
        return self.followed_by(plan, [], trials)

    def followed_by(self, plan: Plan, results: Sequence[bytes], trials: Sequence[Trial]) -> Plan:
        """The plan, whose trials gave these `results`, with more trials."""
        took: list[Any] = [_manifest(result)["seconds"] if result else {} for result in results]
        seconds = [
            {int(number): value for number, value in by_family.items()} for by_family in took
        ]
        return Pace(plan, seconds, self.folds, self.compete).with_trials(trials) if trials else plan

    def run_trial(self, plan: Plan, index: int, progress: Progress = no_progress) -> bytes:
        """Each candidate's scores on the trial's folds, as an archive.

        A fit that fails ends only its own family's path, and the archive says why.
        """
        trial, arrays, failures, seconds = plan.trials[index], {}, {}, {}
        # Numeric labels far from zero need their digits; class scores do not.
        dtype = np.float32 if self.data.tasks.n_classes else np.float64
        splits: list[Split] = []
        for done, (number, chosen) in enumerate(trial.candidates.items()):
            family, path, started = plan.families[number], [], time.perf_counter()
            part = within(progress, done, 1, len(trial.candidates))
            try:
                with clear_errors(family.method):
                    splits = splits or [
                        self.data.split(family.recipe, self.folds, fold) for fold in trial.folds
                    ]
                    for scores in self._path(family, chosen, splits, plan.racing):
                        path.append(scores)
                        part(len(path) / len(chosen))
            except InputError as error:
                failures[number] = Failure.of(family.method, error).model_dump()
            for k, fold in enumerate(trial.folds):
                arrays[f"{number} {fold}"] = np.array([scores[k] for scores in path], dtype)
            seconds[number] = time.perf_counter() - started
        manifest = {"failures": failures, "seconds": seconds}
        write_archive(file := io.BytesIO(), _TRIAL, 3, manifest, arrays)
        return file.getvalue()

    def held_out(self, plan: Plan, results: Sequence[bytes]) -> OutOfFoldPredictions:
        """All held-out scores, once the race is over. An empty result is a trial that was lost."""
        kept = plan.kept and plan.kept[0] + plan.kept[1]
        return self._gather(plan, results, self.folds.numbers).keep(slice(None), kept)

    def advance(self, plan: Plan, results: Sequence[bytes]) -> Plan | OutOfFoldPredictions:
        """A longer plan, or else all held-out scores."""
        return self.after_race(plan, results) if plan.racing else self.held_out(plan, results)

    def after_race(self, plan: Plan, results: Sequence[bytes]) -> Plan:
        """With trials on the other folds, for the candidates that are not clearly behind."""
        race = self._gather(plan, results, self._first)
        first, second = (self._survivors(race.keep(half)) for half in self._race_halves)
        going: dict[int, list[int]] = {}
        for number, k in sorted({*first, *second}):
            going.setdefault(number, []).append(k)
        plan = plan.model_copy(update={"racing": False, "kept": (first, second)})
        return self.followed_by(
            plan, results, self._trials(plan.families, going, None, self._first)
        )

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
        large = self.data.tasks.n_values >= _LARGE_VALUES
        groups: dict[object, dict[int, list[int]]] = {}
        for number, chosen in candidates.items():
            recipe = self.data.applicable(families[number].recipe)
            alone = (large or race) and not recipe.is_costly
            groups.setdefault(number if alone else recipe, {})[number] = chosen
        trials = []
        for group in groups.values():
            in_step = race and (not large or any(families[number].grows for number in group))
            each = [[fold] for fold in race or self.folds.numbers if fold not in done]
            trials += [
                Trial(folds=folds, candidates=group) for folds in ([race] if in_step else each)
            ]
        return trials

    def _path(
        self, family: CandidatePath, chosen: Sequence[int], splits: Sequence[Split], is_race: bool
    ) -> Iterator[list[Floats]]:
        """Each candidate's scores on every split, for as long as either half wants more."""
        method, context = METHODS[family.method], FitContext(self.seed, screening=True)
        params = [family.params(k) for k in chosen]
        paths = [method.path(split.training, params, context) for split in splits]
        losses: list[Floats] = []
        for fits in zip(*paths, strict=True):
            scores = [split.scores(fit.head) for fit, split in zip(fits, splits, strict=True)]
            if any(np.isnan(values).any() for values in scores):
                raise overflow()
            yield scores
            if is_race and family.grows:
                in_order = self._in_order(scores, self._first)
                losses.append(self._row_losses(family, self._race, in_order))
                if all(racing.path_length([rows[h] for rows in losses]) for h in self._race_halves):
                    return

    def _survivors(self, half: OutOfFoldPredictions) -> list[CandidateId]:
        """A half does not see the candidates past where it would have ended a path itself."""
        seen = list[CandidateId]()
        for number in half.numbers(lambda _: True):
            family, places = half.families[number], [p for p in half.scores if p[0] == number]
            if family.grows:
                losses = [self._row_losses(family, half.scorer, half.scores[p]) for p in places]
                places = places[: racing.path_length(losses)]
            seen += places
        return racing.survivors(
            half.keep(slice(None), seen), self.compete, self.folds.scheme == "time"
        )

    def _row_losses(self, family: CandidatePath, scorer: Scorer, scores: Array) -> Floats:
        """Each row's weighted loss, before any calibration on held-out rows."""
        loss = family.loss(0, len(self.target.classes))
        member = MemberScores(scores.astype(float), 1.0, loss, loss.default_calibration())
        return scorer.row_losses(self.target.combine([member], None), self.metric)

    @cached_property
    def _race(self) -> Scorer:
        return self._scorer(self._first)

    def _scorer(self, folds: Sequence[int]) -> Scorer:
        tasks, scored = self.data.tasks, self.folds.scored
        y, row_task, part = tasks.y[scored], tasks.row_task[scored], self.folds.part[scored]
        weights = None if tasks.weights is None else tasks.weights[scored]
        scorer = Scorer(self.target, y, row_task, len(tasks), self.folds.block, part, weights)
        if self.folds.scheme == "time" and list(folds) != self.folds.numbers:
            tasks = tasks.keep(self.folds.training(folds[-1]))  # The race sees no later label.
        if not tasks.n_classes:
            scorer = replace(scorer, levels=TaskMoments.of(replace(tasks, base_score=None)).levels)
        return scorer.keep(np.isin(part, folds))

    def _in_order(self, by_fold: Sequence[Array], folds: Sequence[int]) -> Array:
        """The folds' rows as one array, in the order of the data set."""
        part = self.folds.part[self.folds.scored]
        joined = np.empty((sum(map(len, by_fold)), *by_fold[0].shape[1:]), by_fold[0].dtype)
        joined[np.argsort(part[np.isin(part, folds)], kind="stable")] = np.concatenate(by_fold)
        return joined

    def _gather(
        self, plan: Plan, results: Sequence[bytes], folds: Sequence[int]
    ) -> OutOfFoldPredictions:
        """The candidates that have scores on all of `folds`."""
        found: dict[CandidateId, dict[int, Array]] = {}
        for trial, result in zip(plan.trials, results, strict=True):
            arrays = (
                read_archive(io.BytesIO(result), _TRIAL, 3)[1] if result and trial.folds else {}
            )
            for key, path in arrays.items():
                number, fold = map(int, key.split())
                for k, scores in zip(trial.candidates[number], path, strict=False):
                    found.setdefault((number, k), {})[fold] = scores
        whole = {
            place: self._in_order([by_fold[fold] for fold in folds], folds)
            for place, by_fold in sorted(found.items())
            if by_fold.keys() >= set(folds)
        }
        require_survivors(plan, {number for number, _ in whole}, lambda: failures_in(plan, results))
        return OutOfFoldPredictions(plan.families, whole, self._scorer(folds), self.metric)


def failures_in(plan: Plan, results: Sequence[bytes]) -> list[Failure]:
    """Why candidates were lost. The worker leaves the result empty if a trial ran out of memory."""
    failures = list(plan.failures)
    for trial, result in zip(plan.trials, results, strict=True):
        if result and trial.folds:
            failures += [Failure(**failure) for failure in _manifest(result)["failures"].values()]
        for number in trial.candidates if trial.folds and not result else ():
            method = plan.families[number].method
            failures.append(Failure(method=method, message=_OUT_OF_MEMORY, code="memory_limit"))
    return failures


def _manifest(result: bytes) -> dict[str, Any]:
    return read_archive(io.BytesIO(result), _TRIAL, 3)[0]


def require_survivors(
    plan: Plan, left: Collection[int], failures: Callable[[], Sequence[Failure]]
) -> None:
    """Raise a failure unless the families `left` hold a candidate for each member of the model."""
    ranked = {n: family for n, family in enumerate(plan.families) if family.rank is not None}
    filled = {family.member for number, family in ranked.items() if number in left}
    if lost := {family.method for family in ranked.values() if family.member not in filled}:
        failure = next(failure for failure in failures() if failure.method in lost)
        raise InputError(failure.message, code=failure.code)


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
            step_progress = within(progress, sum(plan.shares[:k]), plan.shares[k])
            results.append(run_trial(plan, k, step_progress))
        done = sum(plan.shares)
        plan = advance(plan, results, within(progress, done, 1 - done))
    return plan


def tune(method: Method[P], data: TrainingData, params: P) -> P:
    """`params` with what it leaves out chosen by cross-validation, where labels allow that."""
    (family,) = families_of(method, [params], data)
    tasks, seed, k = data.tasks, data.context.seed, len(family.candidates) // 2
    if k and (folds := make_folds(tasks, SplitSpec(), seed)).scored.sum() >= MIN_HELD_OUT:
        target = make_target(range(tasks.n_classes))
        search = Search(data, folds, seed, target.metrics[0], target)
        held_out = run_to_end(
            search.plan([family]), search.run_trial, lambda *done: search.advance(*done[:2])
        )
        k = held_out.best([0])[1]
    return method.params(**family.candidates[k])
