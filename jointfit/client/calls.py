"""One method for each thing that the service does."""

import os
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Literal, Self, TypeAlias

import numpy as np

from jointfit.api_types import (
    Coefficients,
    DriftReport,
    MethodInfo,
    Monitoring,
    Report,
    Scores,
    TextEncoderInfo,
)
from jointfit.client import locations, payloads
from jointfit.client.errors import JobError
from jointfit.client.payloads import PathLike, files_body, json_body, rows_body, task_name
from jointfit.client.progress import Watch, watcher
from jointfit.client.replies import (
    AliasMove,
    DatasetEntry,
    Job,
    ModelEntry,
    RemoteAlias,
    RemoteDataset,
    RemoteModel,
    RowExplanations,
    RowPredictions,
)
from jointfit.client.transport import OUTAGE_SECONDS, Transport, route
from jointfit.errors import InputError, warn_of
from jointfit.io.dataframes import is_frame
from jointfit.schema.task_index import TaskIndex, key_columns
from jointfit.types import Floats

#: A reply, or the id in it. For a model also `name`, `name@3` or `name@production`.
Ref: TypeAlias = str | DatasetEntry | Job | ModelEntry
UnknownTask: TypeAlias = Literal["error", "shared"]


def _id(ref: Ref) -> str:
    if isinstance(ref, str):
        return ref
    if is_frame(ref) or not hasattr(ref, "id"):
        raise InputError(
            f"Give a reply of the service or its id, not a {type(ref).__name__}. `upload` makes a "
            "data set of a table or a file."
        )
    return ref.id


