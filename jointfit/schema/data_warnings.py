"""What a data set may hold by mistake, although it can be read: each a warning with its remedy."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from difflib import SequenceMatcher
from itertools import islice

import numpy as np
from scipy import sparse

from jointfit.data.dataset import Dataset
from jointfit.data.findings import Finding
from jointfit.data.frame import name_key
from jointfit.data.labels import Labels
from jointfit.errors import InputError
from jointfit.io.cells import TRUTH
from jointfit.io.context import Context
from jointfit.io.table import Table
from jointfit.schema.task_index import without_zeros
from jointfit.types import Array, Floats, Matrix, Problem
from jointfit.wording import listed, quoted

_MOST_FRAMES = 1000
_TASK_WORDS = re.compile(
    r"(^|[\W_])(id|code|task|group|school|class|store|shop|branch|site|city|town|region|state"
    r"|country|customer|client|user|patient|subject|sensor|device|station|plant|team|product)s?"
    r"($|[\W_])|(?-i:[a-z]I[dD])$",
    re.I,
)
_PART_WORDS = re.compile(
    r"(^|[\W_])(train(ing)?|test(ing)?|trn|tst|val(id(ation)?)?)($|[\W_])", re.I
)
_DIGITS, _NEGATION = re.compile(r"\d"), re.compile(r"^(un|in|ab|dis|non?|not)[\W_]?")
_ACCENT = re.compile(r"(?<=[A-Za-z])[\u0300-\u036f]")
_RARE_LISTED = 5
_LABEL_SCALE = 1e30
_SMALLEST, _LARGEST = 1e-305, 1e150
_ROWS_SEEN, _COLUMNS_SEEN = 20_000, 200


def data_warnings(dataset: Dataset, context: Context) -> Iterator[str]:
    yield from lookalike_tasks(dataset.task_names)
    for column in (c for frame in dataset.frames[:_MOST_FRAMES] for c in frame.strings):
        if column.kind == "category" and len(column.values) <= _ROWS_SEEN:
            for pair in islice(_lookalikes(column.values), 1):
                yield f"In column {quoted(column.name)}, {pair} were read as two categories."
    if dataset.reading.get("unnamed_tasks") and not context.expected.tasks:
        yield from _doubtful_tasks(dataset)
    for _, problem, labels in _label_columns(dataset, ""):
        yield from _rare_classes(labels, problem)


def _label_columns(dataset: Dataset, sole_name: str) -> list[tuple[str, Problem | None, Labels]]:
    several = [(name, problem, labels) for name, problem, _, labels in dataset.label_columns()]
    return several or [(sole_name, dataset.problem, dataset.labels)]


def lookalike_tasks(names: Sequence[str], known: Sequence[str] = ()) -> Iterator[str]:
    """Warn of `names` that look like each other, or like a `known` task."""
    return (f"{pair} were read as two tasks." for pair in _lookalikes(names, known))


def _doubtful_tasks(dataset: Dataset) -> Iterator[str]:
    """For tasks that are named after their files, which the user may not have meant."""
    names = dataset.task_names
    if len(names) == 1 and (likely := _task_columns(dataset)):
        said = (
            "All rows were read as one task, as there is no column `task`. To split them into "
            f"tasks, set `task_column`: perhaps to the {listed(likely, 'column')}."
        )
        yield Finding(said, "one_task", likely[0], "task_column")
    parts = [name for name in names[:_MOST_FRAMES] if _PART_WORDS.search(name)]
    if (parts and 1 < len(names) <= len(parts) + 1) or names == ("tr", "te"):
        yield (
            f"{listed(names, 'Task')} look like parts of one table, and were read as separate "
            "tasks. Send one part, pick it with `variables`, or join them by giving each the same "
            "name in `task_names`."
        )


def _lookalikes(names: Iterable[str], known: Sequence[str] = ()) -> Iterator[str]:
    """Pairs that differ only in case, accents, width, a closing stop, or as 1 and 1.0 do."""

    def key(name: str) -> str:
        plain = name if name.isascii() else _ACCENT.sub("", unicodedata.normalize("NFKD", name))
        return without_zeros(name_key(plain).rstrip(".,;")) or name

    seen, settled = {key(name): name for name in known}, set(known)
    for name in names:
        if name not in settled and (first := seen.setdefault(key(name), name)) != name:
            yield f"{quoted(first)} and {quoted(name)}"


def _task_columns(dataset: Dataset) -> list[str]:
    """The categories and whole numbers that divide the rows into groups, likeliest first."""
    frame = dataset.frames[0].take(slice(0, None, dataset.n_rows // _ROWS_SEEN + 1))
    codes = {column.name: column.codes for column in frame.strings if column.kind == "category"}
    if frame.names and not sparse.issparse(frame.numbers):
        for name, values in zip(frame.names[:_COLUMNS_SEEN], frame.numbers.T, strict=False):
            if name not in frame.kinds and (values % 1 == 0).all():
                codes[name] = values
    ranks = {
        name: rank
        for name, values in codes.items()
        if (rank := task_signs(name, values, name not in (frame.names or ())))
    }
    ranked = sorted(ranks, key=ranks.__getitem__, reverse=True)
    return [name for name in ranked[:3] if ranks[name][0] or not ranks[ranked[0]][0]]


def task_signs(name: str, values: Array, worded: bool) -> tuple[int, int] | None:
    """How much suggests that a column names tasks, and how many it would. None if it cannot."""
    n_groups, n_runs = len(np.unique(values)), np.count_nonzero(np.diff(values)) + 1
    signs = int(2 * bool(_TASK_WORDS.search(name)) + (n_runs == n_groups) + worded)
    possible = 2 <= n_groups <= len(values) / 2 and (signs or n_groups > 2)
    return (signs, n_groups) if possible else None


def _rare_classes(labels: Labels, problem: str | None) -> Iterator[str]:
    """A class of very few rows may be a slip of the keyboard."""
    summary = labels.summary()
    counts = dict(zip(summary.classes or (), summary.counts or (), strict=True))
    total = sum(counts.values())
    common = {label: count for label, count in counts.items() if count > max(3, total / 500)}
    # Among numbers, only a few strays beside two common values suggest classes.
    stray = len(common) == 2 and len(counts) < 6
    if problem == "regression" or not common or not (labels.values or problem or stray):
        return
    for label in sorted(counts, key=counts.__getitem__)[:_RARE_LISTED]:
        likeness = {other: _likeness(str(label), str(other)) for other in common if other != label}
        if (near := max(likeness, key=likeness.__getitem__, default=None)) is None:
            continue
        rare = label not in common and len(common) > 1
        alike = likeness[near] >= 0.65 and common[near] >= (5 if rare else 50) * counts[label]
        if alike or (rare and 20 * counts[label] * len(common) <= sum(common.values())):
            yield (
                f"Only {counts[label]:,} of {total:,} rows "
                f"{'has' if counts[label] == 1 else 'have'} the label {quoted(label)}. If it is a "
                f"mistake{f' for {quoted(near)}' * alike}, correct it or use `label_map`."
            )


def _likeness(a: str, b: str) -> float:
    """From 0 to 1. `y` is `yes`, but `grade 1` is not `grade 2`, nor `paid` `unpaid`."""
    a, b = sorted((a.casefold(), b.casefold()), key=len)
    if a in TRUTH and b in TRUTH:
        return float(TRUTH[a] == TRUTH[b])
    if _DIGITS.sub("", a) == _DIGITS.sub("", b) != "" or _NEGATION.sub("", b) == a:
        return 0.0
    return SequenceMatcher(None, a, b).ratio()


def require_workable_scale(dataset: Dataset, tables: Sequence[Table]) -> None:
    """Squares of numbers this far from 1 cannot be computed."""
    for name, problem, labels in _label_columns(dataset, tables[0].labels[0].name):
        peak = np.fmax.reduce(np.abs(labels.as_numbers()), initial=0)
        is_numeric = problem != "classification" and labels.values is None
        if is_numeric and peak and not 1 / _LABEL_SCALE <= peak <= _LABEL_SCALE:
            raise InputError(
                f"The labels in {quoted(name)} reach {peak:.0e}, too "
                f"{'large' if peak > 1 else 'small'} to compute with. Give them in another unit."
            )
    for frame in dataset.frames:
        peaks = _peaks(frame.numbers)
        for j in np.flatnonzero((peaks > _LARGEST) | ((peaks > 0) & (peaks <= _SMALLEST)))[:1]:
            raise InputError(
                f"Column {quoted(frame.names[j]) if frame.names else j + 1} reaches "
                f"{peaks[j]:.0e}, too {'large' if peaks[j] > 1 else 'small'} to compute with. Give "
                "it in another unit, or name such numbers in `missing_values`."
            )


def _peaks(X: Matrix) -> Floats:
    """Each column's largest absolute value."""
    if not sparse.issparse(X):
        return np.fmax(np.fmax.reduce(X, initial=0), -np.fmin.reduce(X, initial=0))
    np.fmax.at(peaks := np.zeros(X.shape[1]), X.indices, np.abs(X.data))
    return peaks
