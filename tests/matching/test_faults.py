"""Kills, full disks, and a cluster that is down, slow, full or partial."""

import contextlib
import http.server
import json
import random
import resource
import signal
import sqlite3
import subprocess
import sys
import tempfile
import threading
import time
from dataclasses import replace
from pathlib import Path

import elasticsearch
import pytest

from elasticsearch_server import Server
from helpers import Served, add, cli, encoded, eventually, need, save_scenes, scene
from helpers import http as request
from intarsia.client import Client, Query, at
from intarsia.errors import FailedPrecondition, Unavailable
from intarsia.matching.stores.elastic.settings import ElasticSettings
from intarsia.wiring import Wiring
from intarsia.workflows.jobs import Observer

slow = pytest.mark.slow
# Indexes a folder, and prints each id as it is acknowledged.
INDEXER = """
import sys
from intarsia.client import Client
from intarsia.workflows.jobs import Observer
class Printer(Observer):
    def answered(self, location, response):
        print(response.image_id, flush=True)
Client.open(sys.argv[1]).index(sys.argv[2], observer=Printer())
"""


@pytest.fixture(scope="module")
def many(tmp_path_factory):
    return save_scenes(tmp_path_factory.mktemp("many"), 2500)


def answers(client):
    queries = [Query(limit=1000), Query(limit=1000, regions=[at(0.5, 0.5)])]
    replies = [client.search(query, encoded(scene(9999))) for query in queries]
    return [
        (h.image.id, h.score, [p.path for p in h.image.locations]) for r in replies for h in r.hits
    ]


def held(folder):
    with Client.open(folder) as client:
        return {image.id for image in client.images()}


@slow
def test_twenty_kills_lose_nothing_that_was_acknowledged(many, client, tmp_path):
    chooser, acknowledged = random.Random(0), set()
    for kill in range(20):
        with subprocess.Popen(
            [sys.executable, "-c", INDEXER, tmp_path, many], stdout=subprocess.PIPE, text=True
        ) as process:
            first = process.stdout.readline() if kill > 2 else ""
            time.sleep(chooser.uniform(0, 0.3 if first else 0.6))
            process.kill()
            acknowledged |= {
                line for line in (first + process.stdout.read()).split() if len(line) == 32
            }
        assert acknowledged <= held(tmp_path)
    assert len(acknowledged) > 200
    with Client.open(tmp_path) as survivor:
        survivor.index(many)
        client.index(many)
        assert (survivor.status().images, answers(survivor)) == (2500, answers(client))


@slow
def test_a_full_disk_is_an_error_and_loses_nothing(many, client, tmp_path):
    def small_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (3 * 2**20, 3 * 2**20))

    done = subprocess.run(
        [sys.executable, "-c", INDEXER, tmp_path, many],
        capture_output=True,
        text=True,
        preexec_fn=small_disk,
    )
    assert "Unavailable: the store" in done.stderr
    assert set() < set(done.stdout.split()) <= held(tmp_path)
    with Client.open(tmp_path) as survivor:
        assert survivor.index(many).indexed > 0
        client.index(many)
        assert answers(survivor) == answers(client)


def test_a_foreign_or_newer_database_is_refused(tmp_path):
    Client.open(tmp_path).close()
    for pragma, problem in (
        ("user_version = 3", "format version 3"),
        ("application_id = 1", "not an Intarsia"),
    ):
        with contextlib.closing(sqlite3.connect(tmp_path / "intarsia.sqlite")) as database:
            database.execute(f"PRAGMA {pragma}")
        with pytest.raises(FailedPrecondition, match=problem):
            Client.open(tmp_path)


@slow
def test_an_index_that_is_not_ours_is_never_changed(elastic, tmp_path):
    with elasticsearch.Elasticsearch(elastic.url) as raw:
        raw.index(index=elastic.index, document={"mine": 1}, refresh=True)
        before = raw.indices.get(index=f"{elastic.index}*").body
        with (
            Client(Wiring(tmp_path, elastic)) as client,
            pytest.raises(FailedPrecondition, match="not Intarsia's"),
        ):
            add(client, {"a": scene(1)})
        assert raw.indices.get(index=f"{elastic.index}*").body == before
        assert raw.count(index=elastic.index)["count"] == 1


