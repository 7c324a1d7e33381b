"""Which candidates are worth the remaining folds, judged on the first ones.

Each half of the held-out rows judges alone, and a candidate goes on if either keeps it. The report
lets a half choose only among those that it kept itself, so the rows that score a choice had no say.
"""

from collections.abc import Sequence

import numpy as np

from jointfit.selection.out_of_fold import OutOfFoldPredictions
from jointfit.selection.plan import CandidateId
from jointfit.selection.stacking import learned_weights
from jointfit.targets.metrics import Estimate
from jointfit.types import Floats

#: A path ends so many candidates after its best: if they are clearly worse, and otherwise.
_PATIENCE, _MOST_PATIENCE = 2, 3
#: A gain below this share of the loss does not prolong a path.
_NEGLIGIBLE = 5e-4
#: Standard errors by which a candidate may trail its family's best, and a family the best of all.
_CANDIDATE_ERRORS, _FAMILY_ERRORS = 1.5, 1.0
#: The most families that go on for being close to the best, beside those that a blend would use.
_MOST_CLOSE = 3
#: Fewer rows than this show nothing clearly.
_FEWEST_ROWS = 40


def path_length(losses: Sequence[Floats]) -> int | None:
    """How many candidates of a growing path are worth a look, or None if more may be.

    `losses` holds each candidate's weighted loss in every held-out row.
    """
    best = 0
    for k, rows in enumerate(losses):
        worse = rows - losses[best]
        if not len(rows) or worse.sum() < -_NEGLIGIBLE * losses[best].sum():
            best = k
        clearly = worse.sum() > np.sqrt(len(rows)) * (worse.std() if len(rows) else 0)
        if k - best >= (_PATIENCE if clearly else _MOST_PATIENCE):
            return k + 1
    return None


def survivors(
    half: OutOfFoldPredictions, compete: bool, by_time: bool = False
) -> list[CandidateId]:
    """The candidates that are not clearly behind. Families are dropped only if they `compete`.

    `by_time`: early periods say little of later ones, so only the lesser trees are dropped.
    """
    if len(half.scorer.y) < _FEWEST_ROWS:
        return list(half.scores)
    numbers = half.numbers(lambda _: True)
    bests = {number: half.best([number]) for number in numbers}

    def lag(place: CandidateId, leader: CandidateId) -> Estimate:
        return half.score_alone(leader) - half.score_alone(place)

    def is_close(place: CandidateId, leader: CandidateId, errors: float) -> bool:
        gap = lag(place, leader)
        return not gap.overall > errors * gap.errors[-1]

    def close_to_best(rivals: Sequence[int], most: int) -> list[int]:
        leader = half.best(rivals)
        close = [n for n in rivals if is_close(bests[n], leader, _FAMILY_ERRORS)]
        return sorted(close, key=lambda n: (bests[n] != leader, lag(bests[n], leader).overall))[
            :most
        ]

    ranked = half.numbers(lambda family: family.rank is not None)
    going = set(ranked)
    if compete and ranked:
        weights = learned_weights(half, [bests[number] for number in ranked])
        going = {number for number, weight in zip(ranked, weights, strict=True) if weight}
        going |= {*close_to_best(ranked, _MOST_CLOSE), half.preferred(ranked)[0]}
        if by_time:
            trees = [number for number in ranked if half.families[number].grows]
            going |= {*ranked} - {*trees} | {*(close_to_best(trees, 1) if trees else ())}
    for role in {role for number in numbers for role in half.families[number].roles}:
        going |= set(close_to_best([n for n in numbers if role in half.families[n].roles], 1))

    def is_trimmed(number: int) -> bool:
        """The curve of a method that the user named is shown whole."""
        return compete or half.families[number].rank is None or half.families[number].grows

    return [
        place
        for place in half.scores
        if place[0] in going
        and (not is_trimmed(place[0]) or is_close(place, bests[place[0]], _CANDIDATE_ERRORS))
    ]
