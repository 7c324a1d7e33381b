"""New rows once they are in a model's own columns."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from jointfit.data.dataset import on_local_clock
from jointfit.data.frame import Frame
from jointfit.schema.feature_columns import FeatureColumns
from jointfit.types import Floats, Ints, Matrix

_ALL = slice(None)
_CARRIED = ("exposure", "time", "time_offset", "weight")


class AlignedRows(NamedTuple):
    """Rows in a model's columns, all of one feature space and one layout.

    Attributes:
        task: the model's number for their task, or for each row's.
        space: which of the model's feature spaces `inputs` is; 0 where tasks share one.
        layout: the columns that these tasks hold, unless that is all of them.
        places: where the rows stand among all that were matched.
        named: (rows, columns) the keys of each record, where those of tasks never seen differ.
            `layout` is then the columns that all of them hold.
        exposure, time, time_offset: as in `Dataset`, where the model was trained with them. The
            time is NaN in a row that lacks it.
        weight: likewise. Only intervals depend on it, so rows need not have one.
        levels: (rows, groupings) as in `TaskKeys`, also for a task never seen; None without any.
    """

    frame: Frame
    task: int | Ints
    space: int
    inputs: FeatureColumns
    layout: Ints | None = None
    places: slice | Ints = _ALL
    exposure: Floats | None = None
    time: Floats | None = None
    time_offset: Floats | None = None
    named: sparse.csr_array | None = None
    weight: Floats | None = None
    levels: Ints | None = None

    @property
    def local_time(self) -> Floats | None:
        return on_local_clock(self.time, self.time_offset)

    def take(self, rows: slice | Ints) -> "AlignedRows":
        task = self.task if isinstance(self.task, int) else self.task[rows]
        by_row = taken({role: getattr(self, role) for role in (*_CARRIED, "named", "levels")}, rows)
        return self._replace(frame=self.frame.take(rows), task=task, places=_ALL, **by_row)


def taken(roles: Mapping[str, Any], rows: slice | Ints) -> dict[str, Any]:
    """These rows of each array that is there."""
    return {role: values[rows] for role, values in roles.items() if values is not None}


def in_order(groups: Sequence[AlignedRows], results: Sequence[Matrix]) -> Matrix:
    """What was computed for each group's rows, as one matrix in the order that the rows came."""
    if len(groups) == 1:
        return results[0]
    order = np.argsort(np.concatenate([group.places for group in groups]))
    if any(sparse.issparse(X) for X in results):
        return sparse.vstack([sparse.csr_array(X) for X in results], format="csr")[order]
    return np.concatenate(results)[order]
