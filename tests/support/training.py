"""Small related tasks, trained as a worker would train them."""

import io

import numpy as np
from numpy.testing import assert_allclose
from scipy.special import expit

from jointfit import load
from jointfit.api_types import TrainSpec
from jointfit.features.encoder import Encoder, Encoding
from jointfit.io.options import ReadOptions
from jointfit.schema.aligned import in_order
from jointfit.schema.read import read_tasks
from jointfit.schema.schema import Schema
from jointfit.training.job import Training


def related(classes=0, names="abc", rows=18, width=6, unlabelled=0, seed=0, spread=0.3):
    """The `tasks` of an upload. `width` may be one for each task."""
    rng = np.random.default_rng(seed)
    widths = np.resize(width, len(names))
    common = np.random.default_rng(0).normal(size=widths.max())
    tasks = []
    for name, d in zip(names, widths, strict=True):
        X = rng.gamma(2, size=(rows + unlabelled, d)) * (rng.random((rows + unlabelled, d)) < 0.8)
        y = X @ (common[:d] + spread * rng.normal(size=d)) + 0.3 * rng.normal(size=len(X))
        y = [f"class {r * classes // len(y)}" for r in y.argsort().argsort()] if classes else y
        tasks.append({"name": name, "X": X, "y": [*y[:rows], *[None] * unlabelled]})
    return tasks


def dataset(tasks, **options):
    return read_tasks(tasks, ReadOptions(**options))


def train(tasks, method="auto", *, options=None, encoders=(), **fields):
    spec = TrainSpec(method=method, **fields)
    return Training(dataset(tasks, **options or {}), spec, encoders=encoders).run()


def encoded_rows(data, rows=None, preprocess="auto", **encoding):
    """`rows`, or the data set's own, as a method trained on `data` takes them."""
    schema, rows = Schema.of(data), rows or data
    encoder = Encoder.fit(data, schema, preprocess, Encoding(**encoding))
    numbers = np.array([data.task_names.index(name) for name in rows.task_names])
    matched = schema.align(rows, numbers, [])
    return in_order(matched, [encoder.encode(group, []) for group in matched])


def raw_scores(model, X, task):
    """The first member's, before its link or calibration."""
    (rows,) = model.schema.align(X, model.task_number(task))
    member = model.blend.members[0]
    return member.pipeline.scores(member.encode(rows, []), [])


def exported(model):
    file = io.BytesIO()
    model.save(file)
    return file.getvalue()


def reloaded(model):
    return load(io.BytesIO(exported(model)))


def outputs(model, X, task, **options):
    """Probabilities, or for regression predictions."""
    return (model.predict_proba if model.info.classes else model.predict)(X, task, **options)


def assert_adds_up(model, X, task, **options):
    """Returns the explanation."""
    found, expected = model.explain(X, task, **options), outputs(model, X, task, **options)
    if classes := model.info.classes:
        positive = model.info.positive_class
        expected = expected.max(1) if positive is None else expected[:, classes.index(positive)]
    inverse = {"identity": np.array, "log": np.exp, "logit": expit}[found.link]
    total = found.base + found.contributions.sum(axis=1)
    assert_allclose(inverse(total), expected, rtol=1e-9, atol=1e-9)
    return found
