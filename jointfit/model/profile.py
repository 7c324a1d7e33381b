"""What the training rows looked like, column by column: for checks of new rows, and for drift."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse

from jointfit.api_types import Drift
from jointfit.data.frame import Strings, all_true, dense_columns, name_key
from jointfit.features.feature_set import holds_counts
from jointfit.features.scaling import is_dense
from jointfit.model.time_slots import new_slots, usual_slots
from jointfit.schema.aligned import AlignedRows
from jointfit.schema.feature_columns import FeatureColumns
from jointfit.schema.schema import Schema
from jointfit.stage import Stage
from jointfit.types import Array, Bools, Floats, Ints
from jointfit.wording import Alert, figure, listed, quoted

#: A value is far outside when it passes the training range by this many times that range's width.
_FAR = 2
#: A column's usual range leaves out this share of the values at each end, given so many values.
_EXTREME_SHARE, _FEWEST_TO_TRIM = 0.001, 50
#: A date is well beyond the last in training by this share of their range, or else by a year.
_LATER_SHARE, _YEAR_SECONDS = 0.1, 366 * 86_400
_WIDEST, _SAMPLE_CELLS, _SAMPLE_ROWS = 2000, 1 << 21, 20_000
_DECILES = np.arange(1, 10) / 10
#: The bins of numbers: below the least, the least, ten by deciles, the greatest, above, missing.
_BINS = 15
_DRIFTED = 0.2
_NAMED = 5


@dataclass(frozen=True, eq=False)
class Histograms(Stage):
    """Of the columns of one feature space. Words' counts and very wide numbers have none.

    Attributes:
        low, high: (numbers,) the range of each; infinite for a column that held no value.
        gappy: (numbers + strings,) whether any value was missing.
        edges: (numbers + strings, 13) the bins' upper ends. A text is binned by its length.
        levels: for each column of strings its commonest values, if it is a category. They take
            the first bins, and the last two are for other and for missing values.
        counts: (numbers + strings, 15) of a sample of the rows.
        usual_low, usual_high: (numbers,) the range without its most extreme values.
    """

    n_bins: ClassVar = _BINS
    low: Floats
    high: Floats
    gappy: Bools
    edges: Floats
    levels: list[list[str] | None]
    counts: Ints
    usual_low: Floats
    usual_high: Floats

    @classmethod
    def of(cls, groups: Sequence[AlignedRows], optional: Sequence[int] = ()) -> Self:
        first = groups[0]
        plain = first.inputs.n_numbers <= _WIDEST and is_dense(first.frame.numbers)
        d = first.inputs.n_numbers if plain and not holds_counts(first.frame, first.inputs) else 0
        width, sample = d + len(first.frame.strings), sample_of(groups)
        levels = [_commonest(sample, k) for k in range(width - d)]
        gappy = np.isin(np.r_[:d, first.inputs.n_numbers : first.inputs.width], optional)
        far, counts = np.full(d, np.inf), np.zeros(0, np.int64)
        found = cls(far, -far, gappy, np.empty(0), levels, counts, far, -far).widened(groups)
        values = np.vstack([found._values(rows) for rows in sample])
        ordered, known = np.sort(values, axis=0), (~np.isnan(values)).sum(axis=0)
        places = (np.r_[0, _DECILES, 1][:, None] * np.maximum(known - 1, 0)).astype(np.int64)
        marks = np.take_along_axis(ordered, places, axis=0)
        marks[0, :d], marks[-1, :d] = found.low, found.high
        edges = np.sort(np.vstack([marks, np.nextafter(marks[[0, -1]], -np.inf)]), axis=0)
        found = replace(found, edges=np.ascontiguousarray(edges.T))
        return replace(found, counts=found.counted(sample))

    def widened(self, groups: Sequence[AlignedRows]) -> Self:
        """With ranges and gaps that take in these rows too."""
        low, high, gappy, d = self.low, self.high, self.gappy, len(self.low)
        for rows in groups:
            X, held = rows.frame.numbers, self._held(rows)
            X = (X.toarray() if sparse.issparse(X) else X) if d else np.empty((0, 0))
            low = np.where(held[:d], np.fmin(low, np.fmin.reduce(X, initial=np.inf)), low)
            high = np.where(held[:d], np.fmax(high, np.fmax.reduce(X, initial=-np.inf)), high)
            gaps = [*np.isnan(X).any(axis=0), *((c.codes < 0).any() for c in rows.frame.strings)]
            gappy = gappy | (held & np.array(gaps, bool))
        ordered = np.sort(np.vstack([self._values(rows)[:, :d] for rows in sample_of(groups)]), 0)
        known = np.count_nonzero(~np.isnan(ordered), axis=0)
        extreme = np.ceil(_EXTREME_SHARE * known).astype(np.int64) * (known >= _FEWEST_TO_TRIM)
        least, most = np.take_along_axis(ordered, np.array([extreme, known - 1 - extreme]), 0)
        usual = np.fmin(self.usual_low, least), np.fmax(self.usual_high, most)
        return replace(
            self, low=low, high=high, gappy=gappy, usual_low=usual[0], usual_high=usual[1]
        )

    def check(self, rows: AlignedRows, warnings: list[str]) -> None:
        """Every prediction passes through here, so usual rows leave after a few comparisons."""
        X, (least, most), strings = rows.frame.numbers, self._limits, rows.frame.strings
        usual = not least.size or (
            isinstance(X, np.ndarray) and all_true(least <= X) and all_true(most >= X)
        )
        for k in self._whole_strings:
            codes = strings[k].codes
            usual = usual and (codes[0] if len(codes) == 1 else codes.min(initial=0)) >= 0
        if not usual:
            warnings += self._alerts(rows)
        if least.size and X.shape[0] > 1:
            warnings += self._shifted(rows)
        if rows.inputs.dates and least.size:
            warnings += self._later_dates(rows)

    def counted(self, groups: Sequence[AlignedRows]) -> Ints:
        """(numbers + strings, 15) how many of these rows fall in each bin."""
        counts, d = np.zeros((len(self.gappy), _BINS), np.int64), len(self.low)
        categories = [d + k for k, levels in enumerate(self.levels) if levels is not None]
        step = _SAMPLE_CELLS // max(len(counts), 1)
        for rows in groups:
            for start in range(0, len(rows.frame), step):
                values = self._values(rows.take(slice(start, start + step)))
                bins = np.zeros(values.shape, np.int8)
                for edge in self.edges.T:
                    bins += values > edge
                bins[:, categories] = np.nan_to_num(values[:, categories])
                bins[np.isnan(values)] = _BINS - 1
                found = np.bincount(
                    (bins + _BINS * np.arange(len(counts))).ravel(), None, counts.size
                )
                counts += found.reshape(counts.shape) * self._held(rows)[:, None]
        return counts

    def drift(self, counts: Floats, inputs: FeatureColumns, task: str | None) -> Iterator[Drift]:
        """The total variation distance between the bins' shares, then and in these counts."""
        for k, (then, now) in enumerate(zip(self.counts, counts, strict=True)):
            if not (m := then.sum()) or not (n := now.sum()):
                continue
            distance, p = np.abs(then / m - now / n).sum() / 2, (then + now) / (m + n)
            deviations = np.sqrt(p * (1 - p) * (1 / m + 1 / n))
            # About the mean of the distance between two samples, and four standard deviations.
            chance = 0.4 * deviations.sum() + 1.2 * np.linalg.norm(deviations)
            yield Drift(
                column=self._name(inputs, k),
                task=task,
                distance=distance,
                drifted=distance > max(_DRIFTED, chance),
                outside=(now[0] + now[-2]) / n if k < len(self.low) else None,
                missing=now[-1] / n,
            )

    @cached_property
    def _limits(self) -> tuple[Floats, Floats]:
        """Each (1, numbers): the values beyond which one is far out for the column's spread.

        The margin beyond the training range is the wider of the 10% to 90% range and that side's
        tail, so a skewed column allows more on its long side. A wild value in training does not
        widen the limits, and a column that never varied moves no prediction, so has none.
        """
        low, high = np.minimum(self.low, 1e300), np.maximum(self.high, -1e300)
        tenth, ninth = self.edges[: len(low), [2, -3]].T
        body, usual = ninth - tenth, self.usual_high - self.usual_low
        with np.errstate(invalid="ignore"):
            margin = np.where(usual > 0, 2 * _FAR * usual, np.inf)
            wide = np.where(body > 0, body, _FAR * (high - low))
            least = np.fmax(low - np.fmax(wide, _FAR * (tenth - low)), self.usual_low - margin)
            most = np.fmin(high + np.fmax(wide, _FAR * (high - ninth)), self.usual_high + margin)
        # In a column that keeps well clear of zero, a tenth of its least value is another unit.
        least = np.where(low > high / 20, np.fmax(least, low / 10), least)
        varies = high > low
        return np.where(varies, least, -np.inf)[None], np.where(varies, most, np.inf)[None]

    @cached_property
    def _whole_strings(self) -> list[int]:
        return np.flatnonzero(~self.gappy[len(self.low) :]).tolist()

    def _alerts(self, rows: AlignedRows) -> Iterator[Alert]:
        X, ((least,), (most,)), inputs = rows.frame.numbers, self._limits, rows.inputs
        held, d, gaps = self._held(rows), len(least), []
        if d:
            cells = sparse.coo_array(X) if sparse.issparse(X) else None
            x, at = (
                (X, np.broadcast_to(np.arange(d), X.shape))
                if cells is None
                else (cells.data, cells.col)
            )
            own = slice(None) if cells is None else at
            far = ((x < least[own]) | (x > most[own])) & held[:d][own]
            gaps = sorted(set(at[np.isnan(x) & (held & ~self.gappy)[:d][own]].tolist()))
            for j in sorted(set(at[far].tolist()))[:_NAMED]:
                found = x[far & (at == j)]
                yield _far(inputs.name(j), inputs.kind(j), found, self.low[j], self.high[j])
        strings = rows.frame.strings
        gaps += [d + k for k in self._whole_strings if held[d + k] and (strings[k].codes < 0).any()]
        if gaps:
            names = listed([self._name(inputs, k) for k in gaps], "column")
            yield Alert(
                f"Values are missing in {names}, where none was missing in training. The model "
                "has not learned what such a gap means: fill the values in, or train on rows "
                "with gaps.",
                "new_gap",
                names,
            )

    def _shifted(self, rows: AlignedRows) -> Iterator[Alert]:
        """For each column of numbers in which no row of a batch lies within the training range."""
        X, inputs = rows.frame.numbers, rows.inputs
        first = X[:1].toarray()[0] if sparse.issparse(X) else X[0]
        suspects = ~((self.low <= first) & (first <= self.high)) & (self.high > self.low)
        for j in np.flatnonzero(suspects & self._held(rows)[: len(first)]).tolist():
            x, low, high = dense_columns(X, [j])[:, 0], self.low[j], self.high[j]
            x = x[~np.isnan(x)]
            if len(x) > 1 and inputs.kind(j) != "date" and ((x < low) | (x > high)).all():
                yield Alert(
                    f"All {len(x):,} values of column {quoted(inputs.name(j))} lie outside its "
                    f"range in training, {figure(low, 6)} to {figure(high, 6)}. Do not trust these "
                    "predictions: check the column's unit, or train on rows like these.",
                    "out_of_range",
                    inputs.name(j),
                )

    def _later_dates(self, rows: AlignedRows) -> Iterator[Alert]:
        """A date that is only a feature has a straight trend, which no later rows have tested."""
        held = self._held(rows)
        for j in (j for j in rows.inputs.dates if held[j] and self.high[j] > self.low[j]):
            dates, last = dense_columns(rows.frame.numbers, [j])[:, 0], self.high[j]
            later = dates[dates > last + min(_LATER_SHARE * (last - self.low[j]), _YEAR_SECONDS)]
            if len(later):
                name = rows.inputs.name(j)
                yield Alert(
                    f"Column {quoted(name)} holds {_date(later.max())}, well beyond the training "
                    f"dates, which end on {_date(last)}. The model was not tested on later rows, "
                    "so its report says little of these. To predict the future, train with "
                    f"{quoted(name)} as the `time_column`.",
                    "out_of_range",
                    name,
                )

    def _name(self, inputs: FeatureColumns, k: int) -> str:
        return inputs.name(k if k < len(self.low) else k - len(self.low) + inputs.n_numbers)

    def _held(self, rows: AlignedRows) -> Bools:
        """Which of our columns these rows' tasks have."""
        if rows.layout is None:
            return np.ones(len(self.gappy), bool)
        ours = np.r_[: len(self.low), rows.inputs.n_numbers : rows.inputs.width]
        return np.isin(ours, rows.layout)

    def _values(self, rows: AlignedRows) -> Floats:
        """(n, columns) numbers, texts' lengths and categories' bins; NaN where missing."""
        frame = rows.frame
        columns = [dense_columns(frame.numbers, np.arange(len(self.low)))]
        columns += map(_as_numbers, frame.strings, self.levels)
        return np.where(self._held(rows), np.column_stack(columns), np.nan)