@slow
def test_a_full_cluster_refuses_writes_and_recovers(elastic, tmp_path, monkeypatch):
    monkeypatch.setattr("intarsia.matching.stores.elastic.cluster._BUSY_RETRIES", 1)
    monkeypatch.setattr("intarsia.workflows.feeding._PAUSES", [])
    with (
        Client(Wiring(tmp_path, elastic)) as client,
        elasticsearch.Elasticsearch(elastic.url) as raw,
    ):
        add(client, {"a": scene(1)})
        raw.indices.put_settings(
            index=elastic.index, settings={"blocks.read_only_allow_delete": True}
        )
        with pytest.raises(Unavailable, match="flood-stage"):
            add(client, {"b": scene(2)})
        assert len(client.search(image=encoded(scene(1))).hits) == 1
        raw.indices.put_settings(
            index=elastic.index, settings={"blocks.read_only_allow_delete": None}
        )
        add(client, {"b": scene(2)})
        assert client.status().images == 2


@slow
@pytest.mark.parametrize(
    "damage", [{"timed_out": True}, {"_shards": {"total": 2, "successful": 1, "failed": 0}}]
)
def test_a_partial_answer_is_no_answer(elastic, tmp_path, damage):
    class Damaging(http.server.BaseHTTPRequestHandler):
        def forward(self):
            data = self.rfile.read(int(self.headers.get("Content-Length", 0))) or None
            kind = {"Content-Type": "application/json"}
            body = request(elastic.url + self.path, self.command, kind, data).json
            self.send_response(200)
            for header in {**kind, "X-Elastic-Product": "Elasticsearch"}.items():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(json.dumps(body | damage if "_search" in self.path else body).encode())

        do_GET = do_POST = forward

    with Client(Wiring(tmp_path, elastic)) as client:
        add(client, {"a": scene(1)})
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Damaging) as proxy:
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        with Client(
            Wiring(tmp_path, replace(elastic, url=f"http://127.0.0.1:{proxy.server_port}"))
        ) as client:
            for example in (None, encoded(scene(1))):
                with pytest.raises(Unavailable, match="answered in part"):
                    client.search(image=example)
        proxy.shutdown()


@slow
def test_a_killed_cluster_keeps_what_it_acknowledged_and_services_recover(tmp_path):
    need("java", "mvn")
    folder, acknowledged = save_scenes(tmp_path / "photos", 400), []

    class Killer(Observer):
        def answered(self, location, response):
            acknowledged.append(response.image_id)
            if len(acknowledged) == 100:
                cluster.stop(signal.SIGKILL)

    with tempfile.TemporaryDirectory() as home, contextlib.ExitStack() as stack:
        cluster = Server(Path(home), login="tester:s3cret-word")
        stack.callback(cluster.stop)
        with_login = cluster.start().url.replace("//", "//tester:s3cret-word@")
        server = stack.enter_context(
            Served(
                "serve",
                "--elasticsearch",
                with_login,
                "--elasticsearch-timeout",
                3,
                "--log-level",
                "debug",
            )
        )
        status_url = f"{server.ready().url}/api/v1/status"
        settings = ElasticSettings(cluster.url, user="tester", password="s3cret-word")
        client = stack.enter_context(Client(Wiring(tmp_path / "data", settings)))
        with pytest.raises(Unavailable, match="Elasticsearch at"):
            client.index(folder, observer=Killer())
        down = request(f"{server.url}/api/v1/search", image=encoded(scene(1)))
        assert (down.status, "Connection" in down.json["error"]["message"]) == (503, True)
        eventually(lambda: request(f"{server.url}/readyz").status == 503)

        cluster.start()
        eventually(lambda: request(status_url).status == 200)
        stored = [image.id for image in client.images()]
        assert set(acknowledged) <= set(stored) and len(stored) == len(set(stored)) < 400
        client.index(folder)
        assert [len(image.locations) for image in client.images()] == [1] * 400

        cluster.send(signal.SIGSTOP)
        stalled = request(status_url)
        cluster.send(signal.SIGCONT)
        assert (stalled.status, "Timeout" in stalled.json["error"]["message"]) == (503, True)
        assert request(status_url).json["images"] == 400
        refused = cli(
            "status", "--elasticsearch", with_login.replace("word", "wrong"), code=3
        ).stderr
        assert "security_exception" in refused
        assert "s3cret" not in refused + server.log + str(down.body) + repr(settings)
