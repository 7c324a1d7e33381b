"""The demo's data, drawn from known models so that it needs no download."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from jointfit.types import Matrix

SHOPS, WEEKS = 40, 15
COLUMNS = [
    *["price", "discount", "rival_price", "adverts", "footfall", "staff"],
    *["stock", "rain", "temperature", "holidays", "events", "roadworks"],
]
TOPICS = ["billing", "delivery", "returns"]
VOCABULARIES = {"english": 300, "french": 360, "german": 420, "polish": 260}
LABELLED, UNLABELLED = 18, 150


class WordCounts(NamedTuple):
    X: dict[str, Matrix]
    y: dict[str, list[Any]]


def shops(seed: int = 0) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Training and test tables. A shop's weights are a common part plus two shared features."""
    rng = np.random.default_rng(seed)
    common, *features = rng.normal(size=(3, len(COLUMNS)))
    weights = common + rng.normal(size=(SHOPS, 2)) @ features * 0.8

    def weeks(n: int) -> pd.DataFrame:
        shop = np.repeat(np.arange(SHOPS), n)
        X = rng.normal(size=(len(shop), len(COLUMNS)))
        sales = 100 + 3 * (X * weights[shop]).sum(axis=1) + rng.normal(0, 5, len(shop))
        names = [f"shop-{number + 1:02}" for number in shop]
        return pd.DataFrame(X, columns=COLUMNS).assign(task=names, y=sales)

    return weeks(WEEKS), weeks(50)


def tickets(seed: int = 0) -> tuple[WordCounts, WordCounts]:
    """Training and test word counts. The languages share their topics, and no word."""
    rng = np.random.default_rng(seed)
    train, test = WordCounts({}, {}), WordCounts({}, {})
    for language, n_words in VOCABULARIES.items():
        everyday, *topical = rng.dirichlet(np.full(n_words, 0.3), size=1 + len(TOPICS))
        rates = 30 * (0.55 * everyday + 0.45 * np.array(topical))
        for part, labelled, unlabelled in (train, LABELLED, UNLABELLED), (test, 150, 0):
            topic = np.arange(labelled + unlabelled) % len(TOPICS)
            part.X[language] = sparse.csr_array(rng.poisson(rates[topic]))
            part.y[language] = [*(TOPICS[t] for t in topic[:labelled]), *[None] * unlabelled]
    return train, test
