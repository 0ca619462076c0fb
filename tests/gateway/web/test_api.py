"""HTTP and gRPC, against a real `intarsia serve`."""

import io
import json
import subprocess

import grpc
import pytest
from google.protobuf import json_format
from grpc_health.v1 import health_pb2, health_pb2_grpc
from PIL import Image

from helpers import Served, cli, encoded, http, need, scene
from intarsia.client import Client, Query, at
from intarsia.v1 import catalog_pb2, catalog_pb2_grpc
from intarsia.v1.query_pb2 import SearchResponse

QUERY = {
    "regions": [{"at": {"x": 0.4, "y": 0.6}}],
    "weights": {"color": 2},
    "method": "btc",
    "limit": 5,
}
WRONG = [
    ({"weights": {"color": -1}}, "weights.color", ["--weight", "color=-1"]),
    ({"weights": {"color": "NaN"}}, "weights.color", ["--weight", "color=nan"]),
    ({"weights": {"colour": 1}}, "weights", ["--weight", "colour=1"]),
    ({"regions": [{"at": {"x": 1.5}}]}, "regions[0].at.x", ["--at", "1.5,0"]),
    ({"regions": [{"region": 60}]}, "regions[0].region", ["--region", "60"]),
    ({"regions": [{"at": {}, "importance": 0}]}, "regions[0].importance", ["--at", "0,0,0"]),
    (
        {"regions": [{"box": {"x0": 0.5, "x1": 0.2, "y1": 1}}]},
        "regions[0].box",
        ["--box", ".5,0,.2,1"],
    ),
    ({"regions": [{"paint": {"color": "red"}}]}, "regions[0].paint.color", ["--color", "red"]),
    ({"method": "btc:lab:4"}, "method", ["--method", "btc:lab:4"]),
    ({"method": "btc:rgb:5"}, "method", ["--method", "btc:rgb:5"]),
    ({"limit": 1001}, "limit", ["--limit", "1001"]),
    ({"combine": "most"}, "combine", ["--combine", "most"]),
    ({"filter": {"formats": ["pdf"]}}, "filter.formats", ["--format", "pdf"]),
    (
        {
            "regions": [{"at": {}}],
            "weights": dict.fromkeys(("color", "texture", "shape", "position"), 0),
        },
        "weights",
        ["--at=0,0", *(f"--weight={f}=0" for f in ("color", "texture", "shape", "position"))],
    ),
]


@pytest.fixture(scope="module")
def example(scenes):
    return scenes / "scene-4.jpg"


def test_every_interface_gives_the_same_reply(served, example):
    by_http = http(f"{served.url}/api/v1/search", image=example.read_bytes(), query=QUERY).json
    options = ["--at", "0.4,0.6", "--weight", "color=2", "--limit", "5", "--server", served.grpc]
    assert json.loads(cli("search", example, "--json", *options).stdout) == by_http
    with Client.connect(served.grpc) as client:
        by_grpc = client.search(
            Query(regions=[at(0.4, 0.6)], weights={"color": 2}, limit=5), example
        )
    assert by_grpc == json_format.ParseDict(by_http, SearchResponse())
    best = by_http["hits"][0]
    assert (best["score"], best["image"]["locations"][0]["address"]) == (1, str(example))
    assert best["matches"][0]["distances"].keys() == {"color", "texture", "shape", "position"}
    body = json.dumps({**QUERY, "imageId": best["image"]["id"]}).encode()
    assert http(f"{served.url}/api/v1/search", data=body).json == by_http
    twin = f"/search.json?image={best['image']['id']}&at=0.4,0.6&w.color=2&limit=5"
    assert [h["score"] for h in http(served.url + twin).json["hits"]] == [
        h["score"] for h in by_http["hits"]
    ]


