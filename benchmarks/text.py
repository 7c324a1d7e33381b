"""Raw text under `auto`, without an encoder and with each of those given.

python -m benchmarks.text intents [ENCODER ...] [--draws 8] [--per-task]
python -m benchmarks.text reviews [ENCODER ...] [--draws 8] [--rows 2000]

An ENCODER is a name on the hub or a folder, optionally followed by = and a prefix. Jobs take a
worker's steps in this process, so that all draws share one embedding of each text.
"""

import argparse
import hashlib
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.data import DATA, OUT
from benchmarks.results import print_table
from jointfit import fetch_encoder
from jointfit.api_types import TrainSpec
from jointfit.embedding.text_encoder import TextEncoder
from jointfit.errors import ConflictError
from jointfit.io.options import ReadOptions
from jointfit.schema.read import read_frame
from jointfit.training.job import Training

_INTENT_LABELS, _REVIEW_LABELS = 20, 200


def intents() -> pd.DataFrame:
    """The languages translate each other. Of sentences with one English text, the first is kept."""
    rows = pd.read_csv(DATA / "intents" / "intents.csv.gz", keep_default_na=False)
    kept = rows[rows.task == "en"].drop_duplicates("text").sentence
    return rows[rows.sentence.isin(kept)].reset_index(drop=True)


def reviews(n_rows: int) -> pd.DataFrame:
    rows = pd.read_csv(DATA / "reviews" / "reviews.csv.gz").drop_duplicates("text")
    shuffled = rows.sample(frac=1, random_state=0)
    return shuffled.groupby(["task", "y"]).head(n_rows // 2).reset_index(drop=True)


def split(rows: pd.DataFrame, seed: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Training and test rows. No test sentence was trained on in any language."""
    if "sentence" not in rows:
        train = rows.groupby(["task", "y"]).sample(_REVIEW_LABELS // 2, random_state=seed)
        return train, rows.drop(train.index)
    languages = np.repeat(rows.task.unique(), _INTENT_LABELS)
    drawn = np.random.default_rng(seed).permutation(rows.sentence.unique())
    owner = rows.sentence.map(dict(zip(drawn, languages, strict=False)))
    rows = rows.drop(columns="sentence")
    return rows[owner == rows.task], rows[owner.isna()]


def embedded(given: str, texts: list[str], cache: Path) -> TextEncoder:
    """The encoder, knowing these texts."""
    source, _, prefix = given.partition("=")
    encoder = fetch_encoder(source, prefix=prefix or None)
    key = hashlib.sha256(repr((encoder.info, texts)).encode()).hexdigest()[:16]
    if not (path := cache / f"embeddings-{key}.npy").exists():
        cache.mkdir(parents=True, exist_ok=True)
        np.save(path, encoder.embed(texts))
    encoder.known.update(zip(texts, np.load(path), strict=True))
    return encoder


def figures(
    rows: pd.DataFrame, encoders: list[TextEncoder], space: str, seed: int
) -> Iterator[tuple[str, float]]:
    """One draw's cells of the table, each with its column's heading."""
    train, test = split(rows, seed)

    def fitted(rows: pd.DataFrame, **spec):
        data = read_frame(rows, ReadOptions(feature_space=space))
        return Training(data, TrainSpec(problem="classification", **spec), None, encoders).run()

    def accuracy(model, rows: pd.DataFrame) -> float:
        try:
            answer = model.answer(rows[["text"]], list(rows.task), unknown_task="shared")
        except ConflictError:  # Its tasks have nothing in common for a new one to draw on.
            return np.nan
        return 100 * np.mean(np.array(answer.predictions) == rows.y.to_numpy())

    started = time.process_time()
    model = fitted(train)
    seconds = time.process_time() - started
    yield "`auto`", accuracy(model, test)
    if "sentence" in rows:
        params = {"text_features": ["words", "characters", *(own.info.name for own in encoders)]}
        alone = fitted(train, method="independent", params=params, report=False)
        yield "Each language alone", accuracy(alone, test)
        unseen = sorted(train.task.unique())[seed % train.task.nunique()]
        others = fitted(train[train.task != unseen], report=False)
        yield "A language left out", accuracy(others, test[test.task == unseen])
    yield "Report: model", 100 * model.report.model.overall["accuracy"]
    yield "Report: alone", 100 * model.report.independent.overall["accuracy"]
    yield "CPU s, less embedding", seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", choices=["intents", "reviews"])
    parser.add_argument("encoders", nargs="*")
    parser.add_argument("--draws", type=int, default=8)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--rows", type=int, default=2000, help="reviews of each kind of product")
    parser.add_argument("--per-task", action="store_true", help="no column is shared")
    parser.add_argument("--cache", type=Path, default=OUT, help="where embeddings are kept")
    options = parser.parse_args()
    rows = intents() if options.corpus == "intents" else reviews(options.rows)
    space = "per_task" if options.per_task else "shared"
    texts = list(read_frame(rows[["task", "y", "text"]], ReadOptions()).frames[0].strings[0].values)
    seeds, table = range(options.first_seed, options.first_seed + options.draws), []
    for given in [None, *options.encoders]:
        encoders = [embedded(given, texts, options.cache)] if given else []
        name, draws = encoders[0].info.name if given else "none", []
        for seed in seeds:
            draws.append(pd.Series(dict(figures(rows, encoders, space, seed))))
            print(name, seed, draws[-1].round(1).to_dict(), file=sys.stderr)
        drawn = pd.DataFrame(draws)
        table.append([name, *(f"{own.mean():.1f} ± {own.sem():.1f}" for _, own in drawn.items())])
    print_table(["Encoder", *drawn.columns], table)


if __name__ == "__main__":
    main()
