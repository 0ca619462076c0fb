"""The services as separate processes: wiring, access, replicas and overload."""

import contextlib
import json
import re
import secrets
import signal
import socket
import subprocess
import sys
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
import numpy as np
import pytest
import tifffile

from elasticsearch_server import free_port
from helpers import Served, encoded, eventually, http, is_serving, need, scene
from intarsia.client import Client, File, Location, Query, at
from intarsia.domain import context
from intarsia.errors import DeadlineExceeded, Overloaded, Unavailable
from intarsia.rpc.contracts import CONTRACTS, Access
from intarsia.rpc.remotes import RemoteSegmentation
from intarsia.v1 import catalog_pb2, catalog_pb2_grpc
from intarsia.v1.segmentation_pb2 import SegmentRequest
from intarsia_gateway.web.app import ROUTES

TOKEN = secrets.token_hex(16)
BEARER = {"Authorization": f"Bearer {TOKEN}"}
WORKERS = ("segmentation", "descriptor", "matching")
slow = pytest.mark.slow


class Suite(contextlib.ExitStack):
    """Replicas of the four services, and a gateway, which log each call as JSON."""

    def __init__(self, replicas=1, **env):
        super().__init__()
        self.ports = {name: [free_port() for _ in range(replicas)] for name in CONTRACTS}
        self.addresses = {
            n: ",".join(f"127.0.0.1:{p}" for p in ports) for n, ports in self.ports.items()
        }
        self.env = {f"INTARSIA_{name.upper()}": self.addresses[name] for name in WORKERS}
        self.env |= {"INTARSIA_LOG_FORMAT": "json", "INTARSIA_LOG_LEVEL": "info", **env}
        self.running = {}
        for name, port in self.members():
            self.start(name, port)
        self.gateway = self.enter_context(
            Served("run", "gateway", "--server", self.addresses["catalog"], env=self.env)
        )

    def members(self):
        return [(name, port) for name, ports in self.ports.items() for port in ports]

    def start(self, name, port):
        self.running[port] = self.enter_context(
            Served("run", name, "--grpc-port", port, env=self.env)
        )

    def ready(self):
        eventually(lambda: all(is_serving(f"127.0.0.1:{port}") for _, port in self.members()), 120)
        self.gateway.ready()
        return self

    def calls(self, port):
        return [
            json.loads(line) for line in self.running[port].log.splitlines() if line.startswith("{")
        ]


@pytest.fixture(scope="module")
def suite(scenes, tmp_path_factory):
    data = tmp_path_factory.mktemp("suite")
    with (
        Suite(INTARSIA_DATA=str(data)) as suite,
        Client.connect(suite.ready().addresses["catalog"]) as client,
    ):
        list(client.add(File(Location(address=str(path)), path) for path in scenes.iterdir()))
        yield suite


def test_five_processes_give_the_same_hits_as_serve(suite, served):
    for regions in ([], [{"at": {"x": 0.2, "y": 0.9}}, {"box": {"x1": 0.5, "y1": 0.5}}]):
        query = {"regions": regions, "outlines": True}
        replies = [
            http(f"{s.url}/api/v1/search", image=encoded(scene(77)), query=query)
            for s in (suite.gateway, served)
        ]
        split, single = (
            [(h["image"]["id"], h["score"], h["matches"]) for h in r.json["hits"]] for r in replies
        )
        assert (len(split), split) == (20, single)
    wrong = http(
        f"{suite.gateway.url}/api/v1/search",
        image=encoded(scene(77)),
        query={"method": "btc:hsv:1"},
    )
    assert (wrong.status, wrong.json["error"]["code"]) == (400, "FAILED_PRECONDITION")


def test_a_request_id_crosses_the_services(suite):
    http(
        f"{suite.gateway.url}/api/v1/search",
        headers={"X-Request-Id": "trace-1"},
        query={"regions": [{"at": {}}]},
        image=encoded(scene(1)),
    )
    for _, port in suite.members():
        eventually(
            lambda port=port: any(call.get("request_id") == "trace-1" for call in suite.calls(port))
        )


