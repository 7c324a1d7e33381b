"""The commands that run the service."""

from pathlib import Path
from typing import Annotated

import typer

Concurrency = Annotated[
    int | None, typer.Option(min=1, help="Steps run at once. By default one a core, up to four.")
]
Threads = Annotated[
    int | None, typer.Option(min=1, help="BLAS threads of each step. By default cores / slots.")
]


def serve(
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any free port.")] = 8000,
    workers: Annotated[int, typer.Option(min=1, help="API processes.")] = 1,
    concurrency: Concurrency = None,
    threads: Threads = None,
) -> None:
    """Run the API and the web console.

    It also runs the jobs, unless JOINTFIT_BROKER_URL is set.
    """
    from jointfit_cli import hosting, startup

    settings = startup.load_settings(worker_concurrency=concurrency, worker_threads=threads)
    hosting.serve(settings, host, port, workers)


def worker(
    concurrency: Concurrency = None,
    threads: Threads = None,
    health_file: Annotated[
        Path | None, typer.Option(help="Touch this file every 5 s, for a health check.")
    ] = None,
) -> None:
    """Run the jobs that arrive through JOINTFIT_BROKER_URL."""
    from jointfit_cli import startup

    settings = startup.load_settings(worker_concurrency=concurrency, worker_threads=threads)
    raise typer.Exit(startup.work(settings, health_file))


def migrate() -> None:
    """Create or upgrade the database's tables."""
    from jointfit_cli import startup

    startup.prepare_database(startup.load_settings(), upgrade=True)
    typer.echo("The database is up to date.")
