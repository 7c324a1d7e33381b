"""Whatever the table, a default job ends in a model with finite answers or in a clear refusal."""

import numpy as np
import pandas as pd
from hypothesis import given, settings
from hypothesis import strategies as st

from jointfit.api_types import TrainSpec
from jointfit.errors import InputError
from jointfit.io.options import ReadOptions
from jointfit.schema.read import read_frame
from jointfit.training.job import Training
from tests.support.training import outputs, reloaded

SCALES = st.sampled_from([1.0, 1e-12, 1e-3, 1e6, 1e15])
SHAPES = {
    "normal": lambda rng, n: rng.normal(size=n),
    "positive": lambda rng, n: rng.lognormal(0, 2, n),
    "ties": lambda rng, n: rng.integers(0, 3, n) * 1.0,
    "constant": lambda rng, n: np.ones(n),
    "mostly zero": lambda rng, n: rng.gamma(1, size=n) * (rng.random(n) < 0.15),
    "offset": lambda rng, n: 1e9 + rng.normal(size=n),
    "one wild": lambda rng, n: rng.normal(size=n) + 1e9 * (np.arange(n) == n // 2),
}


@st.composite
def tables(draw):
    rng = np.random.default_rng(draw(st.integers(0, 99)))
    sizes = draw(st.lists(st.sampled_from([12, 1, 2, 5, 25]), min_size=1, max_size=4))
    task = np.repeat(np.arange(len(sizes)), sizes)

    def column():
        values = SHAPES[draw(st.sampled_from(list(SHAPES)))](rng, len(task)) * draw(SCALES)
        values *= draw(st.sampled_from([1.0, 1e3])) ** task
        return np.where(rng.random(len(task)) < draw(st.sampled_from([0, 0.3])), np.nan, values)

    table = pd.DataFrame({"task": task, "y": column()})
    for k in range(draw(st.integers(1, 3))):
        table[f"x{k}"] = column()
    if draw(st.booleans()):
        table["kind"] = rng.choice(np.array(["a", "b", None]), len(task))
    options = {"problem": draw(st.sampled_from(["regression", "regression", "classification"]))}
    if options["problem"] == "classification":
        table["y"] = rng.choice(["no", "yes", "rare"], len(task), p=[0.75, 0.2, 0.05])
    if draw(st.booleans()):
        days = table.groupby("task").cumcount() * draw(st.sampled_from([1, 0, 30]))
        table["day"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(days, "D")
        options["time_column"] = "day"
    return table, ReadOptions(**options)


@settings(max_examples=60)
@given(tables())
def test_a_default_job_gives_finite_answers_or_a_clear_refusal(case):
    table, options = case
    try:
        training = Training(read_frame(table, options), TrainSpec())
    except InputError:
        return  # The table itself was refused, with the reason, before anything was fitted.
    model, rows = reloaded(training.run()), table.drop(columns="y")
    assert not [text for text in model.info.warnings if "were left out" in text]
    assert np.isfinite(outputs(model, rows, None)).all()
    assert np.isfinite(model.explain(rows).contributions).all()
