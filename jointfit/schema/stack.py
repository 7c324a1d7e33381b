"""Where each table's rows go, once rows are stacked task after task."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from jointfit.data.keys import slashed_keys
from jointfit.io.cells import cell_name, is_blank
from jointfit.io.column import Column
from jointfit.io.context import Context
from jointfit.io.key_columns import key_parts
from jointfit.io.table import LONGEST_TASK_NAME, Table, checked_task_name
from jointfit.types import Array, Bools, Floats, Ints

#: Each row's code, and the task name that each code stands for.
RowTasks = tuple[Array, list[str]]


@dataclass(eq=False)
class Block:
    """A table's rows with one of its label columns. Several label columns give several blocks."""

    table: Table
    label: int
    tasks: Ints
    positions: Ints
    rows: Ints

    @property
    def labels(self) -> Column:
        return self.table.labels[self.label]


@dataclass(eq=False)
class Stack:
    """Tasks are numbered in the order that they first appear in the input."""

    names: list[str]
    offsets: Ints
    blocks: list[Block]

    @classmethod
    def of(cls, parts: Sequence[tuple[Table, int, RowTasks]], context: Context) -> Self:
        every_name = (name for *_, (_, names) in parts for name in names)
        slashed_keys(every_name, context.expected.reading.get("task_keys", {}))
        numbers: dict[str, int] = {}
        tasks, positions = [], []
        for table, _, (codes, names) in parts:
            by_code = np.array([numbers.setdefault(name, len(numbers)) for name in names])
            assert table.positions is not None
            tasks.append(by_code[codes])
            positions.append(table.positions)
        context.check("max_tasks", len(numbers), "The data")
        task, by_input = np.concatenate(tasks), np.argsort(np.concatenate(positions), kind="stable")
        # NumPy sorts integers of up to 16 bits in linear time.
        in_order = task.astype(np.min_scalar_type(len(numbers)))[by_input]
        ranked = np.argsort(np.unique(in_order, return_index=True)[1])
        rank = np.argsort(ranked)
        task, rows = rank[task], np.empty(len(task), dtype=np.int64)
        by_task = np.argsort(rank.astype(in_order.dtype)[in_order], kind="stable")
        rows[by_input[by_task]] = np.arange(len(task))
        ends = np.cumsum([len(part) for part in tasks])[:-1]
        placed = zip(parts, np.split(task, ends), positions, np.split(rows, ends), strict=True)
        names = list(numbers)
        return cls(
            [names[t] for t in ranked.tolist()],
            np.concatenate([[0], np.cumsum(np.bincount(task))]),
            [Block(table, label, *arrays) for (table, label, _), *arrays in placed],
        )

    def gather(self, values: Sequence[Array]) -> Array:
        """One array for all rows, from one for each block."""
        stacked = np.empty(self.offsets[-1], np.result_type(*{part.dtype for part in values}))
        for block, part in zip(self.blocks, values, strict=True):
            stacked[block.rows] = part
        return stacked

    def by_row(self, values: Mapping[Table, Floats], absent: float = np.nan) -> Floats:
        """One array for all rows, from one for each table; `absent` for a table that has none."""
        return self.gather([values.get(b.table, np.full(len(b.rows), absent)) for b in self.blocks])

    def first(self, found: Bools) -> tuple[Block, int]:
        """Of the stacked rows that `found` marks, the first in the input: its block and row."""
        firsts = ((block, int(np.argmax(found[block.rows]))) for block in self.blocks)
        marked = ((block, row) for block, row in firsts if found[block.rows[row]])
        return min(marked, key=lambda pair: pair[0].positions[pair[1]])

    def families(self) -> Iterator[tuple[Ints, list[Block]]]:
        """The tasks and blocks of each set of tables that are linked by a common task."""
        T, tasks = len(self.names), [np.unique(block.tasks) for block in self.blocks]
        nodes = {table: T + k for k, table in enumerate(tables_of(self.blocks))}
        table_nodes = np.repeat(
            [nodes[block.table] for block in self.blocks], list(map(len, tasks))
        )
        size = T + len(nodes)
        links = sparse.coo_array(
            (np.ones(len(table_nodes)), (table_nodes, np.concatenate(tasks))), (size, size)
        )
        family = connected_components(links, directed=False)[1]
        members: dict[int, list[int]] = {}
        for k, block in enumerate(self.blocks):
            members.setdefault(family[nodes[block.table]], []).append(k)
        for ks in members.values():
            yield np.unique(np.concatenate([tasks[k] for k in ks])), [self.blocks[k] for k in ks]


def tables_of(blocks: Sequence[Block]) -> list[Table]:
    return list(dict.fromkeys(block.table for block in blocks))


def row_tasks(table: Table, default: str, blank: str = "") -> RowTasks:
    """`default` is the task of a table with no task column, and `blank` that of a blank cell."""
    if table.task is None:
        return np.zeros(table.n_rows, dtype=np.int64), [checked_task_name(default, table.file)]
    codes, cells = table.distinct(table.task)
    exact = table.task.kind == "text"
    names = [
        cell if exact and isinstance(cell, str) else cell_name(cell).replace("\u00a0", " ")
        for cell in cells
    ]
    names = [name or blank for name in names]
    for code, name in enumerate(names):
        if not name.strip() or "\0" in name or len(name) > LONGEST_TASK_NAME:
            row = int(np.argmax(codes == code))
            advice = " If the row describes the columns, as with units, delete it."
            column = next((c for c in key_parts(table.task) if is_blank(c.cell(row))), table.task)
            checked_task_name(
                name, table.where(row, column), advice * (not row and not table.typed)
            )
    return codes, names
