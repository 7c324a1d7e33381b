"""What users made with a release's defaults opens, answers the same, and takes more rows.

tests/app/stored/record_release.py and tests/library/stored/record_estimators.py stored the files.
"""

import io
import json
import pickle
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone

import jointfit
from jointfit.data.dataset import Dataset
from jointfit.io.options import Limits, ReadOptions, Source
from jointfit.schema.read import read_files
from jointfit.training.additions import add_tasks
from jointfit.training.updates import update
from tests.library.stored.record_estimators import answers
from tests.support.stored import assert_holds
from tests.support.training import exported, outputs, reloaded

STORED = Path(__file__).parent / "stored"
INTERVAL = 0.8

each_model = pytest.mark.parametrize(
    "path",
    [path.with_suffix(".npz") for path in sorted(STORED.glob("*/*.rows"))],
    ids=lambda path: f"{path.parent.name}-{path.stem}",
)


def case_of(path):
    return json.loads(path.with_suffix(".json").read_text())


def read_part(case, part, folder):
    (path := folder / "rows.csv").write_text(case[part])
    return read_files([Source(path.name, path)], ReadOptions(**case["options"]), Limits())


def assert_fields_hold(found, expected, place):
    fields = {key: value for key, value in expected.items() if key != "model_id"}
    found = {key: getattr(found, key) for key in fields}
    assert_holds(json.loads(json.dumps(found, default=np.ndarray.tolist)), fields, place)


@each_model
def test_an_export_answers_as_it_did_also_once_saved_again(path):
    case, opened = case_of(path), jointfit.load(path)
    X, task = case["rows"]["X"], case["rows"]["task"]
    for model in (opened, reloaded(opened)):
        for verb, found in (
            ("predict", model.answer(X, task, interval=INTERVAL)),
            ("explain", model.explain(X, task)),
        ):
            expected = {key: value for key, value in case[verb].items() if key != "tasks"}
            assert_fields_hold(found, expected, verb)
        coefficients = model.coefficients(task[0]).model_dump(mode="json")
        assert_holds(coefficients, case["coefficients"], "coefficients")
        assert model.report.summary == case["summary"]


@each_model
def test_an_export_takes_more_tasks_and_predicts_the_others_as_before(path, tmp_path):
    case, model = case_of(path), jointfit.load(path)
    added = read_part(case, "added", tmp_path)
    extended = reloaded(add_tasks(model, added))
    X, task = case["rows"]["X"], case["rows"]["task"]
    assert extended.info.tasks == [*model.info.tasks, *added.task_names]
    assert_allclose(outputs(extended, X, task), outputs(model, X, task), rtol=1e-9)
    assert np.isfinite(outputs(extended, X, added.task_names[0])).all()


@each_model
def test_an_export_is_updated_from_its_stored_rows(path, tmp_path):
    case, model = case_of(path), jointfit.load(path)
    newer = read_part(case, "newer", tmp_path)
    updated = update(model, [Dataset.load(path.with_suffix(".rows"))], newer).model
    updated = jointfit.load(io.BytesIO(exported(updated)))
    assert updated.report.update.n_new == newer.n_rows
    X, task = case["rows"]["X"], case["rows"]["task"]
    before, after = outputs(model, X, task), outputs(updated, X, task)
    # A few more rows of the same kind move the answers, and only a little.
    assert 0 < np.abs(after - before).mean() < 0.25 * np.abs(before).mean()
    answer = updated.answer(X, task, interval=INTERVAL)
    assert len(answer.sets if model.info.classes else answer.upper) == len(X)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
@pytest.mark.filterwarnings("ignore::jointfit.errors.JointfitWarning")
@pytest.mark.parametrize("path", sorted(STORED.glob("*/estimators/*.pkl")), ids=lambda p: p.stem)
def test_a_pickled_estimator_answers_as_it_did_and_can_be_cloned(path):
    record, estimator = case_of(path), pickle.loads(path.read_bytes())
    for opened in (estimator, pickle.loads(pickle.dumps(estimator))):
        assert_holds(answers(opened, record), record["answers"], path.stem)
        attributes = {name: getattr(opened, name) for name in record["attributes"]}
        attributes = json.loads(json.dumps(attributes, default=np.ndarray.tolist))
        assert attributes == record["attributes"]
    assert clone(estimator).get_params().keys() == estimator.get_params().keys()
