"""How models are fetched, kept and used. Small random ones stand in, so nothing is downloaded."""

import contextlib
import hashlib
import http.server
import json
import shutil
import socket
import sys
import threading
import time

import pytest

import tiny_models
from helpers import Served, cli, encoded, eventually, save_scenes, scene
from helpers import http as ask
from intarsia import recipes
from intarsia.client import Client, Query, at
from intarsia.descriptor.models import hub, runtime
from intarsia.descriptor.models.published import MODELS
from intarsia.domain.wording import WITHOUT_MODELS
from intarsia.v1.catalog_pb2 import GetImageRequest
from intarsia.v1.query_pb2 import Box, QueryRegion


@pytest.fixture(scope="module")
def weights(tmp_path_factory):
    return tiny_models.save_models(tmp_path_factory.mktemp("weights"))


@pytest.fixture(autouse=True)
def empty_caches(monkeypatch, tmp_path):
    monkeypatch.delenv("INTARSIA_MODEL")
    for name in ("HF_HUB_OFFLINE", "HF_HUB_ETAG_TIMEOUT"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")


@pytest.fixture
def photos(tmp_path):
    return save_scenes(tmp_path / "photos", 4)


class Hub(http.server.BaseHTTPRequestHandler):
    """Serves `weights`. Each of `faults` spoils one download, and `gate` holds SigLIP halfway."""

    def do_HEAD(self):
        self.send(head=True)

    def do_GET(self):
        self.send(head=False)

    def send(self, head):
        server, file = self.server, self.path.rpartition("/")[2]
        name = "siglip" if "siglip" in self.path else "dinov2"
        body = b"{}" if file == "config.json" else (server.weights / name / file).read_bytes()
        start = int(self.headers.get("Range", "bytes=0-")[6:-1])
        self.send_response(206 if start else 200)
        self.send_header("X-Repo-Commit", MODELS[name].revision)
        self.send_header("ETag", f'"{hashlib.sha256(body).hexdigest()}"')
        self.send_header("Content-Length", str(len(body) - start))
        self.end_headers()
        if head:
            return
        server.downloads.append(name)
        fault = server.faults.pop(0) if server.faults else ""
        body = {"": body, "cut": body[:5000], "damaged": body[:-4] + b"oops"}[fault][start:]
        with contextlib.suppress(OSError):
            self.wfile.write(body[: len(body) // 2])
            if (name, file) == ("siglip", "model.safetensors"):
                server.gate.wait()
            self.wfile.write(body[len(body) // 2 :])

    def log_message(self, *_):
        pass


@pytest.fixture
def hub_server(weights, tmp_path, monkeypatch):
    """A hub on loopback, and an `intarsia` whose pinned hashes are those of its files."""
    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Hub)
    server.weights, server.faults, server.downloads = weights, [], []
    server.gate, server.url = threading.Event(), f"http://127.0.0.1:{server.server_port}"
    server.gate.set()
    pins = {n: {f.name: hub.hash_of(f) for f in (weights / n).iterdir()} for n in MODELS}
    server.program = tmp_path / "intarsia"
    server.program.write_text(
        f"#!{sys.executable}\n"
        "from intarsia.descriptor.models.published import MODELS\n"
        f"[MODELS[name].files.update(files) for name, files in {pins}.items()]\n"
        "from intarsia_gateway.cli.main import main\nmain()\n"
    )
    server.program.chmod(0o755)
    monkeypatch.setattr("helpers.INTARSIA", str(server.program))
    monkeypatch.setenv("HF_ENDPOINT", server.url)
    threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
    yield server
    server.gate.set()
    server.shutdown()


def extractors():
    recipe = json.loads(cli("status", "--json").stdout)["recipe"]
    return {extractor["name"] for extractor in recipe["extractors"]} & {"dinov2", "words"}


def test_a_spoilt_download_is_fetched_again_and_graphs_are_kept(hub_server, photos, tmp_path):
    hub_server.faults += ["cut", "damaged"]
    cli("index", photos, "--model", "dinov2")
    assert (extractors(), len(hub_server.downloads)) == ({"dinov2"}, 3)
    search = ("search", photos / "scene-1.jpg", "--at=0.5,0.1", "--json")
    hits = json.loads(cli(*search).stdout)["hits"]
    assert "semantic" in hits[0]["matches"][0]["distances"]
    (cached,) = tmp_path.glob("hub/*/snapshots/*/model.safetensors")
    cached.write_bytes(cached.read_bytes()[:-4] + b"oops")
    assert (json.loads(cli(*search).stdout)["hits"], len(hub_server.downloads)) == (hits, 3)
    (graph,) = tmp_path.glob("cache/intarsia/graphs/*.onnx")
    graph.write_bytes(graph.read_bytes()[:999])
    assert (json.loads(cli(*search).stdout)["hits"], len(hub_server.downloads)) == (hits, 4)


def test_pictures_are_searched_while_the_model_for_words_comes(hub_server, photos, page):
    hub_server.gate.clear()
    with Served("serve", photos, program=hub_server.program) as server:
        status = f"{server.ready().url}/api/v1/status"
        eventually(lambda: b"Downloading SigLIP" in ask(status).body)
        query = {"regions": [{"at": {"x": 0.5, "y": 0.1}}]}
        search, picture = f"{server.url}/api/v1/search", encoded(scene(1))
        # The download may begin before the last photo is indexed.
        eventually(lambda: len(ask(search, query=query, image=picture).json["hits"]) == 4)
        page.goto(server.url)
        page.get_by_text("of 813 MB").wait_for()
        eventually(lambda: "813" in server.log)
        hub_server.gate.set()
        eventually(lambda: len(ask(search, query={"text": "a cow"}).json.get("hits", [])) == 4)


def test_without_a_hub_it_goes_on_and_adds_the_models_later(hub_server, photos, monkeypatch):
    # It takes connections and never answers, which is the slowest way to be out of reach.
    with socket.create_server(("127.0.0.1", 0)) as silent:
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{silent.getsockname()[1]}")
        began = time.monotonic()
        done = cli("index", photos)
        assert time.monotonic() - began < 60  # The hub's own client would go on for minutes.
    assert WITHOUT_MODELS in done.stderr
    assert extractors() == set()
    assert WITHOUT_MODELS in cli("status").stdout
    assert len(json.loads(cli("search", photos / "scene-1.jpg", "--json").stdout)["hits"]) == 4
    with Served("serve", program=hub_server.program) as server:
        assert WITHOUT_MODELS.encode() in ask(server.ready().url).body
    monkeypatch.setenv("HF_ENDPOINT", hub_server.url)
    cli("index", photos)
    assert extractors() == {"dinov2", "words"}
    assert WITHOUT_MODELS not in cli("status").stdout
    assert len(json.loads(cli("search", "--text", "a cow", "--json").stdout)["hits"]) == 4


@pytest.mark.parametrize("choice", [("--model", "none"), ("--recipe", "paper")])
def test_some_recipes_ask_the_hub_nothing(hub_server, photos, choice):
    cli("index", photos, *choice)
    assert (extractors(), hub_server.downloads) == (set(), [])


def test_a_chosen_folder_is_remembered_and_its_weights_are_checked(
    weights, photos, tmp_path, monkeypatch
):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    assert (
        "model.safetensors"
        in cli("index", photos, "--model=dinov2", "--model-folder", photos, code=2).stderr
    )
    folder = shutil.copytree(weights, tmp_path / "weights")
    cli("index", photos, "--model-folder", folder)
    assert extractors() == {"dinov2", "words"}
    shutil.rmtree(tmp_path / "cache")
    assert (
        json.loads(cli("search", photos / "scene-1.jpg", "--json").stdout)["hits"][0]["score"] == 1
    )
    shutil.rmtree(tmp_path / "cache")
    tiny_models.save_models(folder, seed=1)
    assert "other weights" in cli("search", photos / "scene-1.jpg", code=2).stderr


def opened(folder, weights):
    folder.mkdir()
    (folder / "models").symlink_to(weights)
    client, recipe = Client.open(folder), recipes.named()
    for model in (recipe.model, *(e.model for e in recipe.extractors if e.model.name)):
        model.weights = hub.hash_of(weights / model.name / "model.safetensors")
    client.set_recipe(recipe)
    return client


def test_a_picture_is_described_alike_whatever_is_beside_it(weights, photos, tmp_path):
    with (
        opened(tmp_path / "alone", weights) as alone,
        opened(tmp_path / "all", weights) as together,
    ):
        alone.index(photos / "scene-2.jpg")
        together.index(photos)
        (image,) = alone.images()
        request = GetImageRequest(id=image.id, label_map=True, description=True, tokens=True)
        first, second = (client.catalog.get_image(request).analysis for client in (alone, together))
    assert first == second
    assert {"subject", "words"} < {feature.name for feature in first.description.whole}


def test_a_search_from_a_stored_picture_runs_no_model(weights, photos, tmp_path, monkeypatch):
    with opened(tmp_path / "data", weights) as client:
        client.index(photos)
    monkeypatch.delattr(runtime.Session, "run")
    with Client.open(tmp_path / "data") as client:
        image = next(client.images())
        for regions in ([], [at(0.5, 0.5)], [QueryRegion(box=Box(x0=0.4, y0=0.4, x1=0.5, y1=0.5))]):
            assert len(client.search(Query(image_id=image.id, regions=regions)).hits) >= 3