def test_a_deadline_passes_down_the_chain(suite):
    (port,) = suite.ports["matching"]
    suite.running[port].process.send_signal(signal.SIGSTOP)
    try:
        with (
            Client.connect(suite.addresses["catalog"]) as client,
            context.request("late", 0.3),
            pytest.raises(DeadlineExceeded),
        ):
            client.status()
        ended = eventually(
            lambda: [
                c for c in suite.calls(suite.ports["catalog"][0]) if c.get("request_id") == "late"
            ],
            10,
        )
        assert ended[0]["code"] == "DEADLINE_EXCEEDED"
        eventually(lambda: not is_serving(suite.addresses["catalog"]))
        assert is_serving(suite.addresses["catalog"], "liveness")
    finally:
        suite.running[port].process.send_signal(signal.SIGCONT)
        suite.ready()


@slow
def test_grpcurl_calls_each_service_through_reflection(suite):
    pixels = {"width": 1, "height": 1, "rgb": "/wAA"}
    calls = {
        "segmentation": ("Segment", {"images": [pixels]}, "AQ=="),
        "descriptor": (
            "Describe",
            {
                "items": [
                    {"pixels": pixels, "label_map": {"width": 1, "height": 1, "labels": "AQ=="}}
                ]
            },
            "color.mean",
        ),
        "matching": ("GetStatus", {}, '"images": 40'),
        "catalog": (
            "Search",
            {"query": {"regions": [{"paint": {"color": "#ff0000"}}]}},
            "distances",
        ),
    }
    for name, (method, request, expected) in calls.items():
        command = [need("grpcurl"), "-plaintext", "-d", json.dumps(request), suite.addresses[name]]
        assert expected in subprocess.check_output(
            [*command, f"{CONTRACTS[name].full_name}/{method}"], text=True
        )


@slow
def test_a_stock_client_indexes_a_200_megabyte_tiff(tmp_path):
    tifffile.imwrite(tmp_path / "scan.tif", np.tile(np.asarray(scene(1)), (56, 50, 1)))

    def chunks():
        yield catalog_pb2.IndexRequest(key="scan", more=True)
        with open(tmp_path / "scan.tif", "rb") as file:
            while data := file.read(2**20):
                yield catalog_pb2.IndexRequest(data=data, more=True)
        yield catalog_pb2.IndexRequest()
        yield catalog_pb2.IndexRequest(key="huge", size=2**40, data=encoded(scene(1)))

    with Suite() as suite, grpc.insecure_channel(suite.ready().addresses["catalog"]) as channel:
        stub = catalog_pb2_grpc.CatalogServiceStub(channel)
        answers = {answer.key: answer for answer in stub.Index(chunks())}
        assert (
            stub.GetImage(catalog_pb2.GetImageRequest(id=answers["scan"].image_id)).image.file_size
            > 200e6
        )
        assert "past the limit" in answers["huge"].reason


def test_without_the_token_only_health_answers(scenes):
    metrics = free_port()
    with Served("serve", scenes, "--token", TOKEN, "--metrics-port", metrics) as server:
        image = http(f"{server.indexed(BEARER).url}/api/v1/images", headers=BEARER).json["images"][
            0
        ]["id"]
        for route in ROUTES:
            if route.path not in ("/sign-in", "/sign-out", "/static/{version}/{name}", "/embed.js"):
                for headers in (
                    {},
                    {"Authorization": "Bearer wrong", "Cookie": f"intarsia_session={TOKEN}"},
                ):
                    answer = http(server.url + route.path.format(id=image), route.method, headers)
                    assert answer.status == 401 or "/sign-in" in answer.headers["Location"], route
        methods = [f"/{c.full_name}/{m.name}" for c in CONTRACTS.values() for m in c.methods]
        with grpc.insecure_channel(server.grpc) as channel:
            for method in [
                *methods,
                "/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo",
            ]:
                with pytest.raises(grpc.RpcError) as refusal:
                    list(channel.stream_stream(method)(iter([b""])))
                assert refusal.value.code() == grpc.StatusCode.UNAUTHENTICATED, method
        assert is_serving(server.grpc)
        assert http(f"{server.url}/sign-in", image=b"x").status == 400
        with Client.connect(server.grpc, TOKEN) as client:
            assert client.status().images == 40
        assert (
            http(f"{server.url}/sign-in", token=TOKEN, next="//evil.example").headers["Location"]
            == "/"
        )
        assert re.search(
            r'intarsia_calls_total\{code="401",method="POST /api/v1/search"',
            http(f"http://127.0.0.1:{metrics}").body.decode(),
        )
        assert TOKEN not in server.log


