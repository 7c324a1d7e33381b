"""Opening, in a child of the API, a model whose text encoders are in the database."""

import os
from contextlib import closing

from jointfit.embedding.runtime import EncoderFiles, loaded_size
from jointfit.errors import JointfitError
from jointfit.model.model import Model, load
from jointfit_app.child.progress import report_kept
from jointfit_app.storage.disk import STORAGE_UNAVAILABLE

#: The parent sets these variables for its children.
DATABASE_URL = "JOINTFIT_DATABASE_URL"
DATABASE_TIMEOUT = "JOINTFIT_DATABASE_TIMEOUT_SECONDS"
#: A loaded encoder takes up to so many times the size of its files.
_MEMORY_A_BYTE = 2


def open_model(path: str) -> Model:
    return load(path, _stored_files)


def _stored_files(sha256: str) -> EncoderFiles:
    # Imported late: a child that never embeds needs no database.
    from jointfit_app.encoders.store import files_in
    from jointfit_app.storage.db import UNAVAILABLE, Database

    url, timeout = os.environ[DATABASE_URL], float(os.environ[DATABASE_TIMEOUT])
    try:
        with closing(Database(url, timeout)) as db:
            files = files_in(db)(sha256)
    except UNAVAILABLE as error:
        message = "The database, which holds the model's text encoder, is unavailable."
        raise JointfitError(message, code=STORAGE_UNAVAILABLE) from error
    report_kept(_MEMORY_A_BYTE * (loaded_size() + files.size))
    return files
