"""Reading the columns of labels, as numbers or as classes, and the options that change them."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from jointfit.data.dataset import Dataset
from jointfit.data.labels import Labels
from jointfit.data.reading import ColumnFormat
from jointfit.errors import InputError
from jointfit.io.cells import TRUTH, cell_name, cell_numeral, cell_text, lacks_number
from jointfit.io.column import Column
from jointfit.io.context import Context
from jointfit.io.table import Table
from jointfit.schema.convert import Pieces, cell_counts, convert, plain_floats
from jointfit.types import Array, Bools, Ints, Label
from jointfit.wording import listed, quoted

#: For each task, old label to new.
LabelMap = Mapping[str, Mapping[str, Label | None]]

_PADDED = re.compile(r"0\d+")
_BOOLEANS = {word: bool(TRUTH[word]) for word in ("true", "false", "wahr", "falsch")}
_ADVICE = " If it marks a row with no label, set `unlabelled_value`; if it is a class, `problem`."


def read_labels(pieces: Pieces, context: Context) -> tuple[list[Array], ColumnFormat]:
    """Each piece's labels, as floats with NaN or else objects with None, and their format."""
    if all(_plainly_numbers(table, column, context) for table, column in pieces):
        return convert(pieces, "number", context)
    options = context.options
    mapped = {_key(old) for changes in (options.label_map or {}).values() for old in changes}
    exempt = mapped | {_key(options.unlabelled_value), *_no_labels(context)}
    counts = cell_counts(pieces)
    for table, column in pieces:
        for code, cell in enumerate(column.distinct[1]):
            if isinstance(cell, int | float) and cell == cell and cell_numeral(cell) is None:
                raise table.refusal(column, code, "is not a finite number.")
            if isinstance(cell, str) and "\0" in cell:
                raise table.refusal(column, code, "holds a NUL character.")
    filled = [cell for cell in counts if not lacks_number(cell)]
    numbers = {c for c in filled if cell_numeral(c) and cell_name(c).casefold() not in TRUTH}
    words = {c for c in filled if c not in numbers and _key(c) not in exempt}
    codes_only = all(cell_name(cell).lstrip("+-").removesuffix(".0").isdigit() for cell in numbers)
    if all(table.typed for table, _ in pieces):
        numeric = not words and any(not isinstance(cell, str) for cell in numbers)
        numeric |= bool(numbers) and not codes_only and options.problem == "regression"
        # Some exports write every value as text.
        varied = len(numbers) > 20 or 2 * len(numbers) > counts.total()
        if varied and not (words or codes_only or options.problem):
            numeric |= all(table.file and column.kind != "category" for table, column in pieces)
        if not numeric:
            return [_as_sent(column) for _, column in pieces], {}
    else:
        mostly = sum(counts[c] for c in numbers) >= sum(counts[c] for c in words)
        classes = options.problem == "classification" or (
            codes_only and len(numbers) <= 20 and all(counts[cell] > 2 for cell in words)
        )
        padded = any(isinstance(c, str) and _PADDED.fullmatch(c.strip()) for c in numbers)
        numeric = bool(numbers) and mostly and not (classes and (words or padded))
        if options.problem == "regression":
            numeric = bool(numbers) or not mapped
        if not numeric:
            return _as_classes(pieces, counts, exempt, context), {}
    return _as_numbers(pieces, exempt, context)


def finish_labels(
    y: Array, offsets: Ints, names: Sequence[str], svmlight: Bools, context: Context
) -> Labels:
    """Apply the options on labels to `y`, which is stacked by task. `svmlight` marks tasks."""
    options = context.options
    if absent := _no_labels(context):
        y = _mapped(y, dict.fromkeys(absent))
    spared = {*missing.numbers} - {*missing.labels} if (missing := context.missing) else ()
    for number in [number for number in spared if (y == number).any()]:
        context.warn(
            f"The label {number:g} was kept, although it is in `missing_values`. If it marks a row "
            "with no label, set `unlabelled_value`."
        )
    changes, present = options.label_map or {}, set(names)
    if context.states("label_map"):
        _check_label_map(y, offsets, names, context)
    y = _mapped_by_task(y, offsets, names, {n: changes[n] for n in changes if n in present})
    if y.dtype == object:
        return _labels_of(y)
    if svmlight.any() and options.unlabelled_value is None and options.problem != "regression":
        y = _svmlight_zeros(y, offsets, svmlight, context)
    return Labels(y)


def relabelled(dataset: Dataset, label_map: LabelMap, context: Context) -> Labels:
    """A data set's labels under a model's options. What its own upload stated stands."""
    stated = dataset.reading.get("options", {})
    real = [new for changes in stated.get("label_map", {}).values() for new in changes.values()]
    real += [context.options.unlabelled_value] * ("unlabelled_value" in stated)
    absent = list(set(_no_labels(context)) - set(map(_key, real)))
    absent += [(True, code) for code in context.expected.reading.get("label_codes", ())]
    y, values = dataset.labels.y, dataset.labels.values
    if not absent and not label_map:
        return dataset.labels
    if values is not None:
        y = _objects([*values, None])[np.nan_to_num(y, nan=-1).astype(np.int64)]
    y = _mapped(y, dict.fromkeys(absent))
    y = _mapped_by_task(y, dataset.offsets, dataset.task_names, label_map)
    return _labels_of(y) if y.dtype == object else Labels(y)


