"""The `jointfit` command. Each subcommand imports what it needs only when it runs."""

import re
from collections.abc import Callable
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperGroup

from jointfit_cli import (
    aliases,
    batches,
    demo,
    encoders,
    keys,
    listing,
    monitoring,
    predicting,
    services,
    stored,
    training,
)
from jointfit_cli.errors import reported


class _Group(TyperGroup):
    def get_help_option(self, ctx: Any) -> Any:
        """Typer would load pydantic to check a default of None, doubling `train --help`'s time."""
        if option := super().get_help_option(ctx):
            option.default = False
        return option


# Without Rich's formatting, which alone takes half of the time that `--help` may.
cli = typer.Typer(
    cls=_Group,
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)


class _Command(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Of a flag that takes one value and is given two, the parser would keep only the last."""
        given = self.make_parser(ctx).parse_args(list(args))[2]
        for flag in given:
            if given.count(flag) > 1 and not (flag.multiple or getattr(flag, "is_flag", True)):
                ctx.fail(f"{flag.opts[0]} takes one value, and was given more than once.")
        return super().parse_args(ctx, args)

    def get_help(self, ctx: Any) -> str:
        """Without the Python type, such as <list[Path]>, that Typer puts beside an argument."""
        text = super().get_help(ctx)
        return re.sub(r"<[\w\[\]]+>", lambda found: " " * len(found[0]), text)


_COMMANDS: list[Callable[..., None]] = [
    demo.demo,
    training.train,
    predicting.predict,
    predicting.forecast,
    predicting.explain,
    batches.batch,
    batches.result,
    stored.report,
    training.evaluate,
    monitoring.drift,
    monitoring.monitor,
    stored.coefficients,
    training.update,
    training.add_tasks,
    stored.export,
    training.upload,
    listing.models,
    listing.datasets,
    listing.jobs,
    listing.methods,
    stored.show,
    training.wait,
    training.cancel,
    stored.delete,
    services.serve,
    services.worker,
    services.migrate,
]
for _command in _COMMANDS:
    cli.command(cls=_Command)(_command)
cli.add_typer(aliases.app, name="alias")
cli.add_typer(encoders.app, name="encoders")
cli.add_typer(keys.app, name="keys")
for _subcommand in (c for app in (aliases, encoders, keys) for c in app.app.registered_commands):
    _subcommand.cls = _Command


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        typer.echo(f"jointfit {version('jointfit')}")
        raise typer.Exit


@cli.callback()
def _jointfit(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Train many small related prediction tasks jointly, and serve them.

    Commands use the service at JOINTFIT_URL, with the key in JOINTFIT_API_KEY. Without
    JOINTFIT_URL they use the embedded store, and no server is needed.
    """


def main() -> None:
    with reported():
        cli(prog_name="jointfit")
