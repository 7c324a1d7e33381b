"""What a data set may hold by mistake, although it can be read: each a warning with its remedy."""

from collections.abc import Iterator, Sequence

from jointfit.data.dataset import Dataset
from jointfit.data.frame import name_key
from jointfit.reading.missing_codes import coded_columns, likely_codes
from jointfit.reading.tables import Context, Table
from jointfit.reading.task_names import without_zeros
from jointfit.wording import quoted

_MOST_FRAMES = 1000


def doubts(dataset: Dataset, tables: Sequence[Table], context: Context) -> Iterator[str]:
    seen: dict[str, str] = {}
    for name in dataset.task_names:
        if (first := seen.setdefault(without_zeros(name_key(name)), name)) != name:
            yield f"{quoted(first)} and {quoted(name)} were read as two tasks."
    yield from _missing_codes(dataset, tables)


def _missing_codes(dataset: Dataset, tables: Sequence[Table]) -> Iterator[str]:
    found = [own for frame in dataset.frames[:_MOST_FRAMES] for own in coded_columns(frame)]
    if dataset.labels.values is None and (codes := likely_codes(dataset.labels.y)):
        labels = {column.name for table in tables for column in table.labels}
        found.append((" or ".join(sorted(labels)), codes))
    for name, codes in found:
        yield (
            f"Column {quoted(name)} holds {' and '.join(codes)}, far from its other values. If "
            "that is a code for a missing value, name it in `missing_values`."
        )
