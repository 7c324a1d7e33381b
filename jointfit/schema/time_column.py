"""Finding the time column of a table that names none."""

from dataclasses import replace

import numpy as np

from jointfit.data.dataset import Dataset
from jointfit.data.findings import Finding
from jointfit.data.frame import dense_columns
from jointfit.data.reading import Reading
from jointfit.data.summary import ColumnSummary
from jointfit.types import Floats
from jointfit.wording import quoted

_FEWEST_DATES = 5


def with_detected_time(dataset: Dataset) -> Dataset:
    """If tasks have about one row a date, that column becomes the time, with a warning."""
    best, score = None, 0.0
    for name in [name for name, kind in dataset.frames[0].kinds.items() if kind == "date"]:
        places = dataset.column_places(name)
        held = list(zip(dataset.frames, places or (), strict=False))
        if held and all(list(frame.columns().values())[j] == "date" for frame, j in held):
            time = np.concatenate([dense_columns(frame.numbers, [j])[:, 0] for frame, j in held])
            if (regular := _regularity(dataset, time)) > score:
                local = np.concatenate([frame.local_seconds(j) for frame, j in held])
                best, score = (name, time, local - time, places), regular
    if best is None:
        return dataset
    name, time, offset, places = best
    reading: Reading = {**dataset.reading, "time_kind": "date", "time_detected": True}
    reading["options"] = {**reading["options"], "time_column": name}
    if "features" in reading:
        reading["features"] = [j for j in reading["features"] if str(j) != name]
    said = (
        f"Tasks have about one row a date, so {quoted(name)} is the time column, and later rows "
        "are held out. To read it as an ordinary feature, set `detect_time` to false."
    )
    return replace(
        dataset.without_column(places or []),
        time=np.nan_to_num(time, nan=np.nanmin(time)),
        time_offset=np.nan_to_num(offset) if (np.abs(offset) > 0).any() else None,
        reading=reading,
        other_columns=[*dataset.other_columns, ColumnSummary(name=name, kind="time", note=said)],
        warnings=[*dataset.warnings, Finding(said, "detected_time", name, "detect_time")],
    )


def _regularity(dataset: Dataset, time: Floats) -> float:
    """From 0 to 1, how well the dates make a series for each task; 0 unless they do.

    Dates of birth or of joining also differ from row to row. Unlike those, a series comes at even
    steps, or on the same dates in all tasks.
    """
    known = ~np.isnan(dataset.labels.y)
    task, time, y = dataset.row_task[known], time[known], dataset.labels.y[known]
    if np.isnan(time).any() or (n_dates := len(np.unique(time))) < _FEWEST_DATES:
        return 0.0
    order = np.lexsort((y, time, task))
    same_task, steps = np.diff(task[order]) == 0, np.diff(time[order])
    # A row that is repeated whole is not a second row for its date.
    crowded = (same_task & (steps == 0) & (np.diff(y[order]) != 0)).sum()
    steps, n_tasks = steps[same_task & (steps > 0)], (~same_task).sum() + 1
    if len(steps) < 2 * n_tasks or crowded > 0.1 * (len(steps) + n_tasks):
        return 0.0
    # Months differ by a tenth. A series with many gaps still has its step as the shorter half.
    even = np.isclose(steps, np.quantile(steps, 0.3, method="lower"), rtol=0.11).mean()
    shared = (len(steps) + n_tasks) / (n_tasks * n_dates) if n_tasks > 2 else 0
    return max(even * (even >= 0.45), shared * (shared >= 0.6))
