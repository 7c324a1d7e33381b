"""What is particular to each format but CSV."""

import json

import numpy as np
import pandas as pd
import pytest
import scipy.io
from scipy import sparse
from sklearn.datasets import dump_svmlight_file

from jointfit.errors import InputError
from tests.support.files import (
    as_csv,
    fit,
    flats,
    saved,
    sizes,
    values,
    workbook,
)


def test_svmlight(read, encode):
    dataset = read({"a.svm": "1 qid:4 2:3 0:2\n-1 qid:9 1:1 # note\n0 qid:9 2:1\n"})
    assert (dataset.task_names, dataset.index_base) == (("4", "9"), 0)
    assert values(dataset) == [[2, 0, 3], [0, 1, 0], [0, 0, 1]]
    assert np.isnan(dataset.labels.y[2])
    assert encode(dataset, {"b.svm": "1 qid:9 1:5\n0 qid:4 7:1\n"}) == [[0, 5, 0], [0, 0, 0]]


def written(form, X, y, task):
    table = pd.DataFrame(X).add_prefix("x").assign(y=y, task=task)
    labels = table[["task", "y"]].to_csv(index=False)
    header = "".join(f"@attribute {name} numeric\n" for name in table)
    writers = {
        "csv": lambda f: table.to_csv(f, index=False),
        "xlsx": lambda f: table.to_excel(f, index=False, startrow=2, startcol=1),
        "parquet": table.to_parquet,
        "json": table.to_json,
        "jsonl": lambda f: table.to_json(f, orient="records", lines=True),
        "svm": lambda f: dump_svmlight_file(X, y, f, query_id=task),
        "npz": lambda f: np.savez(f, X=X, y=y, task=task),
        "mat": lambda f: scipy.io.savemat(f, {"X": X, "y": y, "task": task}, do_compression=True),
        "arff": lambda f: f.write(
            f"@relation r\n{header}@data\n{table.to_csv(index=False, header=False)}".encode()
        ),
        "mtx": lambda f: scipy.io.mmwrite(f, sparse.coo_array(X)),
        "sparse.npz": lambda f: sparse.save_npz(f, sparse.csr_array(X)),
    }
    beside = {"a_labels.csv": labels} if form in ("mtx", "sparse.npz") else {}
    return {f"a.{form}": saved(writers[form]), **beside}


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(
    "form",
    ["csv", "xlsx", "parquet", "json", "jsonl", "svm", "npz", "mat", "arff", "mtx", "sparse.npz"],
)
def test_random_tasks_come_back(read, encode, form, seed):
    rng = np.random.default_rng(seed)
    n, d = rng.integers(8, 40), rng.integers(2, 7)
    X, y = rng.normal(size=(n, d)).round(4), rng.normal(size=n).round(4)
    task = rng.integers(1, 4, n)
    files = written(form, X, y, task)
    dataset = read(files)
    order = np.concatenate([np.flatnonzero(task == int(name)) for name in dataset.task_names])
    assert values(dataset) == X[order].tolist()
    assert dataset.labels.y.tolist() == y[order].tolist()
    assert encode(dataset, files) == X.tolist()


FLATS = flats()
TOWNS = {town: rows.drop(columns="task") for town, rows in FLATS.groupby("task")}
X, Y = np.array([[1, 0], [0, 2], [3, 0], [0, 4.5]]), [1.5, 2.5, 3.5, 9]


def test_each_sheet_is_a_task(read, answer):
    dataset = read({"a.xlsx": workbook(**TOWNS)})
    assert sizes(dataset) == {town: len(rows) for town, rows in TOWNS.items()}
    assert answer(fit(dataset), {"new.xlsx": workbook(Bern=TOWNS["Bern"][:1])}).tasks == ["Bern"]
    assert read({"a.xlsx": workbook(**TOWNS)}, sheets=["zürich", "Bern"]).task_names == (
        "Zürich",
        "Bern",
    )


@pytest.mark.parametrize(
    "other",
    [
        pd.DataFrame({"about": ["Rents", "2023"]}),
        pd.DataFrame({"variable": ["price", "y"], "label": ["The price", "The rent"]}),
        FLATS.groupby("task").y.mean().reset_index(),
    ],
    ids=["notes", "codebook", "pivot"],
)
def test_other_sheets_are_left_out(read, other):
    dataset = read({"a.xlsx": workbook(Other=other, Data=FLATS)})
    assert values(dataset) == values(read(as_csv(FLATS)))
    assert "sheet 'Other'" in dataset.warnings[0]


def test_a_merged_cell_stands_for_each_of_its_rows(read):
    table = FLATS.sort_values("task")
    dataset = read({"a.xlsx": saved(table.set_index(["task", "plan"]).to_excel)})
    assert sizes(dataset) == table.task.value_counts().to_dict()


@pytest.mark.parametrize("last", ["{0 3,3 yes}", "3,0,red,yes"])
@pytest.mark.parametrize("labels", [None, ["-1"]])
def test_sparse_arff_omits_zeros_and_first_values(read, last, labels):
    header = "@relation r\n@attribute a real\n@attribute b real\n@attribute c {red,blue}\n"
    text = f"{header}@attribute class {{no,yes}}\n@data\n{{1 2,2 blue}}\n{{}}\n{last}\n"
    dataset = read({"a.arff": text}, label_columns=labels)
    (colours,) = dataset.frames[0].strings
    assert values(dataset) == [[0, 2], [0, 0], [3, 0]]
    assert [colours.values[code] for code in colours.codes] == ["blue", "red", "red"]
    assert [dataset.labels.values[int(k)] for k in dataset.labels.y] == ["no", "no", "yes"]


