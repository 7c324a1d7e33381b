"""The console in Chromium, against a real service: with --console-deployed, two API processes."""

import shutil
from contextlib import contextmanager
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect, sync_playwright

from jointfit import Client
from tests.support import deployment
from tests.support.commands import CUSTOMERS, saved, table, unique
from tests.support.console import PATIENCE_MS, open_window, watched_tab
from tests.support.fixtures import SLOTS
from tests.support.needs import need
from tests.support.servers import Nginx, system_program

TO_EACH_IN_TURN = """location / {
    proxy_pass http://apis;
    proxy_set_header Host $http_host;
    client_max_body_size 0;
}"""


@contextmanager
def two_apis_behind_nginx(folder, postgres, redis):
    need(system_program("nginx"), "nginx is not installed")
    with deployment.deployed(folder, postgres, redis, apis=2, **SLOTS) as running:
        servers = "".join(f"server {api.url.removeprefix('http://')};" for api in running.apis)
        with Nginx(f"upstream apis {{ {servers} }}", TO_EACH_IN_TURN) as nginx:
            yield SimpleNamespace(url=nginx.url, apis=running.apis, db=running.db)


@pytest.fixture(scope="session")
def start_service(request, tmp_path_factory):
    def start():
        folder = tmp_path_factory.mktemp("console")
        if not request.config.getoption("--console-deployed"):
            return deployment.embedded(folder, **SLOTS)
        return two_apis_behind_nginx(folder, *map(request.getfixturevalue, ["postgres", "redis"]))

    return start


@pytest.fixture(scope="session")
def site(request, start_service):
    """The service that these tests share."""
    if not request.config.getoption("--console-deployed"):
        yield request.getfixturevalue("embedded")
        return
    with start_service() as running:
        yield running


@pytest.fixture(scope="session")
def client(site):
    with Client(site.url) as connected:
        yield connected


# Not for the session: while Playwright runs, its event loop keeps other tests from having one.
@pytest.fixture(scope="module")
def browser():
    # The first has no windows to draw, and is much the quickest.
    names = "chromium-headless-shell", "chromium", "chromium-browser"
    program = next(filter(None, map(shutil.which, names)), None)
    need(program, "Chromium is not installed")
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        # Emulating a graphics card costs more than drawing without one.
        yield playwright.chromium.launch(executable_path=program, args=["--disable-gpu"])


@pytest.fixture(scope="module")
def window(browser, site):
    """Shared, as a window costs far more than a tab. The console keeps nothing beyond its tab."""
    return open_window(browser, site)


@pytest.fixture
def page(window):
    with watched_tab(window) as tab:
        yield tab


@pytest.fixture
def data(tmp_path):
    return saved(table(), tmp_path / "data.csv")


@pytest.fixture(scope="session")
def churn(client):
    """A blend for two classes, with a threshold of its own. No test may change it."""
    members = [
        {"method": "pooled", "params": {"ridge": 1}, "weight": 1},
        {"method": "bayes", "params": {"covariance": "diagonal"}, "weight": 3},
    ]
    return client.train(
        client.upload(CUSTOMERS, name="customers"),
        method="blend",
        params={"members": members},
        threshold=0.3,
        report=True,
        name=unique("churn"),
    )


@pytest.fixture(scope="session")
def sales():
    """Sixty weeks of four shops, under column names that mean nothing to the service."""
    rng, weeks = np.random.default_rng(0), pd.date_range("2024-01-01", periods=60, freq="7D")
    frame = pd.DataFrame([(f"shop {s}", w) for w in weeks for s in "abcd"], columns=["at", "week"])
    frame["cost"], frame["rain"] = rng.normal(5, 1, (2, len(frame))).round(2)
    level = np.tile([100, 120, 140, 160], len(weeks))
    return frame.assign(sold=(level - 8 * frame.cost + rng.normal(0, 3, len(frame))).round(1))


@pytest.fixture(scope="session")
def forecast(client, sales):
    """A model of the first 48 weeks of `sales`. Tests may add versions to its name."""
    roles = {"task_column": "at", "label_columns": ["sold"], "time_column": "week"}
    dataset = client.upload(sales[: 4 * 48], name="sales", **roles)
    return client.train(dataset, method="bayes", report=True, name=unique("sales"))
