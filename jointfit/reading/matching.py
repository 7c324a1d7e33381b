"""A model's first stage: rows in any form, matched to the columns that it was trained on."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse

from jointfit.data.dataset import Dataset
from jointfit.data.frame import Frame, Kind, stored_values
from jointfit.data.tasks import UNSEEN, groups_of
from jointfit.errors import InputError
from jointfit.reading.inputs import Inputs, with_indices
from jointfit.reading.layouts import in_layout, layouts_among, own_columns
from jointfit.reading.matrices import parse_matrix
from jointfit.reading.trained import Trained
from jointfit.stage import Stage
from jointfit.types import Array, Ints, Matrix
from jointfit.wording import quoted

_SETTINGS = ("shared", "index_base", "padded", "sparse_records", "reading", "spellings")
_NOTHING = np.empty(0, dtype=np.int64)
_ALL = slice(None)


class Matched(NamedTuple):
    """Rows in a model's columns, all of one feature space and one layout.

    Attributes:
        task: the model's number for their task, or for each row's.
        space: which of the model's feature spaces `inputs` is; 0 where tasks share one.
        layout: the columns that these tasks hold, unless that is all of them.
        places: where the rows stand among all that were matched.
    """

    frame: Frame
    task: int | Ints
    space: int
    inputs: Inputs
    layout: Ints | None = None
    places: slice | Ints = _ALL

    def take(self, rows: slice | Ints) -> "Matched":
        task = self.task if isinstance(self.task, int) else self.task[rows]
        return self._replace(frame=self.frame.take(rows), task=task, places=_ALL)


def in_order(groups: Sequence[Matched], results: Sequence[Matrix]) -> Matrix:
    """What was computed for each group's rows, as one matrix in the order that the rows came."""
    if len(groups) == 1:
        return results[0]
    order = np.argsort(np.concatenate([group.places for group in groups]))
    if any(sparse.issparse(X) for X in results):
        return sparse.vstack([sparse.csr_array(X) for X in results], format="csr")[order]
    return np.concatenate(results)[order]


