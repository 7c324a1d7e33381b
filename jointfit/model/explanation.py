"""Why a prediction was made: what each of the user's columns, and the task, adds to it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import repeat
from typing import Any

import numpy as np
from scipy import sparse

from jointfit.display import result_frames
from jointfit.display.result_frames import RowKeys
from jointfit.errors import ConflictError, LimitError
from jointfit.features.columns import joined, summed_by
from jointfit.model.blend import Blend
from jointfit.schema.aligned import AlignedRows, in_order
from jointfit.schema.schema import Schema
from jointfit.targets.losses.base import Link
from jointfit.types import Floats, Ints, Label, Matrix

_MOST = 20_000_000


@dataclass
class Explanation:
    """Each row's `base` plus its `contributions`, put through `link`, is its prediction.

    For two classes that is the positive one's probability, and for more the predicted one's.

    Attributes:
        columns: the user's columns, and last `task`.
        base: (n,).
        contributions: (n, columns).
        targets: where several label columns were asked for, these fields are theirs.
    """

    columns: list[str]
    base: Floats
    contributions: Floats
    link: Link
    predictions: list[Label]
    warnings: list[str]
    tasks: list[str] | None = None
    kept: dict[str, list[Any]] | None = None
    targets: dict[str, "Explanation"] | None = None
    keys: RowKeys = field(default=RowKeys(), repr=False)

    def to_frame(self) -> Any:
        """A pandas DataFrame of `base` and the contributions, with the index of the rows."""
        return result_frames.of_explanation(self, self.keys)


@dataclass(frozen=True)
class Explainer:
    """For rows in these `groups`."""

    schema: Schema
    blend: Blend
    groups: Sequence[AlignedRows]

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
        weights = zip(blend.members, blend.cold_start_weights or repeat(0), strict=False)
        return blend.target.link([m.fit.loss for m, cold in weights if m.weight or cold])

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
        mean = np.zeros(d) if len(self.blend.target.classes) > 2 else terms.sum(axis=0) / n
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
        blend, members = self.blend, list(self.blend.scored(rows, []))
        references = [
            np.broadcast_to(m.member.pipeline.reference_scores(), m.scores.shape) for m in members
        ]
        scores = [member.for_target for member in members]
        base, mixes, rest = blend.target.linearise(scores, references, blend.calibration, self.link)
        of_task = rest + np.zeros(n)
        total = sparse.csr_array((n, width))
        for (member, _, encoded, member_scores), mix in zip(members, mixes, strict=True):
            terms = member.pipeline.contributions(encoded, mix * np.isfinite(member_scores))
            features = member.encoder.spaces[rows.space]
            total += summed_by(features.by_column(terms.features, rows.frame, inputs), place, width)
            of_task = of_task + terms.task
            if member.pipeline.uses_time:
                total += summed_by(terms.time[:, None], place[[inputs.width]], width)
        if rows.exposure is not None:
            total += summed_by(np.log(rows.exposure)[:, None] * sum(mixes), place[-1:], width)
        return base, joined([total, of_task[:, None]])
