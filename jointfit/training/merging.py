"""A model's rows together with newer ones, in which no row counts twice."""

from dataclasses import dataclass, replace

import numpy as np

from jointfit.data.dataset import Dataset
from jointfit.data.hashes import frame_hashes, hashed
from jointfit.features.time.calendar import Calendar
from jointfit.schema.joining import join
from jointfit.schema.schema import Schema
from jointfit.types import Array, Bools, Ints

#: Past this chance that a row equals another, equal rows say little of where they came from.
_COMMON_CHANCE = 0.1


@dataclass(frozen=True)
class Merged:
    """All the rows, and what became of the newer ones.

    Attributes:
        is_new: (n,) the rows that are neither repeated nor replace a label.
        n_repeated: newer rows that were there already.
        n_replaced: newer rows that took the place of a labelled row of their task and date.
    """

    dataset: Dataset
    is_new: Bools
    n_repeated: int
    n_replaced: int


def merge(earlier: Dataset, newer: Dataset) -> Merged:
    """Identical rows match one for one, and so does a row that has a label on one side only.

    Where tasks have one row a date, a newer row replaces that of its task and date. No label is
    lost to a row that lacks one.
    """
    rows = join(earlier, newer)
    assert rows.order is not None
    is_newer, labelled = rows.order >= earlier.n_rows, ~np.isnan(rows.labels.y)
    place, inputs = _keys(rows, earlier, newer)

    repeated, confirmed = _paired(inputs + hashed(rows.labels.y, -6), is_newer, ~is_newer)
    unmatched = ~is_newer & ~confirmed
    bare, _ = _paired(inputs, is_newer & ~repeated & ~labelled, unmatched & labelled)
    repeated |= bare
    replacing, outdated = _paired(inputs, is_newer & ~repeated, unmatched & ~labelled)
    correcting = np.zeros(rows.n_rows, bool)
    if _is_series(earlier):
        alone = ~is_newer & _all_equal(inputs + hashed(rows.labels.y, -6), place, ~is_newer)
        held = np.isin(place, place[alone & labelled])
        repeated |= is_newer & ~labelled & held
        arrived = is_newer & ~repeated & ~replacing
        superseded = alone & unmatched & np.isin(place, place[arrived])
        correcting = arrived & np.isin(place, place[superseded & labelled])
        outdated |= superseded
    kept = ~repeated & ~outdated
    dataset = replace(rows.take(kept), order=None)
    is_new = (is_newer & ~correcting)[kept]
    return Merged(dataset, is_new, int(repeated.sum()), int(correcting.sum()))


def is_mostly_repeated(earlier: Dataset, newer: Dataset) -> bool:
    """Whether most labelled `newer` rows, of the tasks that `earlier` has, are among its rows.

    Where columns have few values, new observations equal old ones about as often as the old equal
    each other. If that is common, only exactly the same rows count.
    """
    rows = join(earlier, newer)
    assert rows.order is not None
    keys = _keys(rows, earlier, newer)[1] + hashed(rows.labels.y, -6)
    counted = ~np.isnan(rows.labels.y) & (rows.row_task < len(earlier.task_names))
    is_newer = rows.order >= earlier.n_rows
    old, new = keys[counted & ~is_newer], keys[counted & is_newer]
    if not len(old) or not len(new):
        return False
    chance = 1 - np.count_nonzero(np.unique(old, return_counts=True)[1] == 1) / len(old)
    if chance > _COMMON_CHANCE:
        return np.array_equal(np.sort(old), np.sort(new))
    return bool(np.isin(new, old).mean() > 0.5)


def with_added_tasks(earlier: Dataset, added: Dataset) -> Dataset:
    """A model's rows after `add_tasks`. A replaced task keeps its place, and not its rows."""
    places = {name: t for t, name in enumerate([*earlier.task_names, *added.task_names])}
    added = Schema.of(earlier).conform(added)
    if earlier.time is not None and added.time is None:
        reading = added.reading | {"time_kind": earlier.reading["time_kind"]}
        added = replace(added, time=np.full(added.n_rows, earlier.time.max()), reading=reading)
    # Joined under names that differ, as a task's new rows may have other columns than its old.
    names = [f"earlier {t}" for t in range(len(earlier.task_names))]
    others = [f"added {t}" for t in range(len(added.task_names))]
    rows = join(replace(earlier, task_names=tuple(names)), replace(added, task_names=tuple(others)))
    rows = rows.take_tasks(np.array(list(places.values())))
    return replace(rows, task_names=tuple(places), order=None)


def _keys(rows: Dataset, earlier: Dataset, newer: Dataset) -> tuple[Array, Array]:
    """Hashes of their joined `rows`: of the task, time and group, and of all but the label."""
    newer = Schema.of(earlier).conform(newer)
    # Groups without names were given new codes, and absent weights ones.
    place = hashed(rows.row_task, -1) + hashed(rows.time, -2)
    place += hashed(rows.group if "group" in rows.levels else None, -3)
    weights = None if earlier.weight is None or newer.weight is None else rows.weight
    inputs = place + hashed(rows.exposure, -4) + hashed(weights, -5)
    return place, inputs + np.concatenate([frame_hashes(frame) for frame in rows.frames])


def _is_series(data: Dataset) -> bool:
    time = data.local_time
    return time is not None and Calendar.fit(time, data.row_task, data.time_is_date).is_series


def _paired(keys: Array, first: Bools, second: Bools) -> tuple[Bools, Bools]:
    """Those of the `first` and of the `second` rows that pair off, in order, by equal keys."""
    codes = np.unique(keys, return_inverse=True)[1]
    pairs = np.minimum(*(np.bincount(codes[own], minlength=len(keys)) for own in (first, second)))
    return _leading(codes, first, pairs), _leading(codes, second, pairs)


def _leading(codes: Ints, among: Bools, counts: Ints) -> Bools:
    """The first `counts[c]` of these rows that have each code c."""
    rows = np.flatnonzero(among)
    rows = rows[np.argsort(codes[rows], kind="stable")]
    rank = np.arange(len(rows)) - np.searchsorted(codes[rows], codes[rows])
    found = np.zeros(len(codes), bool)
    found[rows] = rank < counts[codes[rows]]
    return found


def _all_equal(values: Array, groups: Array, among: Bools) -> Bools:
    """For each row, whether the rows `among` its group have at most one of the `values`."""
    distinct = np.unique(values[among], return_index=True)[1]
    names, counts = np.unique(groups[among][distinct], return_counts=True)
    return ~np.isin(groups, names[counts > 1])
