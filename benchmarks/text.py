"""Raw text under `auto`, without an encoder and with each of those given.

python -m benchmarks.text intents [ENCODER ...] [--draws 10] [--per-task]
python -m benchmarks.text reviews [ENCODER ...] [--draws 10] [--rows 2000]

An ENCODER is a name on the hub or a folder, optionally followed by = and a prefix. Jobs take a
worker's steps in this process, so that all draws share one embedding of each text.
"""

import argparse
import hashlib
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.data import DATA, OUT
from benchmarks.results import print_table
from jointfit import fetch_encoder
from jointfit.embedding.text_encoder import TextEncoder
from jointfit.errors import ConflictError
from jointfit.reading.options import ReadOptions
from jointfit.reading.read import read_frame
from jointfit.schemas import TrainSpec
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
    train: pd.DataFrame, test: pd.DataFrame, encoders: list[TextEncoder], space: str, seed: int
) -> Iterator[float]:
    """Accuracies in the order of the table's columns, and last the job's CPU seconds."""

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
    yield accuracy(model, test)
    forms = ["words", "characters", *(encoder.info.name for encoder in encoders)]
    yield accuracy(fitted(train, method="independent", params={"text_features": forms}), test)
    yield 100 * model.report.model.overall["accuracy"]
    yield 100 * model.report.independent.overall["accuracy"]
    names = sorted(train.task.unique())
    unseen = names[seed % len(names)]
    yield accuracy(fitted(train[train.task != unseen]), test[test.task == unseen])
    yield seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", choices=["intents", "reviews"])
    parser.add_argument("encoders", nargs="*")
    parser.add_argument("--draws", type=int, default=10)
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
        draws = [list(figures(*split(rows, seed), encoders, space, seed)) for seed in seeds]
        name = encoders[0].info.name if given else "none"
        table.append([name, *(f"{mean:.1f}" for mean in np.mean(draws, axis=0))])
    header = ["Encoder", "`auto`", "Each task alone", "Report: model", "Report: alone"]
    print_table([*header, "A task left out", "CPU s, less embedding"], table)


if __name__ == "__main__":
    main()
