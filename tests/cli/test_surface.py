"""Scripts depend on commands and flags, so none that was released may go.

After adding one, run `python -m tests.cli.test_surface` to record it.
"""

from pathlib import Path

import typer

from jointfit_cli.errors import ExitCode
from jointfit_cli.main import cli

RELEASED = Path(__file__).with_name("surface.txt")


def surface(command, path="jointfit"):
    yield path
    arguments = [item for item in command.params if item.param_type_name == "argument"]
    yield from (f"{path} argument {n + 1}" for n in range(len(arguments)))
    for item in command.params:
        if item not in arguments:
            value = "" if item.is_flag else " VALUE"
            yield from (f"{path} {flag}{value}" for flag in item.opts + item.secondary_opts)
    for name, inner in getattr(command, "commands", {}).items():
        yield from surface(inner, f"{path} {name}")


def current():
    codes = {f"exit {code.value}: {code.name}" for code in ExitCode}
    return codes | set(surface(typer.main.get_command(cli)))


def released():
    return set(RELEASED.read_text().splitlines())


def test_nothing_released_is_removed():
    assert released() - current() == set()


def test_every_addition_is_recorded():
    assert current() - released() == set()


if __name__ == "__main__":
    RELEASED.write_text("".join(f"{line}\n" for line in sorted(released() | current())))
