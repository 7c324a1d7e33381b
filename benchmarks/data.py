"""The public data sets, and the protocols that draw training and test rows from them.

`JOINTFIT_TEST_DATA` names the folder; docs/benchmarks/README.md gives its layout and sources.
"""

import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.datasets import load_svmlight_files

from jointfit.types import Floats, Matrix

ROOT = Path(__file__).resolve().parents[1]
DATA = Path(os.environ.get("JOINTFIT_TEST_DATA", ROOT.parent / "shared" / "data"))
OUT = ROOT / "benchmarks" / "out"

#: Each task's rows and labels, by name. NaN marks an unlabelled row.
Collection = dict[str, tuple[Matrix, Floats]]


@dataclass(frozen=True)
class Draw:
    train: Collection
    test: Collection
    problem: str = "classification"
    feature_space: str = "shared"


def as_tasks(collection: Collection) -> list[dict]:
    """The `tasks` of an upload, for `read_tasks` or `Client`; X stays an array."""
    return [
        {"name": name, "X": X, "y": [None if np.isnan(v) else v for v in y.tolist()]}
        for name, (X, y) in collection.items()
    ]


@cache
def table(name: str) -> Collection:
    """`school`, `survey` or `landmine`, all rows."""
    frame = pd.read_csv(DATA / name / f"{name}.csv")
    return {
        task: (rows.iloc[:, 2:].to_numpy(float), rows["y"].to_numpy(float))
        for task, rows in frame.groupby("task", sort=False)
    }


@cache
def counts(folder: str, pattern: str = "*") -> Collection:
    """A folder's svmlight files, all rows, at one width."""
    paths = sorted((DATA / folder).glob(f"{pattern}.svm.gz"))
    loaded = load_svmlight_files(paths, zero_based=False)
    return {
        path.name.removesuffix(".svm.gz"): (sparse.csr_array(X), y)
        for path, X, y in zip(paths, loaded[::2], loaded[1::2], strict=True)
    }


@cache
def text_and_images() -> Collection:
    """Three pairs of newsgroups, and classes 1–5 against 6–10 in two sets of images."""
    groups = counts("newsgroups")
    pairs = {
        "graphics/electronics": ("comp.graphics", "sci.electronics"),
        "autos/motorcycles": ("rec.autos", "rec.motorcycles"),
        "pc/mac": ("comp.sys.ibm.pc.hardware", "comp.sys.mac.hardware"),
    }
    tasks = {}
    for name, pair in pairs.items():
        blocks = [groups[group][0] for group in pair]
        y = np.repeat([1.0, -1.0], [X.shape[0] for X in blocks])
        tasks[name] = (sparse.vstack(blocks, format="csr"), y)
    for name, (X, y) in counts("images", "surf_*").items():
        tasks[name] = (X, np.where(y <= 5, 1.0, -1.0))
    return tasks


def private(collection: Collection, min_rows: int) -> Collection:
    """Each task with only the columns that `min_rows` of its rows use, in an order of its own."""
    rng = np.random.default_rng(0)
    tasks = {}
    for name, (X, y) in collection.items():
        used = np.flatnonzero(np.bincount(X.indices, minlength=X.shape[1]) >= min_rows)
        tasks[name] = (X[:, rng.permutation(used)].sorted_indices(), y)
    return tasks


def balanced(
    collection: Collection, labelled: int, unlabelled: int, seed: int, feature_space: str = "shared"
) -> Draw:
    """So many labelled and unlabelled rows a task, equal by class; the rest is the test set."""
    rng = np.random.default_rng(seed)
    train, test = {}, {}
    for name, (X, y) in collection.items():
        classes = np.unique(y)
        cuts = np.array([labelled, labelled + unlabelled]) // len(classes)
        by_class = [np.split(rng.permutation(np.flatnonzero(y == c)), cuts) for c in classes]
        known, hidden, rest = (np.concatenate(part) for part in zip(*by_class, strict=True))
        rows = rng.permutation(np.concatenate([known, hidden]))
        train[name] = (X[rows], np.where(np.isin(rows, hidden), np.nan, y[rows]))
        test[name] = (X[rest], y[rest])
    return Draw(train, test, feature_space=feature_space)