class Client:
    """A connection to a jointfit service.

    Args:
        url: by default `JOINTFIT_URL`, or else http://127.0.0.1:8000.
        api_key: by default `JOINTFIT_API_KEY`.
        timeout: seconds to wait for the service to say anything; None waits for ever.
        retries: further attempts after a lost connection, or a 408, 429, 502, 503 or 504. By
            default four, and once the service has answered as many as fit in a minute.
    """

    def __init__(
        self,
        url: str | None = None,
        api_key: str | None = None,
        *,
        timeout: float | None = 900,
        retries: int | None = None,
    ) -> None:
        url = url or os.environ.get("JOINTFIT_URL") or "http://127.0.0.1:8000"
        api_key = os.environ.get("JOINTFIT_API_KEY") if api_key is None else api_key
        self._http = Transport(url.strip(), api_key, timeout, retries)

    @property
    def url(self) -> str:
        return self._http.url

    def close(self) -> None:
        self._http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def upload(
        self,
        data: Any,
        y: Any = None,
        task: Any = None,
        *,
        time: Any = None,
        group: Any = None,
        fold: Any = None,
        weight: Any = None,
        exposure: Any = None,
        like: Ref | None = None,
        idempotency_key: str | None = None,
        **options: Any,
    ) -> RemoteDataset:
        """Store a data set. `options` are the API's, such as `task_column` and `name`.

        Args:
            data: a path, a DataFrame or a list of them, holding its own labels; or a matrix
                with `y` and a `task` for each row; or `{task: X}` with `y` as `{task: labels}`.
            time, group, fold, weight, exposure: one value for each row, in the form of `y`.
            like: a model to evaluate, update or extend with these rows. They are read as its own
                were, but for the `options` given.
        """
        path, params = route("datasets"), {} if like is None else {"like": _id(like)}
        per_row = {"y": y, "time": time, "group": group, "fold": fold}
        per_row |= {"weight": weight, "exposure": exposure}
        if task is None and all(values is None for values in per_row.values()):
            if isinstance(data, Mapping) and payloads.is_file(list(data.values())):
                data, options = list(data.values()), {"task_names": list(data), **options}
            if payloads.is_file(data):
                with files_body(data, options) as body:
                    return RemoteDataset(
                        **self._http.create(path, idempotency_key, params=params, **body)
                    )
        if payloads.is_file(data) and not is_frame(data):
            raise InputError("Files hold their own labels: use `label_columns` and `task_column`.")
        if y is None:
            raise InputError("Give the labels as `y`, with None for an unlabelled row.")
        options = payloads.category_columns(data, options)
        body = json_body({"tasks": payloads.tasks_body(data, task, per_row), **options})
        return RemoteDataset(**self._http.create(path, idempotency_key, params=params, **body))

    def dataset(self, dataset: Ref) -> RemoteDataset:
        return RemoteDataset(**self._http.get(route("datasets", _id(dataset))))

    def datasets(self, *, page_size: int = 200) -> Iterator[DatasetEntry]:
        """Every data set, newest first. Like the other lists, it fetches pages as it is read."""
        return (DatasetEntry(**item) for item in self._http.pages(route("datasets"), page_size))

    def delete_dataset(self, dataset: Ref) -> None:
        self._http.send("DELETE", route("datasets", _id(dataset)))

    def methods(self) -> list[MethodInfo]:
        return [MethodInfo(**item) for item in self._http.pages(route("methods"), 200)]

    def encoders(self) -> list[TextEncoderInfo]:
        """The text encoders that `jointfit encoders add` has stored."""
        return [TextEncoderInfo(**item) for item in self._http.pages(route("encoders"), 200)]

    def delete_encoder(self, name: str) -> None:
        self._http.send("DELETE", route("encoders", name))

    def submit(self, dataset: Ref, *, idempotency_key: str | None = None, **fields: Any) -> Job:
        """Queue a training job. `fields` are the API's, such as `method`, `params` and `name`."""
        body = json_body({"dataset_id": _id(dataset), **fields})
        return Job(**self._http.create(route("jobs"), idempotency_key, **body))

    def submit_tasks(
        self, model: Ref, dataset: Ref, *, replace: bool = False, idempotency_key: str | None = None
    ) -> Job:
        """Queue a job whose model is `model` with the data set's tasks added."""
        body = json_body({"dataset_id": _id(dataset), "replace": replace})
        path = route("models", _id(model), "tasks")
        return Job(**self._http.create(path, idempotency_key, **body))

    def submit_update(self, model: Ref, dataset: Ref, *, idempotency_key: str | None = None) -> Job:
        """Queue a job that refits `model`, with its settings, to its own rows and these."""
        path, body = route("models", _id(model), "update"), json_body({"dataset_id": _id(dataset)})
        return Job(**self._http.create(path, idempotency_key, **body))

    def wait(
        self, job: Ref, *, progress: Watch = False, timeout: float | None = None
    ) -> RemoteModel:
        """Wait for a job to end, and return its model.

        Raises:
            JobError: the job failed or was cancelled.
            TimeoutError: `timeout` seconds passed. The job goes on.
        """
        return self.model(str(self.finish(job, progress=progress, timeout=timeout).model_id))

    def finish(self, job: Ref, *, progress: Watch = False, timeout: float | None = None) -> Job:
        """As `wait`, but return the job itself."""
        started = time.monotonic()
        deadline = started + (float("inf") if timeout is None else timeout)
        with watcher(progress) as show:
            while True:
                left = max(0, deadline - (asked := time.monotonic()))
                # Progress is asked for often at first, and then every two seconds.
                seconds = min(max(0.3, (asked - started) / 30), 2) if progress else 20
                reply = self._http.send(
                    "GET",
                    route("jobs", _id(job)),
                    params={"wait": round(min(seconds, left), 3)},
                    patience=min(OUTAGE_SECONDS, left),
                )
                state = Job(**self._http.json(reply))
                show(state)
                if state.status == "succeeded":
                    return state
                if state.ended:
                    raise JobError(state)
                if time.monotonic() >= deadline:
                    raise TimeoutError(f"Job {state.id} is still {state.status} after {timeout} s.")

    def train(self, dataset: Ref, *, progress: Watch = False, **fields: Any) -> RemoteModel:
        """`submit`, then `wait`."""
        return self.wait(self.submit(dataset, **fields), progress=progress)

    def add_tasks(
        self, model: Ref, dataset: Ref, *, replace: bool = False, progress: Watch = False
    ) -> RemoteModel:
        """`submit_tasks`, then `wait`."""
        return self.wait(self.submit_tasks(model, dataset, replace=replace), progress=progress)

    def update(self, model: Ref, dataset: Ref, *, progress: Watch = False) -> RemoteModel:
        """`submit_update`, then `wait`."""
        return self.wait(self.submit_update(model, dataset), progress=progress)

    def job(self, job: Ref) -> Job:
        return Job(**self._http.get(route("jobs", _id(job))))

    def jobs(self, *, status: str | None = None, page_size: int = 200) -> Iterator[Job]:
        return (Job(**item) for item in self._http.pages(route("jobs"), page_size, status=status))

    def cancel(self, job: Ref) -> Job:
        return Job(**self._http.post(route("jobs", _id(job), "cancel")))

    def model(self, model: Ref) -> RemoteModel:
        return RemoteModel(**self._http.get(route("models", _id(model))))

    def models(self, *, name: str | None = None, page_size: int = 200) -> Iterator[ModelEntry]:
        items = self._http.pages(route("models"), page_size, name=name)
        return (ModelEntry(**item) for item in items)

    def delete_model(self, model: Ref) -> None:
        # By id: repeated, a request to delete a name's newest version would take the next too.
        self._http.send("DELETE", route("models", self.model(model).id))

    def report(self, model: Ref) -> Report:
        return Report(**self._http.get(route("models", _id(model), "report")))

    def evaluate(
        self,
        model: Ref,
        dataset: Ref | Any,
        versus: Ref | None = None,
        *,
        unknown_task: UnknownTask = "error",
        **options: Any,
    ) -> Scores:
        """Scores on the labelled rows, each column's drift, and the gain over `versus`.

        `dataset` is a stored one, or else what `upload` takes with `options`. That is read as the
        model's training data was, and deleted again.
        """
        if not isinstance(dataset, Ref) or locations.is_url(dataset) or options:
            uploaded = self._upload_like(model, dataset, options)
            try:
                return self.evaluate(model, uploaded, versus, unknown_task=unknown_task)
            finally:
                self.delete_dataset(uploaded)
        path, params = route("models", _id(model), "evaluate"), {"unknown_task": unknown_task}
        other = {} if versus is None else {"versus": _id(versus)}
        body = json_body({"dataset_id": _id(dataset), **other})
        return Scores(**self._http.post(path, params=params, **body))

    def _upload_like(self, model: Ref, data: Any, given: dict[str, Any]) -> RemoteDataset:
        """Upload labelled rows, so that they are read as the model's training rows were."""
        if "y" in given and "task" not in given and not isinstance(data, Mapping):
            info = self.model(model)
            trained = self._http.get(route("models", info.id, "inputs"))["upload_options"]
            tasks = TaskIndex(info.tasks, key_columns(trained.get("task_column")))
            given = given | {"task": tasks.of_rows(data)}
        return self.upload(data, like=model, **given)

    def coefficients(self, model: Ref, task: str) -> Coefficients:
        path = route("models", _id(model), "tasks", task_name(task), "coefficients")
        return Coefficients(**self._http.get(path))

    def predict(
        self,
        model: Ref,
        X: Any,
        task: Any = None,
        *,
        task_column: str | list[str] | None = None,
        task_names: list[str] | None = None,
        default_task: str | None = None,
        encoding: str | None = None,
        variables: list[str] | None = None,
        exposure: Any = None,
        time: Any = None,
        unknown_task: UnknownTask = "error",
        interval: float | None = None,
        threshold: float | None = None,
        total_by: list[str] | None = None,
        keep_columns: list[str] | None = None,
    ) -> RowPredictions:
        """Predict for a path, DataFrame, array, sparse matrix, or list of rows or records.

        `task` is one name, or one for each row. Files and DataFrames may name their own, as at
        upload: in `task_column`, or by `task_names`, one a file. `task` overrides those, and
        `default_task` is for the rows that name none. `exposure` and `time` are for rows that do
        not hold their own: one value, or one for each row.

        With `interval`, a level such as 0.9, the reply has bounds for numbers or sets of classes.
        `keep_columns` come back unchanged, as `kept`. `threshold` overrides the model's.
        `total_by`, some key columns or `[]` for all tasks, adds their `totals` at each time.
        """
        path = route("models", _id(model), "predict")
        query = {"unknown_task": unknown_task, "interval": interval, "threshold": threshold}
        params = {name: str(value) for name, value in query.items() if value is not None}
        options = {"task_column": task_column, "task_names": task_names, "encoding": encoding}
        with rows_body(
            X,
            task,
            default_task=default_task,
            exposure=exposure,
            time=time,
            keep_columns=keep_columns,
            total_by=total_by,
            variables=variables,
            **options,
        ) as body:
            reply = RowPredictions(**self._http.post(path, params=params, **body))
        return reply.for_rows(X, task, task_column)

    def forecast(
        self,
        model: Ref,
        horizon: int | None = None,
        tasks: Any = None,
        *,
        interval: float | None = None,
        total_by: list[str] | None = None,
    ) -> RowPredictions:
        """The next steps of these tasks, or of all, with their `times`. See `predict`."""
        names = None if tasks is None else payloads.task_names(np.atleast_1d(tasks), None)
        columns = None if total_by is None else np.atleast_1d(total_by).tolist()
        body = json_body({"horizon": horizon, "tasks": names, "total_by": columns})
        params = {} if interval is None else {"interval": interval}
        path = route("models", _id(model), "forecast")
        return RowPredictions(**self._http.post(path, params=params, **body))

    def explain(
        self,
        model: Ref,
        X: Any,
        task: Any = None,
        *,
        unknown_task: UnknownTask = "error",
        **options: Any,
    ) -> RowExplanations:
        """What each column, and the task, adds to each prediction. `options` are `predict`'s."""
        path, params = route("models", _id(model), "explain"), {"unknown_task": unknown_task}
        with rows_body(X, task, **options) as body:
            reply = RowExplanations(**self._http.post(path, params=params, **body))
        return reply.for_rows(X, task, options.get("task_column"))

    def drift(
        self,
        model: Ref,
        X: Any,
        task: Any = None,
        *,
        unknown_task: UnknownTask = "error",
        **options: Any,
    ) -> DriftReport:
        """How far rows, given as to `predict`, and their predictions lie from those of training."""
        path, params = route("models", _id(model), "drift"), {"unknown_task": unknown_task}
        with rows_body(X, task, **options) as body:
            return DriftReport(**self._http.post(path, params=params, **body))

    def monitor(self, model: Ref, days: int = 30) -> Monitoring:
        """The drift of the rows that the model has predicted in the last `days`, and by day."""
        reply = self._http.send(
            "GET", route("models", _id(model), "monitor"), params={"days": days}
        )
        return Monitoring(**self._http.json(reply))

    def submit_batch(
        self, model: Ref, data: Any, *, idempotency_key: str | None = None, **options: Any
    ) -> Job:
        """Queue a job that predicts the rows of files or DataFrames.

        `options` are those of `predict` for files, and `explain` and `on_error`.
        """
        if not payloads.is_file(data):
            raise InputError("A batch takes files or DataFrames. Give other rows to `predict`.")
        with files_body(data, options) as body:
            path = route("models", _id(model), "batches")
            return Job(**self._http.create(path, idempotency_key, **body))

    def result(self, job: Ref, path: PathLike | None = None) -> Any:
        """A batch's answers as a pandas DataFrame; or save them at `path`, and return that.

        The file is Parquet if `path` ends in `.parquet`, and otherwise CSV.
        """
        as_parquet = path is None or str(path).lower().endswith((".parquet", ".pq"))
        headers = {"Accept": "application/vnd.apache.parquet" if as_parquet else "text/csv"}
        with locations.output(path) as file:
            self._http.send("GET", route("jobs", _id(job), "result"), headers=headers, into=file)
            if path is None:
                import pandas as pd

                return pd.read_parquet(file)
        return path

    def delete_result(self, job: Ref) -> None:
        self._http.send("DELETE", route("jobs", _id(job), "result"))

    def batch(
        self,
        model: Ref,
        data: Any,
        path: PathLike | None = None,
        *,
        progress: Watch = False,
        **options: Any,
    ) -> Any:
        """`submit_batch`, `wait`, `result` and `delete_result`. It issues the job's warnings."""
        job = self.finish(self.submit_batch(model, data, **options), progress=progress)
        answers = self.result(job, path)
        self.delete_result(job)
        warn_of(job.warnings)
        return answers

    def transform(
        self, model: Ref, X: Any, task: str, *, unknown_task: UnknownTask = "error"
    ) -> Floats:
        """The rows in the model's shared space: rows × `shared_dim`."""
        path = route("models", _id(model), "tasks", task_name(task), "transform")
        body = json_body({"X": payloads.matrix(X)})
        reply = self._http.post(path, params={"unknown_task": unknown_task}, **body)
        return np.array(reply["features"], dtype=np.float64)

    def export(self, model: Ref, path: PathLike) -> PathLike:
        """Save the model as a file that `jointfit.load` opens with no service."""
        with locations.output(path) as file:
            self._http.send("GET", route("models", _id(model), "export"), into=file)
        return path if locations.is_url(path) else Path(path).expanduser()

    def set_alias(self, name: str, alias: str, version: int) -> RemoteAlias:
        """Make `name@alias` mean that version."""
        path = route("models", name, "aliases", alias)
        reply = self._http.send("PUT", path, **json_body({"version": version}))
        return RemoteAlias(**self._http.json(reply))

    def aliases(self, name: str) -> list[RemoteAlias]:
        return [
            RemoteAlias(**item) for item in self._http.pages(route("models", name, "aliases"), 200)
        ]

    def alias_history(self, name: str, alias: str) -> list[AliasMove]:
        """Each move of the alias, newest first."""
        path = route("models", name, "aliases", alias, "history")
        return [AliasMove(**item) for item in self._http.pages(path, 200)]

    def undo_alias(self, name: str, alias: str) -> RemoteAlias:
        """Take back the alias's last move. Each call goes one further back."""
        path = route("models", name, "aliases", alias, "undo")
        return RemoteAlias(**self._http.create(path, None))

    def delete_alias(self, name: str, alias: str) -> None:
        self._http.send("DELETE", route("models", name, "aliases", alias))
