"""Sales of products in stores, where each store and each product has its own level and slope."""

import numpy as np
import pandas as pd

from jointfit.api_types import TrainSpec
from jointfit.io.options import ReadOptions
from jointfit.schema.read import read_frame
from jointfit.training.job import Training

KEYS = ["store", "product"]


def sales(n_stores=8, n_products=6, rows=6, seed=0, pair=0.3, curved=False):
    """The noise in `y` has deviation 1. `pair` is that of what only the pair itself explains."""
    rng = np.random.default_rng(seed)
    store, product = np.indices((n_stores, n_products)).reshape(2, -1).repeat(rows, axis=1)
    price, shelf, weather = rng.normal(size=(3, len(store)))
    of_store, of_product = rng.normal(size=(2, n_stores)), rng.normal(size=(2, n_products))
    y = 3 * of_store[0, store] + 3 * of_product[0, product] + weather
    y += (of_product[1, product] - 2) * price + (of_store[1, store] + 1) * shelf
    y += pair * rng.normal(size=(n_stores, n_products))[store, product]
    y += 2 * curved * np.abs(weather) + rng.normal(size=len(y))
    keys = {"store": [f"s{k}" for k in store], "product": [f"p{k}" for k in product]}
    return pd.DataFrame(keys | {"price": price, "shelf": shelf, "weather": weather, "y": y})


def without_pairs(frame, share=0.2, seed=0):
    """The rows of most pairs, and those of the others."""
    pair = frame.groupby(KEYS).ngroup()
    left_out = np.random.default_rng(seed).permutation(pair.max() + 1)[pair] < share * pair.max()
    return frame[~left_out], frame[left_out]


def keyed(frame, **options):
    return read_frame(frame, ReadOptions(**{"task_column": KEYS} | options))


def fitted(frame, method="bayes", params=None, report=False, **options):
    spec = TrainSpec(method=method, params=params or {}, report=report)
    return Training(keyed(frame, **options), spec).run()
