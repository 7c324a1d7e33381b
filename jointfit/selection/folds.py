"""Which labelled rows are held out, and what is trained on meanwhile."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Literal

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.special import chdtr

from jointfit.api_types import Validation
from jointfit.data.tasks import Tasks
from jointfit.types import Array, Bools, Floats, Ints

#: Even, so that two or three workers finish together and the report's halves are equal.
N_FOLDS = 6
#: From so many labels on, and by time where more folds would each be too short.
_FEW_FOLDS, _AMPLE_LABELS = 4, 1000
_MAX_GIVEN_FOLDS = 20
#: The folds of series should together hold out so many steps, and so many rows.
_LEAST_STEPS, _LEAST_ROWS = 24, 100
#: With more labelled rows than this, two folds already give held-out scores of little noise.
_MANY_ROWS = 60_000
_SAMPLE_ROWS = 100_000
_DESCRIPTIONS = {
    "random": "Each task's labelled rows were dealt into folds at random.",
    "time": "Later rows were predicted from earlier rows only.",
    "group": "Whole groups were held out.",
    "fold": "The given folds were held out.",
}


@dataclass(frozen=True)
class SplitSpec:
    """What ties rows together: for each row its time, its group or its given fold.

    `copy_of` is the first row that each row is a copy of, or itself. Rows with one `source_row`
    hold the several labels of one row of the input. `horizon` is the share of the rows that a fold
    by time should hold out. For series `time` counts steps, and a fold holds out `steps_ahead`.
    """

    time: Floats | None = None
    group: Ints | None = None
    fold: Ints | None = None
    copy_of: Ints | None = None
    horizon: float = 0.5 / N_FOLDS
    source_row: Ints | None = None
    steps_ahead: int | None = None

    @property
    def together(self) -> Ints | None:
        """Codes of the rows that are held out together, if more than copies are."""
        if self.group is not None or self.source_row is None:
            return self.group
        if self.copy_of is None:
            return self.source_row
        n = len(self.copy_of)
        links = (np.ones(n), (self.source_row, self.source_row[self.copy_of]))
        return connected_components(sparse.coo_array(links, (n, n)), False)[1][self.source_row]


@dataclass(frozen=True)
class Folds:
    """A cross-validation.

    Attributes:
        part: (n,) fold k trains without the rows of part k and, by time, of every later part.
            Part -1 is always trained on.
        scored: (n,) the rows that get a held-out prediction.
        block: for each scored row, the jackknife block. Rows that depend on each other share one.
        sample: (n,) the only rows that take part, where all would be too many.
    """

    scheme: Literal["random", "time", "group", "fold"]
    part: Ints
    scored: Bools
    block: Ints
    sample: Bools | None = None

    @property
    def more_rows(self) -> float:
        """How many times as many rows there are as take part."""
        return 1.0 if self.sample is None else 1 / float(self.sample.mean())

    @cached_property
    def numbers(self) -> list[int]:
        """The parts that hold scored rows."""
        return np.unique(self.part[self.scored]).tolist()

    def training(self, number: int) -> Bools:
        rows = self.part < number if self.scheme == "time" else self.part != number
        return rows if self.sample is None else rows & self.sample

    def held_out(self, number: int) -> Bools:
        return self.scored & (self.part == number)

    def last(self, rows: int) -> "Folds":
        """With only as many of the last folds as hold out so many rows."""
        sizes = np.bincount(part := self.part[self.scored])
        return self.keep((np.cumsum(sizes[::-1])[::-1] - sizes < rows)[part])

    def keep(self, kept: Bools) -> "Folds":
        """With only these of the scored rows."""
        scored = self.scored.copy()
        scored[self.scored] = kept
        return replace(self, scored=scored, block=self.block[kept])

    def halves(self) -> Bools:
        """For each scored row, whether it is in the first half: whole folds where possible."""
        if len(self.numbers) > 1:
            return np.isin(self.part[self.scored], self.numbers[::2])
        return np.arange(len(self.block)) % 2 == 0

    def describe(self) -> Validation:
        sampled = "" if self.sample is None else f" {self.sample.sum():,} sampled rows took part."
        return Validation(
            scheme=self.scheme,
            folds=len(self.numbers),
            n=len(self.block),
            description=_DESCRIPTIONS[self.scheme] + sampled,
        )


def make_folds(tasks: Tasks, structure: SplitSpec, seed: int, sample: bool = False) -> Folds:
    """With `sample`, a very large data set is cross-validated on a part of its rows."""
    rng = np.random.default_rng(seed)
    scheme: Literal["random", "time", "group", "fold"]
    if structure.fold is not None:
        scheme, part = "fold", _codes(structure.fold) % _MAX_GIVEN_FOLDS
    elif structure.time is not None:
        scheme, part = "time", _by_time(tasks, structure.time, structure)
        if structure.source_row is not None:  # Tasks may have been cut at different dates.
            latest = np.full(len(part), -1)
            np.maximum.at(latest, structure.source_row, part)
            part = latest[structure.source_row]
    elif (together := structure.together) is not None:
        scheme = "random" if structure.group is None else "group"
        part = _by_group(tasks, _codes(together), rng)
    elif structure.copy_of is not None:
        originals, place = np.unique(structure.copy_of, return_inverse=True)
        distinct = tasks.keep(np.isin(np.arange(len(place)), originals))
        scheme, part = "random", _at_random(distinct, rng)[place]
    else:
        scheme, part = "random", _at_random(tasks, rng)

    taken = _sample(tasks, rng) if sample and len(tasks.y) > 1.2 * _SAMPLE_ROWS else None
    scored = tasks.is_informative & (part >= 0) & (True if taken is None else taken)
    # A row whose task keeps no label tests a kind of prediction that the final model never makes,
    # and would favour pooling. Such rows are scored only where there is little else.
    supported = scored & _task_keeps_a_label(tasks, part, scheme == "time")
    if not tasks.shared or supported.sum() >= 0.2 * scored.sum():
        scored = supported
    if tasks.is_labelled.sum() > _MANY_ROWS:
        scored &= np.isin(part, np.unique(part[scored])[-2:])
    return Folds(scheme, part, scored, _blocks(tasks, structure, scored, rng), taken)


def _sample(tasks: Tasks, rng: np.random.Generator) -> Bools:
    """Whole tasks where they are small, as how much to share depends on their size.

    Otherwise so many rows of each that enough tasks take part. Labelled rows come first.
    """
    sizes = np.diff(tasks.offsets)
    share = _SAMPLE_ROWS / len(tasks.y)
    quota = np.minimum(sizes, np.maximum(_SAMPLE_ROWS // min(len(tasks), 300), share * sizes))
    order = rng.permutation(len(tasks))
    order = order[np.argsort(tasks.label_counts()[order] == 0, kind="stable")]
    quota[order[1:][np.cumsum(quota[order])[:-1] >= _SAMPLE_ROWS]] = 0
    shuffled = np.lexsort((rng.random(len(tasks.y)), ~tasks.is_labelled, tasks.row_task))
    rank = np.empty(len(tasks.y), np.int64)
    rank[shuffled] = np.arange(len(tasks.y)) - tasks.offsets[tasks.row_task]
    taken = rank < quota[tasks.row_task]
    # Where labels are few, they all take part.
    return taken | tasks.is_labelled if tasks.is_labelled.sum() <= _SAMPLE_ROWS else taken


def _codes(values: Array) -> Ints:
    return np.unique(values, return_inverse=True)[1]


def _deal(order: Ints, hands: int) -> Ints:
    """Deal the items in `order` round the table."""
    dealt = np.empty(len(order), np.int64)
    dealt[order] = np.arange(len(order)) % hands
    return dealt


def _n_folds(tasks: Tasks) -> int:
    return _FEW_FOLDS if tasks.is_labelled.sum() >= _AMPLE_LABELS else N_FOLDS


def _at_random(tasks: Tasks, rng: np.random.Generator) -> Ints:
    labels = tasks.label_counts()
    # A task's only label stays in training, unless nearly all tasks are like that.
    keeps = tasks.is_labelled & (labels[tasks.row_task] > 1)
    rows = np.flatnonzero(keeps if keeps.sum() >= 0.2 * labels.sum() else tasks.is_labelled)
    stratum = tasks.y[rows] if _drawn_by_class(tasks) else np.zeros(len(rows))
    part = np.full(len(tasks.y), -1)
    order = np.lexsort((rng.random(len(rows)), stratum, tasks.row_task[rows]))
    part[rows] = _deal(order, _n_folds(tasks))
    return part


def _drawn_by_class(tasks: Tasks) -> bool:
    """Whether the labels were evidently collected to fixed class shares.

    Folds should be drawn as the rows were. Stratifying a random sample leaks each task's class
    shares into its held-out rows. Not stratifying a balanced one turns every held-out row's class
    into the training minority.
    """
    if not tasks.n_classes:
        return False
    counts = tasks.class_counts()
    counts = counts[(counts > 0).sum(axis=1) > 1]
    if not len(counts):
        return False
    seen = counts > 0
    if (seen * counts.max(axis=1, keepdims=True) == counts).all():
        return bool(len(counts) >= 0.9 * np.count_nonzero(tasks.class_counts().sum(axis=1)))
    counts = tasks.class_counts()
    counts = counts[counts.any(axis=1)][:, counts.any(axis=0)]
    expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / counts.sum()
    freedom = (counts.shape[0] - 1) * (counts.shape[1] - 1)
    return freedom > 0 and bool(chdtr(freedom, ((counts - expected) ** 2 / expected).sum()) < 0.01)


def _by_group(tasks: Tasks, group: Ints, rng: np.random.Generator) -> Ints:
    """A group stays whole even across tasks, and each task's groups spread over the folds."""
    first_task = tasks.row_task[np.unique(group, return_index=True)[1]]
    has_label = np.bincount(group, tasks.is_labelled) > 0
    order = np.lexsort((rng.random(len(has_label)), first_task, has_label))
    return _deal(order, _n_folds(tasks))[group]


