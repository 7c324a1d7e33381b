"""The scikit-learn models that accuracy is measured against, and how a draw is scored.

The linear peers' penalties are picked on the test rows, which flatters them.
"""

import warnings
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_extraction.text import TfidfTransformer, TfidfVectorizer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import roc_auc_score
from sklearn.preprocessing import StandardScaler

from benchmarks.data import Collection, Draw
from jointfit.types import Floats, Matrix

#: For each task its predictions or, where the measure is AUC, its scores.
Outputs = dict[str, Floats]
#: For each task its labelled training rows, their labels and its test rows.
Prepared = dict[str, tuple[Matrix, Floats, Matrix]]

_PENALTIES = np.logspace(3, -3, 7)


def score(measure: str, test: Collection, outputs: Outputs) -> float:
    pairs = [(y, np.asarray(outputs[name], float)) for name, (_, y) in test.items()]
    if measure == "explained variance, %":
        error = sum(((y - out) ** 2).sum() for y, out in pairs)
        return 100 * (1 - error / sum(((y - y.mean()) ** 2).sum() for y, _ in pairs))
    per_task: Callable[[Floats, Floats], float] = {
        "RMSE": lambda y, out: np.sqrt(np.mean((y - out) ** 2)),
        "AUC, %": lambda y, out: 100 * roc_auc_score(y, out),
        "accuracy, %": lambda y, out: 100 * np.mean(y == out),
    }[measure]
    return float(np.mean([per_task(y, out) for y, out in pairs]))


def peer_scores(draw: Draw, measure: str) -> dict[str, float]:
    """`separate` always; `pooled` where features are shared; `boosted` on tables."""
    best = min if measure == "RMSE" else max
    prepared = prepare(draw)

    def tuned(outputs: Callable[[float], Outputs]) -> float:
        return best(score(measure, draw.test, outputs(penalty)) for penalty in _PENALTIES)

    scores = {"separate": tuned(lambda p: separate(prepared, draw.problem, measure, p))}
    if draw.feature_space == "shared":
        scores["pooled"] = tuned(lambda p: _pooled(prepared, draw.problem, measure, p))
        if not any(sparse.issparse(X) for X, _, _ in prepared.values()):
            scores["boosted"] = score(measure, draw.test, _boosted(prepared, draw.problem, measure))
    return scores


def prepare(draw: Draw) -> Prepared:
    """tf-idf for counts and standardising for tables, over all tasks where features are shared."""
    groups = [list(draw.train)] if draw.feature_space == "shared" else [[n] for n in draw.train]
    prepared = {}
    for names in groups:
        encode = _encoder([draw.train[name][0] for name in names])
        for name in names:
            X, y = draw.train[name]
            prepared[name] = encode(X)[~np.isnan(y)], y[~np.isnan(y)], encode(draw.test[name][0])
    return prepared


def separate(prepared: Prepared, problem: str, measure: str, penalty: float) -> Outputs:
    return {
        name: _linear(X, y, problem, measure, penalty)(test)
        for name, (X, y, test) in prepared.items()
    }


def _pooled(prepared: Prepared, problem: str, measure: str, penalty: float) -> Outputs:
    X = _stack([X for X, _, _ in prepared.values()])
    y = np.concatenate([y for _, y, _ in prepared.values()])
    predict = _linear(X, y, problem, measure, penalty)
    return {name: predict(test) for name, (_, _, test) in prepared.items()}


def _boosted(prepared: Prepared, problem: str, measure: str) -> Outputs:
    def with_task(part: int) -> Iterator[Floats]:
        for t, own in enumerate(prepared.values()):
            yield np.column_stack([np.full(len(own[part]), t), own[part]])

    regression = problem == "regression"
    kind = HistGradientBoostingRegressor if regression else HistGradientBoostingClassifier
    model = kind(categorical_features=[0], early_stopping=True, random_state=0)
    model.fit(np.vstack(list(with_task(0))), np.concatenate([y for _, y, _ in prepared.values()]))
    tests = list(with_task(2))
    outputs = _output(model, measure)(np.vstack(tests))
    return dict(zip(prepared, np.split(outputs, np.cumsum([len(X) for X in tests])), strict=False))


def _encoder(blocks: list[Any]) -> Callable[[Any], Matrix]:
    if isinstance(blocks[0], pd.DataFrame) and "text" in blocks[0]:
        words = TfidfVectorizer(ngram_range=(1, 2), min_df=2, sublinear_tf=True)
        words.fit(pd.concat(blocks)["text"])
        return lambda X: sparse.csr_array(words.transform(X["text"]))
    if isinstance(blocks[0], pd.DataFrame):
        columns = pd.get_dummies(pd.concat(blocks)).columns

        def dummies(X: Any) -> Floats:
            return pd.get_dummies(X).reindex(columns=columns, fill_value=0).to_numpy(float)

        standardise = _encoder([dummies(X) for X in blocks])
        return lambda X: standardise(dummies(X))
    X = _stack(blocks)
    if not sparse.issparse(X):
        return StandardScaler().fit(X).transform
    used = np.unique(X.indices)
    tfidf = TfidfTransformer(sublinear_tf=True).fit(X[:, used])
    return lambda rows: sparse.csr_array(tfidf.transform(rows[:, used]))


def _stack(blocks: list[Matrix]) -> Matrix:
    return sparse.vstack(blocks, format="csr") if sparse.issparse(blocks[0]) else np.vstack(blocks)


def _linear(
    X: Matrix, y: Floats, problem: str, measure: str, penalty: float
) -> Callable[[Matrix], Floats]:
    if problem == "regression":
        return Ridge(penalty).fit(X, y).predict
    if len(set(y)) == 1:
        return lambda rows: np.full(rows.shape[0], y[0])
    used = np.unique(X.indices) if sparse.issparse(X) else slice(None)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        model = LogisticRegression(C=1 / penalty, max_iter=300).fit(X[:, used], y)
    return lambda rows: _output(model, measure)(rows[:, used])


def _output(model: Any, measure: str) -> Callable[[Matrix], Floats]:
    return model.decision_function if measure == "AUC, %" else model.predict
