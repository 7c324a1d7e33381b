"""Behind the nginx of docs/deployment.md, which publishes two APIs under a prefix."""

import re

import httpx
import pytest

from jointfit import Client
from tests.support import servers
from tests.support.api import QUICK, ROW, tasks
from tests.support.commands import ROOT, table
from tests.support.deployment import Deployment
from tests.support.needs import need


@pytest.fixture(scope="module")
def apis(tmp_path_factory):
    need(servers.system_program("nginx"), "nginx is not installed")
    settings = {"root_path": "/jointfit/", "worker_concurrency": 1, "drain_seconds": 0}
    with Deployment(tmp_path_factory.mktemp("proxied"), **settings) as service:
        service.env["JOINTFIT_DATABASE_URL"] = service.settings.sqlalchemy_url
        service.add_api().wait(), service.add_api()
        yield service.wait()


@pytest.fixture(scope="module")
def url(apis):
    printed = re.search(r"```nginx\n(.*?)```", (ROOT / "docs/deployment.md").read_text(), re.S)[1]
    for number, api in enumerate(apis.apis, 1):
        printed = printed.replace(f"api{number}:8000", api.url.removeprefix("http://"))
    upstreams, locations = printed.split("# In the server block")
    with servers.Nginx(upstreams, f"#{locations}") as nginx:
        yield f"{nginx.url}/jointfit"


def test_links_lead_back_through_the_prefix(apis, url):
    with httpx.Client(base_url=url.removesuffix("/jointfit"), timeout=60) as http:
        created = http.post(f"{url}/v1/datasets", json={"tasks": tasks()})
        assert http.get(created.headers["location"]).json() == created.json()
        for page in "docs", "":
            reply = http.get(f"{url}/{page}")
            links = re.findall(r"""(?:href=|src=|url: )["']([^"'#]+)["']""", reply.text)
            assert len(links) >= 3
            assert all(http.get(reply.url.join(link)).is_success for link in links), links
        assert http.get(f"{url}/openapi.json").json()["servers"] == [{"url": "/jointfit"}]
    assert apis.call("GET", "/v1/methods"), "a proxy may also take the prefix off"


def test_the_client_works_through_it_while_each_api_restarts(apis, url):
    with Client(url) as client:
        dataset = client.upload(table(["north/east", "Zürich"]))
        for api in apis.apis:
            job = client.submit(dataset, **QUICK)
            api.popen.terminate()
            model = client.wait(job)
            assert client.transform(model, [ROW], "north/east").shape[0] == 1
            assert api.popen.wait(60) == 0
            api.start().wait()


@pytest.mark.parametrize("path", ["health/live", "health/ready", "v2/health/ready"])
def test_a_load_balancer_may_ask_with_head(url, path):
    assert httpx.head(f"{url}/{path}").status_code == 200
