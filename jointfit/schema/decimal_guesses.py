"""Undoing a guess at the decimal mark, once a model shows which one was meant.

Where nothing settles it, an upload reads 1.234 or 1,234 by the usual convention. The other reading
is a thousand times larger or smaller, so a guess is recorded as that `factor` and the `unmarked`
values, such as 75, to which it does not apply.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from jointfit.data.dataset import Dataset
from jointfit.data.labels import Labels
from jointfit.errors import InputError
from jointfit.io.context import Context
from jointfit.io.numerals import TWO_WAYS, parse_numeral
from jointfit.io.table import Table
from jointfit.schema.convert import Pieces, is_plain_csv
from jointfit.types import Floats
from jointfit.wording import quoted

_MOST_UNMARKED = 2000
_FACTOR = 1000


def decimal_guesses(tables: list[Table], context: Context) -> dict[str, dict[str, Any]]:
    """By column name. Call it before the columns are read, which cuts their cells short."""
    if context.options.decimal or context.expected.tasks:
        return {}
    columns: dict[str, list[Any]] = {}
    for table in tables:
        if table.separator is None or table.decimal:
            return {}
        for column in (*table.columns, *table.labels):
            columns.setdefault(column.name, []).append((table, column))
    labels = {column.name for table in tables for column in table.labels}
    guesses = {name: _guess(pieces) for name, pieces in columns.items()}
    return {
        name: guess | {"label": name in labels and len(labels) == 1}
        for name, guess in guesses.items()
        if guess
    }


def _guess(pieces: Pieces) -> dict[str, Any] | None:
    # Imported late, as a model that answers records does not need Arrow.
    import pyarrow as pa
    import pyarrow.compute as pc

    table, first = pieces[0]
    if not all(column.is_text and not isinstance(column.cells, list) for _, column in pieces):
        return None
    if not (example := next((c for c in first.head() if TWO_WAYS.search(c or "")), None)):
        return None
    cells = pa.concat_arrays([pc.unique(column.cells) for _, column in pieces])
    marked = pc.match_substring_regex(cells, rf"^\D*{TWO_WAYS.pattern}\D*$")
    rest = pc.filter(cells, pc.invert(marked))
    if pc.any(pc.match_substring_regex(rest, r"\d[.,]\d")).as_py() or not parse_numeral(example):
        return None
    mark = "," if "," in example and table.separator == ";" else "."
    numerals = map(parse_numeral, rest[: _MOST_UNMARKED + 1].to_pylist())
    unmarked = {numeral.value(mark) for numeral in numerals if numeral}
    # Read with a point, 2.000 and 2 are the same number, and can no longer be told apart.
    whole = pc.filter(
        cells, pc.match_substring_regex(cells, r"[.,]000" if mark in example else ",")
    )
    twins = unmarked and any(
        (n := parse_numeral(cell)) and n.value(mark) in unmarked for cell in whole.to_pylist()
    )
    return {
        "mark": mark,
        "example": example,
        "separator": table.separator,
        "factor": _FACTOR if mark in example else 1 / _FACTOR,
        "unmarked": None if twins or len(rest) > _MOST_UNMARKED else sorted(unmarked),
    }


def with_known_decimals(dataset: Dataset, context: Context) -> Dataset:
    """Each guessed column is read with the decimal mark that the model's column had."""
    for name, guess in dataset.decimal_guesses.items():
        known = context.expected.format_of(name).get("decimal", guess["mark"])
        if known == guess["mark"] or (
            "." in guess["example"] and is_plain_csv(guess["separator"], context)
        ):
            continue
        if guess["label"] and dataset.labels.values is None:
            dataset = replace(dataset, labels=Labels(_other_reading(name, dataset.labels.y, guess)))
        frames = list(dataset.frames)
        for k, frame in enumerate(frames):
            if name in (frame.names or ()) and isinstance(frame.numbers, np.ndarray):
                X, j = frame.numbers.copy(), list(frame.names or ()).index(name)
                X[:, j] = _other_reading(name, X[:, j], guess)
                frames[k] = replace(frame, numbers=X)
        dataset = replace(dataset, frames=tuple(frames))
    return replace(dataset, decimal_guesses={})


def _other_reading(name: str, values: Floats, guess: dict[str, Any]) -> Floats:
    if guess["unmarked"] is None:
        raise InputError(
            f"In column {quoted(name)}, the data set read {quoted(guess['example'])} with another "
            "decimal mark than the model's. Upload it again with `like`, or with `decimal`.",
            code="ambiguous",
        )
    return np.where(
        np.isin(values, guess["unmarked"]), values, np.round(values * guess["factor"], 3)
    )