@dataclass(frozen=True, eq=False, kw_only=True)
class Matcher(Stage):
    """Tasks are given by number. `UNSEEN` is a task never seen, with all the shared columns.

    Attributes:
        spaces: the columns of all tasks when `shared`, else of each.
        layouts, task_layout: as in `Dataset`; -1 in a layout is a column that the model ignores.

    The fields from `index_base` on are the training data set's.
    """

    kind = "matcher"
    spaces: tuple[Inputs, ...]
    shared: bool
    layouts: tuple[Ints, ...] = ()
    task_layout: Ints | None = None
    index_base: int | None = None
    padded: bool = False
    sparse_records: bool = False
    reading: Mapping[str, Any] = field(default_factory=dict)
    spellings: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, dataset: Dataset) -> Self:
        task_layout = None if dataset.sparse_records else dataset.task_layout
        return cls(
            spaces=tuple(map(Inputs.of, dataset.frames)),
            shared=dataset.feature_space == "shared",
            layouts=() if task_layout is None else dataset.layouts,
            task_layout=task_layout,
            **{name: getattr(dataset, name) for name in _SETTINGS[1:]},
        )

    def match(self, X: Any, task: int | Ints) -> list[Matched]:
        """Rows in any form that `parse_matrix` takes, of one task or each of its own."""
        rows = parse_matrix(X)
        if isinstance(task, int):
            return [self._matched(self._from_rows(rows, task), task, task)]
        if (n := rows.shape[0] if hasattr(rows, "shape") else len(rows)) != len(task):
            raise InputError(f"There are {n} rows but {len(task)} task names.")
        groups, matched = groups_of(self._arrangements(task)), []
        for places in groups:
            own, first = rows, int(task[places[0]])
            if len(groups) > 1:
                own = [rows[i] for i in places] if isinstance(rows, list) else rows[places]
            matched.append(self._matched(self._from_rows(own, first), first, task[places], places))
        return matched or self.match(X, 0)

    def match_dataset(self, dataset: Dataset, tasks: Ints, warnings: list[str]) -> list[Matched]:
        """The data set's task t is our `tasks[t]`. Tasks laid out alike make one group."""
        T, matched = len(tasks), []
        theirs = np.zeros(T, np.int64) if dataset.task_layout is None else dataset.task_layout
        if dataset.feature_space == "per_task" or not self.shared:
            theirs = np.arange(T)
        ours = self._arrangements(tasks) + 1
        groups, row_task = groups_of(theirs * (ours.max() + 1) + ours), tasks[dataset.row_task]
        for group in groups:
            t, first, frame = int(group[0]), int(tasks[group[0]]), dataset.frames[0]
            places: slice | Ints = _ALL
            if len(groups) > 1:
                places = np.concatenate([np.arange(*dataset.offsets[k : k + 2]) for k in group])
                frame = frame.take(places) if len(group) > 1 else dataset.frame(t)
            frame = self._from_frame(dataset, frame, t, first, warnings)
            matched.append(self._matched(frame, first, row_task[places], places))
        return matched

    def extended(self, dataset: Dataset, n_tasks: int, warnings: list[str]) -> Self:
        """This matcher of `n_tasks` tasks, with the data set's tasks after them."""
        if not self.shared:
            new = [Inputs.of(own_columns(dataset, t)) for t in range(len(dataset.task_names))]
            if shift := self._shift(dataset):
                new = [Inputs(inputs.width + shift, None, {}) for inputs in new]
            spellings = {**dataset.spellings, **self.spellings}
            return replace(self, spaces=(*self.spaces, *new), spellings=spellings)
        inputs = self.spaces[0]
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
            return replace(self, spaces=tuple(self.spaces[t] for t in order))
        if self.task_layout is None:
            return self
        return replace(self, task_layout=self.task_layout[order])

    def space(self, task: int) -> int:
        return 0 if self.shared or task == UNSEEN else task

    def inputs(self, task: int) -> Inputs:
        return self.spaces[self.space(task)]

    def input_width(self, task: int) -> int | None:
        """Of an unnamed row; None if only records will do."""
        inputs, layout = self.inputs(task), self._layout(task)
        if layout is None:
            plain = inputs.width == inputs.n_numbers and "date" not in inputs.kinds.values()
            return inputs.width if plain else None
        kinds = {inputs.kind(j) for j in layout[layout >= 0]} if inputs.kinds else set()
        return len(layout) if kinds <= {"number", "boolean"} else None

    def columns(self, task: int) -> dict[str, Kind] | None:
        """The named columns that a row of the task needs."""
        inputs, layout = self.inputs(task), self._layout(task)
        if inputs.names is None:
            return None
        places = range(inputs.width) if layout is None else layout[layout >= 0].tolist()
        return {inputs.name(j): inputs.kind(j) for j in places}

    def trained(self, numbers: Mapping[str, int]) -> Trained:
        """For the readers. `numbers` gives each task's number by its name."""

        def number(name: str | None) -> int:
            return UNSEEN if name is None else numbers.get(name, UNSEEN)

        def width(name: str | None) -> int:
            layout = self._layout(number(name))
            return self.inputs(number(name)).width if layout is None else len(layout)

        return Trained(
            task_names=list(numbers),
            feature_space="shared" if self.shared else "per_task",
            reading=self.reading,
            spellings=self.spellings,
            index_base=self.index_base,
            sparse_records=self.sparse_records,
            columns=lambda name: self.columns(number(name)),
            width=width,
        )

    def dump(self) -> tuple[dict[str, Any], dict[str, Array]]:
        settings, arrays = {name: getattr(self, name) for name in _SETTINGS}, dict[str, Array]()
        if self.task_layout is not None:
            arrays["encoder_task_layout"] = self.task_layout
            arrays["encoder_layouts"] = np.concatenate(self.layouts)
            arrays["encoder_layout_ends"] = np.cumsum([len(layout) for layout in self.layouts])
        return settings | {"spaces": list(map(asdict, self.spaces))}, arrays

    @classmethod
    def restore(cls, settings: Mapping[str, Any], arrays: Mapping[str, Array]) -> Self:
        layouts = []
        if "encoder_layouts" in arrays:
            layouts = np.split(arrays["encoder_layouts"], arrays["encoder_layout_ends"][:-1])
        return cls(
            spaces=tuple(Inputs(**inputs) for inputs in settings["spaces"]),
            layouts=tuple(layouts),
            task_layout=arrays.get("encoder_task_layout"),
            **{name: settings[name] for name in _SETTINGS if name in settings},
        )

    def _arrangements(self, tasks: Ints) -> Ints:
        """For each of `tasks`, a code that is equal where their columns are."""
        if not self.shared:
            return tasks
        if self.task_layout is None:
            return np.zeros_like(tasks)
        return np.where(tasks == UNSEEN, -1, self.task_layout[tasks])

    def _matched(
        self, frame: Frame, first: int, task: int | Ints, places: slice | Ints = _ALL
    ) -> Matched:
        space = self.space(first)
        task = task if self.shared else first
        return Matched(frame, task, space, self.spaces[space], self._layout(first), places)

    def _layout(self, task: int) -> Ints | None:
        if self.task_layout is None or task == UNSEEN:
            return None
        return self.layouts[self.task_layout[task]]

    def _needed(self, task: int) -> Ints:
        """The columns that may not be absent."""
        if self.sparse_records or (task == UNSEEN and self.layouts):
            return _NOTHING
        layout = self._layout(task)
        return np.arange(self.inputs(task).width) if layout is None else layout[layout >= 0]

    def _from_rows(self, rows: Any, task: int) -> Frame:
        if not isinstance(rows, list):
            return self._from_unnamed(rows, task, "`X`")
        if (inputs := self.inputs(task)).names is None:
            raise InputError(
                "The model's columns have no names, so it cannot match records. Send rows of "
                f"{inputs.width} numbers."
            )
        return inputs.from_records(rows, self._needed(task), self.spellings)

    def _from_unnamed(self, X: Matrix, task: int, where: str) -> Frame:
        inputs, width = self.inputs(task), self.input_width(task)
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

    def _from_frame(
        self, dataset: Dataset, frame: Frame, t: int, task: int, warnings: list[str]
    ) -> Frame:
        """`frame` holds rows that are laid out as the data set's task t is."""
        inputs, where = self.inputs(task), f"Task {quoted(dataset.task_names[t])}"
        if frame.names is not None and inputs.names is not None:
            places = inputs.places(frame.columns())
            if not dataset.sparse_records:
                layout = dataset.layout(t)
                inputs.require(
                    self._needed(task), places if layout is None else places[layout], where
                )
            return inputs.from_frame(frame, places, self.spellings)
        if frame.names is not None:
            frame = in_layout(frame, dataset.layout(t))
            if frame.strings:
                name = quoted(frame.strings[0].name)
                raise InputError(f"The model takes numbers alone, and column {name} is not that.")
            warnings.append("The model's columns have no names, so these were taken in order.")
        X, width = frame.numbers, self.input_width(task)
        if width is not None and (dataset.index_base is not None or dataset.padded):
            X = _shifted(X, self._shift(dataset), width)
            before, after = (np.count_nonzero(stored_values(A)) for A in (frame.numbers, X))
            if ignored := before - after:
                warnings.append(
                    f"{ignored:,} values at indices never seen in training were ignored."
                )
        return self._from_unnamed(X, task, where)

    def _shift(self, dataset: Dataset) -> int:
        """What to add to the data set's column numbers, to count indices as in training."""
        if dataset.index_base is None or self.index_base is None:
            return 0
        return dataset.index_base - self.index_base


def _shifted(X: Matrix, shift: int, width: int) -> Matrix:
    """Rows of no stated width, padded or cut to this one."""
    if not shift and X.shape[1] == width:
        return X
    X = sparse.csr_array(X)
    return with_indices(X, X.indices + shift, width)
