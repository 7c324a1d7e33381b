"""The predicting part of a model: one member, or a weighted mean of several."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from jointfit.api_types import Diagnostics
from jointfit.data.tasks import UNSEEN
from jointfit.embedding.text_encoder import TextEncoder
from jointfit.features.encoder import Encoder
from jointfit.methods.composite import BLEND
from jointfit.model.member import Member
from jointfit.schema.aligned import AlignedRows, in_order
from jointfit.targets.calibration import Calibration
from jointfit.targets.losses import Loss
from jointfit.types import Floats, Ints, Matrix

#: Rows are scored in blocks, so that no dense array on the way has many more cells than this.
_BLOCK_CELLS = 1 << 21
#: A member that rules a class out must not veto the members that do not.
_LEAST_PROBABILITY = 1e-4


def margin(scores: Floats, loss: Loss, calibration: Calibration | None) -> Floats:
    """A member's scores on the scale on which members are averaged, (n, outputs).

    That is the expected label for amounts, and calibrated log-odds or log-probabilities otherwise.
    """
    if calibration is None:
        return loss.mean(scores)
    if scores.shape[1] == 1:
        return calibration.scale * scores + calibration.bias
    probabilities = calibration.probabilities(scores)
    least = np.where(np.isneginf(scores), _LEAST_PROBABILITY, 1e-300)
    return np.log(np.maximum(probabilities, least))


def output_of(margins: Floats, calibration: Calibration | None, floor: float | None) -> Floats:
    """(n,) predictions, or with a calibration (n, classes) probabilities."""
    if calibration is not None:
        return calibration.probabilities(margins)
    return margins[:, 0] if floor is None else np.maximum(margins[:, 0], floor)


@dataclass(frozen=True, eq=False)
class Blend:
    """Members whose weights sum to one. Members that encode alike hold the same encoder.

    Attributes:
        calibration: of the mean margin, where several members weigh on classes.
        floor: no prediction lies below it.
        task_labels: (T,) each task's number of labels. Unknown for a model of format 1.
    """

    members: tuple[Member, ...]
    calibration: Calibration | None = None
    floor: float | None = None
    task_labels: Ints | None = None

    @cached_property
    def encoders(self) -> list[Encoder]:
        return list(dict.fromkeys(member.encoder for member in self.members))

    @cached_property
    def text_encoders(self) -> list[TextEncoder]:
        """Each of those that its members use, once."""
        parts = (part for encoder in self.encoders for part in encoder.spaces[0].embeddings)
        return list({part.encoder.info.name: part.encoder for part in parts}.values())

    @cached_property
    def heaviest_first(self) -> list[Member]:
        return sorted(self.members, key=lambda member: -member.weight)

    @cached_property
    def with_space(self) -> Member | None:
        """The heaviest member that has a shared space."""
        return next((member for member in self.heaviest_first if member.fit.space), None)

    @cached_property
    def borrowed_weights(self) -> list[float] | None:
        """The members' weights for a task with no labels; None if no member can answer for it."""
        weights = np.array([member.weight * member.borrows for member in self.members])
        if not weights.any():
            weights[next((k for k, m in enumerate(self.members) if m.borrows), slice(0))] = 1
        return (weights / weights.sum()).tolist() if weights.any() else None

    @property
    def explains(self) -> bool:
        return all(member.fit.head.explains for member in self.members)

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
        return fields | {"floor": self.floor}

    def output(self, groups: Sequence[AlignedRows], warnings: list[str]) -> Floats:
        """(n,) predictions or (n, classes) probabilities, in the order that the rows came."""
        if len(groups) == 1 and groups[0].frame.numbers.shape[0] <= self._block_rows:
            return self._output(groups[0], warnings)
        outputs = [[self._output(rows, warnings) for rows in self.blocks(own)] for own in groups]
        return in_order(groups, list(map(np.concatenate, outputs)))

    def blocks(self, rows: AlignedRows) -> Iterator[AlignedRows]:
        """`rows`, in pieces whose working memory is bounded."""
        n, step = len(rows.frame), self._block_rows
        if n <= step:
            yield rows
        else:
            yield from (rows.take(slice(start, start + step)) for start in range(0, n, step))

    def weighted(
        self, rows: AlignedRows, warnings: list[str]
    ) -> list[tuple[Member, float | Floats, Matrix]]:
        """Each member that has a say in these rows, its weight or (n, 1) weights, and its input."""
        encoded: dict[Encoder, Matrix] = {}
        found = []
        for member, weight in self._voices(rows.task):
            if (X := encoded.get(encoder := member.encoder)) is None:
                X = encoded[encoder] = encoder.encode(rows, warnings)
            found.append((member, weight, X))
        return found

    def _output(self, rows: AlignedRows, warnings: list[str]) -> Floats:
        total: Floats | None = None
        for member, weight, X in self.weighted(rows, warnings):
            scores = member.scores(X, rows.task)
            if rows.exposure is not None:
                scores = scores + np.log(rows.exposure)[:, None]
            if member.calibration is not None and self.calibration is None:
                return member.calibration.probabilities(scores)
            share = margin(scores, member.fit.loss, member.calibration)
            if len(self.members) > 1:
                share = weight * share
            total = share if total is None else total + share
        assert total is not None
        return output_of(total, self.calibration, self.floor)

    def _voices(self, task: int | Ints) -> Sequence[tuple[Member, float | Floats]]:
        """The members that have a say, and their weights. A task without labels has others."""
        usual, borrowed = self._usual_voices, self._borrowed_voices
        if borrowed is None or self.task_labels is None:
            return usual
        if isinstance(task, int):
            return usual if task != UNSEEN and self.task_labels.item(task) else borrowed
        bare = (task == UNSEEN) | (self.task_labels[task] == 0)
        if bare.all() or not bare.any():
            return borrowed if bare.all() else usual
        weights = zip(self.members, self.borrowed_weights or (), strict=True)
        return [(m, np.where(bare, weight, m.weight)[:, None]) for m, weight in weights]

    @cached_property
    def _usual_voices(self) -> list[tuple[Member, float]]:
        return [(member, member.weight) for member in self.members if member.weight]

    @cached_property
    def _borrowed_voices(self) -> list[tuple[Member, float]] | None:
        """None unless they differ from the usual."""
        weights = zip(self.members, self.borrowed_weights or (), strict=False)
        voices = [(member, weight) for member, weight in weights if weight]
        return voices if voices and voices != self._usual_voices else None

    @cached_property
    def _block_rows(self) -> int:
        widths = [member.fit.head.row_cells for member in self.members]
        widths += [4 * len(m.feature_map.landmarks) for m in self.members if m.feature_map]
        widths += [features.dense_width for e in self.encoders for features in e.spaces]
        widths += [4 * encoder.time.width for encoder in self.encoders if encoder.time]
        return max(_BLOCK_CELLS // max(widths), 16)
