"""The predicting part of a model: one member, or a weighted mean of several."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from jointfit.api_types import Diagnostics
from jointfit.data.tasks import UNSEEN
from jointfit.embedding.text_encoder import TextEncoder
from jointfit.features.alignment import ViewMap
from jointfit.features.encoder import Encoder
from jointfit.heads.linear import PooledHead
from jointfit.interruption import checkpoint
from jointfit.methods.composite import BLEND
from jointfit.model.member import Member
from jointfit.schema.aligned import AlignedRows, in_order
from jointfit.targets.calibration import Calibration
from jointfit.targets.target import MemberScores, Target
from jointfit.transforms.base import EncodedRows, Transform, Transformed
from jointfit.types import Floats, Ints

#: Rows are scored in blocks, so that no dense array on the way has many more cells than this.
_BLOCK_CELLS = 1 << 21


class WeightedMember(NamedTuple):
    """A member's part in some rows: its weight or their (n, 1) weights, its input and scores."""

    member: Member
    weight: float | Floats
    inputs: EncodedRows
    scores: Floats

    @property
    def for_target(self) -> MemberScores:
        return MemberScores(self.scores, self.weight, self.member.fit.loss, self.member.calibration)


@dataclass(frozen=True, eq=False)
class Blend:
    """Members whose weights sum to one. Those that prepare rows alike share the steps for it.

    Attributes:
        target: what they predict. It combines their scores.
        calibration: of their mean, where there are several and the target needs one.
        task_labels: (T,) each task's number of labels. Unknown for a model of format 1.
        task_weights: (T, members), if the tasks weigh the members differently.
    """

    members: tuple[Member, ...]
    target: Target
    calibration: Calibration | None = None
    task_labels: Ints | None = None
    task_weights: Floats | None = None

    @cached_property
    def encoders(self) -> list[Encoder]:
        return list(dict.fromkeys(member.encoder for member in self.members))

    @cached_property
    def transforms(self) -> list[Transform]:
        return list(dict.fromkeys(step for member in self.members for step in member.transforms))

    @cached_property
    def text_encoders(self) -> list[TextEncoder]:
        """Each of the encoders of texts or images that its members use, once."""
        return list(
            {
                embedder.info.name: embedder for e in self.encoders for embedder in e.embedders
            }.values()
        )

    @property
    def view_maps(self) -> list[ViewMap]:
        return [fitted for encoder in self.encoders for fitted in encoder.spaces[0].maps]

    @cached_property
    def heaviest_first(self) -> list[Member]:
        return sorted(self.members, key=lambda member: -member.weight)

    @cached_property
    def with_space(self) -> Member | None:
        """The heaviest member that has a shared space."""
        return next((member for member in self.heaviest_first if member.fit.space), None)

    @cached_property
    def cold_start_weights(self) -> list[float] | None:
        """The members' weights for a task with no labels; None if no member can answer for it."""
        able = np.array([member.answers_new_tasks for member in self.members])
        # Those that fit each task on its own scale would have to guess the scale.
        sure = able & [not any(t.needs_task_labels for t in m.transforms) for m in self.members]
        # Where keys tell about a new task, one that knows only its own tasks would lose that.
        if (keyed := sure & [member.uses_levels for member in self.members]).any():
            sure &= keyed | [isinstance(member.fit.head, PooledHead) for member in self.members]
        usual = np.array([member.weight for member in self.members])
        for weights in usual * sure, sure * (sure.cumsum() == 1), usual * able, able:
            if weights.any():
                return (weights / weights.sum()).tolist()
        return None

    def weights_for(self, order: Ints) -> Floats | None:
        """`task_weights` for the tasks of these numbers. A new one, `UNSEEN`, gets the mean."""
        if self.task_weights is None:
            return None
        return np.vstack([self.task_weights, [member.weight for member in self.members]])[order]

    def labels_of(self, rows: AlignedRows) -> Ints:
        """(n,) how many labels each row's task has."""
        assert self.task_labels is not None
        task = np.broadcast_to(rows.task, len(rows.frame))
        return np.where(task == UNSEEN, 0, self.task_labels[task])

    def described(self, as_blend: bool) -> dict[str, Any]:
        """Its fields of `ModelInfo`. A sole member goes by its own method, unless `as_blend`."""
        main = self.heaviest_first[0]
        fields = {"method": main.method, "params": main.params, "fit": main.fit.diagnostics}
        if as_blend or len(self.members) > 1:
            members = [member.info.model_dump() for member in self.members]
            converged = all(m.fit.diagnostics.converged is not False for m in self.members)
            fit = Diagnostics(converged=converged)
            fields = {"method": BLEND, "params": {"members": members}, "fit": fit}
        return fields

    def output(self, groups: Sequence[AlignedRows], warnings: list[str]) -> Floats:
        """(n,) predictions or (n, classes) probabilities, in the order that the rows came."""
        if len(groups) == 1 and groups[0].frame.numbers.shape[0] <= self._block_rows:
            return self._output(groups[0], warnings)
        outputs = [
            [self._output(rows, warnings) for rows in self.blocks(group)] for group in groups
        ]
        return in_order(groups, list(map(np.concatenate, outputs)))

    def blocks(self, rows: AlignedRows) -> Iterator[AlignedRows]:
        """`rows`, in pieces whose working memory is bounded."""
        n, step = len(rows.frame), self._block_rows
        for start in range(0, max(n, 1), step):
            checkpoint()
            yield rows if n <= step else rows.take(slice(start, start + step))

    def scored(self, rows: AlignedRows, warnings: list[str]) -> Iterator[WeightedMember]:
        """Each member that weighs on these rows, with its input and its scores."""
        encoded: dict[Encoder, EncodedRows] = {}
        transformed: Transformed = {}
        for member, weight in self._weights(rows.task):
            if (inputs := encoded.get(member.encoder)) is None:
                inputs = encoded[member.encoder] = member.encode(rows, warnings)
            scores = member.pipeline.scores(inputs, warnings, transformed)
            if rows.exposure is not None:
                scores = scores + np.log(rows.exposure)[:, None]
            yield WeightedMember(member, weight, inputs, scores)

    def _output(self, rows: AlignedRows, warnings: list[str]) -> Floats:
        members = [scored.for_target for scored in self.scored(rows, warnings)]
        return self.target.combine(members, self.calibration)

    def _weights(self, task: int | Ints) -> Sequence[tuple[Member, float | Floats]]:
        """The members that weigh on rows of these tasks, with their weight or (n, 1) weights."""
        table = self._weight_table
        weights = table[task if len(table) > 1 and np.size(task) else 0]
        if weights.ndim == 2 and (weights != weights[0]).any():
            columns = zip(self.members, weights.T, strict=True)
            return [(member, column[:, None]) for member, column in columns if column.any()]
        row = (weights[0] if weights.ndim == 2 else weights).tolist()
        return [pair for pair in zip(self.members, row, strict=True) if pair[1]]

    @cached_property
    def _weight_table(self) -> Floats:
        """A row of weights for each task and a last one for `UNSEEN`, or one row for all."""
        usual = np.array([[member.weight for member in self.members]])
        if self.task_labels is None:
            return usual
        has_labels = np.append(self.task_labels > 0, False)[:, None]
        table = usual if self.task_weights is None else np.vstack([self.task_weights, usual])
        table = np.where(has_labels, table, self.cold_start_weights or usual)
        return table if (table != usual).any() else usual

    @cached_property
    def _block_rows(self) -> int:
        widths = [member.fit.head.row_cells for member in self.members]
        widths += [transform.row_cells for transform in self.transforms]
        widths += [features.dense_width for e in self.encoders for features in e.spaces]
        return max(_BLOCK_CELLS // max(widths), 16)
