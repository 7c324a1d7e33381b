"""`preprocess: auto`, and how rows at prediction are matched to the columns of training."""

import io
from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.preprocessing import StandardScaler

from jointfit.data.dataset import Dataset
from jointfit.errors import InputError
from jointfit.io.options import Limits, Source
from jointfit.training.additions import add_tasks
from tests.support.training import dataset, encoded_rows, reloaded, train

GOOD, BAD = "what a really great little shop this is", "sadly a quite awful place to visit"


def encoded(*blocks, nonnegative=False):
    tasks = [{"name": str(t), "X": X, "y": [0.5] * X.shape[0]} for t, X in enumerate(blocks)]
    data = dataset(tasks, feature_space="shared")
    return encoded_rows(data, nonnegative=nonnegative)


def customers(name, seed, without=()):
    """The label is an exact function of a number, a category, a boolean, a date and a text."""
    rng, records, y = np.random.default_rng(seed), [], []
    for i in range(60):
        age, plan, member, day, happy = rng.integers([18, 0, 0, 1, 0], [80, 3, 2, 29, 2]).tolist()
        record = {
            "age": None if i % 20 == 0 else age,
            "plan": ["basic", "007", "Pro"][plan],
            "member": bool(member),
            "joined": f"2024-02-{day:02}",
            "note": f"{GOOD if happy else BAD}, visit number {rng.integers(1000)}",
        }
        records.append({key: value for key, value in record.items() if key not in without})
        y.append((record["age"] or 0) / 10 + 2 * plan + 3 * member + day / 7 + 4 * happy)
    return {"name": name, "X": records, "y": y}


@pytest.fixture(scope="module")
def model():
    return reloaded(train([customers("a", 0), customers("b", 1)], "pooled"))


def test_a_table_is_standardised_over_all_tasks_however_it_is_stored():
    X = np.random.default_rng(0).normal(size=(40, 3)) * [1, 1e-4, 1e4] + [0, 5, 1e9]
    expected = StandardScaler().fit_transform(X)
    assert_allclose(encoded(X[:10], X[10:]), expected, atol=1e-6)
    assert_allclose(encoded(sparse.csr_array(X)), expected, atol=1e-6)


def test_a_rare_indicator_is_not_blown_up():
    assert np.ptp(encoded(np.eye(1000, 1))) == pytest.approx(2)


def test_counts_become_tf_idf_and_stay_sparse():
    X = np.random.default_rng(0).poisson(0.3, size=(30, 80))
    X[:, 5] = 0
    expected = TfidfTransformer().fit_transform(np.log1p(np.delete(X, 5, axis=1))).toarray()
    for form in (X, X.astype(np.uint8), sparse.csr_array(X)):
        assert_allclose(encoded(form).toarray(), expected)


def test_a_sparse_table_stays_sparse_and_only_its_full_columns_are_centred():
    X = sparse.random_array((200, 300), density=0.02, rng=0).toarray()
    X[:, 0] = 100 + np.arange(200)
    found = encoded(sparse.csr_array(X))
    assert found.nnz <= np.count_nonzero(X)
    assert abs(found[:, [0]].sum()) < 1e-9
    assert_allclose(encoded(X).toarray(), found.toarray())


def test_negative_features_are_shifted_for_the_methods_that_need_it():
    assert_array_equal(encoded(np.array([[-3.0, 7], [1, 9]]), nonnegative=True), [[0, 0], [2, 2]])


def test_every_kind_of_column_is_learned_from(model):
    kinds = {column.name: column.kind for column in model.input_columns(model.info.tasks[0])}
    assert kinds == {
        "age": "number",
        "member": "boolean",
        "joined": "date",
        "plan": "category",
        "note": "text",
    }
    new = customers("a", 2)
    assert np.abs(model.predict(new["X"], "a") - new["y"]).mean() < 0.15
    assert model.evaluate(dataset([new])).overall["mae"] < 0.15


def test_the_same_row_gets_the_same_answer_however_it_is_spelt(model):
    row = {"age": 40, "plan": "007", "member": True, "joined": "2024-02-03", "note": GOOD}
    other = {
        "extra": [1],
        "Note": GOOD.upper(),
        "joined": "2024-02-03T00:00:00Z",
        " AGE ": "40",
        "member": "yes",
        "plan": 7,
    }
    expected = model.predict([row], "a")
    assert_allclose(model.predict([other], "a"), expected)
    assert_allclose(model.predict(pd.DataFrame([row]), "a"), expected)


