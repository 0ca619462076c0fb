"""Arrays in and out, batches, rows, and originals in a ZIP."""

import io
import random
import tracemalloc
import zipfile

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from helpers import add, encoded, scene
from intarsia.client import Client, Query, at, rows
from intarsia.errors import InvalidArgument, NotFound
from intarsia.v1 import collection_pb2 as pb
from intarsia.workflows import handing


def test_a_picture_in_any_form_gives_the_same_hits(client, scenes):
    client.index(scenes)
    image, (exif := Image.Exif())[274] = scene(77), 6
    array, expected = np.asarray(image), client.search(image=encoded(image))
    turned = Image.open(io.BytesIO(encoded(image.transpose(Image.Transpose.ROTATE_90), exif=exif)))
    forms = [
        image,
        image.convert("RGBA"),
        turned,
        array,
        array / 255,
        array.astype(int),
        array.astype(np.uint16) * 257,
    ]
    assert client.search_many(Query(), forms) == [expected] * len(forms)
    for wrong in (
        7,
        [1],
        io.StringIO(),
        array.transpose(2, 0, 1),
        array - 128.0,
        np.array([["a"]]),
    ):
        with pytest.raises(InvalidArgument, match=r"^image: "):
            client.search(image=wrong)
    with pytest.raises(InvalidArgument, match="query: must be a Query"):
        client.search(image)
    for one in (array, image, "a.png"):
        with pytest.raises(InvalidArgument, match="not one picture"):
            client.search_many(images=one)
    with pytest.raises(NotFound, match="in search 1 of"):
        client.search_many([Query(), Query(image_id="0" * 32)])


def test_vectors_rank_as_searches_do_and_masks_cover_the_picture(any_store):
    ids = [
        i
        for _, i in sorted(add(any_store, {f"{n}": scene(n, (600, 400)) for n in range(8)}).items())
    ]
    (whole,), (regions,) = any_store.vectors(), any_store.vectors(regions=True)
    distances = np.linalg.norm(whole.vectors - whole.vectors[whole.ids == ids[0]], axis=1)
    hits = any_store.search(Query(image_id=ids[0])).hits
    assert dict(zip(whole.ids, np.exp(-distances / 2), strict=True)) == pytest.approx(
        {h.image.id: h.score for h in hits}, abs=1e-4
    )
    masks, found = any_store.masks(ids[0]), any_store.get_image(ids[0]).regions
    assert masks.shape == (len(found), 400, 600) and (masks.sum(axis=0) == 1).all()
    assert masks.mean(axis=(1, 2)) == pytest.approx([region.area for region in found], abs=0.01)
    assert regions.regions[regions.ids == ids[0]].tolist() == [region.number for region in found]
    assert (any_store.masks(scene(0, (600, 400))) == masks).all()
    assert next(any_store.vectors(True, "position.center")).vectors.shape == (len(regions.ids), 2)


def test_hits_are_rows_and_pictures_even_after_the_client_has_closed(tmp_path):
    with Client.open(tmp_path) as client:
        client.put_item("<b>", scene(1), {"price": 5, "width": "wide"})
        reply = client.search(Query(regions=[at(0.5, 0.1)]), scene(1))
    frame = pd.DataFrame(rows(reply))
    assert frame.loc[0, ["item", "price", "width", "field.width"]].tolist() == [
        "<b>",
        5,
        192,
        "wide",
    ]
    html = reply._repr_html_()
    assert "data:image/jpeg" in html and "<polygon" in html and "&lt;b&gt;" in html


def test_any_names_become_safe_and_distinct():
    chance, names, given = random.Random(2), handing.Names(), []
    pieces = [
        "..",
        "/",
        "\\",
        "a",
        "A",
        "é",
        "e\u0301",
        "NUL",
        ".jpg",
        ".exe",
        "\u202e",
        "\n",
        " (2)",
        "-",
        "x" * 300,
    ]
    for _ in range(2000):
        given.append(
            name := names.new(
                "".join(chance.choices(pieces, k=chance.randint(0, 4))), pb.Image(format="png")
            )
        )
        assert name.isprintable() and not set(name) & set("/\\") and name[0] not in ".- "
        assert (
            name.endswith((".jpg", ".png"))
            and len(name.encode()) < 255
            and not name.startswith("NUL.")
        )
    assert len({name.lower().replace("e\u0301", "é") for name in given}) == len(given)


def test_a_zip_streams_in_flat_memory(tmp_path):
    (tmp_path / "a").write_bytes(bytes(100_000))
    images = (pb.Image(format="png", file_size=100_000) for _ in range(1000))
    tracemalloc.start()
    with (tmp_path / "out.zip").open("wb") as out:
        out.writelines(handing.zipped(images, lambda _: ((tmp_path / "a").open("rb"), "a.png")))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    with zipfile.ZipFile(tmp_path / "out.zip") as archive:
        assert (len(set(archive.namelist())), archive.testzip(), peak < 5e6) == (1000, None, True)
