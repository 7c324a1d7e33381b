"""The files that a child process needs in order to evaluate a model."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from jointfit.errors import ConflictError
from jointfit_app.datasets import store as datasets
from jointfit_app.models import sources, store
from jointfit_app.storage import blobs
from jointfit_app.storage.db import Database

#: Rows are compared with at most so many stored bytes of a model's training rows.
_COMPARED_BYTES = 64 * 2**20


def copy_out(db: Database, refs: list[str], dataset_id: str, directory: Path) -> dict[str, Any]:
    """Copy the files to `directory`, and return the arguments of `file_work.evaluate`."""
    with db.session() as session:
        rows = [store.resolve(session, ref) for ref in refs]
        data = datasets.get(session, dataset_id)
        trained_on = [sources.is_source(session, row, data.id) for row in rows]
        compared = [
            [] if known else sources.small_blobs(session, row, _COMPARED_BYTES)
            for row, known in zip(rows, trained_on, strict=True)
        ]

    def copied(blob_id: str) -> str:
        blobs.copy_to(db, blob_id, path := directory / f"{blob_id}.npz")
        return str(path)

    source_paths: list[list[str]] = [[] for _ in rows]
    for paths, blob_ids in zip(source_paths, compared, strict=True):
        with suppress(ConflictError):  # A data set was deleted meanwhile.
            paths.extend(map(copied, blob_ids))
    return {
        "model_paths": [copied(row.blob_id) for row in rows],
        "dataset_path": copied(data.blob_id),
        "trained_on": trained_on,
        "source_paths": source_paths,
    }