def _by_time(tasks: Tasks, time: Floats, structure: SplitSpec) -> Ints:
    """The latest rows, at most five eighths of all, are cut into consecutive parts.

    The cuts are the same dates for all tasks, so that no task sees another's future. Where the
    tasks lie in different periods that would test none of them, so each is cut on its own.
    """
    cut = partial(_cut, horizon=structure.horizon)
    if (steps := structure.steps_ahead) is not None:
        # Short horizons need more folds to hold out enough dates, and enough rows.
        wanted = max(min(_LEAST_STEPS / steps, 2 * N_FOLDS), _LEAST_ROWS / steps / len(tasks))
        count = int(np.clip(np.ceil(wanted), N_FOLDS, _MAX_GIVEN_FOLDS))
        cut = partial(_cut_by_steps, steps=steps, count=count)
    part = cut(time, tasks.is_labelled)
    held = tasks.is_labelled & (part >= 0)
    if (held & _task_keeps_a_label(tasks, part, by_time=True)).sum() >= 0.75 * held.sum():
        return part
    spans = map(tasks.rows, range(len(tasks)))
    apart = np.concatenate([cut(time[rows], tasks.is_labelled[rows]) for rows in spans])
    return apart if (apart >= 0).any() else part


def _cut_by_steps(time: Floats, labelled: Bools, steps: int, count: int) -> Ints:
    """Up to `count` parts of so many steps, the last of which ends with the last label.

    Each leaves three eighths of the labels to train on. To have two parts, a quarter will do.
    """
    times = np.sort(time[labelled])
    if not len(times) or times[0] == times[-1]:
        return np.full(len(time), -1)
    starts = times[-1] + 0.5 - steps * np.arange(count, 0, -1)
    least_shares = np.repeat([3 / 8, 1 / 4, 0], [count - 2, 1, 1])
    starts = starts[times.searchsorted(starts) >= least_shares * len(times)]
    return np.searchsorted(np.maximum(starts, times[times > times[0]][0]), time, side="right") - 1