def split(collection: Collection, rows: Callable[[str, Floats], tuple], problem: str) -> Draw:
    """A draw whose training and test rows are `rows(name, y)` in each task."""
    train, test = {}, {}
    for name, (X, y) in collection.items():
        fitted, held = rows(name, y)
        train[name], test[name] = (X[fitted], y[fitted]), (X[held], y[held])
    return Draw(train, test, problem)


def school(seed: int) -> Draw:
    """One of the ten published splits."""
    tasks = table("school")
    is_test = pd.read_csv(DATA / "school" / "splits.csv").iloc[:, seed % 10].to_numpy(bool)
    ends = np.cumsum([len(y) for _, y in tasks.values()])
    held = dict(zip(tasks, np.split(is_test, ends[:-1]), strict=True))
    return split(tasks, lambda name, y: (~held[name], held[name]), "regression")


def survey(seed: int) -> Draw:
    """Profiles 1–8 against 17–20, whatever the seed."""
    return split(table("survey"), lambda name, y: (slice(0, 8), slice(16, 20)), "regression")


def landmine(seed: int) -> Draw:
    """30% of each class of each field."""
    rng = np.random.default_rng(seed)

    def rows(name: str, y: Floats) -> tuple:
        fitted = np.zeros(len(y), bool)
        for label in np.unique(y):
            members = np.flatnonzero(y == label)
            fitted[rng.choice(members, round(0.3 * len(members)), replace=False)] = True
        return fitted, ~fitted

    return split(table("landmine"), rows, "classification")


def draw_counts(
    source: Callable[[], Collection], min_rows: int, seed: int, *, labelled: int, unlabelled: int
) -> Draw:
    """A balanced draw, with private columns unless `min_rows` is 0."""
    if not min_rows:
        return balanced(source(), labelled, unlabelled, seed)
    return balanced(private(source(), min_rows), labelled, unlabelled, seed, "per_task")


def reviews(seed: int) -> Draw:
    """Raw text in four domains, 200 labels each."""
    frame = pd.read_csv(DATA / "reviews" / "reviews.csv.gz", keep_default_na=False)
    texts = {
        task: (rows[["text"]].to_numpy(), rows["y"].to_numpy(float))
        for task, rows in frame.groupby("task")
    }
    draw = balanced(texts, 200, 0, seed)
    train, test = (
        {name: (pd.DataFrame(X, columns=["text"]), y) for name, (X, y) in part.items()}
        for part in (draw.train, draw.test)
    )
    return Draw(train, test)


def many_classes(seed: int) -> Draw:
    """Ten classes in two sets of SURF counts and one of GoogleNet activations; 50 labels each."""
    activations = {name: (X.toarray(), y) for name, (X, y) in counts("images", "google*").items()}
    return balanced(private(counts("images", "surf_*"), 1) | activations, 50, 0, seed, "per_task")


_spam, _sentiment = partial(counts, "spam"), partial(counts, "sentiment")

#: Each case's draw by seed. Those on counts also take other `labelled=` and `unlabelled=`.
CASES: dict[str, Callable[..., Draw]] = {
    "School": school,
    "Survey": survey,
    "Landmine": landmine,
    "Spam, shared": partial(draw_counts, _spam, 0, labelled=20, unlabelled=150),
    "Sentiment, shared": partial(draw_counts, _sentiment, 0, labelled=200, unlabelled=0),
    "Spam, private": partial(draw_counts, _spam, 5, labelled=150, unlabelled=150),
    "Sentiment, private": partial(draw_counts, _sentiment, 20, labelled=150, unlabelled=150),
    "Text and images": partial(draw_counts, text_and_images, 10, labelled=20, unlabelled=600),
}