@dataclass(frozen=True, eq=False)
class Profile(Stage):
    """`spaces` holds the histograms of each of a `Schema`'s feature spaces.

    `times` are the first and the last in the time column, if there is one. `outputs` are
    histograms of the model's predictions; see `drift`. `slots` are the weekdays and the hours that
    the times fall on, where they are dense enough to show that others are left out.
    """

    kind = "profile"
    spaces: tuple[Histograms, ...]
    shared: bool
    times: Sequence[float] = ()
    outputs: tuple[Histograms, ...] = ()
    slots: Mapping[str, list[int]] = field(default_factory=dict)

    @classmethod
    def of(cls, groups: Sequence[AlignedRows], shared: bool, optional: Sequence[int] = ()) -> Self:
        """`groups` are the training rows, in their tasks' order. Columns may be `optional`."""
        spaces = [groups] if shared else [[rows] for rows in groups]
        histograms = tuple(Histograms.of(rows, optional) for rows in spaces)
        return cls(histograms, shared, _span(groups, ()), slots=usual_slots(groups))

    def check(self, groups: Sequence[AlignedRows], schema: Schema, warnings: list[str]) -> None:
        """Add an `Alert` for each way in which these rows are unlike all those of training."""
        for rows in groups:
            self.spaces[rows.space].check(rows, warnings)
            if rows.time is not None and self.times and (span := self.times[1] - self.times[0]):
                far = np.abs(rows.time - (self.times[0] + span / 2)) > (_FAR + 0.5) * span
                if np.count_nonzero(far):
                    name, kind = schema.carried_columns["time"], schema.reading["time_kind"]
                    warnings.append(_far(name or "time", kind, rows.time[far], *self.times))
            if self.slots and schema.reading.get("time_kind") == "date":
                warnings += new_slots(rows, self.slots, schema.carried_columns["time"] or "time")

    def extended(self, groups: Sequence[AlignedRows]) -> Self:
        """With the rows of added tasks. Drift is still measured from the first training."""
        if self.shared:
            spaces: tuple[Histograms, ...] = (self.spaces[0].widened(groups),)
        else:
            spaces = self.spaces + self.of(groups, False).spaces
        slots = usual_slots(groups, self.slots)
        return replace(self, spaces=spaces, times=_span(groups, self.times), slots=slots)

    def take_tasks(self, order: Ints) -> Self:
        return self if self.shared else replace(self, spaces=tuple(self.spaces[t] for t in order))

    def dump(self) -> tuple[dict[str, Any], dict[str, Array]]:
        """The spaces' arrays go end to end, as there may be thousands."""
        every = *self.spaces, *self.outputs
        arrays = {n: np.concatenate([getattr(space, n) for space in every]) for n in _ARRAYS}
        spaces = [[len(space.low), space.levels] for space in every]
        settings = {"shared": self.shared, "spaces": spaces, "times": self.times}
        return settings | {"outputs": len(self.outputs), "slots": self.slots}, arrays

    @classmethod
    def restore(cls, settings: Mapping[str, Any], arrays: Mapping[str, Array]) -> Self:
        numbers, levels = zip(*settings["spaces"], strict=True)
        ends = np.cumsum(numbers)[:-1], np.cumsum(np.add(numbers, list(map(len, levels))))[:-1]
        low, high, gappy, edges, counts, *usual = (
            np.split(arrays[name], ends[name in ("gappy", "edges", "counts")]) for name in _ARRAYS
        )
        every = tuple(map(Histograms, low, high, gappy, edges, levels, counts, *usual))
        n = len(every) - settings.get("outputs", 0)
        return cls(
            every[:n], settings["shared"], settings["times"], every[n:], settings.get("slots", {})
        )


