"""A model's first stage: from any task's rows, in any form, to encoded features."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from scipy import sparse

from jointfit.archive import grouped, prefixed
from jointfit.data.dataset import Dataset
from jointfit.data.frame import Frame, Kind
from jointfit.data.summary import InputColumn
from jointfit.errors import InputError
from jointfit.features.columns import Category
from jointfit.features.feature_set import Encoding, holds_counts
from jointfit.features.scaling import count_nonzero
from jointfit.reading.inputs import Inputs, with_indices
from jointfit.reading.layouts import (
    absent_as_missing,
    in_layout,
    layouts_among,
    masked,
    own_columns,
)
from jointfit.reading.matrices import parse_matrix
from jointfit.reading.trained import Trained
from jointfit.stage import Stage
from jointfit.types import Array, Floats, Ints, Matrix, Preprocess
from jointfit.wording import quoted

_SETTINGS = (
    *("shared", "preprocess", "nonnegative", "index_base"),
    *("padded", "sparse_records", "reading", "spellings"),
)
_CATEGORIES_LISTED = 100
_NOTHING = np.empty(0, dtype=np.int64)


@dataclass(frozen=True, eq=False, kw_only=True)
class Encoder(Stage):
    """Tasks are given by number; None is a task never seen, with all the shared columns.

    Attributes:
        encodings: one when `shared`, else one a task.
        layouts, task_layout: as in `Dataset`; -1 in a layout is a column that the model ignores.

    The fields from `index_base` on are the training data set's.
    """

    kind = "encoder"
    encodings: tuple[Encoding, ...]
    shared: bool
    preprocess: Preprocess = "none"
    nonnegative: bool = False
    layouts: tuple[Ints, ...] = ()
    task_layout: Ints | None = None
    index_base: int | None = None
    padded: bool = False
    sparse_records: bool = False
    reading: Mapping[str, Any] = field(default_factory=dict)
    spellings: Mapping[str, Any] = field(default_factory=dict)

    def encode(self, X: Any, task: int | None, warnings: list[str] | None = None) -> Matrix:
        """One task's rows, in any form that `parse_matrix` takes."""
        warnings = [] if warnings is None else warnings
        encoding, rows = self._encoding(task), parse_matrix(X)
        if not isinstance(rows, list):
            frame = self._from_unnamed(rows, task, "`X`")
        elif encoding.inputs.names is None:
            raise InputError(
                "The model's columns have no names, so it cannot match records. Send rows of "
                f"{encoding.inputs.width} numbers."
            )
        else:
            frame = encoding.inputs.from_records(rows, self._needed(task), self.spellings)
        return self._apply(frame, task, warnings)

    def encode_dataset(
        self, dataset: Dataset, tasks: Sequence[int | None], warnings: list[str] | None = None
    ) -> tuple[Matrix, ...]:
        """One matrix when `shared`, else one a task. The data set's task t is our `tasks[t]`."""
        warnings = [] if warnings is None else warnings
        if not self.shared:
            return tuple(
                self._encode_frame(dataset, dataset.frame(t), t, task, warnings)
                for t, task in enumerate(tasks)
            )
        # Tasks that are laid out alike, there and here, are encoded in one go.
        theirs = dataset.task_layout
        if dataset.feature_space == "per_task":
            theirs = np.arange(len(tasks))
        ours = self.task_layout
        if theirs is None and ours is None:
            return (self._encode_frame(dataset, dataset.frames[0], 0, tasks[0], warnings),)
        alike: dict[tuple[int, int], list[int]] = {}
        for t, task in enumerate(tasks):
            key = (
                0 if theirs is None else theirs[t],
                -1 if ours is None or task is None else ours[task],
            )
            alike.setdefault(key, []).append(t)
        blocks, places = [], []
        for group in alike.values():
            rows = np.concatenate([np.arange(*dataset.offsets[t : t + 2]) for t in group])
            frame = dataset.frames[0].take(rows) if len(group) > 1 else dataset.frame(group[0])
            blocks.append(self._encode_frame(dataset, frame, group[0], tasks[group[0]], warnings))
            places.append(rows)
        if any(sparse.issparse(X) for X in blocks):
            X = sparse.vstack([sparse.csr_array(X) for X in blocks], format="csr")
        else:
            X = np.vstack(blocks)
        return (X[np.argsort(np.concatenate(places))],)

    def extended(self, dataset: Dataset, n_tasks: int, warnings: list[str]) -> Self:
        """This encoder of `n_tasks` tasks, with the data set's tasks after them."""
        T = len(dataset.task_names)
        spellings = {**dataset.spellings, **self.spellings}
        if not self.shared:
            frames = [own_columns(dataset, t) for t in range(T)]
            if shift := self._shift(dataset):
                frames = [Frame(_shifted(f.numbers, shift, f.width + shift)) for f in frames]
            new = [_fit(frame, self.preprocess, self.nonnegative, True) for frame in frames]
            return replace(self, encodings=(*self.encodings, *new), spellings=spellings)
        inputs = self.encodings[0].inputs
        if inputs.names is None or self.sparse_records:
            return self
        layouts = list(self.layouts or [np.arange(inputs.width)])
        task_layout = [0] * n_tasks if self.task_layout is None else self.task_layout.tolist()
        for layout in layouts_among(inputs, dataset, warnings):
            if not np.array_equal(layout, layouts[-1]):
                layouts.append(layout)
            task_layout.append(len(layouts) - 1)
        if not self.layouts and len(layouts) == 1:
            return self
        return replace(self, layouts=tuple(layouts), task_layout=np.array(task_layout))

    def take_tasks(self, order: Ints) -> Self:
        if not self.shared:
            return replace(self, encodings=tuple(self.encodings[t] for t in order))
        return (
            self if self.task_layout is None else replace(self, task_layout=self.task_layout[order])
        )

    def feature_names(self, task: int) -> list[str]:
        return self._encoding(task).feature_names

    def to_user_units(self, W: Floats, b: Floats, task: int) -> tuple[Floats, Floats, str]:
        return self._encoding(task).to_user_units(W, b)

    def input_width(self, task: int | None) -> int | None:
        """Of an unnamed row; None if only records will do."""
        inputs, layout = self._encoding(task).inputs, self._layout(task)
        if layout is None:
            plain = inputs.width == inputs.n_numbers and "date" not in inputs.kinds.values()
            return inputs.width if plain else None
        kinds = {inputs.kind(j) for j in layout[layout >= 0]} if inputs.kinds else set()
        return len(layout) if kinds <= {"number", "boolean"} else None

    def inputs(self, task: int) -> list[InputColumn] | None:
        """The named columns that a row of the task needs."""
        encoding, columns = self._encoding(task), self._columns(task)
        if columns is None:
            return None
        levels = {
            encoding.inputs.name(encoding.inputs.n_numbers + part.column): [
                level for level in part.levels[:_CATEGORIES_LISTED] if level is not None
            ]
            for part in encoding.parts
            if isinstance(part, Category)
        }
        return [InputColumn(name=n, kind=k, categories=levels.get(n)) for n, k in columns.items()]

    def trained(self, numbers: Mapping[str, int]) -> Trained:
        """For the readers. `numbers` gives each task's number by its name."""

        def width(name: str | None) -> int:
            task = None if name is None else numbers.get(name)
            layout = self._layout(task)
            return self._encoding(task).inputs.width if layout is None else len(layout)

        return Trained(
            task_names=list(numbers),
            feature_space="shared" if self.shared else "per_task",
            reading=self.reading,
            spellings=self.spellings,
            index_base=self.index_base,
            sparse_records=self.sparse_records,
            columns=lambda name: self._columns(None if name is None else numbers.get(name)),
            width=width,
        )

    def dump(self) -> tuple[dict[str, Any], dict[str, Array]]:
        encodings, arrays = [], dict[str, Array]()
        for k, encoding in enumerate(self.encodings):
            settings, own = encoding.dump()
            encodings.append(settings)
            arrays |= prefixed(f"encoder_{k}", own)
        if self.task_layout is not None:
            arrays["encoder_task_layout"] = self.task_layout
            arrays["encoder_layouts"] = np.concatenate(self.layouts)
            arrays["encoder_layout_ends"] = np.cumsum([len(layout) for layout in self.layouts])
        return {name: getattr(self, name) for name in _SETTINGS} | {"encodings": encodings}, arrays

    @classmethod
    def restore(cls, settings: Mapping[str, Any], arrays: Mapping[str, Array]) -> Self:
        groups, layouts = grouped(arrays), []
        if "encoder_layouts" in arrays:
            layouts = np.split(arrays["encoder_layouts"], arrays["encoder_layout_ends"][:-1])
        return cls(
            encodings=tuple(
                Encoding.restore(own, groups[f"encoder_{k}"])
                for k, own in enumerate(settings["encodings"])
            ),
            layouts=tuple(layouts),
            task_layout=arrays.get("encoder_task_layout"),
            **{name: settings[name] for name in _SETTINGS},
        )

    def _encoding(self, task: int | None) -> Encoding:
        return self.encodings[0 if self.shared or task is None else task]

    def _layout(self, task: int | None) -> Ints | None:
        if self.task_layout is None or task is None:
            return None
        return self.layouts[self.task_layout[task]]

    def _needed(self, task: int | None) -> Ints:
        """The columns that may not be absent."""
        if self.sparse_records or (task is None and self.layouts):
            return _NOTHING
        layout = self._layout(task)
        return (
            np.arange(self._encoding(task).inputs.width) if layout is None else layout[layout >= 0]
        )

    def _columns(self, task: int | None) -> dict[str, Kind] | None:
        inputs, layout = self._encoding(task).inputs, self._layout(task)
        if inputs.names is None:
            return None
        places = range(inputs.width) if layout is None else layout[layout >= 0].tolist()
        return {inputs.name(j): inputs.kind(j) for j in places}

    def _apply(self, frame: Frame, task: int | None, warnings: list[str]) -> Matrix:
        encoding, layout = self._encoding(task), self._layout(task)
        if layout is not None:
            held = np.zeros((1, encoding.inputs.width), dtype=bool)
            held[0, layout[layout >= 0]] = True
            frame = masked(frame, held, encoding.imputes)
        return encoding.apply(frame, warnings)

    def _from_unnamed(self, X: Matrix, task: int | None, where: str) -> Frame:
        inputs, width = self._encoding(task).inputs, self.input_width(task)
        if width is None:
            raise InputError(
                f"{where} has no column names, and the model needs them: not all its columns are "
                "numbers. Send records, or a file with a header."
            )
        if self.padded and X.shape[1] < width:
            return inputs.from_numbers(X, np.arange(X.shape[1]))
        if X.shape[1] != width:
            raise InputError(
                f"{where} has {X.shape[1]} features, and the model needs {width}.",
                code="wrong_width",
            )
        return inputs.from_numbers(X, self._layout(task))

    def _encode_frame(
        self, dataset: Dataset, frame: Frame, t: int, task: int | None, warnings: list[str]
    ) -> Matrix:
        """`frame` holds rows that are laid out as the data set's task t is."""
        inputs, where = self._encoding(task).inputs, f"Task {quoted(dataset.task_names[t])}"
        if frame.names is not None and inputs.names is not None:
            places = inputs.places(frame.columns())
            if not dataset.sparse_records:
                layout = dataset.layout(t)
                inputs.require(
                    self._needed(task), places if layout is None else places[layout], where
                )
            return self._apply(inputs.from_frame(frame, places, self.spellings), task, warnings)
        if frame.names is not None:
            frame = in_layout(frame, dataset.layout(t))
            if frame.strings:
                name = quoted(frame.strings[0].name)
                raise InputError(f"The model takes numbers alone, and column {name} is not that.")
            warnings.append("The model's columns have no names, so these were taken in order.")
        X, width = frame.numbers, self.input_width(task)
        if width is not None and (dataset.index_base is not None or dataset.padded):
            X = _shifted(X, self._shift(dataset), width)
            if ignored := count_nonzero(frame.numbers) - count_nonzero(X):
                warnings.append(
                    f"{ignored:,} values at indices never seen in training were ignored."
                )
        return self._apply(self._from_unnamed(X, task, where), task, warnings)

    def _shift(self, dataset: Dataset) -> int:
        """What to add to the data set's column numbers, to count indices as in training."""
        if dataset.index_base is None or self.index_base is None:
            return 0
        return dataset.index_base - self.index_base


