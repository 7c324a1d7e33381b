import uuid

import pytest

from jointfit_app.settings import Settings
from tests.support.api import own_api


@pytest.fixture
def name():
    """A model's name or an idempotency key that no other test of a shared service uses."""
    return f"n{uuid.uuid4().hex[:12]}"


@pytest.fixture
def api(store):
    with own_api(store) as running:
        yield running


@pytest.fixture
def sqlite(tmp_path):
    """Settings for a test in which the database plays no part."""
    return Settings(data_dir=tmp_path / "data", database_url=None, broker_url=None)
