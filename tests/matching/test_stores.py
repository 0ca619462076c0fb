"""One suite for both stores."""

import io
import math
import os
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest
from PIL import ExifTags, Image

from helpers import BLUE, RED, add, addresses, encoded, names, picture, save_scenes, scene
from intarsia import recipes
from intarsia.client import Client, File, Filter, Location, Query, QueryRegion, at
from intarsia.errors import FailedPrecondition, InvalidArgument, NotFound
from intarsia.rpc.paging import pages
from intarsia.v1.catalog_pb2 import IndexResponse
from intarsia.v1.collection_pb2 import ExportRequest, ListImagesRequest, Page
from intarsia.v1.query_pb2 import Box, Paint
from intarsia.workflows.jobs import Observer

QUERIES = [
    Query(),
    Query(method="btc:kekre-luv:2"),
    Query(regions=[at(0.5, 0.1)]),
    Query(regions=[at(0.5, 0.9)], weights={"color": 0, "texture": 0, "shape": 0, "position": 1}),
    Query(regions=[at(0.5, 0.02, 3), at(0.5, 0.98)], weights={"shape": 2}),
    Query(regions=[at(0.5, 0.02), at(0.5, 0.98)], combine="any", min_score=0.2),
    Query(
        regions=[QueryRegion(box=Box(x1=0.5, y1=0.5)), QueryRegion(paint=Paint(color="#c01010"))]
    ),
    Query(regions=[QueryRegion(paint=Paint(color="#c01010"), unwanted=True)]),
    Query(regions=[at(0.5, 0.1)], filter=Filter(words="scene 7")),
]


def dated(seed, taken, size=(192, 128)):
    exif = Image.Exif()
    exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal] = taken
    return encoded(scene(seed, size), "JPEG", exif=exif)


def everything(client):
    return list(client.catalog.export(ExportRequest()))


def moved(source, target):
    backup = io.BytesIO()
    source.export_to(backup)
    backup.seek(0)
    return target.import_from(backup)


def test_a_stored_image_and_its_upload_find_the_same(any_store, scenes):
    any_store.index(scenes)
    path = scenes / "scene-3.jpg"
    view = any_store.analyze(path)
    for query in QUERIES[:6]:
        by_id, carried = Query(image_id=view.image.id), Query(analysis=view.analysis)
        by_id.MergeFrom(query)
        carried.MergeFrom(query)
        reply = any_store.search(query, path)
        assert reply == any_store.search(by_id) == any_store.search(carried)
        assert [h.score for h in reply.hits if h.image.id == view.image.id] == [1]
    any_store.search(image=encoded(scene(999)))
    assert any_store.status().images == 40


def test_each_hit_explains_its_score(any_store, scenes):
    any_store.index(scenes)
    weights = {"color": 2, "texture": 0.5, "shape": 0, "position": 1}
    query = Query(regions=[at(0.5, 0.02, 3), at(0.5, 0.98)], weights=weights, outlines=True)
    hits = any_store.search(query, scenes / "scene-1.jpg").hits
    assert len(hits) == 20
    for hit in hits:
        first, second = hit.matches
        assert first.region != second.region
        assert hit.score == pytest.approx(first.similarity**0.75 * second.similarity**0.25, 1e-5)
        for match in hit.matches:
            distance = math.sqrt(sum(weights[f] * d**2 for f, d in match.distances.items()))
            assert match.similarity == pytest.approx(math.exp(-distance / 2), 1e-5)
            assert (
                match.outline == any_store.get_image(hit.image.id).regions[match.region - 1].outline
            )


def test_a_backup_moves_between_stores_with_the_same_records_and_answers(
    any_store, client, tmp_path
):
    folder = save_scenes(tmp_path / "photos", 300)
    (folder / "broken.jpg").write_bytes(b"no")
    (folder / os.fsdecode(b"caf\xe9.jpg")).write_bytes(dated(300, "2021:05:06 07:08:09"))
    client.index(folder)
    client.remove(folder / "scene-0.jpg")
    assert moved(client, any_store) == moved(client, any_store) == 300
    for query in QUERIES:
        example = encoded(scene(1000))
        assert any_store.search(query, example) == client.search(query, example)
    with Client.open(tmp_path / "back") as back:
        moved(any_store, back)
        assert everything(back) == everything(any_store) == everything(client)
    assert any_store.index(folder).summary() == "0 indexed, 300 unchanged, 2 skipped as before"


