import asyncio
import os
import tempfile

from jointfit_app.http.scratch import remove_abandoned, scratch_directory


def test_only_what_an_ended_process_left_is_removed(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    left, new, other = (tmp_path / f"jointfit-{x}" for x in ("request-1", "request-2", "metrics"))

    async def scenario():
        async with scratch_directory() as in_use:
            for directory in (left, new, other):
                directory.mkdir()
                (directory / "file0").touch()
            for directory in (left, other, in_use):
                os.utime(directory, (0, 0))
            os.utime(new, (2**32, 2**32))
            remove_abandoned()
            assert set(tmp_path.iterdir()) == {new, other, in_use}

    asyncio.run(scenario())
    assert set(tmp_path.iterdir()) == {new, other}
