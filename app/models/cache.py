"""Loaded models, kept under a byte budget. For use on the event loop only."""

import asyncio
import logging
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from cachetools import LRUCache

from jointfit.errors import ConflictError
from jointfit.model.model import Model, load
from jointfit_app.encoders.store import files_in
from jointfit_app.http import caller
from jointfit_app.http.errors import ApiError, not_found
from jointfit_app.metrics import Metrics
from jointfit_app.models import store
from jointfit_app.models.coalescing import Coalescer
from jointfit_app.models.reply_size import prediction_bytes
from jointfit_app.settings import Settings
from jointfit_app.storage import blobs
from jointfit_app.storage.db import Database
from jointfit_app.storage.ttl_cache import TtlCache

log = logging.getLogger(__name__)


@dataclass
class Loaded:
    """A model in memory. `credit` is how many more slow requests it may run on the event loop."""

    id: str
    name: str | None
    version: int | None
    model: Model
    nbytes: int
    #: What one row's prediction adds to a reply.
    row_bytes: int
    coalescer: Coalescer | None = None
    credit: int = 0
    _views: dict[frozenset[str], "Loaded | None"] = field(default_factory=dict, init=False)

    def for_tasks(self, names: frozenset[str]) -> "Loaded | None":
        """What a key for these tasks is given: see `Model.for_tasks`."""
        if names not in self._views:
            view = self.model.for_tasks(names)
            self._views[names] = (
                replace(self, model=view, coalescer=Coalescer.of(view)) if view else None
            )
        return self._views[names]


class _Resolved(NamedTuple):
    """What a reference stands for. A table's row is slow to read for each prediction."""

    id: str
    name: str | None
    version: int | None
    blob_id: str


class ModelCache:
    """Models never change, so only what a reference stands for has to be asked again."""

    def __init__(self, settings: Settings, db: Database, metrics: Metrics) -> None:
        self._db = db
        self._metrics = metrics
        self._refs = TtlCache(
            self._resolve, settings.outage_grace_seconds, settings.database_timeout_seconds
        )
        self._models = LRUCache[str, Loaded](settings.model_cache_bytes, lambda held: held.nbytes)
        self._loading: dict[str, asyncio.Task[Loaded]] = {}

    async def get(self, ref: str) -> Loaded:
        """The model, as far as the caller's key covers it.

        One that the key does not cover gets the very reply that an absent one does.
        """
        grant = caller.grant()
        if grant.models is None and grant.tasks is None:
            return await self._get(ref, await self._refs.get(ref))

        def is_covered(model: _Resolved | Loaded) -> bool:
            return grant.covers(ref, model.id, model.name, f"{model.name}@{model.version}")

        try:
            row = await self._refs.get(ref)
            # Asked twice, as the reference may come to stand for another model while this loads.
            if is_covered(row) and is_covered(loaded := await self._get(ref, row)):
                view = loaded if grant.tasks is None else loaded.for_tasks(grant.tasks)
                if view is not None:
                    return view
        except ApiError as error:
            if error.status_code != 404:
                raise
        raise not_found("model", ref)

    def references_changed(self) -> None:
        self._refs.expire()

    def drop(self, model_id: str) -> None:
        self._models.pop(model_id, None)
        self._measure()

    async def _get(self, ref: str, row: _Resolved) -> Loaded:
        try:
            loaded = self._models[row.id]
        except KeyError:
            self._metrics.cache_misses.inc()
        else:
            self._metrics.cache_hits.inc()
            return loaded
        try:
            return await self._load_once(row)
        except ConflictError:
            # Deleted a moment ago by another process; the reference may stand for another now.
            self._refs.expire()
            return await self._load_once(await self._refs.get(ref))

    async def _load_once(self, row: _Resolved) -> Loaded:
        if (task := self._loading.get(row.id)) is None:
            task = self._loading[row.id] = asyncio.create_task(self._load(row))
        return await asyncio.shield(task)

    async def _load(self, row: _Resolved) -> Loaded:
        try:
            loaded = await asyncio.to_thread(self._read, row)
        finally:
            del self._loading[row.id]
        if loaded.nbytes > self._models.maxsize:
            log.warning(
                "Model %s takes %d bytes, more than JOINTFIT_MODEL_CACHE_BYTES, so it is loaded "
                "for each request.",
                row.id,
                loaded.nbytes,
            )
            return loaded
        others = len(self._models) - (row.id in self._models)
        self._models[row.id] = loaded
        self._metrics.cache_evictions.inc(others + 1 - len(self._models))
        self._measure()
        return loaded

    def _measure(self) -> None:
        self._metrics.cache_bytes.set(self._models.currsize)
        self._metrics.cache_models.set(len(self._models))

    def _resolve(self, ref: str) -> _Resolved:
        with self._db.session() as session:
            row = store.resolve(session, ref)
            return _Resolved(row.id, row.name, row.version, row.blob_id)

    def _read(self, row: _Resolved) -> Loaded:
        with blobs.reader(self._db, row.blob_id) as file:
            model = load(file, files_in(self._db))
        sizes = model.nbytes, prediction_bytes(model.info)
        return Loaded(row.id, row.name, row.version, model, *sizes, Coalescer.of(model))