def _cut(time: Floats, labelled: Bools, horizon: float) -> Ints:
    times = np.sort(time[labelled])
    if not len(times) or times[0] == times[-1]:
        return np.full(len(time), -1)
    # The first part only chooses the model for the second.
    count = N_FOLDS if N_FOLDS * horizon <= 0.5 else _FEW_FOLDS + 1
    first = 1 - count * min(horizon, 0.5 / _FEW_FOLDS)
    starts = times[(len(times) * np.linspace(first, 1, count, endpoint=False)).astype(int)]
    starts = np.maximum(starts, times[times > times[0]][0])
    return np.searchsorted(starts, time, side="right") - 1


def _task_keeps_a_label(tasks: Tasks, part: Ints, by_time: bool) -> Bools:
    """For each row, whether its task has a label left while that row's part is held out."""
    known = tasks.is_labelled
    counts = np.zeros((len(tasks), part.max(initial=0) + 2), np.int64)
    np.add.at(counts, (tasks.row_task[known], part[known] + 1), 1)
    available = counts.cumsum(axis=1) if by_time else counts.sum(axis=1, keepdims=True)
    return (available - counts)[tasks.row_task, part + 1] > 0


def _blocks(tasks: Tasks, structure: SplitSpec, scored: Bools, rng: np.random.Generator) -> Ints:
    n = int(scored.sum())
    count = 32 if n < _MANY_ROWS else 10
    if (together := structure.together) is not None and (
        structure.time is None or structure.group is not None
    ):
        group = _codes(together[scored])
        return _deal(rng.permutation(group.max(initial=0) + 1), count)[group]
    if structure.time is not None:
        moment = _codes(structure.time[scored])
        if moment.max(initial=0) >= 10:
            return _codes(moment * count // (moment.max() + 1))
    rows = np.flatnonzero(scored) if structure.copy_of is None else structure.copy_of[scored]
    rows, place = np.unique(rows, return_inverse=True)
    return _deal(np.lexsort((rng.random(len(rows)), tasks.row_task[rows])), count)[place]
