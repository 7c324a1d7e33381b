"""Small tables, and ways to save them."""

import io
import zipfile

import numpy as np
import pandas as pd
from scipy import sparse

from jointfit.api_types import TrainSpec
from jointfit.archive import read_archive, write_archive
from jointfit.data.dataset import FORMAT, FORMAT_VERSION, Dataset
from jointfit.training.job import Training

CLEAN = "task,a,b,y\nZürich,1.5,20,3.5\nBern,2.25,30,4.5\nZürich,3.5,45,6\nBern,4,55,7.5\n"
#: A fit that recovers an exact linear relation.
EXACT = {"params": {"ridge": 1e-8}}


def dense(X):
    return X.toarray() if sparse.issparse(X) else X


def values(dataset):
    return dense(dataset.frames[0].numbers).tolist()


def saved(write):
    write(buffer := io.BytesIO())
    return buffer.getvalue()


def zipped(files):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def flats(n=24):
    """A column of every kind but text."""
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "task": rng.choice(["Zürich", "Bern", "St. Gallen"], n),
            "price": rng.uniform(100, 3000, n).round(2),
            "rooms": rng.integers(1, 6, n),
            "plan": rng.choice(["basic", "pro", "café"], n),
            "lift": rng.random(n) < 0.5,
            "sold": pd.Timestamp("2023-01-01") + pd.to_timedelta(rng.integers(0, 500, n), "D"),
            "y": rng.normal(10, 3, n).round(3),
        }
    )


def panel(step="MS", n=12):
    """Three tasks, each with one row a date."""
    dates, rng = pd.date_range("2023-01-01", periods=n, freq=step), np.random.default_rng(0)
    table = pd.DataFrame({"task": list("abc") * n, "date": dates.repeat(3)})
    return table.assign(x=rng.normal(size=3 * n).round(2), y=rng.uniform(5, 9, 3 * n).round(2))


def as_csv(table, **options):
    return table.to_csv(index=False, **options)


def workbook(**sheets):
    with pd.ExcelWriter(buffer := io.BytesIO()) as book:
        for name, table in sheets.items():
            table.to_excel(book, sheet_name=name, index=False)
    return buffer.getvalue()


def sizes(dataset):
    return {task.name: task.n_rows for task in dataset.summary().tasks}


def of_first_release(dataset):
    """The data set as it opens from a file of format 1."""
    dataset.save(file := io.BytesIO())
    manifest, arrays = read_archive(file, FORMAT, FORMAT_VERSION)
    del manifest["format_version"]
    write_archive(file := io.BytesIO(), FORMAT, 1, manifest | {"reading": {}}, arrays)
    return Dataset.load(file)


def of_release(dataset, version):
    """As it opens from an earlier format, which knew nothing of zones or centuries."""
    dataset.save(file := io.BytesIO())
    manifest, arrays = read_archive(file, FORMAT, FORMAT_VERSION)
    del manifest["format_version"]
    older = {"reading": manifest["reading"] | {"version": version}, "spellings": {}}
    write_archive(file := io.BytesIO(), FORMAT, version, manifest | older, arrays)
    return Dataset.load(file)


def restored(dataset):
    dataset.save(file := io.BytesIO())
    return Dataset.load(file)


def fit(dataset, method=None, **fields):
    method = method or ("pooled" if dataset.feature_space == "shared" else "independent")
    return Training(
        dataset, TrainSpec(method=method, **{"params": {"ridge": 1}, "report": False} | fields)
    ).run()


def warned(result, *parts):
    return any(all(part in warning for part in parts) for warning in result.warnings)
