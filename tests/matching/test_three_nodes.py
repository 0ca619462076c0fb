"""A real cluster of three nodes, with shards, a replica, TLS and a password, loses its master."""

import contextlib
import itertools
import ssl
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import elasticsearch
import pytest

from certificates import authority, issued
from elasticsearch_server import Server
from helpers import encoded, eventually, need, save_scenes, scene
from intarsia.client import Client, Query, at
from intarsia.errors import Unavailable
from intarsia.matching.stores.elastic.settings import ElasticSettings
from intarsia.wiring import Wiring
from intarsia.workflows.jobs import Observer

pytestmark = pytest.mark.slow
USER, PASSWORD = "tester", "s3cret-word"
PICTURES = 600
QUERIES = [
    Query(limit=1000),
    Query(limit=1000, regions=[at(0.5, 0.5)]),
    Query(limit=1000, regions=[at(0.5, 0.1), at(0.5, 0.9)], weights={"position": 4}),
]


class Cluster:
    def __init__(self, stack, folder):
        self.ca = authority(folder)
        homes = [Path(stack.enter_context(tempfile.TemporaryDirectory())) for _ in range(3)]
        self.nodes = [Server(home, heap="512m", login=f"{USER}:{PASSWORD}") for home in homes]
        for node in self.nodes:
            node.join(self.nodes, self.ca, *issued(self.ca, "IP:127.0.0.1"))
            node.launch()
            stack.callback(node.stop)
        trust = ssl.create_default_context(cafile=self.ca)
        trust.verify_flags &= ~ssl.VERIFY_X509_STRICT
        self.urls = [node.url for node in self.nodes]
        self.raw = stack.enter_context(
            elasticsearch.Elasticsearch(self.urls, basic_auth=(USER, PASSWORD), ssl_context=trust)
        )

    def is_green(self, nodes):
        with contextlib.suppress(elasticsearch.TransportError, elasticsearch.ApiError):
            health = self.raw.cluster.health(master_timeout="1s")
            return (health["status"], health["number_of_nodes"]) == ("green", nodes)
        return False

    def master(self):
        name = self.raw.cat.master(format="json")[0]["node"]
        return next(node for node in self.nodes if str(node.port) == name)


@pytest.fixture
def cluster(tmp_path):
    need("java", "mvn")
    with contextlib.ExitStack() as stack:
        cluster = Cluster(stack, tmp_path)
        eventually(lambda: cluster.is_green(3), 180)
        yield cluster


def test_losing_a_node_loses_no_picture_and_shortens_no_list(cluster, tmp_path):
    folder, example = save_scenes(tmp_path / "photos", PICTURES), encoded(scene(9999))
    acknowledged, has_ended = [], threading.Event()
    settings = ElasticSettings(
        ",".join(cluster.urls),
        shards=3,
        replicas=1,
        user=USER,
        password=PASSWORD,
        ca=cluster.ca,
        timeout=15,
    )
    wiring, master = Wiring(tmp_path / "data", settings), cluster.master()

    class Killer(Observer):
        def answered(self, location, response):
            acknowledged.append(response.image_id)
            if len(acknowledged) == PICTURES // 3:
                master.stop()

    def is_answered(client, query):
        """It may be refused, but an answer must hold all that was acknowledged before it."""
        due = set(acknowledged)
        with contextlib.suppress(Unavailable):
            assert due <= {hit.image.id for hit in client.search(query, example).hits}
            return True
        return False

    def keep_searching(client):
        queries = itertools.takewhile(lambda _: not has_ended.is_set(), itertools.cycle(QUERIES))
        return [(is_answered(client, q), master.process.poll() is not None) for q in queries]

    with Client(wiring) as writer, Client(wiring) as reader, ThreadPoolExecutor(1) as pool:
        reader.status()
        eventually(lambda: cluster.is_green(3))
        unmoved = {"unassigned.node_left.delayed_timeout": "1h"}
        cluster.raw.indices.put_settings(index=settings.index, settings=unmoved)
        searching = pool.submit(keep_searching, reader)
        try:
            assert writer.index(folder, observer=Killer()).failed == 0
        finally:
            has_ended.set()
        assert {(True, False), (True, True)} <= set(searching.result())
        assert len(acknowledged) == PICTURES
        assert all(is_answered(reader, query) for query in QUERIES)
        assert [len(image.locations) for image in reader.images()] == [1] * PICTURES

        # The last node holds only some of the shards.
        second = next(node for node in cluster.nodes if node is not master)
        second.stop()
        assert not is_answered(reader, QUERIES[0])

        second.launch()
        eventually(lambda: is_answered(reader, QUERIES[1]), 120)
        assert {image.id for image in reader.images()} == set(acknowledged)
