"""Many locations, deletions during a search, and the codes in memory."""

import io

import pytest

from helpers import add, cli, encoded, names, scene
from intarsia.client import Client, File, Location, Query
from intarsia.matching.ranking import tables
from intarsia.rpc.paging import pages
from intarsia.v1.collection_pb2 import ForgetFilesRequest, Image, ListLocationsRequest, Record
from intarsia.v1.matching_pb2 import WriteRequest


def test_a_reply_holds_a_hundred_locations_and_the_rest_are_paged(any_store, client):
    (image_id,) = add(any_store, {"/logo/0000": scene(1)}).values()
    every = [f"/logo/{number:04}" for number in range(1500)]
    record = Record(image=Image(id=image_id, locations=[Location(address=a) for a in every[::-1]]))
    any_store.services.matching.write(WriteRequest(entries=[WriteRequest.Entry(record=record)]))
    (hit,) = any_store.search(image=encoded(scene(1))).hits
    assert ([at.address for at in hit.image.locations], hit.image.location_count) == (
        every[:100],
        1500,
    )
    listed = pages(
        any_store.catalog.list_locations, ListLocationsRequest(image_id=image_id, page_size=400)
    )
    assert [at.address for page in listed for at in page.locations] == every
    any_store.export_to(backup := io.BytesIO())
    client.import_from(io.BytesIO(backup.getvalue()))
    assert [at.address for at in next(client.images()).locations] == every
    assert any_store.remove("/logo/1400") == 1
    assert len(list(any_store.skipped(3))) == 1500


def test_a_deletion_during_a_search_does_not_end_its_paging(wiring, scenes, monkeypatch):
    rank, deleted = tables.rank, []

    def overtaken(*arguments):
        ranked = rank(*arguments)
        if not deleted:
            deleted.append(other.remove(scenes / "scene-3.jpg"))
        return ranked

    with Client(wiring) as client, Client(wiring) as other:
        client.index(scenes)
        monkeypatch.setattr(tables, "rank", overtaken)
        reply = client.search(Query(limit=5), scenes / "scene-3.jpg")
        assert (deleted, len(reply.hits), bool(reply.next_page_token)) == ([1], 5, True)


def test_the_mirror_is_rebuilt_once_most_of_it_is_dead(client):
    def small(number):
        return encoded(scene(number, (16, 12)))

    list(client.add(File(Location(address=str(n)), data=small(n)) for n in range(2000)))
    store, example = client.services.matching._store, small(1999)
    before = [
        hit
        for hit in client.search(Query(limit=1000), example).hits
        if int(hit.image.locations[0].address) >= 1900
    ]
    first = store._mirror
    client.catalog.forget_files(
        ForgetFilesRequest(source="api", paths=[b"%d" % n for n in range(1900)])
    )
    for is_rebuilt in (False, True):
        assert list(client.search(Query(limit=len(before)), example).hits) == before
        assert (store._mirror is not first) == is_rebuilt
    assert store._mirror[1]._followed["look"].table.rows.end == 100
    add(client, {"back": small(5)})
    assert names(client.search(Query(limit=1), small(5))) == ["back"]


def test_reindex_keeps_the_other_spaces_and_makes_only_the_new_one(scenes):
    cli("index", scenes / "scene-1.jpg", "--btc-spaces", "rgb,yuv")
    assert cli("reindex", "--btc-spaces", "hsv").stdout.endswith(
        "BTC in rgb, hsv, kekre-luv, yuv\n"
    )
    assert (
        cli("reindex", "--btc-spaces", "none,hsv").stdout
        == "0 analysed again. Recipe: default, BTC in hsv, kekre-luv\n"
    )


@pytest.mark.parametrize("command", ["status", "search", "duplicates", "reindex", "forget"])
def test_a_mistyped_data_folder_is_an_error_and_is_not_made(tmp_path, command):
    for folder in (tmp_path / "typo", tmp_path):
        assert "there is no collection" in cli(command, "--data", folder, code=2).stderr
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_a_mistyped_index_is_an_error(elastic):
    options = "--elasticsearch", elastic.url, "--elasticsearch-index", elastic.index
    assert "there is no collection" in cli("status", *options, code=2).stderr
