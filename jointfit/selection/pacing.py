"""What a search's trials will cost: the longest start first, and progress follows the clock.

Nothing here changes a model. Before any trial has run, costs are guessed from the methods; after
that they are the seconds that each family took.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from jointfit.methods import METHODS
from jointfit.selection.folds import Folds
from jointfit.selection.plan import Plan, Trial

#: The part of a family's cost that is left after a race: if it is still to run, and if trees won.
_AFTER_RACE, _SHORTER_PATH = 0.6, 0.75
#: A search grows trees in strides, and a member grows them one by one.
_UNSCREENED = 2
#: The last step's part of a job. It makes the report and the intervals.
_LAST_SHARE = 0.08


@dataclass(frozen=True)
class Pace:
    """`seconds` has, for each of the plan's trials, what each of its families took."""

    plan: Plan
    seconds: Sequence[Mapping[int, float]]
    folds: Folds
    compete: bool

    def with_trials(self, new: Sequence[Trial]) -> Plan:
        """The plan with these trials too, and each trial's share of the whole job.

        Progress never falls, so the trials that have run keep at least the share that they had.
        """
        costs = [sum(self._cost(n, trial) for n in trial.candidates) for trial in new]
        spent, left = (
            sum(sum(took.values()) for took in self.seconds),
            sum(costs) + self._later(new),
        )
        shares = self.plan.shares
        done = max(sum(shares), (1 - _LAST_SHARE) * spent / (spent + left))
        if shares:
            shares[-1] += done - sum(shares)
        ranked = sorted(zip(costs, new, strict=True), key=lambda pair: -pair[0])
        shares += [(1 - _LAST_SHARE - done) * cost / left for cost, _ in ranked]
        trials = zip([*self.plan.trials, *(trial for _, trial in ranked)], shares, strict=True)
        shared = [trial.model_copy(update={"share": share}) for trial, share in trials]
        return self.plan.model_copy(update={"trials": shared})

    def _cost(self, number: int, trial: Trial) -> float:
        family = self.plan.families[number]
        cost = max(METHODS[family.method].cost, 3 * family.recipe.is_costly)
        n_timed = len(family.candidates)
        for earlier, took in zip(self.plan.trials, self.seconds, strict=True):
            if number in took:
                cost, n_timed = took[number] / len(earlier.folds), len(earlier.candidates[number])
        if (fewer := len(trial.candidates[number]) / n_timed) < 1:
            cost *= _SHORTER_PATH if family.grows else fewer**0.5
        if trial.folds:
            return cost * len(trial.folds)
        trained = self.folds.training(self.folds.numbers[-1]).mean()
        return cost / trained * (_UNSCREENED if family.grows else 1)

    def _later(self, new: Sequence[Trial]) -> float:
        """The cost of the trials and refits that will follow the `new` ones."""
        if not new[0].folds:
            return 0.0
        families, going = self.plan.families, {n for trial in new for n in trial.candidates}
        ranked = [n for n in going if families[n].rank is not None]
        refits = [self._cost(n, Trial(folds=[], candidates={n: [0]})) for n in ranked]
        cost = sum(refits) if self.compete else max(refits, default=0)
        if not self.plan.racing:
            return cost
        for n in going:
            run = {fold for trial in new if n in trial.candidates for fold in trial.folds}
            whole = {n: list(range(len(families[n].candidates)))}
            if folds := [fold for fold in self.folds.numbers if fold not in run]:
                cost += self._cost(n, Trial(folds=folds, candidates=whole))
        return _AFTER_RACE * cost
