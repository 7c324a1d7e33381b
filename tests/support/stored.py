"""Comparing what a stored model answers now with what it answered when it was stored."""

import pytest


def assert_holds(found, expected, place):
    """A later release may add fields and warnings, and another BLAS may round differently."""
    if place.endswith("evaluate.warnings"):
        assert set(expected) <= set(found), place
    elif isinstance(expected, dict):
        for key, value in expected.items():
            assert_holds(found[key], value, f"{place}.{key}")
    elif isinstance(expected, list):
        for n, pair in enumerate(zip(found, expected, strict=True)):
            assert_holds(*pair, f"{place}[{n}]")
    elif isinstance(expected, float):
        assert found == pytest.approx(expected, rel=1e-9, abs=1e-12), place
    else:
        assert found == expected, place