@pytest.mark.parametrize(("query", "field", "options"), WRONG, ids=[str(case[2]) for case in WRONG])
def test_a_wrong_query_names_its_field_everywhere(served, example, query, field, options):
    answer = http(f"{served.url}/api/v1/search", image=example.read_bytes(), query=query)
    assert (answer.status, answer.json["error"]["code"]) == (400, "INVALID_ARGUMENT")
    assert answer.json["error"]["message"].startswith(field + ":")
    request = catalog_pb2.SearchRequest(image=example.read_bytes())
    json_format.ParseDict(query, request.query)
    with grpc.insecure_channel(served.grpc) as channel, pytest.raises(grpc.RpcError) as refusal:
        catalog_pb2_grpc.CatalogServiceStub(channel).Search(request)
    assert refusal.value.code() == grpc.StatusCode.INVALID_ARGUMENT
    assert field in cli("search", example, "--server", served.grpc, *options, code=2).stderr


@pytest.mark.parametrize(
    ("request_", "start"),
    [
        ({"image": b""}, "image: the file is empty"),
        ({"image": b"hello"}, "image: not an image"),
        ({"query": "{"}, "query:"),
        ({"query": "[]"}, "query:"),
        ({"query": '{"a":' * 5000}, "query:"),
        ({"query": {"limits": 3}}, "query:"),
        ({"file": b"x"}, "file: is not a field"),
        ({"url": "file:///etc/passwd"}, "url: must be an http"),
        ({"query": {"regions": [{"at": {}}]}}, "regions[0]: needs an example"),
        ({"query": {"analysis": {}}}, "recipe"),
        ({"query": {"text": "a bus"}}, "text: this collection has no model"),
        ({"data": b"\xff\xfe"}, "body:"),
        ({"data": b"x", "headers": {"Content-Type": "multipart/form-data"}}, "body:"),
        (
            {
                "data": b"--a\r\nbroken",
                "headers": {"Content-Type": "multipart/form-data; boundary=a"},
            },
            "body:",
        ),
    ],
    ids=range(14),
)
def test_bad_requests_get_a_clear_400(served, request_, start):
    answer = http(f"{served.url}/api/v1/search", **request_)
    assert (answer.status, answer.json["error"]["message"][: len(start)]) == (400, start)


def test_images_their_parts_and_the_status(served, example):
    status = http(f"{served.url}/api/v1/status").json
    assert (status["images"], status["indexing"]) == (40, False)
    (image,) = http(f"{served.url}/api/v1/images?words=scene+4").json["images"]
    assert len(http(f"{served.url}/api/v1/images?pageSize=3&minWidth=192").json["images"]) == 3
    assert http(f"{served.url}/api/v1/images?format=png").status == 400
    url = f"{served.url}/api/v1/images/{image['id']}"
    regions = http(url).json["regions"]
    labels = Image.open(io.BytesIO(http(f"{url}/labels.png").body))
    assert (labels.mode, labels.getextrema()) == ("L", (1, len(regions)))
    assert sum(region["area"] for region in regions) == pytest.approx(1)
    assert Image.open(io.BytesIO(http(f"{url}/thumbnail").body)).size == (192, 128)
    assert http(f"{url}/original").body == example.read_bytes()
    for path in (
        "/api/v1/images/" + "0" * 32,
        "/api/v1/images/..%2f..%2fetc/thumbnail",
        "/static/1/..%2fapp.py",
    ):
        assert http(served.url + path).status == 404


def test_the_openapi_description_fits_the_real_replies(served, example):
    import jsonschema
    from openapi_spec_validator import validate

    document = http(f"{served.url}/api/v1/openapi.json").json
    validate(document)
    assert (
        "1 to 1,000"
        in document["components"]["schemas"]["Query"]["properties"]["limit"]["description"]
    )
    found = http(
        f"{served.url}/api/v1/search", image=example.read_bytes(), query={**QUERY, "outlines": True}
    )
    image_id, replies = (
        found.json["hits"][0]["image"]["id"],
        [(document["paths"]["/api/v1/search"]["post"], found)],
    )
    replies += [
        (ops["get"], http(served.url + path.format(id=image_id)))
        for path, ops in document["paths"].items()
        if "get" in ops and "items" not in path
    ]
    for operation, answer in replies:
        assert answer.status == 200
        schema = operation["responses"]["200"]["content"].get("application/json", {}).get("schema")
        if schema:
            jsonschema.validate(answer.json, {**schema, "components": document["components"]})


