"""A step waits for a full disk, whichever error that causes."""

import resource
import tempfile
from pathlib import Path

import pytest

from jointfit.io.formats.detect import refusing_damage
from jointfit.io.options import Source
from jointfit_worker.backoff import retry_storage


def first_temporary_file(folder):
    tempfile.tempdir = None
    tempfile.TemporaryFile().close()


def scratch_file_of_a_reader(folder):
    with refusing_damage(Source("rows.parquet", Path()), "Parquet"):
        (folder / "scratch").write_bytes(b"rows")


@pytest.mark.parametrize("write", [first_temporary_file, scratch_file_of_a_reader])
def test_a_write_is_repeated_once_the_disk_has_room(write, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", None)
    usual, waits = resource.getrlimit(resource.RLIMIT_FSIZE), []

    def make_room():
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)
        waits.append(True)

    resource.setrlimit(resource.RLIMIT_FSIZE, (0, usual[1]))
    try:
        retry_storage(lambda: write(tmp_path), give_up=make_room)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)
    assert len(waits) == 1
