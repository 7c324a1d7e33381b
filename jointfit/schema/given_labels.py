"""The labels that rows to predict already have, read as their column was in training."""

from typing import Any

import numpy as np

from jointfit.api_types import ModelInfo
from jointfit.errors import InputError
from jointfit.io.column import Column
from jointfit.io.context import Context
from jointfit.io.options import Limits
from jointfit.io.table import Table
from jointfit.schema.label_columns import finish_labels, read_labels
from jointfit.schema.schema import Schema
from jointfit.types import Floats
from jointfit.wording import quoted


def given_labels(
    name: str, cells: list[Any], typed: bool, info: ModelInfo, schema: Schema
) -> Floats:
    """Numbers, or places in the classes of `info`. NaN is a label that is not known."""
    if not cells:
        return np.empty(0)
    options = schema.options.model_copy(update={"problem": info.problem})
    context = Context(options, Limits(), schema.expected, inherited={"label_map"})
    table = Table(file="The rows", n_rows=len(cells), locate=lambda row: f"row {row}", typed=typed)
    (y,), _ = read_labels([(table, Column(name, cells))], context)
    labels = finish_labels(y, np.array([0, len(y)]), [name], np.zeros(1, bool), context)
    is_code = np.isin(labels.as_numbers(), schema.reading.get("label_codes", []))
    labels.y[is_code] = np.nan
    try:
        return labels.targets(info.problem, info.classes)[0]
    except InputError as error:
        raise InputError(f"In label column {quoted(name)}: {error}", code=error.code) from None
