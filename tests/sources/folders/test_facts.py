"""Dates, captions and sidecars; RAW and JPEG pairs; and reading again after an upgrade."""

import io
import json
from datetime import UTC, datetime

import numpy as np
import pytest
from PIL import Image

from helpers import encoded, scene
from intarsia.catalog import analysis, indexing
from intarsia.client import Filter, Query, where
from intarsia.domain import dates, fields
from intarsia.imaging import decode
from intarsia.sources.folders import walk
from intarsia.v1.collection_pb2 import ListImagesRequest
from intarsia.workflows.jobs import Job
from made_files import dng, iptc, listed, tiff, with_iptc, xmp

DAY = Filter(
    min_taken=datetime(2020, 5, 6, tzinfo=UTC), max_taken=datetime(2020, 5, 6, 23, tzinfo=UTC)
)
TAKEOUT = json.dumps({"title": "x.jpg", "photoTakenTime": {"timestamp": "1588748889"}}).encode()
CREATED = xmp(attributes='ps:DateCreated="2020-05-06T07:08:09+09:00"')
LONG = "a picture with a name that goes on and on and on and on"


def jpeg(seed, details=None, tags=None, **options):
    (exif := Image.Exif()).update(tags or {})
    exif.get_ifd(0x8769).update(details or {})
    return encoded(scene(seed, (64, 48)), "JPEG", exif=exif, **options)


def write(folder, files):
    for name, data in files.items():
        (folder / name).write_bytes(data)


def by_name(client, given=None):
    return {image.locations[0].path.decode(): image for image in client.images(given)}


def test_every_place_for_a_date(any_store, tmp_path):
    pictures = {
        "hour.jpg": (jpeg(1, {0x9003: "2020/05/06 7:08:09 +0200"}), "exif"),
        "zero.jpg": (jpeg(2, {0x9003: "0000:00:00 00:00:00", 0x9004: "2020:05:06 07:08:09"}), "digitized"),
        "xmp.jpg": (jpeg(3, xmp=CREATED), "xmp"),
        "iptc.jpg": (with_iptc(jpeg(4), (55, b"20200506"), (60, b"070809+0000")), "iptc"),
        "iptc.tif": (tiff(np.asarray(scene(5)), extratags=[(33723, "B", 13, iptc((55, b"20200506")), True)]), "iptc"),
        "wrong clock.JPG": (jpeg(6, {0x9003: "2000:01:01 00:00:00"}), "sidecar"),
        "dark.jpg": (jpeg(7), "sidecar"),
        "2019-01-01.jpg": (jpeg(8, {0x9003: "2020:05:06 07:08:09"}), "exif"),
        "IMG-20200506-WA0001.jpg": (jpeg(9), "name"),
        **{name: (jpeg(seed), "takeout") for seed, name in enumerate(
            ["a.jpg", "a-edited.jpg", "b(1).jpg", "c.jpeg", "d.jpg", "e(2).jpg", "f.jpg", f"{LONG[:47]}.jpg"], 10)},
    }  # fmt: skip
    takeouts = [
        "a.jpg",
        "b.jpg(1)",
        "c.jpeg.supplemental-metadata",
        "d.jpg.suppl",
        "e.jpg.supplemental-metadata(2)",
        "f",
        LONG[:46],
    ]
    write(tmp_path, {name: data for name, (data, _) in pictures.items()})
    write(tmp_path, {f"{name}.json": TAKEOUT for name in takeouts})
    write(
        tmp_path,
        {
            "wrong clock.XMP": CREATED,
            "dark.jpg.xmp": CREATED,
            "b.jpg": jpeg(30),
            "notes.json": b"{}",
        },
    )
    assert any_store.index(tmp_path).summary() == f"{len(pictures) + 1} indexed, 1 unsupported"
    found = {name: image.taken_from for name, image in by_name(any_store, DAY).items()}
    assert found == {name: origin for name, (_, origin) in pictures.items()}
    assert len(any_store.search(Query(filter=DAY, limit=50), jpeg(1)).hits) == len(pictures)
    (tmp_path / "wrong clock.XMP").unlink()
    (tmp_path / "IMG-20200506-WA0001.jpg").rename(tmp_path / "undated.jpg")
    any_store.index(tmp_path)
    every = by_name(any_store)
    assert (
        every["wrong clock.JPG"].taken.ToDatetime().year,
        every["undated.jpg"].HasField("taken"),
    ) == (2000, False)
    assert len(any_store.search(Query(filter=DAY, limit=50), jpeg(1)).hits) == len(pictures) - 2


@pytest.mark.parametrize(
    ("name", "expected"),
    [("PXL_20200506_070809123.jpg", "2020-05-06 07:08:09"), ("Screenshot 2020-05-06 at 7.08.09.png", "2020-05-06 07:08:09"),
     ("1950.05.06 wedding.jpg", "1950-05-06 00:00:00"), ("19500506.jpg", None), ("120200506.jpg", None),
     ("3fa20200506.jpg", None), ("05-06-2020.jpg", None), ("20201306.jpg", None), ("20990101.jpg", None),
     ("8F3A20120304B77C.jpg", None), ("shutterstock_20110215.jpg", None), ("2020-05-06beach.jpg", "2020-05-06 00:00:00"),
     ("Screenshot 2020-05-06 at 1.02.03\u202fPM.png", "2020-05-06 13:02:03"),
     ("2020-05-06 to 2020-05-09.jpg", None)],
)  # fmt: skip
def test_only_an_unmistakable_date_in_a_name_counts(name, expected):
    found = dates.in_name(name)
    assert (found and str(found.replace(tzinfo=None))) == expected


