"""Public data sets, as their authors saved them."""

import numpy as np
import pytest

from jointfit.errors import InputError
from jointfit.io.options import Limits, ReadOptions, Source
from jointfit.schema.read import read_files
from tests.support.files import (
    fit,
    sizes,
)
from tests.support.needs import need_data


def source(name):
    return [Source(name, need_data() / "formats" / name)]


@pytest.mark.parametrize(
    ("name", "labels", "shape"),
    [
        ("school_cells.mat", None, (139, 15_362, 28)),
        ("school_stacked.mat", None, (139, 15_362, 28)),
        ("landmine_cells.mat", None, (29, 14_820, 9)),
        ("sarcos_matrix.mat", ["22-28"], (7, 7 * 4449, 21)),
        ("task_b_u00_eval_lab.tf", None, (1, 400, 19_210)),
        ("jura.arff", ["Cd", "Co", "Cu"], (3, 3 * 359, 15)),
        ("sf1.arff", ["c-class", "m-class", "x-class"], (3, 3 * 323, 10)),
    ],
)
def test_a_file_trains_and_predicts_its_own_rows(name, labels, shape):
    dataset = read_files(source(name), ReadOptions(label_columns=labels), Limits())
    assert (len(dataset.task_names), dataset.offsets[-1], dataset.frames[0].width) == shape
    assert dataset.frames[0].numbers.dtype == np.float64
    model, task = fit(dataset, problem="regression"), dataset.task_names[0]
    reply = model.answer_files(source(name), Limits(), task=task if labels else None)
    assert len(reply.predictions) == shape[1] // (shape[0] if labels else 1)
    errors = (
        np.array(reply.predictions)[np.equal(reply.tasks, task)]
        - dataset.labels.y[: dataset.offsets[1]]
    )
    assert np.sqrt(np.mean(errors**2)) == pytest.approx(
        model.evaluate(dataset).tasks[0].metrics["rmse"]
    )
    if labels:
        with pytest.raises(InputError, match="`label_columns`"):
            read_files(source(name), ReadOptions(), Limits())


def test_school_is_the_same_in_cells_and_stacked():
    cells, stacked = (
        read_files(source(f"school_{form}.mat"), ReadOptions(), Limits())
        for form in ("cells", "stacked")
    )
    assert sizes(cells) == sizes(stacked)
    np.testing.assert_array_equal(cells.frames[0].numbers, stacked.frames[0].numbers)
    np.testing.assert_array_equal(cells.labels.y, stacked.labels.y)


def test_the_svmlight_file_has_200_of_each_class():
    dataset = read_files(source("task_b_u00_eval_lab.tf"), ReadOptions(), Limits())
    assert sorted(dataset.labels.y) == [-1] * 200 + [1] * 200
