"""Items, fields and filters, on each store."""

import io
import operator
import random
from concurrent.futures import ThreadPoolExecutor
from datetime import date

import numpy as np
import pytest

from helpers import add, encoded, save_scenes, scene
from intarsia.client import Client, Condition, File, Filter, Location, Query, rows, where
from intarsia.domain.fields import plain
from intarsia.errors import InvalidArgument, NotFound
from intarsia.v1.collection_pb2 import ListFieldsRequest, ListImagesRequest, Visitor


def items(client, *conditions, **more):
    """By ranking and by listing, which must agree with each other and with the count."""
    given = Filter(where=where(*conditions), **more)
    ranked = client.search(Query(filter=given, limit=200), encoded(scene(0))).hits
    listed = client.search(Query(filter=given, limit=200)).hits
    total = client.catalog.list_images(ListImagesRequest(filter=given, with_total=True)).total
    found = [sorted(item.id for hit in hits for item in hit.items) for hits in (ranked, listed)]
    assert found[0] == found[1] and total == len(ranked)
    return found[0]


def test_an_items_life(any_store):
    first = any_store.put_item("007", scene(1), {"Price": 5, "made": date(1920, 5, 1), "old": True})
    any_store.put_item("7", scene(1), {"price": 50})
    assert plain(first.fields) == {"price": 5, "made": "1920-05-01", "old": "true"}
    assert (any_store.status().images, items(any_store, "price<10")) == (1, ["007"])
    any_store.patch_item("007", {"price": 60, "old": None})
    assert plain(any_store.get_item("007").fields) == {"price": 60, "made": "1920-05-01"}
    assert (items(any_store, "price<10"), items(any_store, "price>55")) == ([], ["007"])
    with pytest.raises(InvalidArgument, match="image: not an image"):
        any_store.put_item("007", b"no")
    assert plain(any_store.put_item("007", fields={"a": 1}).fields) == {"a": 1}
    assert any_store.search(Query(item_id="7")).hits[0].image.id == first.image_id
    assert not list(any_store.duplicates()) and not any_store.status().failed
    any_store.delete_item("007")
    assert any_store.get_item("7").image_id == first.image_id
    any_store.put_item("7", scene(2))
    assert any_store.status().images == 1
    any_store.delete_item("7")
    assert any_store.status().images == 0
    for call in (any_store.get_item, any_store.delete_item, lambda i: any_store.patch_item(i, {})):
        with pytest.raises(NotFound):
            call("7")


def test_conditions_agree_with_python_while_items_change(any_store):
    chance, every = random.Random(4), {}
    pictures = list(add(any_store, {f"{n}": scene(n, (48, 32)) for n in range(12)}).values())
    tests = {
        "<": operator.lt,
        "<=": operator.le,
        ">": operator.gt,
        ">=": operator.ge,
        "=": operator.eq,
    }

    def fields():
        return {
            "price": chance.choice([-2.5, 0, 0.1, 0.3, 7, 1e9]),
            "made": f"{chance.choice([1890, 1969, 2020])}-0{chance.randint(1, 3)}-15",
            "tags": chance.sample(["Red", "blue", "É b"], chance.randint(1, 2)),
        }

    every = {f"i{n}": fields() for n in range(30)}
    files = [
        File(Location(item=name, facts={"fields": own}), image_id=chance.choice(pictures))
        for name, own in every.items()
    ]
    assert all(answer.image_id for _, answer in any_store.add(files))
    for _ in range(12):
        name = chance.choice(list(every))
        every[name] = fields()
        any_store.patch_item(name, every[name])
        any_store.delete_item(name := chance.choice(list(every)))
        del every[name]
        (one, other), price = chance.choices(list(tests), k=2), chance.choice([-2.5, 0, 0.3, 7])
        month, tags = (
            chance.choice(["1969", "1969-02", "2020-01"]),
            chance.sample(["red", "BLUE", "é B"], 2),
        )
        asked = f"price{one}{price}", f"MADE {other} {month}", *(f"tags={tag}" for tag in tags)
        assert items(any_store, *asked) == sorted(
            name
            for name, own in every.items()
            if tests[one](own["price"], price)
            and tests[other](own["made"][: len(month)], month)
            and {tag.lower() for tag in own["tags"]} & {tag.lower() for tag in tags}
        )
    many = Condition(field="price", any_of=[{"number_value": n} for n in range(5, 30)])
    hits = any_store.search(Query(filter=Filter(where=[many])), encoded(scene(0))).hits
    assert sum(len(hit.items) for hit in hits) == sum(own["price"] == 7 for own in every.values())


def test_words_fields_and_what_is_offered(any_store):
    any_store.put_item("INV-606", scene(1), {"price": 1, "kind": "Vase", "note": "chipped rim"})
    any_store.put_item("INV-7", scene(2), {"price": 606, "kind": "Vase"})
    any_store.put_item("INV-8", scene(3), {"kind": "vase"})
    assert items(any_store, words="INV-606") == items(any_store, words="chip") == ["INV-606"]
    assert items(any_store, words="chip", visitor=Visitor(fields=["kind"])) == []
    assert len(items(any_store, words="vas", visitor=Visitor(fields=["kind"]))) == 3
    with pytest.raises(InvalidArgument, match="no field 'prise'; choose from kind, note, price"):
        items(any_store, "prise<5")
    with pytest.raises(InvalidArgument, match="kind: holds text"):
        items(any_store, "kind<5")
    with pytest.raises(InvalidArgument, match="'cheap' is no number"):
        items(any_store, "price<cheap")
    any_store.delete_item("INV-606")
    kind, price = any_store.catalog.list_fields(ListFieldsRequest()).fields
    assert ([(t.text.lower(), t.count) for t in kind.common], price.kinds) == (
        [("vase", 2)],
        ["number"],
    )


