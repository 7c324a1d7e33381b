"""The work on users' files, which runs in a child process. Arguments and results are JSON."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from jointfit.data.dataset import Dataset
from jointfit.errors import InputError
from jointfit.io.options import Limits, ReadOptions, Source
from jointfit.model.intake import UnknownTask
from jointfit.schema.preview import preview
from jointfit.schema.read import Like, read_body, read_files
from jointfit.schema.schema import Schema
from jointfit.training import multi_target_changes
from jointfit.training.merging import is_mostly_repeated
from jointfit.wording import alert_kinds, withholding
from jointfit_app.batches.answering import Batch
from jointfit_app.batches.schemas import BatchOptions
from jointfit_app.child.opening import open_model
from jointfit_app.models.rendering import dumps, prediction_reply, write_csv


def run(function: str, arguments: dict[str, Any], withhold: bool) -> Any:
    """Call one of the functions below, for a caller whose key may be predict-only."""
    withholding.set(withhold)
    return globals()[function](**arguments)


def read_dataset(
    files: list[list[str]],
    options: dict[str, Any] | None,
    limits: dict[str, int],
    out: str,
    like_path: str | None = None,
) -> dict[str, Any]:
    """Save a form's files, or without `options` a JSON body, as a data set in `out`."""
    model = open_model(like_path) if like_path else None
    like = Like(model.schema, model.problems) if model else None
    with _unpacking_beside(out):
        if options is None:
            dataset, name = read_body(Path(files[0][1]), Limits(**limits), like)
        else:
            dataset = read_files(_sources(files), ReadOptions(**options), Limits(**limits), like)
            name = None
    for _, path in files:
        Path(path).unlink()
    dataset.save(out)
    return {"name": name, **dataset_fields(dataset)}


def dataset_fields(dataset: Dataset) -> dict[str, Any]:
    """What its row in the database says of it."""
    summary = dataset.summary()
    return {
        "summary": summary.model_dump_json(),
        "feature_space": summary.feature_space,
        "problem": summary.problem,
        "n_tasks": len(summary.tasks),
        "n_rows": sum(task.n_rows for task in summary.tasks),
    }


def preview_files(files: list[list[str]], options: dict[str, Any], limits: dict[str, int]) -> str:
    with _unpacking_beside(files[0][1]):
        return preview(_sources(files), ReadOptions(**options), Limits(**limits)).model_dump_json()


def predict_files(
    model_path: str,
    model_id: str,
    files: list[list[str]],
    limits: dict[str, int],
    options: dict[str, Any],
    explain: bool,
    as_csv: bool,
    out: str,
) -> tuple[list[str], list[str], list[float] | None]:
    """Write the reply to `out`. Return its warnings, their kinds of alert, and the rows' counts."""
    model = open_model(model_path)
    with _unpacking_beside(out):
        answering = model.explain_files if explain else model.answer_files
        answer = answering(_sources(files), Limits(**limits), **options)
    if as_csv:
        with Path(out).open("w", encoding="utf-8", newline="") as file:
            write_csv(answer, file)
    else:
        Path(out).write_bytes(dumps(prediction_reply(answer, model_id)))
    scored = getattr(answer, "scored", None)
    counts = scored and model.drift_meter.count(scored).tolist()
    return answer.warnings, alert_kinds(answer.warnings), counts


def drift_files(
    model_path: str, files: list[list[str]], limits: dict[str, int], options: dict[str, Any]
) -> dict[str, Any]:
    model = open_model(model_path)
    with _unpacking_beside(model_path):
        answer = model.answer_files(_sources(files), Limits(**limits), **options)
    return model.drift_of(answer).model_dump()


def cut_batch(
    model_path: str,
    files: list[list[str]],
    limits: dict[str, int],
    options: dict[str, Any],
    out: str,
) -> dict[str, Any]:
    """Write a batch's parts to `out`. Return how many there are, and the warnings."""
    batch = Batch(open_model(model_path), BatchOptions(**options), Limits(**limits))
    with _unpacking_beside(out):
        return batch.prepare(_sources(files), Path(out))


def evaluate(
    model_paths: list[str],
    dataset_path: str,
    trained_on: list[bool],
    source_paths: list[list[str]],
    unknown_task: UnknownTask,
) -> str:
    """A second model is the one to compare with.

    Args:
        trained_on: for each model, whether this is known to be one of its own data sets.
        source_paths: for each model, data sets of its own to look for these rows in.
    """
    model, *versus = map(open_model, model_paths)
    dataset = Dataset.load(dataset_path)
    found = model.evaluate(dataset, *versus, unknown_task=unknown_task)
    for who, known, paths in zip(("The model", "`versus`"), trained_on, source_paths, strict=False):
        if known or any(_repeats(path, dataset) for path in paths):
            found.warnings.append(
                f"{who} was trained on some or all of these rows, so it looks better here than it "
                "is. Evaluate on rows that it has not seen."
            )
    return found.model_dump_json()


def check_addition(model_path: str, dataset_path: str, replace: bool) -> None:
    multi_target_changes.check_addition(open_model(model_path), Dataset.load(dataset_path), replace)


def check_update(model_path: str, dataset_path: str) -> None:
    multi_target_changes.check_update(open_model(model_path), Dataset.load(dataset_path))


def _repeats(source_path: str, dataset: Dataset) -> bool:
    try:
        source = Dataset.load(source_path)
        return is_mostly_repeated(source, Schema.of(source).adopt(dataset))
    except InputError:  # Rows that lack its columns are not its rows.
        return False


def _sources(files: list[list[str]]) -> list[Source]:
    return [Source(name, Path(path)) for name, path in files]


@contextmanager
def _unpacking_beside(out: str) -> Iterator[None]:
    """Keep temporary files in the request's directory, which goes even if this child is killed."""
    usual, tempfile.tempdir = tempfile.tempdir, str(Path(out).parent)
    try:
        yield
    finally:
        tempfile.tempdir = usual
