"""Tasks that several columns name together, such as a store and a product."""

from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations, islice, pairwise
from typing import Self

import numpy as np

from jointfit.data.reading import Reading
from jointfit.data.summary import KeyColumn
from jointfit.errors import InputError
from jointfit.types import Ints
from jointfit.wording import confidential, quoted

#: The level of a task whose value in a key column is new.
NEW_LEVEL = -1
#: Stands among the key columns for the label column's name, where each of several is a task.
LABEL = ""
#: A name of many slashes is split in at most so many ways.
_MOST_SPLITS = 100


class KeyedName(str):
    """A task's name, which remembers the `key`: the values that were joined to make it."""

    key: tuple[str, ...]

    @classmethod
    def of(cls, values: Iterable[str]) -> Self:
        name = cls("/".join(key := tuple(values)))
        name.key = key
        return name


def followed_by(name: str, label: str) -> str:
    """The name of the task for one of several label columns."""
    return KeyedName.of([*name.key, label]) if isinstance(name, KeyedName) else f"{name}/{label}"


def split_task(name: str, columns: Container[str]) -> tuple[str, str | None]:
    """A task's key, which may be empty, and its label column if it ends in one of `columns`."""
    for start in (0, *(k + 1 for k, character in enumerate(name) if character == "/")):
        if name[start:] in columns:
            return name[: max(start - 1, 0)], name[start:]
    return name, None


def slashed_keys(names: Iterable[str], known: Mapping[str, Sequence[str]]) -> dict[str, list[str]]:
    """The keys that their names do not show, as a value holds a slash. Each needs its own name."""
    found: dict[str, list[str]] = {}
    for name in names:
        if not isinstance(name, KeyedName) or name.count("/") < len(key := list(name.key)):
            continue
        if (other := list(known.get(name) or found.setdefault(str(name), key))) != key:
            ours, theirs = (f"({', '.join(map(quoted, values))})" for values in (key, other))
            raise InputError(
                f"The keys {ours} and {confidential(theirs, 'another')} would both be the task "
                f"{quoted(name)}. Replace the / in one of their values.",
                code="ambiguous",
            )
    return found


@dataclass(frozen=True, eq=False)
class TaskKeys:
    """Each task's values in the key `columns`, and the levels at which tasks are alike.

    A grouping is one or more key columns, and a level is the tasks that agree in them: all of a
    store's, say. Levels are numbered through all groupings, in the order that the tasks bring
    them, so a model that gains tasks keeps its numbers.

    Attributes:
        slashed: as `slashed_keys` gives them.
        groupings: each has places in `columns`.
    """

    columns: Sequence[str]
    names: Sequence[str]
    slashed: Mapping[str, Sequence[str]]
    groupings: Sequence[Sequence[int]] = ()

    @classmethod
    def of(cls, names: Sequence[str], reading: Reading) -> Self | None:
        """None unless several columns named these tasks."""
        columns = reading.get("options", {}).get("task_column")
        if not isinstance(columns, list):
            return None
        label = [LABEL] if reading.get("label_tasks") else []
        return cls([*columns, *label], names, reading.get("task_keys", {}))

    @cached_property
    def keys(self) -> list[tuple[str, ...]]:
        """Each task's values. One that was added by a name that is no key has blanks."""
        blanks = ("",) * len(self.columns)
        return [next(self._possible_keys(name), blanks) for name in self.names]

    @cached_property
    def values(self) -> dict[str, tuple[str, ...]]:
        """For each key column, each task's value in it."""
        return dict(zip(self.columns, zip(*self.keys, strict=True), strict=True))

    def groups(self) -> dict[str, Sequence[str]]:
        """As `values`, for scores. Label columns differ in unit, so each has groups of its own."""
        values = dict(self.values)
        if (labels := values.pop(LABEL, None)) is None:
            return dict(values)
        return {name: list(map(followed_by, cells, labels)) for name, cells in values.items()}

    def key_of(self, name: str) -> tuple[str, ...] | None:
        """Of any task. A name that can be split in several ways is split into known values."""

        def n_known(key: tuple[str, ...]) -> int:
            return sum(value in known for value, known in zip(key, self._distinct, strict=True))

        return max(self._possible_keys(name), key=n_known, default=None)

    def levels_of(self, name: str) -> list[int]:
        """The task's level in each grouping, or `NEW_LEVEL`."""
        if (key := self.key_of(name)) is None:
            return [NEW_LEVEL] * len(self.groupings)
        return [self._numbers.get(level, NEW_LEVEL) for level in self._levels(key)]

    @cached_property
    def levels(self) -> Ints:
        """(tasks + 1, groupings), ending in a row for a task of which nothing is known."""
        rows = [[self._numbers[level] for level in self._levels(key)] for key in self.keys]
        return np.array([*rows, [NEW_LEVEL] * len(self.groupings)], np.int64)

    def with_groupings(self) -> Self:
        """With each distinct way in which the key columns group these tasks.

        Those are each column, each run of columns from the first, and with three columns each pair.
        """
        k = len(self.columns)
        tried = [*combinations(range(k), 1), *(tuple(range(end)) for end in range(2, k))]
        found: list[list[int]] = []
        for places in map(list, [*tried, *(combinations(range(k), 2) if k == 3 else ())]):
            count = self._count(places)
            is_repeat = any(self._count(g) == count == self._count(g + places) for g in found)
            if 1 < count < len(self.names) and not is_repeat:
                found.append(places)
        return replace(self, groupings=found)

    def described(self) -> list[KeyColumn]:
        """A column is nested in another if each of its values occurs with just one of those."""
        places = [j for j, name in enumerate(self.columns) if name != LABEL]
        nested = [[self._count([i, j]) == self._count([i]) for j in places] for i in places]
        return [
            KeyColumn(
                name=self.columns[i],
                n_values=len(self._distinct[i]),
                nested_in=[self.columns[j] for j in places if nested[i][j] and i != j],
                crossed_with=[self.columns[j] for j in places if not nested[i][j] | nested[j][i]],
            )
            for i in places
        ]

    def _possible_keys(self, name: str) -> Iterator[tuple[str, ...]]:
        parts, k = name.split("/"), len(self.columns)
        if len(key := getattr(name, "key", None) or self.slashed.get(name, parts)) == k:
            yield tuple(key)
            return
        for cuts in islice(combinations(range(1, len(parts)), k - 1), _MOST_SPLITS):
            yield tuple("/".join(parts[a:b]) for a, b in pairwise([0, *cuts, len(parts)]))

    def _levels(self, key: tuple[str, ...]) -> list[tuple[int | str, ...]]:
        return [(g, *(key[j] for j in places)) for g, places in enumerate(self.groupings)]

    def _count(self, places: Sequence[int]) -> int:
        """How many distinct values the tasks have in these columns together."""
        return len(set(zip(*(self.values[self.columns[j]] for j in places), strict=True)))

    @cached_property
    def _distinct(self) -> list[set[str]]:
        return [set(values) for values in self.values.values()]

    @cached_property
    def _numbers(self) -> dict[tuple[int | str, ...], int]:
        levels = dict.fromkeys(level for key in self.keys for level in self._levels(key))
        return {level: number for number, level in enumerate(levels)}
