"""Files are given as their content, or as a dictionary from name to content."""

import numpy as np
import pytest

from jointfit.reading.matching import Matcher
from jointfit.reading.options import Limits, ReadOptions, Source
from jointfit.reading.read import read_files, read_rows
from tests.library.reading.files import (
    dense,
)
from tests.support.training import encoded_rows


@pytest.fixture
def sources(tmp_path):
    def write(files):
        files = files if isinstance(files, dict) else {"data.csv": files}
        for name, content in files.items():
            (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return [Source(name, tmp_path / name) for name in files]

    return write


@pytest.fixture
def read(sources):
    return lambda files, **options: read_files(sources(files), ReadOptions(**options), Limits())


@pytest.fixture
def encode(sources):
    def encoded(dataset, files, **named):
        numbers = {name: t for t, name in enumerate(dataset.task_names)}
        rows = read_rows(sources(files), Limits(), Matcher.of(dataset).trained(numbers), **named)
        X = encoded_rows(dataset, rows, "none")
        return dense(X)[np.argsort(rows.order)].tolist()

    return encoded


@pytest.fixture
def answer(sources):
    return lambda model, files, **named: model.answer_files(sources(files), Limits(), **named)


@pytest.fixture
def predict(answer):
    return lambda *given, **named: pytest.approx(answer(*given, **named).predictions)
