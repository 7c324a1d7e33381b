"""A model's rows together with newer ones, in which no row counts twice."""

from dataclasses import dataclass, replace

import numpy as np

from jointfit.data.dataset import Dataset
from jointfit.data.hashes import frame_hashes, hashed
from jointfit.features.time.calendar import Calendar
from jointfit.schema.absent_rows import with_zeros
from jointfit.schema.joining import join
from jointfit.schema.schema import Schema
from jointfit.training.repeats import find_repeats, pair_off
from jointfit.types import Array, Bools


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
    """Append the newer rows, except those that `find_repeats` takes for earlier ones sent again.

    Where tasks have one row a date, a newer row replaces that of its task and date. A row that
    arrives with its label replaces its unlabelled copy, and no label is lost to a row without one.
    """
    rows = join(earlier, newer)
    assert rows.order is not None
    is_newer, labelled = rows.order >= earlier.n_rows, ~np.isnan(rows.labels.y)
    place, inputs = _keys(rows, earlier, newer)
    whole, task, ids = inputs + hashed(rows.labels.y, -6), rows.row_task, _ids(rows, place)

    repeated, confirmed = find_repeats(whole, task, ids, is_newer, ~is_newer)
    unmatched, without_label = ~is_newer & ~confirmed, is_newer & ~repeated & ~labelled
    repeated |= find_repeats(inputs, task, ids, without_label, unmatched & labelled)[0]
    replacing, outdated = pair_off(inputs, is_newer & ~repeated & labelled, unmatched & ~labelled)
    correcting = np.zeros(rows.n_rows, bool)
    if _is_series(earlier):
        alone = ~is_newer & _all_equal(whole, place, ~is_newer)
        held = np.isin(place, place[alone & labelled])
        repeated |= is_newer & ~labelled & held
        arrived = is_newer & ~repeated & ~replacing
        superseded = alone & unmatched & np.isin(place, place[arrived])
        correcting = arrived & np.isin(place, place[superseded & labelled])
        outdated |= superseded
    kept = ~repeated & ~outdated
    dataset = replace(rows.take(kept), order=None)
    is_new = (is_newer & ~correcting)[kept]
    if dataset.reading.get("options", {}).get("absent_rows") == "zero":
        dataset, sources, added = with_zeros(dataset)
        is_new = is_new[sources] | added
    return Merged(dataset, is_new, int(repeated.sum()), int(correcting.sum()))


def is_mostly_repeated(earlier: Dataset, newer: Dataset) -> bool:
    """Whether most labelled `newer` rows, of the tasks that `earlier` has, repeat its rows."""
    rows = join(earlier, newer)
    assert rows.order is not None
    place, inputs = _keys(rows, earlier, newer)
    counted = ~np.isnan(rows.labels.y) & (rows.row_task < len(earlier.task_names))
    is_newer = rows.order >= earlier.n_rows
    new, old = counted & is_newer, counted & ~is_newer
    whole = inputs + hashed(rows.labels.y, -6)
    repeated = find_repeats(whole, rows.row_task, _ids(rows, place), new, old)[0]
    return bool(2 * repeated.sum() > new.sum())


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
    place = hashed(rows.row_task + 1, -1) + hashed(rows.time, -2)
    place += hashed(rows.group if "group" in rows.levels else None, -3)
    weights = None if earlier.weight is None or newer.weight is None else rows.weight
    inputs = place + hashed(rows.exposure, -4) + hashed(weights, -5)
    return place, inputs + np.concatenate([frame_hashes(frame) for frame in rows.frames])


def _ids(rows: Dataset, place: Array) -> Array | None:
    """`place`, if it says more of a row than its task."""
    return place if rows.time is not None or "group" in rows.levels else None


def _is_series(data: Dataset) -> bool:
    time = data.local_time
    return time is not None and Calendar.fit(time, data.row_task, data.time_is_date).is_series


def _all_equal(values: Array, groups: Array, among: Bools) -> Bools:
    """For each row, whether the rows `among` its group have at most one of the `values`."""
    distinct = np.unique(values[among], return_index=True)[1]
    names, counts = np.unique(groups[among][distinct], return_counts=True)
    return ~np.isin(groups, names[counts > 1])
