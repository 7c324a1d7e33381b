"""Tasks for the losses with a log link, and the same model in statsmodels."""

from dataclasses import replace

import numpy as np
import statsmodels.api as sm

from tests.support.convex import random_tasks

FAMILIES = {
    "poisson": sm.families.Poisson(),
    "tweedie": sm.families.Tweedie(var_power=1.5),
    "gamma": sm.families.Gamma(sm.families.links.Log()),
}


def amounts(loss, sizes, spread=0.0):
    """With row weights and an exposure. `spread` is the deviation of the tasks' intercepts."""
    tasks, rng = random_tasks(sizes=sizes, d=3, weighted=True), np.random.default_rng(1)
    base_score = rng.uniform(-1, 1, len(tasks.y))
    level = 0.5 + spread * rng.normal(size=len(tasks))[tasks.row_task]
    mean = np.exp(level + tasks.X @ [0.2, -0.3, 0.1] + base_score)
    y = {
        "poisson": rng.poisson(mean) * 1.0,
        "tweedie": rng.gamma(rng.poisson(mean**0.5), mean**0.5),
        "gamma": rng.gamma(4, mean / 4),
    }[loss]
    return replace(tasks, y=y, base_score=base_score)


def glm(tasks, loss, design=None):
    design = sm.add_constant(tasks.X) if design is None else design
    family = {"squared": sm.families.Gaussian(), "logistic": sm.families.Binomial(), **FAMILIES}
    return sm.GLM(tasks.y, design, family[loss], tasks.base_score, var_weights=tasks.weights)
