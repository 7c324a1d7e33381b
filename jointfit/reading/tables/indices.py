"""Where svmlight's indices start."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from jointfit.errors import InputError
from jointfit.reading.tables.table import Table


def rebase(tables: Sequence[Table], stated: int | None) -> int | None:
    """Count columns from 0, and return the base: None if there is no svmlight file."""
    matrices = {
        table: table.matrix for table in tables if table.svmlight and table.matrix is not None
    }
    if not matrices:
        return None
    from_zero = next((table for table, X in matrices.items() if (X.indices == 0).any()), None)
    if from_zero is not None and stated == 1:
        X = matrices[from_zero]
        row = np.searchsorted(X.indptr, np.argmax(X.indices == 0), "right") - 1
        raise InputError(f"{from_zero.where(int(row))} uses index 0, and `index_base` is 1.")
    base = int(from_zero is None) if stated is None else stated
    for table, X in matrices.items():
        shape = table.n_rows, max(X.shape[1] - base, 0)
        table.matrix = sparse.csr_array((X.data, X.indices - base, X.indptr), shape)
    return base