def _check_label_map(y: Array, offsets: Ints, names: Sequence[str], context: Context) -> None:
    numbers = {name: t for t, name in enumerate(names)}
    for name, changes in (context.options.label_map or {}).items():
        if (t := numbers.get(name)) is None:
            raise InputError(
                f"`label_map` names task {quoted(name)}, and the data has {listed(names, 'task')}."
            )
        held = {_key(label) for label in set(y[offsets[t] : offsets[t + 1]].tolist())}
        if unused := [old for old in changes if _key(old) not in held]:
            context.warn(f"Task {quoted(name)} has no {listed(unused, 'label')} for `label_map`.")


def _mapped_by_task(y: Array, offsets: Ints, names: Sequence[str], label_map: LabelMap) -> Array:
    y = y.astype(object) if label_map else y
    for t, name in enumerate(names if label_map else ()):
        if name in label_map:
            rows = slice(offsets[t], offsets[t + 1])
            y[rows] = _mapped(y[rows], {_key(old): new for old, new in label_map[name].items()})
    return y


def _labels_of(y: Array) -> Labels:
    return Labels.of(None if label != label or label == "" else label for label in y.tolist())


def _no_labels(context: Context) -> list[tuple[bool, Any]]:
    """The keys of the labels that stand for none."""
    options = context.options
    keys = [key for key in map(_key, options.missing_values or ()) if not key[0]]
    keys += [(True, number) for number in (context.missing.labels if context.missing else ())]
    return keys + [_key(options.unlabelled_value)] * (options.unlabelled_value is not None)


def _key(label: Any) -> tuple[bool, Any]:
    """Equal for 1, +1, 1.0 and "1", and for Spam and spam."""
    text = cell_name(label).casefold()
    numeral = None if text in TRUTH else cell_numeral(label)
    return (False, text) if numeral is None else (True, numeral.value(None))


def _mapped(y: Array, changes: dict[tuple[bool, Any], Label | None]) -> Array:
    if y.dtype != object:
        return np.where(np.isin(y, [old for is_number, old in changes if is_number]), np.nan, y)
    labels = y.tolist()
    new = {(type(v), v): changes.get(_key(v), v) for v in labels if v is not None and v == v}
    return _objects([new.get((type(v), v)) for v in labels])


def _objects(values: list[Any]) -> Array:
    return np.array(values, dtype=object)


def _plainly_numbers(table: Table, column: Column, context: Context) -> bool:
    texts = [cell for cell in column.head() if isinstance(cell, str)]
    if texts and (table.typed or any(map(_PADDED.fullmatch, texts))):
        return False
    return plain_floats(table, column, context) is not None


def _as_sent(column: Column) -> Array:
    codes, cells = column.distinct
    plain = [c if isinstance(c, int | float | str) else cell_name(c) for c in cells]
    return _objects([c if cell_name(c) else None for c in plain])[codes]


def _as_numbers(
    pieces: Pieces, exempt: set[Any], context: Context
) -> tuple[list[Array], ColumnFormat]:
    """Words that an option will replace are kept aside while the rest are read as numbers."""
    stripped, kept = [], []
    for table, column in pieces:
        codes, cells = column.distinct
        aside = [bool(cell_name(c)) and _key(c) in exempt and not _key(c)[0] for c in cells]
        rest = _objects([None if away else c for c, away in zip(cells, aside, strict=True)])
        stripped.append((table, Column(column.name, rest[codes].tolist())))
        kept.append((np.array(aside)[codes], _objects(cells)[codes]))
    numbers, written = convert(stripped, "number", context, _ADVICE)
    return [
        np.where(aside, words, y.astype(object)) if aside.any() else y
        for y, (aside, words) in zip(numbers, kept, strict=True)
    ], written


def _as_classes(
    pieces: Pieces, counts: Counter[Any], exempt: set[Any], context: Context
) -> list[Array]:
    """Classes that differ only in letter case are one, spelled in the commonest way."""
    spelled: dict[str, Label] = {}
    for cell, _ in counts.most_common():
        text = cell_text(cell) or (cell_name(cell) if _key(cell) in exempt else "")
        if text:
            if (first := spelled.setdefault(text.casefold(), text)) != text:
                context.warn(f"The labels {quoted(first)} and {quoted(text)} were read as one.")
        elif cell_name(cell):
            context.warn(
                f"Rows labelled {quoted(cell)} were read as unlabelled. To keep that as a class, "
                "name it in `label_map`."
            )
    if spelled.keys() <= _BOOLEANS.keys():
        spelled = {word: _BOOLEANS[word] for word in spelled}
    labels = []
    for _, column in pieces:
        codes, cells = column.distinct
        keys = ((cell_text(cell) or cell_name(cell)).casefold() for cell in cells)
        labels.append(_objects([spelled.get(key) for key in keys])[codes])
    return labels


def _svmlight_zeros(y: Array, offsets: Ints, svmlight: Bools, context: Context) -> Array:
    if set(np.unique(y[y == y]).tolist()) != {-1, 0, 1}:
        return y
    low, zero, high = (np.logical_or.reduceat(y == v, offsets[:-1]) for v in (-1, 0, 1))
    if (high & ~low)[zero].all():
        context.warn(
            "Some tasks are labelled 0 and 1, and others -1 and 1, which makes three classes. "
            "Use `label_map` if -1 and 0 are one class, or `unlabelled_value` if 0 is no label."
        )
        return y
    unlabelled = (y == 0) & np.repeat(svmlight, np.diff(offsets))
    context.warn(
        f"{unlabelled.sum():,} rows labelled 0 among ±1 were read as unlabelled, as in SVMlight. "
        "If 0 is a class, set `unlabelled_value` to a label that is not used."
    )
    return np.where(unlabelled, np.nan, y)