def test_pages_join_up(any_store, scenes):
    any_store.index(scenes)
    example = scenes / "scene-2.jpg"
    for regions in ([], [at(0.5, 0.5)]):
        paged = list(pages(lambda q: any_store.search(q, example), Query(regions=regions, limit=7)))
        whole = any_store.search(Query(regions=regions, limit=1000), example)
        assert len(paged) == 6
        assert [hit for page in paged for hit in page.hits] == list(whole.hits)
    with pytest.raises(InvalidArgument, match="page_token"):
        any_store.search(Query(page_token="nonsense"))


def test_filters_apply_before_the_limit_and_work_alone(any_store):
    add(any_store, {f"/other/{n}.png": scene(n) for n in range(10, 45)})
    add(
        any_store,
        {
            "/photos/2020/Café_Zürich-01.jpg": dated(1, "2020:06:30 23:00:00", (300, 200)),
            "/photos/2020-old/東京タワー.jpg": dated(2, "1965:01:02 03:04:05", (100, 400)),
            "/photos/2020/deep/blank.jpg": dated(3, "0000:00:00 00:00:00"),
            "https://Example.org/img/red%20bus.webp?w=1": encoded(scene(4), "WEBP", quality=1),
        },
    )
    labelled = Location(
        address="x", labels={"number": "INV-77"}, page=Page(title="Ships", alt="a sail")
    )
    list(any_store.add([File(labelled, data=encoded(scene(5), "GIF"))]))
    cafe, tokyo, bus = "Café_Zürich-01.jpg", "東京タワー.jpg", "red%20bus.webp?w=1"
    cases = [
        (Filter(min_width=300), {cafe}),
        (Filter(max_width=100, min_height=400, max_height=400), {tokyo}),
        (Filter(max_file_size=1500), {bus}),
        (Filter(formats=["JPG"]), {cafe, tokyo, "blank.jpg"}),
        (Filter(min_taken=datetime(2020, 6, 30, 23, tzinfo=UTC)), {cafe}),
        (Filter(max_taken=datetime(2000, 1, 1, tzinfo=UTC)), {tokyo}),
        (Filter(max_indexed=datetime(2000, 1, 1, tzinfo=UTC)), set()),
        (Filter(min_indexed=datetime(2000, 1, 1, tzinfo=UTC), formats=["gif"]), {"x"}),
        (Filter(prefix="/photos/2020"), {cafe, "blank.jpg"}),
        (Filter(prefix="https://Example.org/im"), {bus}),
        (Filter(host="EXAMPLE.org"), {bus}),
        (Filter(words="zurich CAFE\u0301"), {cafe}),
        (Filter(words="東京"), {tokyo}),
        (Filter(words="bus red"), {bus}),
        (Filter(words='inv 77" ships* sail'), {"x"}),
        (Filter(words="cafe OR bus"), set()),
        (Filter(words="cafe", prefix="/other"), set()),
    ]
    for given, expected in cases:
        assert set(names(any_store.search(Query(filter=given, limit=3)))) == expected, given
        for regions in ([], [at(0.5, 0.5)]):
            reply = any_store.search(
                Query(filter=given, limit=3, regions=regions), encoded(scene(20))
            )
            assert set(names(reply)) == expected, given


def test_sorting_by_date_puts_unknown_dates_last(any_store):
    dates = {
        "b": "2001:01:01 00:00:00",
        "x": " ",
        "a": "1960:01:01 00:00:00",
        "y": "",
        "c": "2022:01:01 00:00:00",
    }
    for seed, (name, date) in enumerate(dates.items()):
        add(any_store, {name: dated(seed, date)})
    for order, expected in {
        "taken": "abcxy",
        "-taken": "cbayx",
        "indexed": "bxayc",
        "-indexed": "cyaxb",
    }.items():
        listed = pages(any_store.catalog.list_images, ListImagesRequest(order=order, page_size=2))
        assert "".join(i.locations[0].address for page in listed for i in page.images) == expected
        best_first = "".join(names(any_store.search(Query(), encoded(scene(9)))))
        if order.endswith("taken"):
            expected = expected[:3] + "".join(name for name in best_first if name in "xy")
        assert "".join(names(any_store.search(Query(order=order), encoded(scene(9))))) == expected


