"""Which columns of different tasks score the same thing, and so share a mean."""

from functools import cached_property

import numpy as np
from scipy import sparse

from jointfit.types import Floats, Ints


class Outputs:
    """`index` is (tasks, slots): each slot's output, or -1 for one that shares with none."""

    def __init__(self, index: Ints, n_outputs: int) -> None:
        self.index = index
        used = np.flatnonzero(index >= 0)
        self.counts = np.bincount(index.ravel()[used], minlength=n_outputs)
        self._single = n_outputs == 1 and len(used) == index.size
        if not self._single:
            cells = (index.ravel()[used], used)
            self._members = sparse.csr_array((np.ones(len(used)), cells), (n_outputs, index.size))

    @cached_property
    def columns(self) -> list[tuple[Ints, ...]]:
        """For each output in use, the tasks and the slots that score it."""
        return [np.nonzero(self.index == output) for output in np.flatnonzero(self.counts)]

    def sum(self, values: Floats) -> Floats:
        """(tasks, slots, ...) → (outputs, ...)."""
        flat = values.reshape(self.index.size, *values.shape[2:])
        return flat.sum(axis=0, keepdims=True) if self._single else self._members @ flat

    def mean(self, values: Floats) -> Floats:
        return (self.sum(values).T / np.maximum(self.counts, 1)).T

    def spread(self, values: Floats) -> Floats:
        """(outputs, ...) → (tasks, slots, ...), with zeros in a slot that has no output."""
        if not self._single:
            values = np.concatenate([values, np.zeros_like(values[:1])])
        return values[self.index]
