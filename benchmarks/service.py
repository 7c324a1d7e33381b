"""Draws through the HTTP API of an embedded service."""

import tempfile
import threading
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Self

import numpy as np
import psutil

from benchmarks.data import Collection, Draw
from jointfit.client import Client
from jointfit.client.replies import RemoteDataset, RemoteModel
from jointfit.embedding.text_encoder import TextEncoder
from jointfit.types import Floats
from jointfit_app.encoders import store
from jointfit_app.settings import Settings
from jointfit_cli.hosting import local_service


@contextmanager
def embedded_client(encoders: Sequence[TextEncoder] = ()) -> Iterator[Client]:
    """A client of a new service, which holds nothing but these encoders."""
    with tempfile.TemporaryDirectory() as directory:
        settings = Settings(data_dir=Path(directory), log_level="warning")
        with local_service(settings) as service, Client(service.url, service.key) as client:
            with closing(settings.database()) as db:
                for encoder in encoders:
                    store.add(db, encoder)
            yield client


def upload(client: Client, draw: Draw, tasks: Collection | None = None) -> RemoteDataset:
    """The draw's training rows, or else `tasks`."""
    tasks = tasks or draw.train
    X, y = ({name: pair[k] for name, pair in tasks.items()} for k in (0, 1))
    return client.upload(X, y, feature_space=draw.feature_space)


def predictions(client: Client, model: RemoteModel, draw: Draw, ranking: bool) -> dict[str, Floats]:
    """For each task's test rows; with `ranking`, the probability of the later class."""
    replies = {name: client.predict(model, X, name) for name, (X, _) in draw.test.items()}
    return {
        name: np.array(reply.probabilities)[:, 1] if ranking else np.array(reply.predictions)
        for name, reply in replies.items()
    }


class PeakMemory(threading.Thread):
    """The most that this process's descendants, which parse and fit, held together."""

    def __init__(self) -> None:
        super().__init__(daemon=True)
        self.bytes, self._done = 0, threading.Event()

    def run(self) -> None:
        while not self._done.wait(0.1):
            with suppress(psutil.Error):
                children = psutil.Process().children(recursive=True)
                self.bytes = max(self.bytes, sum(child.memory_info().rss for child in children))

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._done.set()
        self.join()
