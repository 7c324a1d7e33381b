"""From rows in a model's own columns to predictions, with their intervals or explanations."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from jointfit.api_types import ModelInfo, Time, Totals
from jointfit.data.frame import all_true
from jointfit.display import result_frames
from jointfit.display.result_frames import RowKeys
from jointfit.errors import InputError
from jointfit.heads.base import by_task
from jointfit.model.blend import Blend
from jointfit.model.drift import Scored
from jointfit.model.explanation import Explainer, Explanation
from jointfit.model.forecasts import past_horizon
from jointfit.model.intake import Batch, Intake, in_place
from jointfit.model.profile import Profile
from jointfit.model.totals import Cells
from jointfit.schema.aligned import AlignedRows, in_order
from jointfit.schema.schema import Schema
from jointfit.targets.conformal import Conformal, check_level, no_intervals
from jointfit.targets.residual_scale import PredictedRows
from jointfit.types import Array, Floats, Label
from jointfit.wording import distinct


@dataclass
class Answer:
    """Each list but `warnings` has an entry a row.

    Attributes:
        probabilities: rows × the model's classes.
        tasks: set where rows name their own.
        lower, upper, sets: for an `interval`, the bounds of numeric labels or the classes that
            each row could be.
        kept: the cells of each of `keep_columns`.
        times: of a forecast.
        totals: for `total_by`.
        targets: where several label columns were asked for, the answer for each. `predictions`
            then has a list for each row.
        scored: what drift is measured from, if the model can measure it.
    """

    predictions: list[Label]
    probabilities: Floats | None
    warnings: list[str]
    tasks: list[str] | None = None
    lower: list[float] | None = None
    upper: list[float] | None = None
    sets: list[list[Label]] | None = None
    kept: dict[str, list[Any]] | None = None
    classes: list[Label] | None = None
    times: list[Time] | None = None
    totals: Totals | None = None
    targets: dict[str, "Answer"] | None = None
    keys: RowKeys = field(default=RowKeys(), repr=False)
    scored: Scored | None = field(default=None, repr=False, compare=False)

    def to_array(self) -> Array:
        """The predictions. Those of label columns of different types keep their types."""
        firsts = (target.predictions[:1] for target in (self.targets or {}).values())
        is_mixed = len({type(label) for labels in firsts for label in labels}) > 1
        array = np.array(self.predictions, object if is_mixed else None)
        return array.reshape(-1, len(self.targets)) if self.targets else array

    def to_frame(self) -> Any:
        """A pandas DataFrame in the columns of `jointfit predict`, with the index of the rows."""
        return result_frames.of_predictions(self, self.keys)


class Predictor:
    """The parts of a model that answer. Its `intake` prepares users' rows for it."""

    def __init__(
        self,
        info: ModelInfo,
        schema: Schema,
        blend: Blend,
        profile: Profile | None,
        conformal: Conformal | None,
    ) -> None:
        self.info, self.schema, self.blend = info, schema, blend
        self.profile, self.conformal = profile, conformal
        self.intake = Intake(schema, blend)

    @np.errstate(all="ignore")
    def output(self, groups: Sequence[AlignedRows], warnings: list[str]) -> Floats:
        """Predictions for regression, and otherwise probabilities."""
        if self.profile is not None:
            self.profile.check(groups, self.schema, warnings)
        return _finite(self.blend.output(groups, warnings))

    def answer(
        self,
        batch: Batch,
        interval: float | None = None,
        threshold: float | None = None,
        total_by: Sequence[str] | None = None,
        output: Floats | None = None,
    ) -> Answer:
        """`output` stands in for the model's own."""
        target = self.blend.target
        if threshold is not None:
            target = target.with_threshold(threshold)
        groups, warnings, tasks, kept, place, *_ = batch
        whole = self.output(groups, warnings) if output is None else output
        region = None
        if interval is not None:
            region = _finite(in_place(self._at_level(groups, whole, interval), place))
            warnings += past_horizon(self.blend, groups)
        fields = target.answer(in_place(whole, place), region)
        if total_by is not None:
            cells = Cells.of(self.schema, batch, total_by, bool(self.info.classes))
            fields["totals"] = cells.totals(in_place(whole, place), region, self.conformal)
        fields["scored"] = self.profile and Scored(groups, whole)
        return Answer(warnings=warnings and distinct(warnings), tasks=tasks, kept=kept, **fields)

    def explanation(self, batch: Batch) -> Explanation:
        explainer = self.explainer(batch.groups)
        explainer.check_size()
        answer = self.answer(batch)
        base, terms = (in_place(values, batch.place) for values in explainer.split())
        parts = explainer.columns, base, _finite(terms.toarray()), explainer.link
        return Explanation(*parts, answer.predictions, answer.warnings, batch.tasks, batch.kept)

    def explainer(self, groups: Sequence[AlignedRows]) -> Explainer:
        return Explainer(self.schema, self.blend, groups)

    def features(self, groups: Sequence[AlignedRows]) -> Floats:
        """The rows in the shared space of the heaviest member that has one."""
        member = self.blend.with_space
        assert member is not None
        space = member.fit.space
        assert space is not None

        def mapped(rows: AlignedRows) -> Floats:
            X = member.head_input(member.encode(rows, []))
            if isinstance(rows.task, int):
                return space.transform(X, rows.task)
            return by_task(space.transform, X, rows.task)

        with np.errstate(all="ignore"):
            features = [np.vstack(list(map(mapped, self.blend.blocks(group)))) for group in groups]
        return _finite(in_order(groups, features))

    def _at_level(self, groups: Sequence[AlignedRows], output: Floats, level: float) -> Array:
        """(n, 2) bounds, or (n, classes) which of them each row could be."""
        check_level(level)
        if (conformal := self.conformal) is None:
            raise no_intervals()
        found = [
            conformal.at_level(
                PredictedRows.of(rows, output[rows.places], self.blend.labels_of(rows)), level
            )
            for rows in groups
        ]
        return in_order(groups, found)


def _finite(rows: Floats) -> Floats:
    if not all_true(np.isfinite(rows)):
        row = int(np.nonzero(~np.isfinite(rows))[0][0])
        raise InputError(f"Row {row} has numbers too large to compute with.")
    return rows
