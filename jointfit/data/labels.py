"""Labels as they were sent, and as the numbers that a method fits."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from jointfit.data.summary import LabelSummary
from jointfit.errors import InputError
from jointfit.types import Array, Floats, Label, Problem
from jointfit.wording import listed

MAX_CLASSES = 1000
#: Up to this many distinct whole numbers could be classes as well as a quantity.
_AMBIGUOUS = 20


@dataclass(frozen=True, eq=False)
class Labels:
    """`y` holds the labels where all are numbers, else places in `values`. NaN is no label."""

    y: Floats
    values: Sequence[Label] | None = None

    @classmethod
    def of(cls, labels: Iterable[Label | None]) -> Self:
        """From checked values: None, booleans, finite numbers and text."""
        labels = list(labels)
        if not any(isinstance(label, str | bool) for label in labels):
            return cls(np.array(labels, dtype=np.float64))
        # Python holds True equal to 1; as labels they differ.
        places: dict[tuple[bool, Label], int] = {}
        y = [
            math.nan if v is None else places.setdefault((isinstance(v, bool), v), len(places))
            for v in labels
        ]
        return cls(np.array(y, dtype=np.float64), [_plain(value) for _, value in places])

    def take(self, rows: Array) -> Self:
        return replace(self, y=self.y[rows])

    def as_sent(self) -> list[Label | None]:
        values = self.values
        return [None if v != v else values[int(v)] if values else v for v in self.y.tolist()]

    def plain(self) -> "Labels":
        """Without the `values` that no row has, and so perhaps as numbers."""
        return self if self.values is None else Labels.of(self.as_sent())

    def followed_by(self, other: "Labels") -> "Labels":
        """These labels and then the others, whose classes are matched as `find_label` does."""
        if self.values is None and other._all_numbers(booleans=False):
            return Labels(np.append(self.y, other.as_numbers()))
        ours, theirs = (np.unique(labels.y[~np.isnan(labels.y)]) for labels in (self, other))
        values, codes = self._labels(ours), []
        for label in other._labels(theirs):
            place = find_label(label, values[: MAX_CLASSES + 1])
            codes.append(len(values) if place is None else place)
            values += [label] * (place is None)
        # NaN sorts last.
        first = np.append(np.arange(len(ours)), np.nan)[np.searchsorted(ours, self.y)]
        second = np.append(codes, np.nan)[np.searchsorted(theirs, other.y)]
        return Labels(np.append(first, second), values)

    def as_numbers(self) -> Floats:
        """(n,) the labels as numbers, with NaN for one that is absent or a word."""
        if self.values is None:
            return self.y
        return np.append(self._values_as_numbers(), np.nan)[
            np.nan_to_num(self.y, nan=-1).astype(int)
        ]

    def summary(self) -> LabelSummary:
        known = ~np.isnan(self.y)
        distinct, counts = np.unique(self.y[known], return_counts=True)
        summary = LabelSummary(numeric=self._all_numbers(), n_distinct=len(distinct), classes=None)
        summary.whole = bool((self.as_numbers()[known] % 1 == 0).all())
        if len(distinct) <= MAX_CLASSES:
            pairs = zip(self._labels(distinct), counts.tolist(), strict=True)
            ranked = sorted(pairs, key=lambda pair: _rank(pair[0]))
            summary.classes, summary.counts = [c for c, _ in ranked], [k for _, k in ranked]
        return summary

    def problem(self) -> Problem | None:
        """None where the labels could be either."""
        distinct = np.unique(self.y[~np.isnan(self.y)])
        if not len(distinct):
            return None
        if self.values is not None or len(distinct) == 2:
            return "classification"
        if 2 < len(distinct) <= _AMBIGUOUS and (distinct == distinct.round()).all():
            return None
        return "regression"

    def targets(
        self, problem: Problem, classes: Sequence[Label] | None = None
    ) -> tuple[Floats, list[Label]]:
        """Numbers and no classes, or class numbers and the classes, sorted unless given."""
        if problem == "regression" and self.values is None:
            return self.y, []
        known = ~np.isnan(self.y)
        distinct, place = np.unique(self.y[known], return_inverse=True)
        labels = self._labels(distinct)
        if problem == "regression":
            classes, numbers = [], self._values_as_numbers()[distinct.astype(int)]
            fault = "Regression needs numbers, and got {}."
        else:
            classes = self._classes(distinct) if classes is None else list(classes)
            found = [find_label(label, classes) for label in labels[: MAX_CLASSES + 1]]
            numbers = np.array(found, dtype=np.float64)
            fault = "The model's classes do not include {}."
        if np.isnan(numbers).any():
            strays = [labels[k] for k in np.flatnonzero(np.isnan(numbers))]
            raise InputError(fault.format(listed(strays, "label")), code="unknown_class")
        y = self.y.copy()
        y[known] = numbers[place]
        return y, classes

    def _labels(self, distinct: Floats) -> list[Label]:
        if self.values is None:
            return [_plain(number) for number in distinct.tolist()]
        return [self.values[k] for k in distinct.astype(int)]

    def _classes(self, distinct: Floats) -> list[Label]:
        return sorted(self._labels(distinct), key=_rank)

    def _all_numbers(self, booleans: bool = True) -> bool:
        if not booleans and any(isinstance(value, bool) for value in self.values or ()):
            return False
        return bool((np.isnan(self.as_numbers()) == np.isnan(self.y)).all())

    def _values_as_numbers(self) -> Floats:
        return np.array([_amount(value) for value in self.values or ()])


def find_label(label: Label, classes: Sequence[Label]) -> int | None:
    """The label's place among `classes`: as it is, or else as a form or a file spells it."""
    for k, known in enumerate(classes):
        if known == label and isinstance(known, bool) == isinstance(label, bool):
            return k
    text, amount = str(label).strip().casefold(), _amount(label)
    near = [k for k, c in enumerate(classes) if str(c).casefold() == text or _amount(c) == amount]
    return near[0] if len(near) == 1 else None


def _rank(label: Label) -> tuple[bool, Label]:
    return isinstance(label, str), label


def _plain(label: Label) -> Label:
    whole = isinstance(label, float) and label.is_integer() and abs(label) <= 2**53
    return int(label) if whole else label


def _amount(label: Label) -> float:
    try:
        number = float(label)
    except ValueError:
        return math.nan
    return number if math.isfinite(number) else math.nan
