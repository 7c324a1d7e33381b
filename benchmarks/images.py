"""Photos, photos beside text, and views, through the HTTP API of an embedded service.

python -m benchmarks.images office fashion paper --image-encoder FOLDER [--text-encoder NAME]
python -m benchmarks.images webkb
python -m benchmarks.images memory --image-encoder FOLDER [--photos 10000]
python -m benchmarks.images --tiny

An encoder is a folder, or a name on the hub.
"""

import argparse
import io
import sys
import tempfile
import time
import zipfile
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image
from scipy import sparse

from benchmarks import data
from benchmarks.results import print_table, require
from benchmarks.service import PeakMemory, embedded_client
from jointfit import fetch_encoder
from jointfit.client import Client

Figures = Iterator[tuple[str, float]]
_PAIRS, _TITLES_A_CLASS = 300, 20
_WEBKB_VIEWS = ("content", "neighbour_words", "links")


@cache
def _table(archive: str, name: str) -> pd.DataFrame:
    with zipfile.ZipFile(data.DATA / "photos" / f"{archive}.zip") as files:
        rows = pd.read_csv(files.open(name))
        return rows.assign(image=list(map(files.read, rows.image))) if "image" in rows else rows


def _photos(archive: str, given: argparse.Namespace) -> pd.DataFrame:
    """With `--share`, the first photos of each class."""
    if given.tiny:
        from tests.support.images import photos

        tasks = [photos(name, 24, seed, language="a") for seed, name in enumerate("ab")]
        rows = pd.concat([pd.DataFrame(t["X"]).assign(task=t["name"], y=t["y"]) for t in tasks])
        return rows.rename(columns={"text": "title"}).reset_index(drop=True)
    rows = _table(archive, "labels.csv")
    places = rows.groupby(["task", "y"]).cumcount()
    return rows[places < given.share * (places.max() + 1)]


def _accuracy(client: Client, model, test: pd.DataFrame) -> float:
    predicted = client.predict(model, test.drop(columns="y")).predictions
    return 100 * float(np.mean(np.array(predicted) == test.y.to_numpy()))


def _mean_accuracy(client: Client, model, test: data.Collection) -> float:
    right = [client.predict(model, X, name).predictions == y for name, (X, y) in test.items()]
    return 100 * float(np.mean([np.mean(own) for own in right]))


def office(client: Client, given: argparse.Namespace, seed: int) -> Figures:
    """Four tasks with one labelled photo a class each. The other photos are the test."""
    rows = _photos("office_caltech10", given)[["task", "y", "image"]]
    train = rows.groupby(["task", "y"]).sample(1 + given.tiny, random_state=seed)
    dataset, test = client.upload(train), rows.drop(train.index)
    for method in ("auto", "independent"):
        yield f"`{method}`", _accuracy(client, client.train(dataset, method=method), test)


