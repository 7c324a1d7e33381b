import subprocess
import sys

import pytest
import typer

from jointfit.errors import InputError
from jointfit.io.options import ReadOptions
from jointfit_app.jobs.schemas import JobRequest
from jointfit_cli.errors import in_flags
from jointfit_cli.flags import JobFlags
from jointfit_cli.main import cli
from jointfit_cli.terminal import printable


def flags_of(name):
    command = typer.main.get_command(cli).commands[name]
    return {flag for parameter in command.params for flag in parameter.opts}


def as_flags(model):
    return {"--" + name.replace("_", "-") for name in model.model_fields}


@pytest.mark.parametrize("command", ["train", "upload", "evaluate", "add-tasks"])
def test_every_data_set_option_is_a_flag(command):
    assert as_flags(ReadOptions) <= flags_of(command)


def test_every_job_field_is_a_flag():
    assert as_flags(JobRequest) <= flags_of("train")


@pytest.mark.parametrize(
    ("typed", "params"),
    [
        (["gamma=0.5", "penalty=l21"], {"gamma": 0.5, "penalty": "l21"}),
        (["gamma=0.1,1e1"], {"gamma": [0.1, 10]}),
        (["gamma=.5"], {"gamma": 0.5}),
        (["penalty=[trace, l21]"], {"penalty": ["trace", "l21"]}),
        (["shared-mean=True"], {"shared_mean": True}),
        (['alpha={"a=b": 2, "c": 1}'], {"alpha": {"a=b": 2, "c": 1}}),
        (['{"gamma": [1, 2]}', "tol=1e-3"], {"gamma": [1, 2], "tol": 0.001}),
    ],
)
def test_parameters_are_read_as_typed(typed, params):
    assert JobFlags(params=typed).fields() == {"params": params}


@pytest.mark.parametrize("typed", ["gamma", "{gamma=1}", "gamma=NaN", "gamma=1,1e999"])
def test_a_malformed_parameter_is_refused(typed):
    with pytest.raises(InputError, match="--param"):
        JobFlags(params=[typed]).fields()


@pytest.mark.parametrize(
    ("message", "reworded"),
    [
        ("Set `feature_space`.", "Set --feature-space."),
        ("Use `problem: regression`.", "Use --problem regression."),
        ('Use `problem: "regression"`.', "Use --problem regression."),
        ("Use `?unknown_task=shared`.", "Use --unknown-task shared."),
        ("Use `replace: true` or `report: true`.", "Use --replace or --report true."),
        ("A problem in 'task_column' and `gamma`.", "A problem in 'task_column' and `gamma`."),
    ],
)
def test_messages_name_flags(message, reworded):
    assert in_flags(message) == reworded


def test_control_characters_are_shown_and_not_obeyed():
    assert printable("Zürich \x1b[2J\x9b\r\n\u202e") == r"Zürich \x1b[2J\x9b\r\n\u202e"


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "jointfit_cli", "train", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"numpy", "pydantic", "httpx", "rich", "fastapi", "sqlalchemy"}
