import os
import sys

import pytest

from jointfit_cli.main import main
from tests.support.commands import Result


@pytest.fixture
def jointfit(embedded, monkeypatch, capsys, tmp_path):
    """Run a command in this process and an empty folder, against the shared server."""
    for name in [name for name in os.environ if name.startswith("JOINTFIT_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("JOINTFIT_URL", embedded.url)
    monkeypatch.setattr(sys, "excepthook", sys.excepthook)
    monkeypatch.chdir(tmp_path)

    def run(*words):
        monkeypatch.setattr(sys, "argv", ["jointfit", *map(str, words)])
        with pytest.raises(SystemExit) as ended:
            main()
        return Result(ended.value.code, *capsys.readouterr())

    return run
