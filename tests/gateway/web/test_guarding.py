"""What visitors may see, and that nobody can stall the rest."""

import base64
import contextlib
import secrets
import socket
import struct
import sys
import threading
import zlib
from urllib.parse import urlsplit

import grpc
import pytest

from helpers import Served, encoded, eventually, http, scene
from intarsia.client import Client, File, Location
from intarsia.errors import Unauthenticated
from intarsia.v1 import catalog_pb2, catalog_pb2_grpc
from intarsia.v1.collection_pb2 import Page
from intarsia_gateway.web.privacy import for_visitors

TOKEN = secrets.token_hex(16)
OWNER = {"Authorization": f"Bearer {TOKEN}"}


@pytest.fixture(scope="module")
def public(scenes, tmp_path_factory):
    data = tmp_path_factory.mktemp("public")
    with Served(
        "serve", scenes, "--token", TOKEN, "--public", "--max-calls", 32, "--data", data
    ) as server:
        yield server.indexed()


def sent(server, text):
    """A connection on which this much of a request has been sent."""
    address = urlsplit(server.url)
    connection = socket.create_connection((address.hostname, address.port))
    connection.sendall(text.encode())
    return connection


def test_a_path_must_be_exact_base64(public):
    def put(path, seed):
        return http(
            f"{public.url}/api/v1/images",
            headers=OWNER,
            image=encoded(scene(seed)),
            location={"path": path},
        )

    for path in ("INV-740", "INV-741", "INV-742", "INV-743", "a b", "Zm9v!", "Zm9=v", "é"):
        refusal = put(path, 100)
        message = refusal.json["error"]["message"]
        assert (refusal.status, message.startswith("location.path: must be exact base64")) == (
            400,
            True,
        )
        assert base64.b64encode(path.encode()).decode() in message and "`address`" in message
    names = [base64.urlsafe_b64encode(f"INV-74{n}".encode()).decode() for n in range(4)]
    ids = {put(name, 100 + n).json["imageId"] for n, name in enumerate(names)}
    assert [http(f"{public.url}/api/v1/images/{i}").status for i in ids] == [200] * 4


def test_public_without_a_token_makes_everyone_a_visitor(scenes):
    with Served("serve", scenes, "--public") as server:
        image = (listed := http(f"{server.indexed().url}/api/v1/images")).json["images"][0]["id"]
        assert bytes(scenes) not in listed.body + http(f"{server.url}/api/v1/status").body
        closed = [
            ("GET", f"/api/v1/images/{image}/original"),
            ("DELETE", f"/api/v1/images/{image}"),
            ("GET", "/status"),
        ]
        assert [http(server.url + path, method).status for method, path in closed] == [403] * 3
        assert http(f"{server.url}/sign-in", token="").status == 401
        with Client.connect(server.grpc) as client, pytest.raises(Unauthenticated):
            client.status()


def test_visitors_see_no_local_page_and_no_login(public):
    places = [
        Location(
            address="https://ann:hunter2@shop.example/7.jpg",
            page=Page(url="file:///home/ann/list.html"),
        ),
        Location(
            address="HTTP://ann:p@hunter2@shop.example/8.jpg",
            page=Page(url="https://ann:hunter2@shop.example/8"),
        ),
    ]
    with Client.connect(public.grpc, TOKEN) as client:
        ids = [
            a.image_id
            for _, a in client.add(
                File(at, data=encoded(scene(200 + n))) for n, at in enumerate(places)
            )
        ]
    for path in (
        "/api/v1/images",
        *(
            f"{page}{i}"
            for i in ids
            for page in ("/images/", "/search?image=", "/search.json?image=")
        ),
    ):
        body = http(public.url + path).body
        assert b"shop.example" in body and not any(
            secret in body for secret in (b"hunter2", b"file:", b"ann:")
        )
    guesses = ["https://ann:h", "https://ann:x", "https://shop.example/7"]
    assert [
        len(http(f"{public.url}/api/v1/images?prefix={g}").json["images"]) for g in guesses
    ] == [0, 0, 1]


def test_signing_out_ends_the_cookie_on_every_replica(public):
    def status(server, cookie):
        return http(f"{server.url}/api/v1/skipped", headers=cookie).status

    mine, other = (
        {"Cookie": http(f"{public.url}/sign-in", token=TOKEN).headers["Set-Cookie"].split(";")[0]}
        for _ in range(2)
    )
    image = http(f"{public.url}/api/v1/images?order=indexed").json["images"][0]["id"]
    for path in ("/status", "/api/v1/status", f"/api/v1/images/{image}/original"):
        assert http(public.url + path, headers=mine).headers["Cache-Control"] == "no-store"
    with Served("run", "gateway", "--server", public.grpc, "--token", TOKEN) as replica:
        assert (status(public, mine), status(replica, mine)) == (200, 200)
        http(f"{public.url}/sign-out", "POST", mine)
        assert (status(public, mine), status(public, other)) == (401, 200)
        eventually(lambda: status(replica, mine) == 401)


