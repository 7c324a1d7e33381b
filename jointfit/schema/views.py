"""Views: groups of feature columns that each describe a row in their own way."""

from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase

import numpy as np

from jointfit.errors import InputError
from jointfit.io.context import positions
from jointfit.schema.feature_columns import FeatureColumns
from jointfit.types import Ints
from jointfit.wording import quoted

#: The view of the columns that are in no other.
TABLE = "table"


def resolve_views(
    declared: Mapping[str, Sequence[str]], inputs: FeatureColumns, strict: bool = False
) -> dict[str, Ints]:
    """Each view's columns: those `declared`, each other text or image column, and the rest.

    With `strict`, a name that matches no column is refused, as is a column in two views.
    """
    view_of = np.full(inputs.width, -1)
    names = list(declared)
    for number, (view, columns) in enumerate(declared.items()):
        for name in columns:
            found = _columns_named(name, inputs)
            if strict and not found:
                raise InputError(
                    f"The view {quoted(view)} names {quoted(name)}, which is no feature column."
                )
            if strict and (taken := [j for j in found if view_of[j] not in (-1, number)]):
                raise InputError(
                    f"Column {quoted(inputs.name(taken[0]))} is in both the views "
                    f"{quoted(names[view_of[taken[0]]])} and {quoted(view)}. Keep it in one."
                )
            view_of[found] = number
    for j in inputs.media:
        if view_of[j] < 0:
            view_of[j] = len(names)
            names.append(inputs.name(j))
    view_of[view_of < 0] = len(names)
    views: dict[str, Ints] = {}
    for number, name in enumerate([*names, TABLE]):
        if len(places := np.flatnonzero(view_of == number)):
            views[name + " (others)" * (name in views)] = places
    return views


def _columns_named(name: str, inputs: FeatureColumns) -> list[int]:
    """A name or a pattern such as `word_*`; for a matrix without names, positions from 1."""
    if inputs.names is None:
        return positions(name, inputs.width)
    if (j := inputs.place(name)) >= 0:
        return [j]
    return [j for j, column in enumerate(inputs.names) if fnmatchcase(column, name)]
