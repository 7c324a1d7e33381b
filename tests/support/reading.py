"""Fixtures that read files, which are given as their content or as {name: content}."""

import json

import numpy as np
import pytest

from jointfit.io.options import Limits, ReadOptions, Source
from jointfit.schema.read import read_files, read_rows
from jointfit.schema.schema import Schema
from tests.support.files import (
    as_csv,
    dense,
    saved,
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
def rows_of(sources):
    def rows(dataset, files, **named):
        return read_rows(sources(files), Limits(), Schema.of(dataset), **named)

    return rows


@pytest.fixture
def matched(read, rows_of):
    """A table's rows, all of the first task, as the data set's model gets them in some form."""
    writers = {
        "text": str,
        "csv": as_csv,
        "json": lambda table: table.to_json(orient="records"),
        "parquet": lambda table: saved(table.to_parquet),
    }

    def match(dataset, table, form, warnings=None):
        schema, warnings = Schema.of(dataset), [] if warnings is None else warnings
        if form in ("records", "frame"):
            X = table if form == "frame" else json.loads(writers["json"](table))
            return schema.align(X, 0, warnings)[0]
        if form == "data set":
            rows = read(as_csv(table))
        else:
            rows = rows_of(dataset, {"rows": writers[form](table)})
        warnings += rows.warnings
        return schema.align(rows, np.zeros(len(rows.task_names), int), warnings)[0]

    return match


@pytest.fixture
def encode(sources):
    def encoded(dataset, files, **named):
        rows = read_rows(sources(files), Limits(), Schema.of(dataset), **named)
        X = encoded_rows(dataset, rows, "none")
        return dense(X)[np.argsort(rows.order)].tolist()

    return encoded


@pytest.fixture
def answer(sources):
    return lambda model, files, **named: model.answer_files(sources(files), Limits(), **named)


@pytest.fixture
def predict(answer):
    return lambda *given, **named: pytest.approx(answer(*given, **named).predictions)
