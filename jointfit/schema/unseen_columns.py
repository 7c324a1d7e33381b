"""Which columns a task never seen holds, where the model's tasks differ in theirs."""

from collections.abc import Iterable

import numpy as np
from scipy import sparse

from jointfit.schema.feature_columns import FeatureColumns
from jointfit.types import Ints
from jointfit.wording import Alert, listed


def named_columns(
    headers: Iterable[Iterable[str]],
    inputs: FeatureColumns,
    common: Ints,
    warnings: list[str],
) -> tuple[Ints, sparse.csr_array | None]:
    """The rows' `layout` and `named`, from a table's one header or each record's keys.

    `common` are the columns that every task of the model holds.
    """
    columns, ends = list[int](), [0]
    for names in headers:
        columns += (j for j in inputs.places(names) if j >= 0)
        ends.append(len(columns))
    layout = np.flatnonzero(np.bincount(columns, minlength=1) == len(ends) - 1)
    expected = common if columns else np.arange(inputs.width)
    if lacking := [inputs.name(j) for j in np.setdiff1d(expected, layout).tolist() if j >= 0]:
        names = listed(lacking, "column")
        said = f"Rows of a task never seen lack the {names}. Check the names, or add the values."
        warnings.append(Alert(said, "new_gap", names))
    if len(columns) == len(layout) * (len(ends) - 1):
        return layout, None
    shape = len(ends) - 1, inputs.width
    return layout, sparse.csr_array((np.ones(len(columns), bool), columns, ends), shape=shape)
