"""One model's gain over another on the same rows, with a verdict."""

from collections.abc import Sequence

import numpy as np
from scipy.special import stdtrit

from jointfit.api_types import Comparison, Gain, TaskGain, Verdict
from jointfit.targets.metrics import Estimate, Scorer, with_nulls


def verdicts(gain: Estimate, scorer: Scorer) -> list[Verdict]:
    """For each task and then overall: whether the 95% interval lies to one side of zero."""
    margin = stdtrit(scorer.blocks_by_task - 1, 0.975) * gain.errors + 1e-9
    sides = np.select(
        [gain.values[0] > margin, gain.values[0] < -margin], ["better", "worse"], "unclear"
    )
    return sides.tolist()


def compare(
    gain: Estimate, scorer: Scorer, names: Sequence[str], informative: bool = True
) -> Comparison:
    """Overall, and for the tasks if they are named. `informative`: it beats a blind guess."""
    sides = verdicts(gain, scorer)
    if not informative:
        # Overfitting noise less than a baseline does is no gain worth claiming.
        sides = ["unclear" if side == "better" else side for side in sides]
    values, errors = with_nulls(gain.values[0]), with_nulls(gain.errors)
    tasks = [
        TaskGain(name=name, gain=value, standard_error=error, verdict=side)
        for name, value, error, side in zip(names, values, errors, sides, strict=False)
    ]
    by_key = {
        column: compare(gain.by_key[column], key_scorer, groups, informative).tasks
        for column, (groups, key_scorer) in (scorer.by_key if names else {}).items()
    }
    overall = Gain(gain=values[-1], standard_error=errors[-1], verdict=sides[-1])
    return Comparison(**dict(overall), tasks=tasks, by_key=by_key)