def test_a_minimum_score_cuts_the_list(any_store, scenes):
    any_store.index(scenes)
    hits = any_store.search(image=scenes / "scene-0.jpg").hits
    least = (hits[4].score + hits[5].score) / 2
    assert any_store.search(Query(min_score=least), scenes / "scene-0.jpg").hits == hits[:5]


def test_an_image_is_its_content_and_goes_with_its_last_location(any_store):
    red, blue = picture(RED), picture(BLUE)
    ids = add(any_store, {"a": red, "b": red})
    assert (ids["a"], any_store.status().images) == (ids["b"], 1)
    add(any_store, {"a": blue})
    assert names(any_store.search(image=encoded(red))) == ["b", "a"]
    add(any_store, {"a": red, "b": blue})
    assert names(any_store.search(image=encoded(red))) == ["a", "b"]
    add(any_store, {"a": blue})
    (hit,) = any_store.search(image=encoded(red)).hits
    assert (hit.image.id != ids["a"], hit.score < 1) == (True, True)
    assert any_store.status().images == 1
    with pytest.raises(NotFound):
        any_store.get_image(ids["a"])


def test_writers_that_add_locations_to_one_image_lose_none(wiring):
    def write(writer):
        with Client(wiring) as client:
            for number in range(6):
                add(client, {f"{writer}-{number}": picture(RED)})

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(write, range(4)))
    with Client(wiring) as client:
        assert (client.status().images, len(addresses(client))) == (1, 24)


def test_a_second_process_sees_additions_and_removals(wiring):
    with Client(wiring) as reader, Client(wiring) as writer:
        query = Query(filter=Filter(formats=["png"]))
        assert not reader.search(query, encoded(picture(RED))).hits
        ids = add(writer, {"red": picture(RED), "blue": picture(BLUE)})
        assert names(reader.search(query, encoded(picture(RED)))) == ["red", "blue"]
        writer.remove(ids["red"])
        assert names(reader.search(Query(limit=1), encoded(picture(RED)))) == ["blue"]
        ((_, answer),) = writer.add([File(data=encoded(picture(RED)))])
        assert answer.outcome == IndexResponse.OUTCOME_REMOVED


def test_a_missing_colour_space_says_how_to_add_it(any_store, scenes):
    any_store.index(scenes / "scene-0.jpg")
    query = Query(method="btc:hsv:3")
    with pytest.raises(FailedPrecondition, match="intarsia reindex --btc-spaces hsv"):
        any_store.search(query, scenes / "scene-0.jpg")
    with pytest.raises(FailedPrecondition, match="intarsia reindex"):
        any_store.set_recipe(recipes.named(btc_spaces=["all"], model="none"))
    any_store.reindex(recipes.named(btc_spaces=["all"], model="none"))
    assert any_store.search(query, scenes / "scene-0.jpg").hits[0].score == 1


def test_reindex_resumes_and_search_keeps_to_the_old_recipe_until_it_ends(
    any_store, client, tmp_path
):
    folder, paper = save_scenes(tmp_path / "photos", 250), recipes.named("paper")
    any_store.index(folder)
    example = any_store.analyze(encoded(scene(500)))
    query = Query(analysis=example.analysis, regions=[at(0.5, 0.5)])
    before = any_store.search(query)

    class Interrupt(Observer):
        def answered(self, location, response):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        any_store.reindex(paper, Interrupt())
    assert any_store.status().next_recipe == paper
    assert any_store.search(query) == before
    uploaded = add(any_store, {"upload": scene(600)})["upload"]
    assert 0 < any_store.reindex(paper).indexed < 250
    status = any_store.status()
    assert (status.recipe, status.HasField("next_recipe")) == (paper, False)
    assert any_store.get_image(uploaded).analysis.from_thumbnail
    client.set_recipe(paper)
    client.index(folder)
    for image in list(client.images())[::25]:
        assert any_store.get_image(image.id).analysis == client.get_image(image.id).analysis
    # An analysis by the old recipe still works, by way of its thumbnail.
    assert len(any_store.search(query).hits) == 20


def test_duplicates_are_found(any_store):
    original = scene(1, (384, 256))
    add(any_store, {"big": original, "small": original.resize((192, 128)), "other": scene(2)})
    add(any_store, {"twin-a": scene(3), "twin-b": scene(3)})
    groups = [[at.address for i in g.images for at in i.locations] for g in any_store.duplicates()]
    assert groups == [["big", "small"], ["twin-a", "twin-b"]]