def test_unseen_and_missing_values_predict(model):
    answer = model.answer(
        [dict.fromkeys(["age", "member", "joined", "note"]) | {"plan": "gold"}], "a"
    )
    assert 0 < answer.predictions[0] < 20
    gaps, unseen = answer.warnings
    assert gaps.startswith("Values are missing in columns 'member', 'joined' and 'note'")
    assert unseen == "The model learned nothing about the value 'gold' of 'plan'."


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            lambda row: [row, {k: v for k, v in row.items() if k != "plan"}],
            "Record 1 lacks the column 'plan'",
        ),
        (lambda row: [row | {"age": "12..5"}], "Record 0, column 'age': '12..5'"),
        (lambda row: [row | {"age": float("inf")}], "column 'age': inf"),
        (lambda row: [row | {"joined": "soon"}], "column 'joined': 'soon'"),
        (lambda row: [[1, 2, 3, 4, 5]], "Send records"),
    ],
)
def test_rows_that_do_not_fit_are_refused_with_the_place(model, change, message):
    with pytest.raises(InputError, match=message):
        model.predict(change(customers("a", 0)["X"][1]), "a")


def test_tasks_may_hold_different_columns():
    X = np.random.default_rng(0).normal(size=(3, 40, 3))
    columns = {"a": [0, 1, 2], "b": [2, 0], "c": [1]}
    tasks = [
        {
            "name": name,
            "X": x[:, own],
            "y": x[:, own] @ np.add(own, 1),
            "feature_names": ["uvw"[j] for j in own],
        }
        for x, (name, own) in zip(X, columns.items(), strict=True)
    ]
    model = reloaded(add_tasks(train(tasks[:2], "bayes"), dataset(tasks[2:])))
    for task in tasks:
        records = [dict(zip(task["feature_names"], row, strict=True)) for row in task["X"].tolist()]
        assert_allclose(model.predict(task["X"], task["name"]), task["y"], atol=0.05)
        assert_allclose(model.predict(records, task["name"]), task["y"], atol=0.05)
    assert model.evaluate(dataset(tasks[::-1])).overall["rmse"] < 0.05


@pytest.mark.parametrize("method", ["pooled", "bayes", "boost"])
def test_a_task_never_seen_holds_the_columns_that_its_rows_name(method, tmp_path):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.normal(size=200), "year": rng.integers(2000, 2021, 200)})
    table["colour"] = rng.choice(["red", "blue"], 200)
    y = table.x + 0.1 * (table.year - 2010)
    tasks = [
        {"name": "a", "X": table[["x", "year"]].to_dict("records"), "y": y.tolist()},
        {"name": "b", "X": table[["x", "colour"]].to_dict("records"), "y": table.x.tolist()},
    ]
    model = reloaded(train(tasks, method))
    ask = partial(model.answer, task="new", unknown_task="shared")
    records = [{"x": 1}, {"x": 1, "year": 2015}, {"x": 1, "colour": "red"}]
    alone = [ask([record]).predictions[0] for record in records]
    assert alone == pytest.approx([1, 1.5, 1], abs=0.3)
    for record, expected in zip(records, alone, strict=True):
        frame, file = pd.DataFrame([record]), Source("a.csv", tmp_path / "a.csv")
        frame.to_csv(file.path, index=False)
        from_file = model.answer_files([file], Limits(), task="new", unknown_task="shared")
        for answer in ask([record]), ask(frame), from_file:
            assert (answer.predictions, answer.warnings) == (pytest.approx([expected]), [])
        labelled = dataset([{"name": "new", "X": [record], "y": [expected]}])
        assert model.evaluate(labelled, unknown_task="shared").overall["rmse"] < 1e-9
    mixed = ask([records[1], *records], task=["a", "new", "other", "new"])
    assert (mixed.predictions[1:], mixed.warnings) == (pytest.approx(alone), [])
    assert "lack the column 'x'" in ask([{"year": 2015}]).warnings[0]
    assert "lack the columns 'x', 'year' and 'colour'" in ask([{"z": 1}]).warnings[0]


def test_a_stored_data_set_opens_whole():
    data, file = dataset([customers("a", 0), customers("b", 1, without=["plan"])]), io.BytesIO()
    data.save(file)
    copy = Dataset.load(file)
    assert copy.summary() == data.summary()
    first, second = (encoded_rows(d) for d in (data, copy))
    assert_array_equal(first.toarray(), second.toarray())
