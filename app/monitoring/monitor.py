"""Counting the rows that this API process predicts. A row is in memory for seconds at most."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from sqlalchemy.exc import IntegrityError

from jointfit.model.drift import Backlog, Scored
from jointfit.model.predictor import Answer
from jointfit.types import Floats
from jointfit.wording import alert_kinds
from jointfit_app.metrics import Metrics
from jointfit_app.models.cache import Loaded
from jointfit_app.monitoring import store
from jointfit_app.storage.db import UNAVAILABLE, Database

log = logging.getLogger(__name__)

_FLUSH_SECONDS = 10
#: Requests of fewer rows wait, until there are so many to count.
_ROWS_AT_ONCE = 512


class Monitor:
    """Safe to share between threads."""

    def __init__(self, db: Database, metrics: Metrics) -> None:
        self._db, self._metrics = db, metrics
        self._lock, self._flushing = threading.Lock(), threading.Lock()
        #: By the model's id: the rows not yet counted, and the counts not yet stored.
        self._waiting: dict[str, tuple[Loaded, Backlog]] = {}
        self._counts: dict[str, tuple[Loaded, Floats]] = {}

    def observe(self, loaded: Loaded, answer: Answer) -> None:
        """Count the alerts and the rows of one reply."""
        if answer.warnings:
            self._metrics.count_alerts(loaded.id, loaded.name, alert_kinds(answer.warnings))
        if (scored := answer.scored) is None or not answer.predictions:
            return
        if len(scored.output) < _ROWS_AT_ONCE:
            with self._lock:
                if loaded.id not in self._waiting:
                    self._waiting[loaded.id] = loaded, loaded.model.drift_meter.backlog()
                _, backlog = self._waiting[loaded.id]
                backlog.add(scored)
                if backlog.n_rows < _ROWS_AT_ONCE:
                    return
                del self._waiting[loaded.id]
            scored = backlog.joined()
        self._count(loaded, scored)

    def add(self, loaded: Loaded, counts: Floats) -> None:
        with self._lock:
            _, earlier = self._counts.get(loaded.id, (loaded, 0))
            self._counts[loaded.id] = loaded, earlier + counts

    def flush(self) -> None:
        """Store all counts. While the database is down they stay here."""
        with self._flushing:
            with self._lock:
                waiting, self._waiting = self._waiting, {}
            for loaded, backlog in waiting.values():
                self._count(loaded, backlog.joined())
            for model_id in list(self._counts):
                with self._lock:
                    loaded, counts = self._counts.pop(model_id)
                try:
                    # The constraint fails if the model has been deleted.
                    with suppress(IntegrityError), self._db.transaction() as session:
                        store.add(session, model_id, loaded.model.drift_meter, counts)
                except UNAVAILABLE:
                    self.add(loaded, counts)
                    return

    @contextmanager
    def running(self) -> Iterator[None]:
        """Flush in a thread, until the block ends and once more then."""
        stop = threading.Event()

        def run() -> None:
            is_last = False
            while not is_last:
                is_last = stop.wait(_FLUSH_SECONDS)
                try:
                    self.flush()
                except Exception:
                    log.exception("The counts of served rows could not be stored.")

        thread = threading.Thread(target=run, name="monitor", daemon=True)
        thread.start()
        try:
            yield
        finally:
            stop.set()
            thread.join(2)

    def _count(self, loaded: Loaded, scored: Scored) -> None:
        self.add(loaded, loaded.model.drift_meter.count(scored))