def fashion(client: Client, given: argparse.Namespace, seed: int) -> Figures:
    """Unlabelled photos with titles, and labelled titles. The test is photos without titles."""
    rows = _photos("fashion", given)[["task", "y", "image", "title"]].assign(task="photos")
    titles = rows if given.tiny else _table("fashion", "titles.csv")
    titles = titles.groupby("y").sample(6 if given.tiny else _TITLES_A_CLASS, random_state=seed)
    titles = titles[["y", "title"]].assign(task="titles")
    pairs = rows.sample(min(_PAIRS, 2 * len(rows) // 3), random_state=seed)
    test = rows.drop(pairs.index).drop(columns="title")
    model = client.train(client.upload([pairs.assign(y=None), titles]))
    yield "No labelled photo", _accuracy(client, model, test)
    few = pairs.groupby("y").head(1 + given.tiny).drop(columns="title")
    alone = {"method": "independent", "params": {"ridge": 0.1}, "report": False}
    yield "One a class, alone", _accuracy(client, client.train(client.upload(few), **alone), test)


@cache
def _pages() -> tuple[data.Collection, list[int]]:
    """The views side by side, and their widths. Each university's links have their own columns."""
    labels = pd.read_csv(data.DATA / "webkb" / "pages.csv").groupby("task").y
    names = list(labels.groups)
    content, neighbours, links = (
        [sparse.load_npz(data.DATA / "webkb" / f"{name}_{view}.npz") for name in names]
        for view in _WEBKB_VIEWS
    )
    views = [sparse.vstack(content), sparse.vstack(neighbours), sparse.block_diag(links)]
    X, ends = sparse.csr_array(sparse.hstack(views), dtype=float), labels.size().cumsum()
    tasks = {name: (X[ends[name] - len(y) : ends[name]], y.to_numpy()) for name, y in labels}
    return tasks, [view.shape[1] for view in views]


def webkb(client: Client, given: argparse.Namespace, seed: int) -> Figures:
    """A tenth of each university's pages are labelled. The others are unlabelled, and the test."""
    rng = np.random.default_rng(seed)
    if given.tiny:
        y, widths = np.arange(60) % 2, [2, 2, 2]
        tasks = {name: (rng.random((60, 6)) + y[:, None], y) for name in "ab"}
    else:
        tasks, widths = _pages()
    known = {name: rng.permutation(len(y)) < len(y) / 10 for name, (_, y) in tasks.items()}
    labels = {name: np.where(known[name], y, None) for name, (_, y) in tasks.items()}
    ends = np.cumsum(widths)
    views = {v: [f"{e - w + 1}-{e}"] for v, w, e in zip(_WEBKB_VIEWS, widths, ends, strict=True)}

    def scored(methods: list[str], width: int, **options) -> Figures:
        rows = {name: X[:, :width] for name, (X, _) in tasks.items()}
        test = {name: (rows[name][~known[name]], y[~known[name]]) for name, (_, y) in tasks.items()}
        dataset = client.upload(rows, labels, problem="classification", **options)
        for method in methods:
            model = client.train(dataset, method=method, report=False)
            yield f"`{method}`", _mean_accuracy(client, model, test)

    yield from scored(["auto", "regmvmt", "item2", "csl_mtmv"], ends[-1], views=views)
    yield from ((f"{name} on the words", own) for name, own in scored(["pooled"], ends[0]))


def paper(client: Client, given: argparse.Namespace, seed: int) -> Figures:
    """Table 3: three pairs of newsgroups, and half the photos' classes against the rest."""
    rows = _photos("office_caltech10", given).query("task != 'dslr'")
    rows["y"] = np.where(rows.y.isin(sorted(set(rows.y))[: rows.y.nunique() // 2]), 1.0, -1.0)
    images = {
        name: (own[["image"]].to_numpy(), own.y.to_numpy()) for name, own in rows.groupby("task")
    }
    draw = data.balanced(images, *((8, 4) if given.tiny else (20, 100)), seed)
    train, photo_test = (
        {name: (pd.DataFrame(X, columns=["image"]), y) for name, (X, y) in part.items()}
        for part in (draw.train, draw.test)
    )
    tests = {"photos": photo_test}
    if not given.tiny:
        texts = data.CASES["Text and images"](seed, labelled=20, unlabelled=600)
        train |= {name: own for name, own in texts.train.items() if "surf" not in name}
        tests["text"] = {name: own for name, own in texts.test.items() if name in train}
    X, y = ({name: pair[k] for name, pair in train.items()} for k in (0, 1))
    dataset = client.upload(X, y, feature_space="per_task", problem="classification")
    for method in ("tsvm", "nmf", "mtda", "mtnmf"):
        model = client.train(dataset, method=method, report=False)
        for kind, test in tests.items():
            yield f"`{method}`, {kind}", _mean_accuracy(client, model, test)


def memory(client: Client, given: argparse.Namespace, seed: int) -> Figures:
    """A zip of distinct 640 × 480 JPEGs, in four tasks of ten classes, and a default job."""
    rng, count = np.random.default_rng(seed), 80 if given.tiny else given.photos
    grain = rng.integers(64, size=(480, 640, 3), dtype=np.uint8)
    with tempfile.TemporaryDirectory() as folder, PeakMemory() as peak:
        with zipfile.ZipFile(path := Path(folder, "photos.zip"), "w") as archive:
            for k in range(count):
                colour = rng.normal(40 + 30 * np.array([k % 5, k % 2, 2]), 12, (2, 2, 3))
                pixels = colour.clip(0, 191).astype(np.uint8).repeat(240, 0).repeat(320, 1) + grain
                Image.fromarray(pixels).save(file := io.BytesIO(), "JPEG", quality=90)
                archive.writestr(f"task{k // 10 % 4}/class{k % 10}/{k}.jpg", file.getvalue())
        yield "Upload, MB", path.stat().st_size / 1e6
        started = time.perf_counter()
        client.train(client.upload(path), **({"method": "pooled"} if given.tiny else {}))
        yield "Seconds", time.perf_counter() - started
    yield "Peak memory of all child processes, MB", peak.bytes / 1e6


CASES = {case.__name__: case for case in (office, fashion, webkb, paper, memory)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(CASES), help=", ".join(CASES))
    parser.add_argument("--image-encoder")
    parser.add_argument("--text-encoder")
    parser.add_argument("--draws", type=int, default=5)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--share", type=float, default=1.0, help="of each class's photos")
    parser.add_argument("--photos", type=int, default=10_000, help="for `memory`")
    parser.add_argument("--tiny", action="store_true", help="generated data and a toy encoder")
    given = parser.parse_args()
    encoders = list(map(fetch_encoder, filter(None, [given.image_encoder, given.text_encoder])))
    if given.tiny:
        from tests.support.images import toy_image_encoder

        encoders = [toy_image_encoder()]
    for name in given.cases:
        require(bool(encoders) or name == "webkb", f"`{name}` needs --image-encoder.")
        count, draws = 1 if given.tiny or name == "memory" else given.draws, []
        with embedded_client(encoders) as client:
            for seed in range(given.first_seed, given.first_seed + count):
                draws.append(dict(CASES[name](client, given, seed)))
                print(name, seed, pd.Series(draws[-1]).round(1).to_dict(), file=sys.stderr)
        drawn = pd.DataFrame(draws)
        cells = [f"{x.mean():.1f}" + f" ± {x.sem():.1f}" * (count > 1) for _, x in drawn.items()]
        print_table(["Case", *drawn.columns], [[name, *cells]])


if __name__ == "__main__":
    main()
