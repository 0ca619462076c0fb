"""What version 1 stored must open, whole, in every later version. Never regenerate these files.

They were made from `scene(0)` to `scene(5)`: by the default recipe, and under PyTorch with each
model. scene-0 is in two places, scene-5 was removed, and broken.jpg failed. All but the plain pair
also have the removed folder `private`, and the Elasticsearch index an unfinished reindex. Each
expected file holds what its store answered then.
"""

import contextlib
import gzip
import io
import json
import random
import shutil
import sqlite3
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import elasticsearch
import pytest
from elasticsearch.helpers import bulk
from google.protobuf.json_format import MessageToDict

from helpers import INTARSIA, ROOT, Served, add, cli, encoded, eventually, http, scene
from intarsia import recipes
from intarsia.client import Client, Filter, Query, QueryRegion, at, where
from intarsia.domain import context
from intarsia.errors import FailedPrecondition, Unavailable
from intarsia.matching.stores.elastic import migration
from intarsia.v1.query_pb2 import Box
from intarsia.wiring import Wiring

FORMATS = ROOT / "tests" / "formats"
KINDS = ["", "-dinov2", "-siglip"]


def expected(kind):
    return json.loads((FORMATS / f"expected{kind}.json").read_text())


def old_store(folder, kind=""):
    folder.mkdir(exist_ok=True)
    path = folder / "intarsia.sqlite"
    path.write_bytes(gzip.decompress((FORMATS / f"store-1{kind}.sqlite.gz").read_bytes()))
    return path


def as_then(message):
    """Without the fields that have been added since."""
    added = ("locationCount", "removals", "imported")
    return {name: value for name, value in MessageToDict(message).items() if name not in added}


def scores(reply):
    return [[hit.image.id, round(hit.score, 4)] for hit in reply.hits]


def check(client, kind):
    images, then = list(client.images()), expected(kind)
    queries = [Query(), Query(method="btc:hsv:2"), Query(regions=[at(0.5, 0.1), at(0.5, 0.9)])]
    for query in queries:
        query.image_id = images[0].id
    then.pop("analysed", None)
    assert then == {
        "images": list(map(as_then, images)),
        "regions": [[r.color for r in client.get_image(image.id).regions] for image in images],
        "thumbnails": [len(client.get_image(image.id).analysis.thumbnail) for image in images],
        "hits": [scores(client.search(query)) for query in queries],
        "worded": [image.id for image in client.images(Filter(words="twin"))],
        "skipped": [as_then(file) for kind in (1, 3) for file in client.skipped(kind)],
        "sources": list(map(as_then, client.status().sources)),
    }


def check_fresh_analyses(client, kind, tolerance):
    """Today's analysis of a new picture, box or text must rank the old codes as it did then."""
    first, box = next(client.images()).id, QueryRegion(box=Box(x1=0.5, y1=0.5))
    asked = {
        "whole": (Query(), encoded(scene(9))),
        "region": (Query(regions=[at(0.5, 0.1)]), encoded(scene(9))),
        "box": (Query(image_id=first, regions=[box]), None),
        "text": (Query(text="A red circle, on green!"), None),
    }
    for name, then in expected(kind)["analysed"].items():
        assert dict(scores(client.search(*asked[name]))) == pytest.approx(dict(then), abs=tolerance)


@pytest.mark.parametrize("kind", KINDS)
def test_a_store_of_format_1_opens(tmp_path, kind):
    old_store(tmp_path, kind)
    for _ in ("migrating", "migrated"):
        with Client.open(tmp_path) as client:
            check(client, kind)
    with contextlib.closing(sqlite3.connect(tmp_path / "intarsia.sqlite")) as db:
        pragmas = ("user_version", "auto_vacuum", "integrity_check")
        assert [db.execute(f"PRAGMA {name}").fetchone()[0] for name in pragmas] == [2, 1, "ok"]


@pytest.mark.parametrize("kind", KINDS)
def test_a_backup_of_format_1_imports(any_store, kind):
    for _ in range(2):
        with (FORMATS / f"backup-1{kind}.intarsia").open("rb") as backup:
            assert any_store.import_from(backup) == 5
        check(any_store, kind)


def test_a_migrated_store_takes_new_pictures_and_keeps_its_removals(tmp_path):
    old_store(tmp_path / "data")
    (tmp_path / "new").mkdir()
    # The very bytes that the store knows, which another Pillow would not write.
    for known in FORMATS.glob("scene-*.png"):
        shutil.copy(known, tmp_path / "new")
    scene(9).save(tmp_path / "new/9.png")
    with Client.open(tmp_path / "data") as client:
        assert client.index(tmp_path / "new").summary() == "1 indexed, 1 already known, 1 kept out"
        for regions in ([], [at(0.5, 0.1)]):
            hit = client.search(Query(regions=regions), encoded(scene(2))).hits[0]
            assert (hit.image.location_count, hit.score) == (2, 1)


