"""Skipping what this machine cannot run."""

import pytest


def need(condition, reason):
    """Skip the test unless `condition` holds. Under CI=true, tests/conftest.py fails a skip."""
    if not condition:
        pytest.skip(reason)


def need_data():
    """The folder of public data sets. They have no licence, so a clone does not bring them."""
    from benchmarks.data import DATA

    need(DATA.is_dir(), "the public data sets are absent; set JOINTFIT_TEST_DATA to their folder")
    return DATA
