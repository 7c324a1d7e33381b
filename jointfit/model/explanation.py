"""Why a prediction was made: what each of the user's columns, and the task, adds to it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import softmax

from jointfit.display import result_frames
from jointfit.display.result_frames import RowKeys
from jointfit.errors import ConflictError, LimitError
from jointfit.features.columns import joined, summed_by
from jointfit.model.blend import Blend, WeightedMember
from jointfit.schema.aligned import AlignedRows, in_order
from jointfit.schema.schema import Schema
from jointfit.targets.calibration import Calibration
from jointfit.targets.losses.base import Link
from jointfit.types import Floats, Ints, Label, Matrix

_MOST = 20_000_000
#: Where a class that a task lacks stands on the scale of the others.
_LEAST_PROBABILITY = 1e-12


@dataclass
class Explanation:
    """Each row's `base` plus its `contributions`, put through `link`, is its prediction.

    For two classes that is the positive one's probability, and for more the predicted one's.

    Attributes:
        columns: the user's columns, and last `task`.
        base: (n,).
        contributions: (n, columns).
    """

    columns: list[str]
    base: Floats
    contributions: Floats
    link: Link
    predictions: list[Label]
    warnings: list[str]
    tasks: list[str] | None = None
    kept: dict[str, list[Any]] | None = None
    keys: RowKeys = field(default=RowKeys(), repr=False)

    def to_frame(self) -> Any:
        """A pandas DataFrame of `base` and the contributions, with the index of the rows."""
        return result_frames.of_explanation(self, self.keys)


@dataclass(frozen=True)
class Explainer:
    """For rows in these `groups`. With two classes, `positive` is the one to explain."""

    schema: Schema
    blend: Blend
    groups: Sequence[AlignedRows]
    n_classes: int
    positive: int

    def __post_init__(self) -> None:
        if opaque := [m.method for m in self.blend.members if not m.fit.head.explains]:
            raise ConflictError(
                f"A model of `{opaque[0]}` cannot say what each column adds to a prediction. "
                "Train with another method.",
                code="no_explanation",
            )

    @cached_property
    def columns(self) -> list[str]:
        """Where tasks have their own columns, those of one name share a place."""
        spaces = {rows.space: rows.inputs for rows in self.groups}.values()
        names = [inputs.name(j) for inputs in spaces for j in range(inputs.width)]
        return [*dict.fromkeys(names + self._role_columns), "task"]

    @property
    def link(self) -> Link:
        blend = self.blend
        if self.n_classes:
            return "logit" if self.n_classes == 2 else "log"
        borrowed = blend.borrowed_weights or [0] * len(blend.members)
        heard = [m for m, lent in zip(blend.members, borrowed, strict=True) if m.weight or lent]
        return heard[0].fit.loss.link if len(heard) == 1 else "identity"

    def check_size(self) -> None:
        if (n := sum(len(rows.frame) for rows in self.groups)) * (d := len(self.columns)) > _MOST:
            raise LimitError(
                f"{n:,} rows of {d:,} columns make more than {_MOST:,} contributions. Explain at "
                f"most {_MOST // d:,} rows at a time."
            )

    def split(self) -> tuple[Floats, Matrix]:
        """The rows' (n,) bases and sparse (n, columns) contributions, in the order they came."""
        places = {name: k for k, name in enumerate(self.columns[:-1])}
        bases, terms = [], []
        for group in self.groups:
            names = [*map(group.inputs.name, range(group.inputs.width)), *self._role_columns]
            place = np.array([places[name] for name in names], np.int64)
            with np.errstate(all="ignore"):
                blocks = [self._split(rows, place) for rows in self.blend.blocks(group)]
            base, own = zip(*blocks, strict=True)
            bases.append(np.concatenate(base))
            terms.append(sparse.vstack(own, format="csr"))
        return in_order(self.groups, bases), in_order(self.groups, terms)

    def importance(self) -> Floats:
        """(columns,) the contributions' mean size; less their mean, unless classes are many."""
        n, d = (terms := self.split()[1]).shape
        mean = np.zeros(d) if self.n_classes > 2 else terms.sum(axis=0) / n
        sizes = np.bincount(terms.indices, np.abs(terms.data - mean[terms.indices]), d)
        return (sizes + (n - np.bincount(terms.indices, minlength=d)) * np.abs(mean)) / n

    @property
    def _role_columns(self) -> list[str]:
        """The time's, if the model uses it, and then the exposure's."""
        dated = any(member.pipeline.uses_time for member in self.blend.members)
        carried = self.schema.carried_columns.items()
        return [name or role for role, name in carried if dated or role != "time"]

    def _split(self, rows: AlignedRows, place: Ints) -> tuple[Floats, Matrix]:
        """`place` is among `columns`: for each of the rows' own, and then for each role's."""
        n, inputs, width = len(rows.frame), rows.inputs, len(self.columns) - 1
        members = [
            scored._replace(weight=scored.weight * np.ones((n, 1)))
            for scored in self.blend.scored(rows, [])
        ]
        of_task = np.zeros(n)
        if not self.n_classes:
            base, mixes = self._regression(members)
        elif self.n_classes == 2:
            (odds, slopes), sign = self._log_odds(members), 1 if self.positive else -1
            base, mixes = sign * odds[:, 0], [sign * slope for slope in slopes]
        else:
            base, mixes, of_task = self._likeliest(members, self.blend.output([rows], []))

        total = sparse.csr_array((n, width))
        for (member, _, encoded, scores), mix in zip(members, mixes, strict=True):
            terms = member.pipeline.contributions(encoded, mix * np.isfinite(scores))
            features = member.encoder.spaces[rows.space]
            total += summed_by(features.by_column(terms.features, rows.frame, inputs), place, width)
            of_task = of_task + terms.task
            if member.pipeline.uses_time:
                total += summed_by(terms.time[:, None], place[[inputs.width]], width)
        if rows.exposure is not None:
            total += summed_by(np.log(rows.exposure)[:, None] * sum(mixes), place[-1:], width)
        return base, joined([total, of_task[:, None]])

    def _regression(self, members: Sequence[WeightedMember]) -> tuple[Floats, list[Floats]]:
        """The base, and how much of it each unit of a member's score is worth."""
        if self.link == "log":
            return _reference(members[0])[:, 0], [np.asarray(members[0].weight)]
        base, total, mixes = np.zeros_like(members[0].scores), np.zeros_like(members[0].scores), []
        for scored in members:
            (member, weight, _, scores), reference = scored, _reference(scored)
            start, end = member.fit.loss.mean(reference), member.fit.loss.mean(scores)
            base, total = base + weight * start, total + weight * end
            flat = np.abs(scores - reference) < 1e-9
            slope = np.where(flat, start, (end - start) / (scores - reference))
            mixes.append(weight * slope if member.fit.loss.link == "log" else np.asarray(weight))
        if (floor := self.blend.floor) is not None:
            raised, low = np.maximum(base, floor), total < floor
            kept = np.where(low, np.where(base > floor, (floor - base) / (total - base), 0), 1)
            base, mixes = np.where(low, raised, base), [kept * mix for mix in mixes]
        return base[:, 0], mixes

    def _log_odds(self, members: Sequence[WeightedMember]) -> tuple[Floats, list[Floats]]:
        """The (n, outputs) calibrated scores at the reference, and each member's slope."""
        outer = self.blend.calibration or Calibration()
        base, slopes = np.full_like(members[0].scores, outer.bias), []
        for scored in members:
            inner, weight = scored.member.calibration, np.asarray(scored.weight)
            assert inner is not None
            base += outer.scale * weight * (inner.scale * _reference(scored) + inner.bias)
            slopes.append(outer.scale * weight * inner.scale)
        return base, slopes

    def _likeliest(
        self, members: Sequence[WeightedMember], probabilities: Floats
    ) -> tuple[Floats, list[Floats], Floats]:
        """For the log of the largest probability, by its mean slope on the way from the reference.

        The last array is what the task adds by lacking some of the classes.
        """
        start, slopes = self._log_odds(members)
        end = np.log(np.maximum(probabilities, _LEAST_PROBABILITY))
        points, weights = np.polynomial.legendre.leggauss(16)
        mix = (end.argmax(axis=1)[:, None] == np.arange(end.shape[1])).astype(np.float64)
        for t, w in zip((points + 1) / 2, weights / 2, strict=True):
            mix -= w * softmax(start + t * (end - start), axis=1)
        moved = sum(
            slope * np.where(np.isneginf(scored.scores), 0, scored.scores - _reference(scored))
            for scored, slope in zip(members, slopes, strict=True)
        )
        base = end.max(axis=1) - (mix * (end - start)).sum(axis=1)
        return base, [slope * mix for slope in slopes], (mix * (end - start - moved)).sum(axis=1)


def _reference(scored: WeightedMember) -> Floats:
    """The scores from which a member's contributions count, for each row."""
    return np.broadcast_to(scored.member.pipeline.reference_scores(), scored.scores.shape)