@pytest.mark.model
@pytest.mark.parametrize("kind", KINDS[1:])
def test_a_collection_made_under_pytorch_keeps_its_answers(tmp_path, kind, monkeypatch):
    monkeypatch.delenv("INTARSIA_MODEL")
    old_store(tmp_path, kind)
    with Client.open(tmp_path) as client:
        check_fresh_analyses(client, kind, 0.002)
    (tmp_path / "empty").mkdir()
    before = json.loads(cli("status", "--json", "--data", tmp_path).stdout)["recipe"]
    cli("index", tmp_path / "empty", "--model", kind[1:], "--data", tmp_path, code=1)
    assert json.loads(cli("status", "--json", "--data", tmp_path).stdout)["recipe"] == before
    assert "run `intarsia reindex`" in cli("status", "--data", tmp_path).stdout
    cli("reindex", "--data", tmp_path)
    with Client.open(tmp_path) as client:
        status = client.status()
        assert (status.recipe, status.incomplete) == (recipes.named(btc_spaces=["hsv"]), 0)
        assert len(client.search(Query(text="a circle")).hits) == 5


def enlarged(path, images):
    """Give a store of format 1 so many more images that its migration takes a while."""
    with contextlib.closing(sqlite3.connect(path)) as db, db:
        numbers = f"WITH RECURSIVE n(i) AS (SELECT 100 UNION ALL SELECT i + 1 FROM n WHERE i < {99 + images})"
        for statement in (
            "images SELECT i, printf('%032x', i), format, width, height, file_size, taken, i FROM n, (SELECT * FROM images LIMIT 1)",
            "thumbnails SELECT i, x'ffd8ffd9' FROM n",
            "analyses SELECT i, i, recipe, i, 0, codes FROM n, (SELECT * FROM analyses LIMIT 1)",
            "label_maps SELECT i, labels FROM n, (SELECT * FROM label_maps LIMIT 1)",
            "locations SELECT i, source, CAST(i AS BLOB), i, '', '', '', message, 0 FROM n, (SELECT * FROM locations LIMIT 1)",
        ):
            db.execute(f"{numbers} INSERT INTO {statement}")


def version_of(path):
    with contextlib.closing(sqlite3.connect(path)) as db:
        assert db.execute("PRAGMA quick_check").fetchone() == ("ok",)
        return db.execute("PRAGMA user_version").fetchone()[0]


def check_enlarged(folder, images):
    with Client.open(folder) as client:
        example, *_ = expected("")["hits"][0][0]
        assert client.status().images == 5 + images
        assert len(client.search(Query(image_id=example, limit=1000)).hits) == 1000


@pytest.mark.slow
def test_a_killed_migration_leaves_a_store_that_opens(tmp_path):
    enlarged(path := old_store(tmp_path), 40_000)
    chooser, versions = random.Random(0), []
    for _ in range(6):
        command = [INTARSIA, "status", "--data", tmp_path]
        with subprocess.Popen(
            command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
        ) as process:
            process.stderr.readline()  # It says that it has begun.
            time.sleep(chooser.uniform(0, 0.1 * len(versions)))
            process.kill()
        versions.append(version_of(path))
    assert versions[0] == 1
    check_enlarged(tmp_path, 40_000)
    assert version_of(path) == 2


@pytest.mark.slow
def test_a_migration_that_runs_out_of_disk_leaves_a_store_that_can_be_read(mounts, tmp_path):
    enlarged(made := old_store(tmp_path / "made"), 5000)
    disk = mounts.drive(tmp_path / "disk", size=made.stat().st_size + 2**20)
    (path := disk / made.name).write_bytes(made.read_bytes())
    check_enlarged(disk, 5000)
    assert "disk is full" in cli("remove", "0" * 29 + "064", "--data", disk, code=2).stderr
    assert version_of(path) == 1
    mounts.resize(disk, 10 * made.stat().st_size)
    check_enlarged(disk, 5000)
    assert version_of(path) == 2


@pytest.mark.slow
def test_a_read_only_store_of_format_1_can_be_searched_and_exported(mounts, client, tmp_path):
    old_store(tmp_path / "data")
    backup = io.BytesIO()
    with Client.open(mounts.read_only(tmp_path / "data")) as frozen:
        check(frozen, "")
        frozen.export_to(backup)
        with pytest.raises(FailedPrecondition, match="read-only"):
            frozen.remove(next(frozen.images()).id)
    backup.seek(0)
    client.import_from(backup)
    check(client, "")


