"""The label columns of an upload: their labels, and whether each holds numbers or classes."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from jointfit.data.frame import name_key
from jointfit.data.labels import Labels
from jointfit.data.reading import ColumnFormat
from jointfit.errors import InputError
from jointfit.io.context import Context
from jointfit.io.table import Table
from jointfit.schema.label_columns import finish_labels, read_labels
from jointfit.schema.missing_codes import without_label_codes
from jointfit.schema.stack import Block, Stack
from jointfit.types import Array, Problem
from jointfit.wording import listed


class Targets(NamedTuple):
    """`codes` stood for no label. `problems` is by column, with None where the labels must tell."""

    labels: Labels
    codes: list[float]
    problems: dict[str, Problem | None]

    @property
    def problem(self) -> Problem | None:
        """The one that all columns have, if there is one."""
        first, *others = set(self.problems.values())
        return None if others else first


def has_several_targets(tables: Sequence[Table], context: Context) -> bool:
    """Whether each label column is a task. If so, each gets one spelling, such as a model's."""
    columns = [column for table in tables for column in table.labels]
    spelled = {name_key(name): name for name in context.expected.reading.get("targets", ())}
    are_listed = len(context.named("label_columns")) > 1 or len(columns) > len(tables)
    keys = {column.key for column in columns}
    if not (several := (len(keys) > 1 and are_listed) or keys <= spelled.keys()):
        return False
    for column in columns:
        column.name = spelled.setdefault(column.key, column.name)
    return several


def read_targets(
    stack: Stack, several: bool, formats: dict[str, ColumnFormat], context: Context
) -> Targets:
    """Each label column's format goes in `formats`."""
    by_key: dict[str, list[Block]] = {}
    from_svmlight = np.zeros(len(stack.names), dtype=bool)
    for block in stack.blocks:
        by_key.setdefault(block.labels.key * several, []).append(block)
        from_svmlight[block.tasks] = block.table.svmlight
    columns = {blocks[0].labels.name: blocks for blocks in by_key.values()}
    _check_problem_names(list(columns), context)
    read: dict[Block, Array] = {}
    for name, blocks in columns.items():
        pieces = [(block.table, block.labels) for block in blocks]
        arrays, formats[name] = read_labels(pieces, context.for_label(name))
        read |= dict(zip(blocks, arrays, strict=True))
    y = stack.gather([read[block] for block in stack.blocks])
    first = context.for_label(next(iter(columns)))
    labels = finish_labels(y, stack.offsets, stack.names, from_svmlight, first)
    y, codes, problems, unclear = labels.y.copy(), set[float](), dict[str, Any](), []
    for name, blocks in columns.items():
        rows, stated = np.concatenate([block.rows for block in blocks]), context.for_label(name)
        taken = labels.take(rows)
        taken, found = without_label_codes(taken.plain() if several else taken, name, stated)
        y[rows[np.isnan(taken.y)]] = np.nan
        codes.update(found)
        is_nominal = all(block.labels.kind == "category" for block in blocks)
        problems[name] = stated.options.problem or ("classification" if is_nominal else None)
        if several and not problems[name]:
            problems[name] = taken.problem()
            unclear += [name] * (problems[name] is None and not np.isnan(taken.y).all())
    if unclear and set(problems.values()) == {None, "regression"}:
        problems |= dict.fromkeys(unclear, "regression")
        context.warn(
            f"The {listed(unclear, 'label column')} could be quantities or classes. Like the "
            "others, they were read as quantities. If they are classes, state `problem` for them."
        )
    return Targets(Labels(y, labels.values), sorted(codes), problems)


def _check_problem_names(columns: Sequence[str], context: Context) -> None:
    if isinstance(problems := context.options.problem, dict) and context.states("problem"):
        keys = set(map(name_key, columns))
        if absent := [name for name in problems if name_key(name) not in keys]:
            raise InputError(
                f"`problem` names {listed(absent, 'column')}, and the data has the "
                f"{listed(columns, 'label column')}."
            )