def test_other_sites_are_kept_out(served):
    assert http(f"{served.url}/api/v1/status", headers={"Host": "evil.example"}).status == 403
    assert http(f"{served.url}/readyz", headers={"Host": "evil.example"}).status == 200
    for headers in (
        {"Origin": "http://evil.example"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "same-site"},
    ):
        assert (
            http(f"{served.url}/api/v1/images", headers=headers, image=encoded(scene(99))).status
            == 403
        )
    assert (
        http(f"{served.url}/api/v1/search", headers={"Origin": served.url}, query={}).status == 200
    )
    assert "default-src 'none'" in http(served.url).headers["Content-Security-Policy"]


def test_a_query_url_may_not_be_private(served):
    port = served.url.rpartition(":")[2]
    for host in ("127.0.0.1", "localhost", "[::ffff:127.0.0.1]", "2130706433", "127.1"):
        answer = http(f"{served.url}/api/v1/search", url=f"http://{host}:{port}/static/1/icon.svg")
        assert answer.status == 400
        assert answer.json["error"]["message"].startswith("url: cannot be fetched"), host


def test_adding_and_removing_and_no_reading_of_made_up_paths(tmp_path):
    from intarsia.client import File, Location
    from intarsia.v1.collection_pb2 import PutSourceRequest, Source

    secret = tmp_path / "secret.png"
    secret.write_bytes(encoded(scene(1)))
    with Served("serve") as server, Client.connect(server.grpc) as client:
        url = f"{server.url}/api/v1/images"
        first, second = (http(url, image=encoded(scene(n))).json["imageId"] for n in (2, 3))
        assert client.status().images == 2  # The same file name replaces nothing.
        assert http(url, image=b"no").status == 400
        assert [http(f"{url}/{i}", "DELETE").status for i in (first, "f" * 32)] == [200, 404]
        assert [image.id for image in client.images()] == [second]
        client.catalog.put_source(
            PutSourceRequest(source=Source(id="s", kind="folder", root=bytes(tmp_path)))
        )
        ((_, answer),) = client.add(
            [File(Location(source="s", path=b"secret.png", address=str(secret)), secret)]
        )
        assert http(f"{url}/{answer.image_id}/original").status == 404


def test_health(served):
    with grpc.insecure_channel(served.grpc) as channel:
        for name in ("", "liveness", "intarsia.v1.CatalogService"):
            reply = health_pb2_grpc.HealthStub(channel).Check(
                health_pb2.HealthCheckRequest(service=name)
            )
            assert reply.status == reply.SERVING


def test_a_port_in_use_is_a_clear_error(served):
    http_port, grpc_port = (address.rpartition(":")[2] for address in (served.url, served.grpc))
    assert "cannot listen" in cli("serve", "--port", http_port, "--grpc-port", "0", code=1).stderr
    assert "cannot listen" in cli("serve", "--port", "0", "--grpc-port", grpc_port, code=1).stderr


@pytest.mark.slow
def test_a_foreign_client_built_from_the_protos(example):
    from helpers import ROOT, missing

    if not (ROOT / "examples/node/node_modules").exists():
        missing("run `npm install` in examples/node")
    with Served("serve") as server:
        command = [need("node"), ROOT / "examples/node/search.js", server.grpc, example]
        lines = subprocess.run(
            command, capture_output=True, text=True, check=True
        ).stdout.splitlines()
    assert (lines[0].split()[0], lines[1]) == ("OUTCOME_INDEXED", f"1.000 {example}")