def load_old_indices(settings):
    dump = json.loads(gzip.decompress((FORMATS / "index-1.json.gz").read_bytes()))
    with elasticsearch.Elasticsearch(settings.url) as raw:
        for suffix, index in dump.items():
            alias, documents = settings.index + suffix, index.pop("documents")
            raw.indices.create(index=f"{alias}-v1", aliases={alias: {}}, **index)
            actions = ({"_id": name, "_source": body} for name, body in documents.items())
            bulk(raw, actions, index=alias, refresh=True)


@pytest.mark.slow
@pytest.mark.parametrize("writes_before_the_fault", [None, 0, 1, 2, 3])
def test_an_index_of_format_1_opens_even_after_a_broken_migration(
    elastic, tmp_path, monkeypatch, writes_before_the_fault
):
    load_old_indices(elastic)
    if writes_before_the_fault is not None:
        create, writes = migration._create, []

        def failing(*arguments):
            if len(writes) >= writes_before_the_fault:
                raise Unavailable("disk is full")
            writes.append(create(*arguments))

        with monkeypatch.context() as patch, Client(Wiring(tmp_path, elastic)) as client:
            patch.setattr(migration, "_create", failing)
            patch.setattr(migration, "_BATCH", 3)
            with pytest.raises(Unavailable, match="disk is full"):
                add(client, {"new": scene(9)})
            check_fresh_analyses(client, "-elasticsearch", 0.0001)
        with elasticsearch.Elasticsearch(elastic.url) as raw:
            assert list(raw.indices.get_alias(name=elastic.index)) == [f"{elastic.index}-v1"]
            assert raw.count(index=elastic.index)["count"] == 5
    with Client(Wiring(tmp_path, elastic)) as client:
        check(client, "-elasticsearch")
        check_fresh_analyses(client, "-elasticsearch", 0.0001)
        assert client.reindex(client.status().next_recipe).indexed == 4
        assert client.status().recipe == recipes.named("paper")
    with elasticsearch.Elasticsearch(elastic.url) as raw:
        assert not raw.indices.get(index=f"{elastic.index}*-v1")


@pytest.mark.slow
def test_search_goes_on_while_an_index_is_migrated(elastic, tmp_path, monkeypatch):
    load_old_indices(elastic)
    create, may_copy, has_swapped = migration._create, threading.Event(), threading.Event()
    monkeypatch.setattr(migration, "_create", lambda *given: may_copy.wait(60) and create(*given))
    with Client(Wiring(tmp_path, elastic)) as client, ThreadPoolExecutor(4) as pool:
        check_fresh_analyses(client, "-elasticsearch", 0.0001)
        assert len(client.search(Query(filter=Filter(min_width=100)), encoded(scene(9))).hits) == 5
        for newer in (Filter(orientation="landscape"), Filter(where=where("rating>3"))):
            with context.request("", 30), pytest.raises(Unavailable, match="being upgraded"):
                client.search(Query(filter=newer))
        sources = client.status().sources
        assert [removal.path for source in sources for removal in source.removals] == [b"private"]

        def keep_searching():
            while not has_swapped.is_set():
                check_fresh_analyses(client, "-elasticsearch", 0.0001)

        searchers = [pool.submit(keep_searching) for _ in range(4)]
        time.sleep(0.3)
        may_copy.set()
        with elasticsearch.Elasticsearch(elastic.url) as raw:
            eventually(lambda: not raw.indices.get(index=f"{elastic.index}*-v1"))
        time.sleep(0.3)
        has_swapped.set()
        assert [searcher.exception() for searcher in searchers] == [None] * 4
        check(client, "-elasticsearch")
        add(client, {"new": scene(9)})
        assert client.status().images == 6


@pytest.mark.slow
def test_a_server_answers_and_stops_while_its_migration_is_held_up(elastic, tmp_path):
    load_old_indices(elastic)
    options = "--elasticsearch", elastic.url, "--elasticsearch-index", elastic.index
    with elasticsearch.Elasticsearch(elastic.url) as raw:
        # The new indices take no writes.
        closed = {"settings": {"index.blocks.write": True}}
        patterns = [f"{elastic.index}*-v2"]
        raw.indices.put_index_template(name=elastic.index, index_patterns=patterns, template=closed)
        with Served("serve", tmp_path, *options) as server:
            url = server.ready().url
            assert len(http(f"{url}/api/v1/search", image=encoded(scene(9))).json["hits"]) == 5
            assert http(f"{url}/").status == 200
            assert http(f"{url}/api/v1/images", image=encoded(scene(9))).status == 503
            assert server.stop() == 0
        raw.indices.delete_index_template(name=elastic.index)
        raw.indices.put_settings(index=patterns[0], settings={"blocks.write": None})
        cli("status", *options)
        assert list(raw.indices.get_alias(name=elastic.index)) == [f"{elastic.index}-v2"]