def test_only_the_items_of_a_picture_that_meet_the_filter_count(any_store):
    any_store.put_item("A", scene(1), {"title": "Cow", "price": 10, "made": 1925})
    any_store.put_item("B", scene(1), {"title": "Cow print", "price": 20, "made": "1919-05-01"})
    assert (items(any_store, words="prin"), items(any_store, words="cow")) == (["B"], ["A", "B"])
    assert [row["item"] for row in rows(any_store.images(Filter(where=where("price=20"))))] == ["B"]
    assert (items(any_store, "made>=1920-01"), items(any_store, "made<1925-01")) == (["A"], ["B"])
    any_store.put_item("C", scene(2), {"title": "Printer"})
    any_store.put_item("D", scene(3), {"title": "Reprint"})
    assert items(any_store, words="prin") == ["B", "C"]
    for wrong in ("price=<20", "price=1,500"):
        with pytest.raises(InvalidArgument, match=r"must be like|holds number"):
            items(any_store, wrong)


def test_a_file_in_the_folder_that_was_asked_for_comes_first(any_store, tmp_path):
    for folder in ("a", "b"):
        any_store.index(save_scenes(tmp_path / "photos" / folder, 1))
    for prefix in ("a", "b", f"{tmp_path}/photos/b"):
        (row,) = rows(any_store.search(Query(filter=Filter(prefix=prefix))))
        assert row["address"].endswith(f"{prefix}/scene-0.jpg")


def test_values_from_a_data_frame(client):
    given = {
        "made": np.datetime64("2020-01-02", "ns"), "old": np.True_, "n": np.int64(2**60 + 1),
        "tags": np.array(["a", "b"]), "none": np.float32("nan"),
    }  # fmt: skip
    assert plain(client.put_item("a", scene(1), given).fields) == {
        "made": "2020-01-02", "old": "true", "n": str(2**60 + 1), "tags": ["a", "b"],
    }  # fmt: skip


def test_patches_at_once_all_hold(any_store):
    any_store.put_item("a", scene(1))
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda n: any_store.patch_item("a", {f"f{n}": n}), range(8)))
    assert plain(any_store.get_item("a").fields) == {f"f{n}": n for n in range(8)}


def test_items_survive_export_and_import(any_store, tmp_path):
    with Client.open(tmp_path / "first") as first, Client.open(tmp_path / "last") as last:
        put = [
            first.put_item(name, scene(1), {"price": n, "tags": ["a", name]})
            for n, name in enumerate("xy")
        ]
        for source, target in ((first, any_store), (any_store, last)):
            source.export_to(backup := io.BytesIO())
            target.import_from(io.BytesIO(backup.getvalue()))
            assert [target.get_item(name) for name in "xy"] == put
            assert items(target, "price>0", "tags=a") == ["y"]


@pytest.mark.slow
def test_fields_do_not_grow_the_mapping(elastic, tmp_path):
    import elasticsearch

    from intarsia.wiring import Wiring

    with (
        Client(Wiring(tmp_path, elastic)) as client,
        elasticsearch.Elasticsearch(elastic.url) as raw,
    ):
        client.put_item("a", scene(1))
        before = raw.indices.get_mapping(index=elastic.index).body
        client.patch_item("a", {f"f.{n} *(": n for n in range(100)})
        assert raw.indices.get_mapping(index=elastic.index).body == before
        assert items(client, "f.7 *(=7") == ["a"]


def test_folders_by_part_of_a_path_starts_of_words_and_shapes(any_store, tmp_path):
    sizes = {
        "2024/Beach/a.png": (60, 40), "beach/2024/b.png": (40, 60), "beaches/c.png": (50, 50),
        "Ko\u0308ln/パン.png": (61, 40), "x/バン काम.png": (62, 40), "x/कम 서울에서 мой.png": (63, 40),
    }  # fmt: skip
    for seed, (name, size) in enumerate(sizes.items()):
        (path := tmp_path / "Trips" / name).parent.mkdir(parents=True, exist_ok=True)
        scene(seed, size).save(path)
    any_store.index(tmp_path / "Trips")

    def found(**given):
        hits = any_store.search(Query(filter=Filter(**given)), encoded(scene(0))).hits
        widths = sorted(image.width for image in any_store.images(Filter(**given)))
        assert widths == sorted(hit.image.width for hit in hits)
        return widths

    assert (found(prefix="beach"), found(prefix="2024/beach/")) == ([40, 60], [60])
    assert (
        found(prefix="köln")
        == found(prefix=f"{tmp_path}/Trips/Köln")
        == found(words="KOLN")
        == [61]
    )
    assert (found(words="bea"), len(found(words="trip")), found(words="202")) == (
        [40, 50, 60],
        6,
        [],
    )
    assert (
        found(words="bea", visitor=Visitor()) == found(words="pytest") == found(words="мои") == []
    )
    assert [found(words=w) for w in ("パン", "バン", "काम", "कम", "서울")] == [
        [61],
        [62],
        [62],
        [63],
        [63],
    ]
    assert (found(orientation="portrait"), found(orientation="square")) == ([40], [50])
    folders = any_store.catalog.list_fields(ListFieldsRequest()).folders
    assert (len(folders), folders[-1].text, folders[-1].count) == (5, f"{tmp_path}/Trips/x", 2)