def test_public_opens_searching_but_no_writing_originals_or_paths(scenes):
    import base64

    with Served("serve", scenes, "--token", TOKEN, "--public") as server:
        image = http(f"{server.indexed().url}/api/v1/images").json["images"][0]["id"]
        opened = set()
        for route in ROUTES:
            url = server.url + route.path.format(id=image, name="site.css", version="0")
            answer = http(
                url + (f"?image={image}" if route.path.startswith("/search") else ""), route.method
            )
            assert not any(
                s in answer.body for s in (bytes(scenes), b"scene-", base64.b64encode(b"scene-"))
            ), route
            opened |= {f"{route.method} {route.path}"} if answer.status == 200 else set()
        assert {"POST /api/v1/search", "GET /search", "GET /api/v1/images/{id}/thumbnail"} <= opened
        assert not [
            r
            for r in opened
            if re.search("original|skipped|DELETE|POST /api/v1/images|duplicates", r)
        ]
        assert http(f"{server.url}/api/v1/images?prefix=/tmp").status == 403
        assert http(f"{server.url}/api/v1/status").json["images"] == 40


def test_tls_with_plain_probes(tmp_path):
    key, cert, probes = tmp_path / "key", tmp_path / "cert", free_port()
    make = "req -x509 -newkey rsa:2048 -nodes -days 1 -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(
        [need("openssl"), *make.split(), "-keyout", key, "-out", cert],
        check=True,
        capture_output=True,
    )
    with Served("serve", "--tls-cert", cert, "--tls-key", key, "--probe-port", probes) as server:
        eventually(lambda: is_serving(f"127.0.0.1:{probes}"))
        with (
            Client.connect(server.grpc, tls_ca=cert) as secure,
            Client.connect(server.grpc) as plain,
        ):
            assert secure.status().store == "embedded"
            with pytest.raises(Unavailable):
                plain.status()


def test_workers_follow_the_cpu_limit(tmp_path):
    from intarsia.compute import cores

    (tmp_path / "half").write_text("50000 100000\n")
    (tmp_path / "none").write_text("max 100000\n")
    assert cores.available(tmp_path / "half") == 1
    assert cores.available(tmp_path / "none") == cores.available(tmp_path / "absent")


@slow
def test_stopping_each_replica_fails_no_search_and_loses_no_image(elastic):
    store = {"INTARSIA_ELASTICSEARCH": elastic.url, "INTARSIA_ELASTICSEARCH_INDEX": elastic.index}
    done, acknowledged, statuses = threading.Event(), set(), Counter()

    def searching():
        while not done.wait(0.05):
            query = {"regions": [{"at": {}}], "outlines": True}
            statuses[
                http(
                    f"{suite.gateway.url}/api/v1/search", image=encoded(scene(0)), query=query
                ).status
            ] += 1

    def indexing():
        with Client.connect(suite.addresses["catalog"]) as client:
            files = (
                File(data=encoded(scene(n)))
                for n in range(1, 20_000)
                if not done.is_set() and not done.wait(0.05)
            )
            acknowledged.update(answer.image_id for _, answer in client.add(files))

    with Suite(2, **store) as suite, ThreadPoolExecutor(2) as pool:
        suite.ready()
        load = [pool.submit(searching), pool.submit(indexing)]
        try:
            for (name, port), number in zip(
                suite.members(), [signal.SIGTERM, signal.SIGKILL] * 4, strict=True
            ):
                eventually(
                    lambda port=port: any(call.get("code") == "OK" for call in suite.calls(port))
                )
                assert suite.running[port].stop(number) == (0 if number == signal.SIGTERM else -9)
                suite.start(name, port)
                eventually(lambda port=port: is_serving(f"127.0.0.1:{port}"))
                eventually(
                    lambda port=port: any(call.get("code") == "OK" for call in suite.calls(port))
                )
        finally:
            done.set()
        for thread in load:
            thread.result()
        assert (set(statuses), len(acknowledged) > 50) == ({200}, True)
        with Client.connect(suite.addresses["catalog"]) as client:
            assert {image.id for image in client.images()} == acknowledged


