import os
import secrets
import signal
import tempfile
from pathlib import Path

import pytest

from elasticsearch_server import Server
from helpers import Served, need, save_scenes
from intarsia.client import Client
from intarsia.matching.stores.elastic.settings import ElasticSettings
from intarsia.wiring import Wiring
from intarsia_gateway.server import warm_up
from mounting import Mounts

TEST_CLUSTER = os.environ.get("INTARSIA_TEST_ELASTICSEARCH")
# No test may read the developer's settings or reach their collection.
for name in [name for name in os.environ if name.startswith("INTARSIA_")]:
    del os.environ[name]
os.environ["no_proxy"] = "127.0.0.1,localhost"
# Only the tests that ask for a model get one.
os.environ["INTARSIA_MODEL"] = "none"
# A run in the background ignores Ctrl-C, and the programs that tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_sessionstart(session):
    if not hasattr(session.config, "workerinput"):
        warm_up.main()  # Once, and not in every worker.


@pytest.fixture(autouse=True)
def scratch_data_folder(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("INTARSIA_DATA", str(tmp_path_factory.mktemp("data")))


@pytest.fixture(scope="session")
def cluster_url():
    if TEST_CLUSTER:
        yield TEST_CLUSTER
        return
    need("java", "mvn")
    with tempfile.TemporaryDirectory() as folder:
        server = Server(Path(folder)).start()
        yield server.url
        server.stop()


@pytest.fixture
def elastic(cluster_url):
    """Settings for a fresh index, which is deleted afterwards."""
    import elasticsearch

    settings = ElasticSettings(cluster_url, index=f"test-{secrets.token_hex(6)}", shards=2)
    yield settings
    names = [settings.index + suffix for suffix in ("-v1", "-notes-v1", "-v2", "-notes-v2", "")]
    with elasticsearch.Elasticsearch(cluster_url) as raw:
        for name in names:
            raw.indices.delete(index=name, ignore_unavailable=True)


@pytest.fixture(params=["embedded", pytest.param("elasticsearch", marks=pytest.mark.slow)])
def wiring(request, tmp_path_factory):
    settings = request.getfixturevalue("elastic") if request.param == "elasticsearch" else None
    return Wiring(tmp_path_factory.mktemp("store"), settings)


@pytest.fixture
def any_store(wiring):
    """A client of each store in turn."""
    with Client(wiring) as client:
        yield client


@pytest.fixture
def client(tmp_path_factory):
    with Client.open(tmp_path_factory.mktemp("store")) as client:
        yield client


@pytest.fixture(scope="session")
def scenes(tmp_path_factory):
    """A folder of 40 made-up pictures. Tests must not change it."""
    return save_scenes(tmp_path_factory.mktemp("scenes"), 40)


@pytest.fixture(scope="session")
def served(scenes, tmp_path_factory):
    """`intarsia serve` on the scenes. Tests must leave its collection as it is."""
    with Served("serve", scenes, "--data", tmp_path_factory.mktemp("served")) as server:
        yield server.indexed()


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=need("chromium"), args=quiet)


@pytest.fixture
def page(browser):
    """A page on which any console error, script error or dialog fails the test."""
    rights = ["clipboard-read", "clipboard-write"]
    size = {"width": 1300, "height": 900}
    yield from _watched(
        browser.new_page(viewport=size, permissions=rights, ignore_https_errors=True)
    )


@pytest.fixture
def phone(browser):
    size = {"width": 390, "height": 720}
    yield from _watched(browser.new_page(viewport=size, has_touch=True, is_mobile=True))


def _watched(page):
    page.faults = []
    page.on("console", lambda m: m.type == "error" and page.faults.append(m.text))
    page.on("pageerror", lambda error: page.faults.append(error))
    page.on("dialog", lambda dialog: page.faults.append(dialog.message))
    yield page
    page.close()
    # A page that follows its server may outlive that by a moment.
    assert [fault for fault in page.faults if "ERR_CONNECTION" not in str(fault)] == []


@pytest.fixture
def mounts():
    with Mounts() as mounts:
        yield mounts
