"""`jointfit keys`. These work on the database itself, so no key is needed to make the first."""

import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING, Annotated, Any

import typer

from jointfit.wording import some
from jointfit_cli import terminal
from jointfit_cli.flags import AsJson

if TYPE_CHECKING:
    from sqlalchemy.orm import Session

    from jointfit_app.access.store import KeyRow

app = typer.Typer(
    help="Make, list and revoke API keys.", no_args_is_help=True, rich_markup_mode=None
)


@app.command()
def create(
    name: Annotated[str, typer.Argument(help="Who or what the key is for.")] = "key",
    predict_only: Annotated[
        bool, typer.Option("--predict-only", help="Let it predict, and nothing else.")
    ] = False,
    metrics_only: Annotated[
        bool, typer.Option("--metrics-only", help="Let it read /metrics, and nothing else.")
    ] = False,
    models: Annotated[
        list[str] | None,
        typer.Option(
            "--model",
            metavar="MODEL",
            help="Let it predict with this model alone. Repeat for several.",
        ),
    ] = None,
    tasks: Annotated[
        list[str] | None,
        typer.Option(
            "--task", metavar="TASK", help="Let it predict this task alone. Repeat for several."
        ),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Make a key and print it, once. From then on the service always asks for a key."""
    from jointfit_app.access import store

    with _transaction() as session:
        row, secret = store.create(
            session,
            name,
            predict_only=predict_only,
            metrics_only=metrics_only,
            models=models or (),
            tasks=tasks or (),
        )
    _until_in_force()
    if as_json:
        terminal.show_json(_fields(row) | {"key": secret})
        return
    terminal.say(secret)
    terminal.note(f"Made key {row.id}. Keep it now, as JOINTFIT_API_KEY: it cannot be shown again.")


@app.command("list")
def list_keys(as_json: AsJson = False) -> None:
    """List the keys, without their secrets."""
    from jointfit_app.access import store

    with _transaction() as session:
        rows = store.every_key(session)
    if as_json:
        terminal.show_json([_fields(row) for row in rows])
    elif not rows:
        terminal.note("No key has been made.")
    else:
        terminal.table(
            ["id", "name", "access", "models", "tasks", "created", "revoked"],
            (
                [
                    k.id,
                    k.name,
                    k.grant.access,
                    _some(k.models),
                    _some(k.tasks),
                    k.created_at,
                    k.revoked_at,
                ]
                for k in rows
            ),
        )


@app.command()
def revoke(key: Annotated[str, typer.Argument(help="The key's id or name.")]) -> None:
    """Revoke a key. Revoking the last one does not open the service."""
    from jointfit_app.access import store

    with _transaction() as session:
        row = store.revoke(session, key)
    _until_in_force()
    terminal.say(f"Revoked key {row.id} ({row.name}).")


@contextmanager
def _transaction() -> Iterator["Session"]:
    from jointfit_cli.startup import load_settings, prepare_database

    settings = load_settings()
    prepare_database(settings)
    with closing(settings.database()) as db, db.transaction() as session:
        yield session


def _until_in_force() -> None:
    """Running servers remember the keys for a moment. A script's next request must not beat it."""
    from jointfit_app.storage.ttl_cache import FRESH_SECONDS

    time.sleep(FRESH_SECONDS)


def _some(names: list[str] | None) -> str:
    return "all" if names is None else some(names)


def _fields(row: "KeyRow") -> dict[str, Any]:
    return {
        "id": row.id,
        "name": row.name,
        "predict_only": row.predict_only,
        "metrics_only": row.metrics_only,
        "models": row.models,
        "tasks": row.tasks,
        "created_at": row.created_at.isoformat(),
        "revoked_at": row.revoked_at and row.revoked_at.isoformat(),
    }
