"""k-means on the tasks' fitted weights: the clusters that the convex relaxation leaves implicit."""

from functools import cached_property

import numpy as np

from jointfit.penalties.norms import principal_directions
from jointfit.solvers.convex.labelled import Labelled
from jointfit.types import Floats, Ints

#: Distances are taken along so many leading directions, and Ward's tree is grown on so many tasks.
_DIRECTIONS, _SAMPLE = 30, 1000
_MOST_CLUSTERS, _COUNTS_TRIED = 12, 3
#: A mean silhouette up to this is usually read as no structure.
_STRUCTURE = 0.25


class TaskPoints:
    """Each task that has labels as a point, from weights (tasks, slots, features) on `data`."""

    def __init__(self, W: Floats, data: Labelled) -> None:
        index, labelled = data.outputs.index, data.sizes > 0
        W = W @ principal_directions(W)[1][:, :_DIRECTIONS]
        # A class that a task lacks stands at the other tasks' mean.
        points = np.repeat(data.outputs.mean(W)[None], len(W), axis=0)
        task, slot = np.nonzero(index >= 0)
        points[task, index[task, slot]] = W[task, slot]
        self._tasks = np.flatnonzero(data.restore_order(labelled))
        self._points = data.restore_order(points).reshape(len(W), -1)[self._tasks]
        self._sample = self._points[:: -(-len(self._points) // _SAMPLE) or 1]

    def clusters(self, k: int) -> list[list[int]]:
        """The tasks' original numbers in at most k clusters, in the order of their first tasks."""
        members: dict[int, list[int]] = {}
        for t, cluster in zip(self._tasks, self._assigned(self._points, k), strict=True):
            members.setdefault(int(cluster), []).append(int(t))
        return list(members.values())

    def likely_counts(self) -> list[int]:
        """The number of clusters with the best mean silhouette, or the best few if that is poor."""
        from sklearn.metrics import silhouette_score

        points, scores = self._sample, {}
        for k in range(2, min(_MOST_CLUSTERS, (len(points) + 1) // 2) + 1):
            if len(np.unique(cluster := self._assigned(points, k))) == k:
                scores[k] = silhouette_score(points, cluster)
        best = sorted(scores, key=lambda k: -scores[k])[:_COUNTS_TRIED]
        return best[:1] if best and scores[best[0]] > _STRUCTURE else sorted(best) or [1]

    @cached_property
    def _tree(self) -> Floats:
        from scipy.cluster.hierarchy import linkage

        return np.asarray(linkage(self._sample, "ward"))

    def _assigned(self, points: Floats, k: int) -> Ints:
        """Lloyd's algorithm from Ward's clusters, which unlike a random start needs no seed."""
        from scipy.cluster.hierarchy import fcluster
        from scipy.cluster.vq import vq

        if k == 1 or len(points) < 2 or not points.size:
            return np.zeros(len(points), dtype=np.int64)
        among, cluster = self._sample, fcluster(self._tree, k, "maxclust")
        for _ in range(100):
            centres = np.array([among[cluster == c].mean(axis=0) for c in np.unique(cluster)])
            among, cluster, before = points, vq(points, centres)[0], cluster
            if np.array_equal(cluster, before):
                break
        return cluster.astype(np.int64)
