"""A tour of the service, from upload to prediction, in a store that is thrown away."""

from __future__ import annotations

import os
import tempfile
import time
from pathlib import Path
from typing import TYPE_CHECKING, Any

from jointfit_cli import report_view, views
from jointfit_cli.terminal import cell, heading, say, table

if TYPE_CHECKING:
    from jointfit.client import Client, RemoteDataset, RemoteModel


def demo() -> None:
    """Train and predict on generated data, in a temporary store."""
    from jointfit.client import Client
    from jointfit_cli.hosting import local_service
    from jointfit_cli.startup import load_settings

    started = time.monotonic()
    # Whatever this shell is set up for, the demo must not reach its database or its broker.
    for name in [name for name in os.environ if name.upper().startswith("JOINTFIT_")]:
        del os.environ[name]
    with (
        tempfile.TemporaryDirectory(prefix="jointfit-demo-") as folder,
        local_service(load_settings(data_dir=Path(folder))) as service,
        Client(*service) as client,
    ):
        say(f"Started the service on {service.url}, with a temporary store.")
        _shops(client)
        _tickets(client)
    heading(f"Stopped the service after {time.monotonic() - started:.0f} s. Next, your own data:")
    say("  jointfit train FILE     a table with the columns `task` and `y`")
    say("  jointfit serve          the API and the web console")


def _shops(client: Client) -> None:
    from jointfit_cli import demo_data

    train, test = demo_data.shops()
    heading(f"=== Sales of {demo_data.SHOPS} shops, each with only {demo_data.WEEKS} weeks of data")
    dataset, unseen = _upload(client, train), client.upload(test)
    _train(client, dataset, unseen, "mtfl")
    model = _train(client, dataset, unseen, "auto")
    rows = test.iloc[::500]
    heading("Predictions for new weeks")
    answer = client.predict(model, rows)
    table(["task", "predicted", "true"], zip(answer.tasks, answer.predictions, rows.y, strict=True))


def _tickets(client: Client) -> None:
    from jointfit_cli import demo_data

    train, test = demo_data.tickets()
    heading(f"=== Topics of support tickets in {len(train.X)} languages, with no word in common")
    dataset = _upload(client, *train, feature_space="per_task")
    model = _train(client, dataset, client.upload(*test, feature_space="per_task"), "mtnmf")
    heading("Predictions for new tickets")
    rows = []
    for row, (language, X) in enumerate(test.X.items()):
        answer = client.predict(model, X[[row]], language)
        sureness = max((answer.probabilities or [])[0])
        rows.append((language, answer.predictions[0], sureness, test.y[language][row]))
    table(["task", "predicted", "probability", "true"], rows)


def _upload(client: Client, *data: Any, **options: Any) -> RemoteDataset:
    dataset = client.upload(*data, **options)
    say(f"Uploaded {views.size(dataset)}.")
    return dataset


def _train(
    client: Client, dataset: RemoteDataset, unseen: RemoteDataset, method: str
) -> RemoteModel:
    model = client.train(dataset, method=method, progress=True)
    heading(f"--- {method}" + (f", which chose {views.method(model)}" if method == "auto" else ""))
    scores = client.evaluate(model, unseen)
    figures = [
        f"{name} {cell(value)}" for name, value in scores.overall.items() if value is not None
    ]
    say(f"On {sum(task.n for task in scores.tasks):,} test rows: {', '.join(figures)}")
    report_view.show_comparison(client.report(model))
    return model
