"""The commands that make NAME@ALIAS mean a version."""

from typing import Annotated

import typer

from jointfit_cli.connection import connect
from jointfit_cli.flags import AsJson
from jointfit_cli.terminal import confirm, show_list

app = typer.Typer(help="Point NAME@ALIAS at a version.", no_args_is_help=True)

Name = Annotated[str, typer.Argument(metavar="NAME", help="The models' name.")]
Alias = Annotated[str, typer.Argument(metavar="ALIAS", help="Such as production.")]


@app.command("set")
def set_alias(
    name: Name,
    alias: Alias,
    version: Annotated[
        int | None, typer.Argument(metavar="VERSION", help="By default the newest.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Make or move an alias."""
    with connect() as client:
        if version is None:
            version = client.model(name).version or 1
        moved = client.set_alias(name, alias, version)
    confirm(as_json, moved, f"{moved.name}@{moved.alias} is now {moved.name}@{moved.version}.")


@app.command("list")
def list_aliases(name: Name, as_json: AsJson = False) -> None:
    """List a name's aliases."""
    with connect() as client:
        aliases = client.aliases(name)
    rows = ((at.alias, at.version, at.model_id) for at in aliases)
    show_list(as_json, aliases, ["alias", "version", "id"], rows, f"{name} has no aliases.")


@app.command("history")
def alias_history(name: Name, alias: Alias, as_json: AsJson = False) -> None:
    """List an alias's moves, newest first."""
    with connect() as client:
        moves = client.alias_history(name, alias)
    header = ["time", "action", "from", "to", "key"]
    rows = ((m.moved_at, m.action, m.previous_version, m.version, m.key_name) for m in moves)
    show_list(as_json, moves, header, rows, f"No move of {name}@{alias} is on record.")


@app.command("undo")
def undo_alias(name: Name, alias: Alias, as_json: AsJson = False) -> None:
    """Take back an alias's last move. Run it again to go further back."""
    with connect() as client:
        moved = client.undo_alias(name, alias)
    confirm(as_json, moved, f"{moved.name}@{moved.alias} is now {moved.name}@{moved.version}.")


@app.command("delete")
def delete_alias(name: Name, alias: Alias, as_json: AsJson = False) -> None:
    """Delete an alias; its model stays."""
    with connect() as client:
        client.delete_alias(name, alias)
    confirm(as_json, {"deleted": f"{name}@{alias}"}, f"Deleted the alias {name}@{alias}.")