def test_a_visitor_has_a_pixel_limit(public):
    def chunk(kind, data):
        return (
            struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))
        )

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", 6000, 5000, 1, 0, 0, 0, 0))
    large = (
        b"\x89PNG\r\n\x1a\n"
        + header
        + chunk(b"IDAT", zlib.compress(bytes(751 * 5000)))
        + chunk(b"IEND", b"")
    )
    for path in ("/api/v1/search", "/api/v1/analyze", "/search"):
        assert b"25 megapixels for visitors" in http(public.url + path, image=large).body
    assert http(f"{public.url}/api/v1/search", headers=OWNER, image=large).status == 200
    analysis = http(f"{public.url}/api/v1/analyze", image=encoded(scene(1))).json["analysis"]
    query = {
        "analysis": analysis | {"thumbnail": base64.b64encode(large).decode()},
        "regions": [{"box": {"x1": 1, "y1": 1}}],
    }
    assert (
        "analysis.thumbnail"
        in http(f"{public.url}/api/v1/search", query=query).json["error"]["message"]
    )


@pytest.mark.parametrize("authorization", ["", f"Bearer {TOKEN}"], ids=["visitor", "owner"])
def test_slow_uploads_hold_nobody_up(public, authorization):
    head = f"POST /api/v1/search HTTP/1.1\r\nHost: localhost\r\nAuthorization: {authorization}\r\nContent-Length: 99999\r\n\r\n{{"
    with contextlib.ExitStack() as stack:
        for _ in range(64):
            stack.enter_context(sent(public, head))
        for headers in ({}, OWNER) * 3:
            assert (
                http(f"{public.url}/api/v1/search", headers=headers, image=encoded(scene(1))).status
                == 200
            )


@pytest.mark.parametrize("first", [[], [catalog_pb2.IndexRequest(more=True)]])
def test_silent_streams_hold_nobody_up(public, first):
    ended, begun = threading.Event(), threading.Semaphore(0)

    def silent():
        yield from first
        begun.release()
        ended.wait()

    with (
        grpc.insecure_channel(public.grpc) as channel,
        Client.connect(public.grpc, TOKEN) as client,
    ):
        stub, token = (
            catalog_pb2_grpc.CatalogServiceStub(channel),
            [("authorization", f"Bearer {TOKEN}")],
        )
        streams = [stub.Index(silent(), metadata=token) for _ in range(64)]
        try:
            assert all(begun.acquire(timeout=30) for _ in streams)
            assert client.search(image=encoded(scene(1))).hits
            assert next(client.add([File(data=encoded(scene(300)))]))[1].image_id
            assert not any(stream.done() for stream in streams)
        finally:
            ended.set()


def test_abandoned_requests_for_duplicates_hold_no_search_up(scenes, tmp_path):
    # The real server, whose search for duplicates says that it has begun and then never ends.
    program = tmp_path / "stuck"
    program.write_text(
        f"#!{sys.executable}\nimport threading\n"
        "from intarsia.matching.duplicates.finder import DuplicateFinder\n"
        "DuplicateFinder.page = lambda *_: print('stuck', flush=True) or threading.Event().wait()\n"
        "from intarsia_gateway.cli.main import main\nmain()\n"
    )
    program.chmod(0o755)
    with Served("serve", scenes, program=program) as server:
        server.indexed()
        waiting = [
            sent(server, "GET /duplicates HTTP/1.1\r\nHost: localhost\r\n\r\n") for _ in range(40)
        ]
        eventually(lambda: "stuck" in server.log)
        for is_abandoned in (False, True):
            for connection in waiting if is_abandoned else ():
                connection.close()
            assert http(f"{server.url}/api/v1/search", image=encoded(scene(1))).status == 200


@pytest.mark.parametrize(
    ("given", "shown"),
    [
        ("https://ann:pa/ss@shop.example/a@2x.png", "https://shop.example/a@2x.png"),
        ("https://ann:pa#s?s@shop.example/", "https://shop.example/"),
        ("https://ann:p@ss@shop.example/", "https://shop.example/"),
        ("https://shop.example:8443/a@2x.png", "https://shop.example:8443/a@2x.png"),
        ("https://[::1]:8443/a@2x.png", "https://[::1]:8443/a@2x.png"),
    ],
)
def test_visitors_see_no_password_in_an_address_or_a_label(given, shown):
    at = for_visitors(
        public=(), message=Location(address=given, labels={"origin": f"from {given}"})
    )
    assert (at.address, at.labels["origin"]) == (shown, f"from {shown}")
