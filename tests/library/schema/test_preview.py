import numpy as np
import pandas as pd
import pytest

from jointfit.io.options import Limits, ReadOptions, Source
from jointfit.schema.preview import preview

_RNG = np.random.default_rng(0)
GROUPED, MIXED = np.repeat(list("abcd"), 10), _RNG.choice(list("pqr"), 40)
AMOUNTS, COUNTS = _RNG.normal(size=40), _RNG.integers(9, size=40)


def previewed(folder, *texts, suffix="csv", **options):
    sources = [Source(f"{k}.{suffix}", folder / str(k)) for k in range(len(texts))]
    for source, text in zip(sources, texts, strict=True):
        source.path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return preview(sources, ReadOptions(**options), Limits())


def csv(**columns):
    return pd.DataFrame(columns).to_csv(index=False)


@pytest.mark.parametrize(
    ("columns", "suggested"),
    [
        ({"School": GROUPED, "score": COUNTS, "old score": COUNTS}, ["task", "label", None]),
        ({"plan": MIXED, "store_id": COUNTS, "Sales": AMOUNTS}, [None, "task", "label"]),
        ({"wing": GROUPED, "x": AMOUNTS, "class": MIXED}, ["task", None, "label"]),
        ({"plan": MIXED, "visits": COUNTS, "x": AMOUNTS}, [None] * 3),
        ({"user_id": range(40), "site": AMOUNTS, "y": COUNTS}, [None] * 3),
        ({"task": MIXED, "school": GROUPED, "y": AMOUNTS, "score": COUNTS}, [None] * 4),
    ],
)
def test_roles_are_suggested_only_on_evidence(tmp_path, columns, suggested):
    found = previewed(tmp_path, csv(**columns))
    assert [column.name for column in found.columns] == list(columns)
    assert [column.suggested for column in found.columns] == suggested


def test_names_give_roles_and_ids_are_marked(tmp_path):
    codes = [f"c{n}" for n in range(40)]
    found = previewed(tmp_path, csv(id=range(40), code=codes, Task=GROUPED, Y=AMOUNTS))
    assert [column.role for column in found.columns] == [None, None, "task", "label"]
    assert [column.is_id for column in found.columns] == [True, True, False, False]
    assert (found.n_rows, found.columns[2].n_distinct) == (40, 4)


def test_several_files_are_the_tasks(tmp_path):
    found = previewed(tmp_path, csv(site=GROUPED, y=AMOUNTS), csv(y=AMOUNTS, x=COUNTS))
    assert (found.n_tables, found.n_rows) == (2, 80)
    assert {column.name: column.suggested for column in found.columns} == dict.fromkeys(
        ["site", "y", "x"]
    )


def test_other_formats(tmp_path):
    matrix = previewed(tmp_path, "1 1:2 7:1\n-1 2:1\n", suffix="svm")
    assert (matrix.columns, matrix.has_labels) == ([], True)
    nested = previewed(tmp_path, '[{"tags": [1], "y": 1}, {"tags": [], "y": 2}]', suffix="json")
    assert [column.n_distinct for column in nested.columns] == [None, 2]
    russian = previewed(tmp_path, "город;y\nОмск;1,5\n".encode("cp1251"), encoding="cp1251")
    assert (russian.columns[0].name, russian.columns[0].cells) == ("город", ["Омск"])
    assert [column.name for column in previewed(tmp_path, "1,2\n3,4\n").columns] == ["1", "2"]