def fit_encoder(dataset: Dataset, preprocess: Preprocess, *, nonnegative: bool = False) -> Encoder:
    """With `nonnegative`, `preprocess: auto` gives no negative feature on the training rows."""
    shared, frames = dataset.feature_space == "shared", dataset.frames
    task_layout = None if dataset.sparse_records else dataset.task_layout
    layouts = () if task_layout is None else dataset.layouts
    if layouts and preprocess == "auto" and not holds_counts(frames[0]):
        frames = (absent_as_missing(dataset),)
    return Encoder(
        encodings=tuple(_fit(frame, preprocess, nonnegative, not shared) for frame in frames),
        shared=shared,
        preprocess=preprocess,
        nonnegative=nonnegative,
        layouts=layouts,
        task_layout=task_layout,
        index_base=dataset.index_base,
        padded=dataset.padded,
        sparse_records=dataset.sparse_records,
        reading=dataset.reading,
        spellings=dataset.spellings,
    )


def _fit(frame: Frame, preprocess: Preprocess, nonnegative: bool, unit_rows: bool) -> Encoding:
    if preprocess == "auto":
        return Encoding.fit(frame, nonnegative=nonnegative, unit_rows=unit_rows)
    if frame.strings:
        name = quoted(frame.strings[0].name)
        raise InputError(f"`preprocess: none` takes numbers alone, and column {name} is not that.")
    return Encoding(Inputs.of(frame))


def _shifted(X: Matrix, shift: int, width: int) -> Matrix:
    """Rows of no stated width, padded or cut to this one."""
    if not shift and X.shape[1] == width:
        return X
    X = sparse.csr_array(X)
    return with_indices(X, X.indices + shift, width)