@pytest.mark.parametrize(("pattern", "days"), [("dd/MM/yyyy", 1), ("MM/dd/yyyy", 31)])
def test_an_arff_date_follows_its_pattern(read, pattern, days):
    text = f'@relation r\n@attribute on DATE "{pattern}"\n@attribute y real\n@data\n02/01/1970,1\n'
    assert values(read({"a.arff": text})) == [[days * 86400]]


def test_keys_match_in_any_letter_case(read):
    dataset = read({"a.json": '[{"Task": "p", "A": 1, "Y": 2}, {"task": "p", "a": 3, "y": 4}]'})
    assert (sizes(dataset), values(dataset)) == ({"p": 2}, [[1], [3]])
    assert dataset.labels.y.tolist() == [2, 4]


def test_sparse_records(read, encode):
    files = {"a.json": '[{"u": 1, "y": 1.5}, {"v": 2, "y": 2.5}, {"u": 3}]'}
    with pytest.raises(InputError, match="`sparse_records`"):
        read(files)
    dataset = read(files, sparse_records=True)
    assert values(dataset) == [[1, 0], [0, 2], [3, 0]]
    np.testing.assert_array_equal(dataset.labels.y, [1.5, 2.5, np.nan])
    assert encode(dataset, {"b.json": '[{"v": 5, "new": 1}, {}]'}) == [[0, 5], [0, 0]]


@pytest.mark.parametrize(
    "content",
    [
        json.dumps({"X": X.tolist(), "y": Y, "task": ["p", "long", "p", "p"]}),
        saved(lambda f: scipy.io.savemat(f, {"X": X, "y": Y, "task": ["p", "long", "p", "p"]})),
    ],
    ids=["json", "mat"],
)
def test_a_task_for_each_row_of_a_matrix(read, content):
    assert sizes(read({"a": content})) == {"p": 3, "long": 1}


def test_task_names_name_the_columns_of_y(read):
    content = saved(
        lambda f: np.savez(f, X=X, Y=np.c_[Y, Y], task_names=["p", "q"], feature_names=["a"])
    )
    dataset = read({"a.npz": content})
    assert dataset.task_names == ("p", "q")
    assert "2 columns and 1 `feature_names`" in dataset.warnings[0]


def test_csr_arrays_saved_one_by_one(read):
    parts = {
        key: getattr(sparse.csr_array(X), key) for key in ("data", "indices", "indptr", "shape")
    }
    assert values(read({"a.npz": saved(lambda f: np.savez(f, **parts, y=Y))})) == X.tolist()


@pytest.mark.parametrize("position", ["3", "-1"])
def test_a_sparse_matrix_that_holds_its_labels(read, encode, position):
    whole, bare = (
        {"a.mtx": saved(lambda f, M=M: scipy.io.mmwrite(f, sparse.coo_array(M)))}
        for M in (np.c_[X, Y], X)
    )
    dataset = read(whole, label_columns=[position])
    assert sparse.issparse(dataset.frames[0].numbers)
    assert dataset.labels.y.tolist() == Y
    assert values(dataset) == encode(dataset, whole) == encode(dataset, bare) == X.tolist()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("coordinate integer general\r2 2 2\r1 1 1.5\r2 2 3 ", [[1.5, 0], [0, 3]]),
        ("coordinate pattern symmetric\n% note\n\n2 2 1\n2 1\n\n", [[0, 1], [1, 0]]),
        ("array real general\r\n2 2\r\n1\r\n2\r\n-3e0\r\n.5", [[1, -3], [2, 0.5]]),
    ],
)
def test_matrix_market(read, text, expected):
    assert values(read({"a.mtx": f"%%MatrixMarket matrix {text}", "y.txt": "1\n2\n"})) == expected


COMPANIONS = {
    "header": as_csv(pd.Series(Y, name="rent")),
    "no header": as_csv(pd.Series(Y), header=False),
    "index": pd.Series(Y, name="y").to_csv(),
    "index and another name": pd.Series(Y, name="rent").to_csv(),
    "index and no name": pd.Series(Y).to_csv(),
    "one line": " ".join(map(str, Y)),
    "json": json.dumps(Y),
    "npy": saved(lambda f: np.save(f, Y)),
}


@pytest.mark.parametrize("way", COMPANIONS)
def test_labels_in_a_second_file(read, way):
    dataset = read(
        {"X_train.csv": pd.DataFrame(X, columns=["a", "b"]).to_csv(), "y_train": COMPANIONS[way]}
    )
    assert (sizes(dataset), values(dataset)) == ({"train": 4}, X.tolist())
    assert dataset.labels.y.tolist() == Y


def test_labels_in_another_order_are_refused(read):
    with pytest.raises(InputError, match="not in the same order"):
        read({"X.csv": FLATS[["price", "rooms"]].to_csv(), "y.csv": FLATS.y[::-1].to_csv()})