_ARRAYS = ("low", "high", "gappy", "edges", "counts", "usual_low", "usual_high")


def sample_of(groups: Sequence[AlignedRows], most: int = _SAMPLE_ROWS) -> Sequence[AlignedRows]:
    """About `most` rows at most, and fewer if they are wide."""
    total, width = sum(len(rows.frame) for rows in groups), min(groups[0].inputs.width, _WIDEST)
    step = -(-total // min(most, _SAMPLE_CELLS // max(width, 1))) or 1
    return groups if step == 1 else [_thinned(rows, step) for rows in groups]


def _thinned(rows: AlignedRows, step: int) -> AlignedRows:
    """One row in `step`, at random: an even stride could fall in step with the rows' order."""
    n = len(rows.frame)
    return rows.take(np.sort(np.random.default_rng(0).choice(n, -(-n // step), replace=False)))


def _commonest(groups: Sequence[AlignedRows], k: int) -> list[str] | None:
    if groups[0].frame.strings[k].kind != "category":
        return None
    totals = Counter[str]()
    for column in (rows.frame.strings[k] for rows in groups):
        for code, count in zip(*np.unique(column.codes, return_counts=True), strict=True):
            if code >= 0:
                totals[name_key(column.values[code])] += count
    return sorted(totals, key=lambda value: (-totals[value], value))[: _BINS - 2]


def _as_numbers(column: Strings, levels: list[str] | None) -> Floats:
    used, codes = np.unique(column.codes, return_inverse=True)
    texts = [column.values[code] for code in used.tolist() if code >= 0]
    places = {value: k for k, value in enumerate(levels or ())}
    known = (
        map(len, texts) if levels is None else (places.get(name_key(t), _BINS - 2) for t in texts)
    )
    return np.array([*[np.nan] * (len(used) - len(texts)), *known], np.float64)[codes]


def _span(groups: Sequence[AlignedRows], earlier: Sequence[float]) -> list[float]:
    times = np.concatenate([earlier, *(rows.time for rows in groups if rows.time is not None)])
    times = times[~np.isnan(times)]
    return [float(times.min()), float(times.max())] if len(times) else []


def _date(seconds: float) -> str:
    if not abs(seconds) < 1e15:
        return figure(seconds, 6)
    return str(np.datetime64(int(seconds), "s")).removesuffix("T00:00:00")


def _far(column: str, kind: str, values: Floats, low: float, high: float) -> Alert:
    def shown(value: float) -> str:
        return _date(value) if kind == "date" else figure(value, 6)

    more = f" and {len(values) - 1:,} more like it" if len(values) > 1 else ""
    inside = low <= values[0] <= high
    where = "far from nearly all values within" if inside else "far outside"
    return Alert(
        f"Column {quoted(column)} holds {shown(values[0])}{more}, {where} its range in "
        f"training, {shown(low)} to {shown(high)}. Do not trust the prediction for such a row: "
        "check the value and its unit, or train on rows like it.",
        "out_of_range",
        column,
    )
