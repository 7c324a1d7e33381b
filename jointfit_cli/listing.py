"""The commands that list what the store holds."""

from collections.abc import Callable, Iterable, Sequence
from itertools import islice
from typing import Annotated, TypeVar

import typer

from jointfit.errors import InputError
from jointfit_cli.connection import connect
from jointfit_cli.flags import AsJson
from jointfit_cli.terminal import heading, note, say, show_json, show_list, table
from jointfit_cli.views import setting

Limit = Annotated[int, typer.Option(min=0, metavar="N", help="The newest N; 0 for all.")]
T = TypeVar("T")


def models(
    name: Annotated[
        str | None, typer.Argument(metavar="NAME", help="Only this name's versions.")
    ] = None,
    limit: Limit = 50,
    as_json: AsJson = False,
) -> None:
    """List the models."""
    with connect() as client:
        _list(
            client.models(name=name),
            ["model", "aliases", "method", "problem", "tasks", "created"],
            lambda m: (m.ref, ",".join(m.aliases), m.method, m.problem, m.n_tasks, m.created_at),
            limit,
            as_json,
        )


def datasets(limit: Limit = 50, as_json: AsJson = False) -> None:
    """List the data sets."""
    with connect() as client:
        _list(
            client.datasets(),
            ["data set", "name", "problem", "tasks", "created"],
            lambda item: (item.id, item.name, item.problem, item.n_tasks, item.created_at),
            limit,
            as_json,
        )


def jobs(
    status: Annotated[
        str | None,
        typer.Option(
            "--status",
            metavar="STATUS",
            help="Only queued, running, succeeded, failed or cancelled ones.",
        ),
    ] = None,
    limit: Limit = 50,
    as_json: AsJson = False,
) -> None:
    """List the jobs."""
    with connect() as client:
        _list(
            client.jobs(status=status),
            ["job", "status", "done", "method", "name", "created"],
            lambda j: (j.id, j.status, f"{j.progress:.0%}", j.method, j.name, j.created_at),
            limit,
            as_json,
        )


def methods(
    name: Annotated[
        str | None, typer.Argument(metavar="NAME", help="Show this method's parameters.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """List the methods, or one method's parameters."""
    with connect() as client:
        known = {method.name: method for method in client.methods()}
    if name and name not in known:
        raise InputError(f"There is no method {name!r}. The methods are {', '.join(known)}.")
    if as_json:
        show_json(known[name] if name else list(known.values()))
    elif name is None:
        table(["method", "what it does"], [(item.name, item.summary) for item in known.values()])
    else:
        method = known[name]
        say(f"{name}: {method.summary}")
        say(f"For {' and '.join(method.problems)}; {' or '.join(method.feature_spaces)} features.")
        rows = [
            (
                key,
                "searched" if key in method.searched else setting(schema.get("default")),
                schema.get("description", ""),
            )
            for key, schema in method.params.get("properties", {}).items()
        ]
        if rows:
            heading("Parameters")
            table(["name", "default", "meaning"], rows)


def _list(
    items: Iterable[T],
    header: Sequence[str],
    row: Callable[[T], Sequence[object]],
    limit: int,
    as_json: bool,
) -> None:
    found = list(islice(items, limit + 1 if limit else None))
    shown = found[: limit or None]
    show_list(as_json, shown, header, map(row, shown), f"There are no {header[0]}s.")
    if len(found) > len(shown):
        note("There are older ones: --limit 0 lists them all.")