@slow
def test_calls_reach_a_replica_that_joins_the_name_later():
    port, hosts = free_port(), ["127.0.0.2"]

    def answer_dns():
        with contextlib.suppress(OSError):
            while True:
                query, peer = dns.recvfrom(512)
                question = query[12 : query.index(b"\0", 12) + 5]
                found = hosts if question[-4:-2] == b"\0\1" else []
                records = b"".join(
                    b"\xc0\x0c\0\1\0\1\0\0\0\0\0\4" + socket.inet_aton(host) for host in found
                )
                dns.sendto(
                    query[:2]
                    + b"\x81\x80\0\1\0"
                    + bytes([len(found)])
                    + bytes(4)
                    + question
                    + records,
                    peer,
                )

    def replica(host):
        return Served(
            "run", "segmentation", "--host", host, "--grpc-port", port, "--log-level", "info"
        )

    with (
        socket.socket(type=socket.SOCK_DGRAM) as dns,
        replica("127.0.0.2") as first,
        replica("127.0.0.3") as second,
    ):
        dns.bind(("127.0.0.1", 0))
        threading.Thread(target=answer_dns, daemon=True).start()
        assert first.grpc and second.grpc
        remote = RemoteSegmentation(
            f"dns://127.0.0.1:{dns.getsockname()[1]}/replicas.test:{port}", Access()
        )
        remote.segment(SegmentRequest())
        hosts.append("127.0.0.3")
        eventually(lambda: remote.segment(SegmentRequest()) and "Segment" in second.log, 60)
        remote.close()


@slow
def test_at_five_times_its_capacity_it_refuses_stays_flat_and_recovers():
    picture, outcomes = encoded(scene(1, (900, 600)), "JPEG"), Counter()

    def memory():
        servers = [suite.gateway, *suite.running.values()]
        return sum(
            int(Path(f"/proc/{s.process.pid}/statm").read_text().split()[1]) for s in servers
        )

    def flood(caller):
        for _ in range(40):
            if caller % 2:
                outcomes[http(f"{suite.gateway.url}/api/v1/search", image=picture).status] += 1
                continue
            try:
                outcomes[bool(client.search(Query(regions=[at(0, 0)]), picture)) and "OK"] += 1
            except Overloaded:
                outcomes["RESOURCE_EXHAUSTED"] += 1
                time.sleep(0.01)

    with (
        Suite(INTARSIA_MAX_CALLS="4") as suite,
        Client.connect(suite.ready().addresses["catalog"]) as client,
    ):
        sizes = []
        for _ in range(3):
            with ThreadPoolExecutor(40) as pool:
                list(pool.map(flood, range(40)))
            sizes.append(memory())
        assert set(outcomes) == {200, 429, "OK", "RESOURCE_EXHAUSTED"}
        assert sizes[2] < 1.1 * sizes[0]
        assert http(f"{suite.gateway.url}/api/v1/search", image=picture).status == 200


@slow
@pytest.mark.parametrize(
    "start",
    [
        "import intarsia.imaging.sums",
        "from intarsia.segmentation.outlines import *; trace(np.ones((9, 9), 'u1'), 1)",
        "from intarsia.matching.duplicates.proposing import scipy; scipy.spatial",
        "from intarsia.imaging.color import hex_to_lab; hex_to_lab('#102030')",
    ],
)
def test_no_thread_enters_scipy_where_another_could_deadlock_with_it(start):
    listen = "import sys; sys.addaudithook(lambda e, a: e == 'import' and print(a[0]))"
    names = subprocess.check_output([sys.executable, "-c", f"{listen}\n{start}"], text=True).split()
    assert "cython" not in next(name for name in names if name.startswith("scipy.linalg"))
