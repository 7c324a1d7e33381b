"""A head that classifies by the nearest labelled row, in each task's own projection."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self, TypeAlias

import numpy as np

from jointfit.heads.base import Head
from jointfit.types import Floats, Ints, Matrix

#: One task's (features, m) projection, its (rows, m) projected rows, and their classes.
Neighbours: TypeAlias = tuple[Floats, Floats, Ints]


@dataclass(frozen=True, eq=False)
class NeighbourHead(Head):
    """Scores a class by minus the squared distance to its nearest row.

    Attributes:
        projections: (all tasks' features, m), task after task.
        points, point_class: the projected labelled rows and their classes, task after task.
        feature_offsets, point_offsets: (T + 1,) where each task starts in those.
    """

    kind = "nearest_neighbour"

    projections: Floats
    points: Floats
    point_class: Ints
    feature_offsets: Ints
    point_offsets: Ints
    n_classes: int

    @classmethod
    def of(cls, tasks: Sequence[Neighbours], n_classes: int) -> Self:
        projections, points, classes = zip(*tasks, strict=True)
        offsets = (np.cumsum([0, *map(len, parts)]) for parts in (projections, points))
        feature_offsets, point_offsets = offsets
        return cls(
            np.vstack(projections),
            np.vstack(points),
            np.concatenate(classes),
            feature_offsets,
            point_offsets,
            n_classes,
        )

    def task(self, t: int) -> Neighbours:
        rows = slice(*self.point_offsets[t : t + 2])
        projection = self.projections[slice(*self.feature_offsets[t : t + 2])]
        return projection, self.points[rows], self.point_class[rows]

    def followed_by(self, tasks: Sequence[Neighbours]) -> Self:
        earlier = map(self.task, range(len(self.point_offsets) - 1))
        return self.of([*earlier, *tasks], self.n_classes)

    def take_tasks(self, order: Ints) -> Self:
        return self.of([self.task(t) for t in order], self.n_classes)

    def scores(self, X: Matrix, task: int) -> Floats:
        projected, trees = X @ self.task(task)[0], self._trees(task)
        if len(trees) < 2:
            # With no rival to be nearer, the one class is favoured but not certain.
            scores = np.zeros((len(projected), self.n_classes))
            scores[:, list(trees)] = 1
        else:
            scores = np.full((len(projected), self.n_classes), -np.inf)
            for label, tree in trees.items():
                scores[:, label] = -(tree.query(projected)[0] ** 2)
        return scores if self.n_classes > 2 else scores[:, -1:] - scores[:, :1]

    @cached_property
    def _built(self) -> dict[int, dict[int, Any]]:
        return {}

    def _trees(self, task: int) -> dict[int, Any]:
        """A k-d tree of each of the task's classes, built when first needed."""
        from scipy.spatial import KDTree

        if task not in self._built:
            _, points, classes = self.task(task)
            self._built[task] = {c: KDTree(points[classes == c]) for c in np.unique(classes)}
        return self._built[task]