def test_padded_and_unset_dates():
    assert dates.written("2020: 5: 6 10:00:00") == datetime(2020, 5, 6, 10, tzinfo=UTC)
    assert dates.written("0001:01:01 00:00:00") is None


def test_captions_become_fields_and_words_and_an_edited_sidecar_is_noticed(client, tmp_path):
    tags = {
        271: "NIKON CORPORATION",
        272: "NIKON D3",
        270: "OLYMPUS DIGITAL CAMERA   ",
        315: "Zoë".encode(),
    }
    packet = xmp(listed("subject", "lighthouse") + listed("title", "Dusk"), 'xmp:Rating="3"')
    write(
        tmp_path,
        {"a.jpg": with_iptc(jpeg(1, tags=tags, xmp=packet), (25, b"caf\xe9")), "b.jpg": jpeg(2)},
    )
    client.index(tmp_path)
    image = by_name(client)["a.jpg"]
    assert fields.plain(image.facts.fields) == {
        "camera": "NIKON D3", "creator": "Zoë", "keywords": ["lighthouse", "café"], "rating": 3, "title": "Dusk",
    }  # fmt: skip
    assert list(by_name(client, Filter(words="light cafe zoe"))) == ["a.jpg"]
    for stars, expected in (("5", ["a.jpg"]), ("1", [])):
        write(tmp_path, {"a.xmp": xmp(attributes=f'xmp:Rating="{stars}"')})
        with Job(client.catalog, "Indexing") as job:
            report = client.sync([tmp_path], (), job, [bytes(tmp_path / "a.xmp")])
        assert report.summary() == "0 indexed, 1 already known, 1 unchanged"
        assert list(by_name(client, Filter(where=where("rating>=3")))) == expected
    assert client.index(tmp_path / "a.jpg").summary() == "0 indexed, 1 unchanged"


def test_a_date_in_a_copys_name_does_not_make_it_another_picture(client, tmp_path):
    (exif := Image.Exif()).get_ifd(0x8769)[0x9003] = "2020:05:05 07:08:09"
    scene(1, (600, 400)).save(tmp_path / "original.jpg", quality=95, exif=exif)
    scene(1, (600, 400)).resize((300, 200)).save(tmp_path / "IMG-20200506-WA0001.jpg")
    client.index(tmp_path)
    assert [len(group.images) for group in client.duplicates()] == [2]


def test_a_raw_and_its_jpeg_are_one_shot_and_no_copies(any_store, tmp_path):
    picture = scene(1, (480, 320))
    write(tmp_path, {"a.DNG": dng(picture, picture), "a.JPG": encoded(picture, "JPEG", quality=90)})
    any_store.index(tmp_path)

    def shown(**given):
        listed = any_store.catalog.list_images(
            ListImagesRequest(filter=Filter(**given), shots=True)
        ).images
        hits = any_store.search(Query(filter=Filter(**given)), jpeg(1)).hits
        assert [hit.image for hit in hits] == list(listed)
        return [image.format for image in listed]

    assert (shown(), shown(formats=["raw"]), any_store.status().images) == (["jpeg"], ["raw"], 2)
    assert not [
        group for kind in ("copies", "alike", "edits") for group in any_store.duplicates(kind)
    ]
    write(tmp_path, {"a.JPG": jpeg(2, {36867: "2011:01:01 00:00:00"})})
    any_store.index(tmp_path)
    assert len(any_store.search(Query(), jpeg(1)).hits) == 2
    (tmp_path / "a.JPG").unlink()
    any_store.index(tmp_path)
    assert shown() == ["raw"]


def test_what_an_older_decoder_skipped_or_misread_is_read_again(any_store, tmp_path, monkeypatch):
    deep = tiff(np.asarray(scene(1)).astype(np.uint16) * 16 + 1, photometric="rgb")
    files = {
        "deep.tif": deep,
        "twice.tif": deep,
        "cut.jpg": jpeg(2)[:-2],
        "dated.jpg": jpeg(3, xmp=CREATED),
    }
    write(tmp_path, files)
    with monkeypatch.context() as older:
        for module in (analysis, indexing):
            older.setattr(module, "DECODER", 0)
        older.setattr(walk, "_READING", "")
        older.setattr(decode.tiff, "_is_dim", lambda _: False)
        older.setattr(decode.pillow.mending, "lacks_little", lambda *_: False)
        older.setattr(decode.embedded, "facts_in", lambda _: None)
        assert any_store.index(tmp_path).summary() == "2 indexed, 1 already known, 1 failed"
    before = by_name(any_store)["deep.tif"]
    assert any_store.search(Query(filter=DAY), jpeg(1)).hits == []
    assert any_store.index(tmp_path).summary() == "1 indexed, 3 already known"
    best = any_store.search(image=scene(1)).hits[0]
    assert (best.image.indexed, best.image.location_count, best.score > 0.9) == (
        before.indexed,
        2,
        True,
    )
    assert np.mean(Image.open(io.BytesIO(any_store.get_image(before.id).analysis.thumbnail))) > 60
    assert len(any_store.search(Query(filter=DAY), jpeg(1)).hits) == 1
    assert any_store.index(tmp_path).summary() == "0 indexed, 4 unchanged"
