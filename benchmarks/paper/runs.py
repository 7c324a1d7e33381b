"""The paper's problems, and one job on one draw of them."""

from functools import cache
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from benchmarks import data
from jointfit.api_types import TrainSpec
from jointfit.io.options import ReadOptions
from jointfit.model.model import Model
from jointfit.schema.read import read_tasks
from jointfit.training.job import Training

SPAM, SENTIMENT, MIXED = "Spam, private", "Sentiment, private", "Text and images"
#: The problems with one vocabulary for all tasks, and their folders.
UNIFIED = {"Spam, one vocabulary": "spam", "Sentiment, one vocabulary": "sentiment"}
#: The most features that a task of the paper has.
VOCABULARY = 3000

HETEROGENEOUS = ("tsvm", "nmf", "mtda", "mtnmf")
HOMOGENEOUS = ("gmtl", "rmtfl", "dirty", "rmtl")


class Protocol(NamedTuple):
    """A problem, and how many labelled and unlabelled rows each task trains on."""

    problem: str
    labelled: int
    unlabelled: int

    def draw(self, seed: int) -> data.Draw:
        if self.problem in UNIFIED:
            tasks = _most_used_words(UNIFIED[self.problem])
            return data.balanced(tasks, self.labelled, self.unlabelled, seed)
        return data.CASES[self.problem](seed, labelled=self.labelled, unlabelled=self.unlabelled)


def train(draw: data.Draw, method: str, **settings: Any) -> Model:
    dataset = read_tasks(data.as_tasks(draw.train), ReadOptions(feature_space=draw.feature_space))
    return Training(dataset, TrainSpec(method=method, problem=draw.problem, **settings)).run()


@cache
def accuracies(protocol: Protocol, method: str, seed: int) -> dict[str, float]:
    """Each task's test accuracy in percent, with parameters searched on its training rows."""
    draw = protocol.draw(seed)
    # Least squares on ±1 is the form in which these four methods were published.
    params = {"loss": "squared"} if method in HOMOGENEOUS else {}
    model = train(draw, method, params=params, report=False)
    return {name: 100 * np.mean(model.predict(X, name) == y) for name, (X, y) in draw.test.items()}


@cache
def _most_used_words(folder: str) -> data.Collection:
    tasks = data.counts(folder)
    rows_using = np.bincount(sparse.vstack([X for X, _ in tasks.values()], format="csr").indices)
    kept = np.sort(np.argsort(-rows_using, kind="stable")[:VOCABULARY])
    return {name: (X[:, kept], y) for name, (X, y) in tasks.items()}
