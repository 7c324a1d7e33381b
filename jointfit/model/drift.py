"""How far new rows, and a model's outputs for them, lie from those of training.

Drift is found from counts alone. Counts are one vector: the bins of each of a profile's histograms
in turn, and last the number of rows. Those of separate rows add up.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from jointfit.api_types import DriftReport
from jointfit.data.frame import Frame, Strings
from jointfit.model.blend import Blend
from jointfit.model.profile import Histograms, Profile, sample_of
from jointfit.schema.aligned import AlignedRows
from jointfit.schema.feature_columns import FeatureColumns
from jointfit.schema.joining import stacked_strings
from jointfit.schema.schema import Schema
from jointfit.solvers.matrices import as_dense
from jointfit.types import Floats

_PREDICTION = "prediction"
#: Only to name the one column of an output histogram, whether it holds numbers or classes.
_OUTPUT_COLUMNS = FeatureColumns(0, [_PREDICTION], {})
_FITTED_ROWS = 1000


class Scored(NamedTuple):
    """Rows in a model's columns, and its predictions or probabilities for them."""

    groups: Sequence[AlignedRows]
    output: Floats


def with_outputs(profile: Profile, output: Floats) -> Profile:
    """With one more histogram of what the model predicts for rows like its training rows."""
    return replace(profile, outputs=(*profile.outputs, Histograms.of([_as_rows(output)])))


@np.errstate(all="ignore")
def fitted_outputs(blend: Blend, groups: Sequence[AlignedRows]) -> Floats:
    """For a sample of the training rows."""
    sample = sample_of(groups, _FITTED_ROWS)
    return np.concatenate([blend.output([rows], []) for rows in sample if len(rows.frame)])


class DriftMeter:
    """Counts rows in the bins of one model's profile, and reads the drift from such counts."""

    def __init__(self, profile: Profile, schema: Schema) -> None:
        self._profile, self._schema = profile, schema

    def count(self, scored: Scored) -> Floats:
        counts, (groups, output) = np.zeros(self._ends[-1] + 1), scored
        for rows in groups:
            if (histograms := self._profile.spaces[rows.space]).counts.size:
                self._part(counts, rows.space)[:] += histograms.counted([rows])
        for k, histograms in enumerate(self._profile.outputs, len(self._profile.spaces)):
            self._part(counts, k)[:] = histograms.counted([_as_rows(output)])
        counts[-1] = len(output)
        return counts

    def backlog(self) -> "Backlog":
        return Backlog([histograms.low.size > 0 for histograms in self._profile.spaces])

    def report(self, counts: Floats) -> DriftReport:
        profile, schema = self._profile, self._schema
        columns = [
            drift
            for k, histograms in enumerate(profile.spaces)
            for drift in histograms.drift(
                self._part(counts, k),
                schema.spaces[k],
                None if schema.shared else schema.task_names[k],
            )
        ]
        # Outputs for training rows are too sure where a model overfits, and held-out ones blur
        # where it has few distinct values. Predictions have drifted if they are unlike both.
        outputs = [
            drift
            for k, histograms in enumerate(profile.outputs, len(profile.spaces))
            for drift in histograms.drift(self._part(counts, k), _OUTPUT_COLUMNS, None)
        ]
        return DriftReport(
            n_rows=round(counts[-1]),
            drift=sorted(columns, key=lambda drift: -drift.distance),
            predictions=min(outputs, key=lambda d: (d.drifted, d.distance), default=None),
        )

    @cached_property
    def _ends(self) -> list[int]:
        every = *self._profile.spaces, *self._profile.outputs
        return np.cumsum([0, *(histograms.counts.size for histograms in every)]).tolist()

    def _part(self, counts: Floats, k: int) -> Floats:
        """A (columns, bins) view of the k-th histograms' counts."""
        return counts[self._ends[k] : self._ends[k + 1]].reshape(-1, Histograms.n_bins)


class Backlog:
    """Rows that wait to be counted together, as counting costs far more a call than a row.

    Their numbers are kept as bytes. Holding each request's arrays slows a service by a tenth.

    Args:
        has_numbers: whether each feature space's numbers are counted.
    """

    def __init__(self, has_numbers: Sequence[bool]) -> None:
        self.n_rows = 0
        self._has_numbers, self._output = has_numbers, bytearray()
        #: By feature space and layout: the first rows, and the numbers and strings of all.
        self._alike: dict[object, tuple[AlignedRows, bytearray, list[tuple[Strings, ...]]]] = {}

    def add(self, scored: Scored) -> None:
        for rows in scored.groups:
            key = rows.space if rows.layout is None else (rows.space, rows.layout.tobytes())
            if key not in self._alike:
                self._alike[key] = rows, bytearray(), []
            _, numbers, strings = self._alike[key]
            if self._has_numbers[rows.space]:
                numbers += as_dense(rows.frame.numbers).tobytes()
            strings.append(rows.frame.strings)
        self._output += np.asarray(scored.output, np.float64).tobytes()
        self.n_rows += len(scored.output)

    def joined(self) -> Scored:
        groups = []
        for first, numbers, parts in self._alike.values():
            strings = stacked_strings(parts)
            if numbers:
                X = np.frombuffer(numbers).reshape(-1, first.frame.numbers.shape[1])
            else:
                X = np.empty((len(strings[0].codes) if strings else 0, 0))
            frame = Frame(X, strings=strings)
            groups.append(AlignedRows(frame, 0, first.space, first.inputs, first.layout))
        output = np.frombuffer(self._output).reshape(self.n_rows, -1)
        return Scored(groups, output)


def _as_rows(output: Floats) -> AlignedRows:
    """One column: the prediction, the second class's probability, or the likeliest of more."""
    if output.ndim == 2 and output.shape[1] > 2:
        classes = list(map(str, range(output.shape[1])))
        likeliest = Strings(_PREDICTION, "category", output.argmax(axis=1), classes)
        frame = Frame(np.empty((len(output), 0)), [], strings=(likeliest,))
    else:
        # Rounded, as a row's last digits vary with its batch, and would cross a bin's edge.
        digits, exponents = np.frexp(output[:, -1] if output.ndim == 2 else output)
        frame = Frame(np.ldexp(digits.round(9), exponents)[:, None], [_PREDICTION])
    return AlignedRows(frame, 0, 0, FeatureColumns.of(frame))
