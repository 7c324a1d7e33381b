"""A data set: tasks of typed, unencoded rows. Encoding belongs to the fit."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any, Literal, Self

import numpy as np

from jointfit.archive import File, grouped, prefixed, read_archive, write_archive
from jointfit.data.findings import Finding
from jointfit.data.frame import Frame, columns_where, name_key, stored_values
from jointfit.data.hashes import distinct_rows
from jointfit.data.images import ImageCell, Spool
from jointfit.data.keys import TaskKeys, split_task
from jointfit.data.labels import Labels
from jointfit.data.reading import ColumnFormat, Reading
from jointfit.data.summary import (
    ColumnSummary,
    DatasetSummary,
    LabelSummary,
    TargetSummary,
    TaskSummary,
)
from jointfit.types import Array, FeatureSpace, Floats, Ints, Label, Problem
from jointfit.upgrades import upgrade_dataset
from jointfit.wording import quoted

FORMAT = "jointfit data set"
FORMAT_VERSION = 3

_NUMBERS_LISTED = 1000
_SETTINGS = (
    *("feature_space", "problem", "index_base", "padded", "sparse_records"),
    *("reading", "decimal_guesses", "notes", "levels", "label_places", "warnings"),
)
_BY_ROW = ("time", "time_offset", "group", "fold", "weight", "exposure")
_ARRAYS = ("offsets", "task_layout", *_BY_ROW)


@dataclass(frozen=True, eq=False, kw_only=True)
class Dataset:
    """Rows of T tasks, stacked task after task, each task's in the order that they came.

    Attributes:
        offsets: (T + 1,); task t holds the rows `offsets[t]:offsets[t + 1]`.
        frames: one for all rows when `shared`, else one a task.
        order: (n,) each row's place in the input. Only rows to predict, and a join, have it.
        kept: for rows to predict, the cells of each of `keep_columns`, in the input's order.
        time: (n,) seconds since 1970 in UTC if `time_is_date`, else numbers as given. In a row to
            predict it may be NaN.
        time_offset: (n,) how many seconds the clock as written is ahead of UTC, if any has a zone.
        time_source: the columns that the time was made from, unless they were just its dates.
        group, fold: (n,) codes into their `levels`, which format 1 did not store.
        weight, exposure: (n,) weights are at least zero, and exposures above it.
        label_places: where in the input the `first_negative` label was, the `first_zero`, and any
            wild values, by their `place_key`.
        layouts, task_layout: set where shared tasks came with different named columns, or in
            different orders. Task t brought the frame's columns `layouts[task_layout[t]]`, in that
            order; its other numbers are zero and its other strings missing.
        problem: as the user stated it.
        index_base: set for svmlight, whose rows have no stated width.
        padded: whether unnamed matrices of different widths were widened with zeros.
        sparse_records: whether a column that is absent at prediction is zero.
        reading, column_formats: how its files and each column were read.
        decimal_guesses: for each column whose decimal mark nothing settled, how to undo the guess.
        notes: for each feature column, how it was read, if that is worth saying.
        other_columns: those that are not features.
    """

    task_names: tuple[str, ...]
    offsets: Ints
    feature_space: FeatureSpace
    frames: tuple[Frame, ...]
    labels: Labels
    order: Ints | None = None
    kept: Mapping[str, list[Any]] = field(default_factory=dict)
    time: Floats | None = None
    time_offset: Floats | None = None
    time_source: Frame | None = None
    group: Ints | None = None
    fold: Ints | None = None
    levels: Mapping[str, Sequence[str]] = field(default_factory=dict)
    weight: Floats | None = None
    exposure: Floats | None = None
    label_places: Mapping[str, str] = field(default_factory=dict)
    layouts: tuple[Ints, ...] = ()
    task_layout: Ints | None = None
    problem: Problem | None = None
    index_base: int | None = None
    padded: bool = False
    sparse_records: bool = False
    reading: Reading = field(default_factory=Reading)
    column_formats: Mapping[str, ColumnFormat] = field(default_factory=dict)
    decimal_guesses: Mapping[str, Any] = field(default_factory=dict)
    notes: Mapping[str, str] = field(default_factory=dict)
    other_columns: Sequence[ColumnSummary] = ()
    warnings: Sequence[str] = ()

    @property
    def row_task(self) -> Ints:
        return np.repeat(np.arange(len(self.task_names)), np.diff(self.offsets))

    @property
    def n_rows(self) -> int:
        return int(self.offsets[-1])

    @property
    def time_is_date(self) -> bool:
        return self.time is not None and self.reading.get("time_kind") == "date"

    @property
    def time_column(self) -> str | None:
        return None if self.time is None else self.role_column("time")

    @property
    def local_time(self) -> Floats | None:
        return on_local_clock(self.time, self.time_offset)

    def role_column(self, role: str) -> str | None:
        """The name of the column that gave the time, weight and so on."""
        return self.reading.get("options", {}).get(f"{role}_column")

    def locate(self, row: int) -> str:
        t = int(np.searchsorted(self.offsets, row, "right")) - 1
        return f"task {quoted(self.task_names[t])}, row {row - self.offsets[t]}"

    def frame_rows(self) -> list[slice]:
        """The rows that each of `frames` holds."""
        ends = self.offsets.tolist() if self.feature_space == "per_task" else [0, self.n_rows]
        return [slice(start, end) for start, end in pairwise(ends)]

    def take(self, rows: Array) -> Self:
        """The rows that a mask marks or that indices give, in their order here.

        A task that is left with no rows goes.
        """
        mask = np.zeros(self.n_rows, dtype=bool)
        mask[rows] = True
        sizes = np.bincount(self.row_task[mask], minlength=len(self.task_names))
        tasks, parts = np.flatnonzero(sizes), zip(self.frames, self.frame_rows(), strict=True)
        frames = [frame.take(np.flatnonzero(mask[rows])) for frame, rows in parts]
        left = frames if self.feature_space == "shared" else filter(len, frames)
        return self._of_rows(mask, tasks, sizes[tasks], left)

    def repeated(self, rows: Ints) -> Self:
        """These rows, which are in order and leave none out."""
        parts = zip(self.frames, self.frame_rows(), strict=True)
        frames = [
            f.take(rows[slice(*rows.searchsorted([s.start, s.stop]))] - s.start) for f, s in parts
        ]
        sizes = np.bincount(self.row_task[rows])
        return self._of_rows(rows, np.arange(len(sizes)), sizes, frames)

    def take_tasks(self, order: Ints) -> Self:
        """These tasks, in this order."""
        rows = np.concatenate([np.arange(*self.offsets[t : t + 2]) for t in order])
        shared = self.feature_space == "shared"
        return self._of_rows(
            rows,
            order,
            np.diff(self.offsets)[order],
            [self.frames[0].take(rows)] if shared else [self.frames[t] for t in order],
        )

    def regrouped(self, names: Sequence[str], row_task: Ints) -> Self:
        """These rows as other tasks. All must be in one frame, and hold the same columns."""
        rows = np.argsort(row_task, kind="stable")
        frames, first = [self.frames[0].take(rows)], np.zeros(len(names), np.int64)
        return replace(
            self._of_rows(rows, first, np.bincount(row_task), frames), task_names=tuple(names)
        )

    def _of_rows(self, rows: Array, tasks: Ints, sizes: Ints, frames: Iterable[Frame]) -> Self:
        by_row = {name: getattr(self, name) for name in ("order", *_BY_ROW)}
        return replace(
            self,
            task_names=tuple(self.task_names[t] for t in tasks),
            offsets=np.append(0, np.cumsum(sizes)),
            frames=tuple(frames),
            labels=self.labels.take(rows),
            task_layout=None if self.task_layout is None else self.task_layout[tasks],
            time_source=None if self.time_source is None else self.time_source.take(rows),
            kept={},
            label_places={key: place for key, place in self.label_places.items() if "=" in key},
            **{name: values[rows] for name, values in by_row.items() if values is not None},
        )

    def column_places(self, name: str) -> list[int] | None:
        """The column's place in each frame, if every task has it."""
        key, places = name_key(name), []
        for frame in self.frames:
            if key not in (keys := list(map(name_key, frame.columns()))):
                return None
            places.append(keys.index(key))
        return places if all(places[0] in layout for layout in self.layouts) else None

    def with_columns(self, added: Frame) -> Self:
        """With these further features, which are given for all rows."""
        first, k = self.frames[0], added.numbers.shape[1]
        d, parts = first.numbers.shape[1], zip(self.frames, self.frame_rows(), strict=True)
        new = np.r_[d : d + k, first.width + k : first.width + added.width]
        layouts = tuple(np.append(js + k * (js >= d), new) for js in self.layouts)
        frames = tuple(frame.beside(added.take(rows)) for frame, rows in parts)
        return replace(self, frames=frames, layouts=layouts)

    def without_column(self, places: list[int]) -> Self:
        """Without the feature at these `column_places`."""
        pairs = zip(self.frames, places, strict=True)
        frames = tuple(frame.select(np.delete(np.arange(frame.width), j)) for frame, j in pairs)
        layouts = tuple((js - (js > places[0]))[js != places[0]] for js in self.layouts)
        return replace(self, frames=frames, layouts=layouts)

    def frame(self, t: int) -> Frame:
        """Task t's rows."""
        if self.feature_space == "per_task":
            return self.frames[t]
        return self.frames[0].take(slice(self.offsets[t], self.offsets[t + 1]))

    def own_frame(self, t: int) -> Frame:
        """Task t's rows, in the columns that it brought."""
        return self.frame(t).select(self.layout(t))

    def layout(self, t: int) -> Ints | None:
        return None if self.task_layout is None else self.layouts[self.task_layout[t]]

    def targets(
        self, problem: Problem, classes: Sequence[Label] | None = None
    ) -> tuple[Floats, list[Label]]:
        return self.labels.targets(problem, classes)

    def label_columns(self) -> Iterator[tuple[str, Problem | None, Ints, Labels]]:
        """Of each of several label columns: its name, its problem, its rows and their labels."""
        problems = self.reading.get("targets", {})
        column = np.array([split_task(name, problems)[1] for name in self.task_names], object)
        for name, problem in problems.items():
            if len(rows := np.flatnonzero(np.repeat(column == name, np.diff(self.offsets)))):
                labels = self.labels.take(rows).plain()
                yield name, problem or labels.problem(), rows, labels

    def summary(self) -> DatasetSummary:
        T, known = len(self.task_names), ~np.isnan(self.labels.y)
        widths = [frame.width for frame in self.frames]
        if self.task_layout is not None:
            widths = [len(self.layouts[k]) for k in self.task_layout]
        counts = zip(
            self.task_names,
            np.diff(self.offsets).tolist(),
            np.bincount(self.row_task[known], minlength=T).tolist(),
            np.broadcast_to(widths, T).tolist(),
            strict=True,
        )
        splits: tuple[Literal["fold", "time", "group"], ...] = ("fold", "time", "group")
        split = next((name for name in splits if getattr(self, name) is not None), None)
        targets = {
            name: TargetSummary(problem=problem, labels=self._label_summary(rows, labels, {}))
            for name, problem, rows, labels in self.label_columns()
        }
        problems = {target.problem for target in targets.values()} or {self.labels.problem()}
        keys = TaskKeys.of(self.task_names, self.reading)
        key_columns = keys.described() if keys else []
        notes = {column.name: {"note": column.note} for column in key_columns}
        others = [column.model_copy(update=notes.get(column.name)) for column in self.other_columns]
        return DatasetSummary(
            feature_space=self.feature_space,
            problem=self.problem or (problems.pop() if len(problems) == 1 else None),
            index_base=self.index_base,
            tasks=[
                TaskSummary(name=name, n_rows=n, n_labelled=labelled, n_features=d)
                for name, n, labelled, d in counts
            ],
            key_columns=key_columns,
            columns=[*others, *self._feature_columns()],
            labels=self._label_summary(np.arange(self.n_rows), self.labels, self.label_places),
            targets=targets,
            split=split,
            n_splits=None if split is None else len(np.unique(getattr(self, split)[known])),
            non_numeric_column=next((n for f in self.frames for n in _not_plain(f)), None),
            negative_column=next((n for f in self.frames for n in _negative(f)), None),
            weighted=self.weight is not None,
            has_time=self.time is not None,
            has_exposure=self.exposure is not None,
            warnings=list(self.warnings),
        )

    def save(self, file: File) -> None:
        arrays = {name: array for name in _ARRAYS if (array := getattr(self, name)) is not None}
        arrays["y"] = self.labels.y
        arrays |= {f"layout_{k}": layout for k, layout in enumerate(self.layouts)}
        frames, stored = [], self.frames
        if "targets" in self.reading and self.feature_space == "shared":
            distinct, arrays["frame_rows"] = distinct_rows(self.frames[0])
            stored = (distinct,)
        for k, frame in enumerate(stored):
            settings, frame_arrays = frame.dump()
            frames.append(settings)
            arrays |= prefixed(f"frame_{k}", frame_arrays)
        source, source_arrays = (None, {}) if self.time_source is None else self.time_source.dump()
        arrays |= prefixed("source", source_arrays)
        manifest = {name: getattr(self, name) for name in _SETTINGS} | {
            "time_source": source,
            "tasks": self.task_names,
            "spellings": self.column_formats,
            "findings": {
                text: [text.kind, text.column, text.remedy]
                for text in self.warnings
                if isinstance(text, Finding)
            },
            "frames": frames,
            "n_layouts": len(self.layouts),
            "label_values": self.labels.values,
            "other_columns": [column.model_dump() for column in self.other_columns],
        }
        write_archive(file, FORMAT, FORMAT_VERSION, manifest, arrays)

    @classmethod
    def load(cls, file: File) -> Self:
        spool = Spool()

        def images_on_disk(name: str, array: Array) -> Array | ImageCell:
            return ImageCell.of(array.tobytes(), spool) if ".image_" in name else array

        manifest, arrays = read_archive(file, FORMAT, FORMAT_VERSION, images_on_disk)
        upgrade_dataset(manifest, arrays)
        groups = grouped(arrays)
        stored: dict[str, Any] = {name: manifest[name] for name in _SETTINGS if name in manifest}
        stored |= {name: arrays.get(name) for name in _ARRAYS}
        if source := manifest.get("time_source"):
            stored["time_source"] = Frame.restore(source, groups["source"])
        findings = manifest.get("findings", {})
        stored["warnings"] = [
            Finding(text, *findings[text]) if text in findings else text
            for text in manifest["warnings"]
        ]
        frames = [
            Frame.restore(settings, groups[f"frame_{k}"])
            for k, settings in enumerate(manifest["frames"])
        ]
        if "frame_rows" in arrays:
            frames = [frames[0].take(arrays["frame_rows"])]
        return cls(
            task_names=tuple(manifest["tasks"]),
            column_formats=manifest["spellings"],
            frames=tuple(frames),
            labels=Labels(arrays["y"], manifest["label_values"]),
            layouts=tuple(arrays[f"layout_{k}"] for k in range(manifest["n_layouts"])),
            other_columns=[ColumnSummary(**column) for column in manifest["other_columns"]],
            **stored,
        )

    def _label_summary(self, rows: Ints, labels: Labels, places: Mapping[str, str]) -> LabelSummary:
        numbers, summary = labels.as_numbers(), labels.summary()
        for key, found in (("first_negative", numbers < 0), ("first_zero", numbers == 0)):
            if found.any():
                setattr(summary, key, places.get(key) or self.locate(rows[found.argmax()]))
        return summary

    def _feature_columns(self) -> Iterator[ColumnSummary]:
        seen, plain = set[tuple[str, str]](), 0
        for frame in self.frames:
            has_missing = set(_names(frame, np.isnan(stored_values(frame.numbers))))
            levels = {column.name: len(column.values) for column in frame.strings}
            for name, kind in frame.columns().items():
                plain += kind == "number"
                if (name, kind) in seen or (kind == "number" and plain > _NUMBERS_LISTED):
                    continue
                seen.add((name, kind))
                notes = [self.notes.get(name), _ENCODED[kind].format(levels.get(name))]
                if name in has_missing:
                    notes.append("Missing values take the mean, and are flagged to the model.")
                yield ColumnSummary(name=name, kind=kind, note=" ".join(filter(None, notes)))


_ENCODED = {
    "number": "",
    "boolean": "Encoded as 0 or 1.",
    "date": "Encoded as a trend and, where they vary, the season, weekday and hour.",
    "category": "{:,} values, one indicator each. An unseen value sets none.",
    "text": "Encoded as tf-idf of its words and word pairs.",
    "image": "{:,} distinct images, which an image encoder embeds.",
}


def on_local_clock(time: Floats | None, offset: Floats | None) -> Floats | None:
    """`time` by the clock as written, which gives the weekday, hour and season."""
    return time if time is None or offset is None else time + offset


def _names(frame: Frame, found: Array) -> list[str]:
    columns = columns_where(frame.numbers, found)[:_NUMBERS_LISTED].tolist()
    return [str(j) if frame.names is None else frame.names[j] for j in columns]


def _not_plain(frame: Frame) -> Iterator[str]:
    yield from (column.name for column in frame.strings)
    yield from (name for name, kind in frame.kinds.items() if kind == "date")
    yield from _names(frame, np.isnan(stored_values(frame.numbers)))


def _negative(frame: Frame) -> list[str]:
    return _names(frame, stored_values(frame.numbers) < 0)
