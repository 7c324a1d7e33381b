"""Exports of every release still open, and programs written against every release still run."""

import inspect
import io
import json
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import jointfit
from jointfit.archive import read_archive, write_archive
from jointfit.errors import FormatError
from jointfit.methods import METHODS
from jointfit.model.storage import FORMAT, FORMAT_VERSION
from jointfit.stage import Stage
from jointfit.training.additions import add_tasks
from tests.support.panels import daily_sales
from tests.support.tables import shops
from tests.support.training import dataset, outputs, related

STORED = Path(__file__).parent / "stored"
EXPORTS = sorted(STORED.glob("v*/*.npz"))


def new_task(model):
    if model.info.method == "boost":
        return [shops(1)[0] | {"name": "d"}]
    if model.blend.members[0].pipeline.uses_time:
        return daily_sales("d")
    return related(3, "d")


@pytest.mark.parametrize("path", EXPORTS, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_a_stored_export_answers_as_it_did(path):
    model = jointfit.load(path)
    for member in model.blend.members:
        METHODS[member.method].params(**member.params)
    if path.stem in METHODS and METHODS[path.stem].extendable:
        model = add_tasks(model, dataset(new_task(model)))
    if path.stem == "mtfl":
        assert model.report.search
    for answer in json.loads(path.with_suffix(".json").read_text()):
        assert_allclose(outputs(model, answer["X"], answer["task"]), answer["outputs"], atol=1e-9)
        for field in answer.keys() & {"sets", "upper"}:
            found = getattr(model.answer(answer["X"], answer["task"], interval=0.8), field)
            assert found == (answer[field] if field == "sets" else pytest.approx(answer[field]))
        if "features" in answer:
            assert_allclose(
                model.transform(answer["X"], answer["task"]), answer["features"], atol=1e-9
            )


def test_every_method_stage_and_format_has_a_stored_export():
    manifests = json.dumps([read_archive(path, FORMAT, FORMAT_VERSION)[0] for path in EXPORTS])
    assert set(METHODS) <= {path.stem for path in EXPORTS}
    assert [kind for kind in Stage.kinds if f'"kind": "{kind}"' not in manifests] == []
    assert f"v{FORMAT_VERSION}" in {path.parent.name for path in EXPORTS}


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
@pytest.mark.parametrize("path", sorted(STORED.glob("pickles/*.pkl")), ids=lambda path: path.stem)
def test_a_pickled_estimator_answers_as_it_did_and_pickles_as_an_export(path):
    record = json.loads(path.with_suffix(".json").read_text())
    X = pd.DataFrame(record["X"], columns=record["columns"])
    estimator = pickle.loads(path.read_bytes())
    again = pickle.dumps(estimator)
    assert b"jointfit." not in again
    for opened in (estimator, pickle.loads(again)):
        for name, value in record["attributes"].items():
            assert json.loads(json.dumps(getattr(opened, name), default=np.ndarray.tolist)) == value
        for verb, expected in record["answers"].items():
            found = getattr(opened, verb)(X, record["task"])
            if found.dtype.kind == "f":
                assert_allclose(found, expected, atol=1e-9)
            else:
                assert found.tolist() == expected


def test_an_old_pickle_opens_in_a_new_process():
    code = "import pickle, sys; print(pickle.load(sys.stdin.buffer).predict([[1] * 4], 3).shape)"
    old = (STORED / "pickles" / "b3e03f2-regressor-nonlinear.pkl").read_bytes()
    assert subprocess.check_output([sys.executable, "-c", code], input=old) == b"(1,)\n"


@pytest.mark.parametrize(
    "change",
    [
        lambda manifest: manifest.update(format_version=FORMAT_VERSION + 1),
        lambda manifest: manifest["info"].update(method="future"),
        lambda manifest: manifest["stages"]["head"].update(kind="future"),
    ],
)
def test_an_export_of_a_newer_release_is_refused(change):
    manifest, arrays = read_archive(STORED / "v1" / "bayes.npz", FORMAT, FORMAT_VERSION)
    change(manifest)
    write_archive(file := io.BytesIO(), FORMAT, FORMAT_VERSION, manifest, arrays)
    with pytest.raises(FormatError, match="Upgrade jointfit"):
        jointfit.load(file)


def public_names():
    """Each public name, method, argument (with its position, if it has one) and parameter."""

    def arguments(name, function):
        yield name
        for place, parameter in enumerate(inspect.signature(function).parameters.values()):
            yield f"{name}({parameter.name})"
            if parameter.kind is parameter.POSITIONAL_OR_KEYWORD:
                yield f"{name}({parameter.name} at {place})"

    for name in jointfit.__all__:
        value = getattr(jointfit, name)
        if inspect.isfunction(value):
            yield from arguments(name, value)
            continue
        yield name
        for member, found in inspect.getmembers(value):
            function = found.fget if isinstance(found, property) else found
            ours = inspect.isfunction(function) and function.__module__.startswith("jointfit")
            if ours and (not member.startswith("_") or (member == "__init__" and name != "Model")):
                yield from arguments(f"{name}.{member}", function)
    for name, method in METHODS.items():
        yield from (f"method {name}: {field}" for field in method.params.model_fields)


def test_no_public_name_is_removed():
    released, now = set((STORED / "names.txt").read_text().splitlines()), set(public_names())
    assert sorted(released - now) == []
    assert sorted(now - released) == [], "Add these to stored/names.txt; they are promises now."
