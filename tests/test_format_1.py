"""What version 1 stored must open, whole, in every later version. Never regenerate these files.

They were made from `scene(0)` to `scene(5)` by the default recipe. scene-0 is in two places, scene-5
was removed, and broken.jpg failed. expected.json holds what the store answered then.
"""

import gzip
import json
from pathlib import Path

import pytest
from google.protobuf.json_format import MessageToDict

from helpers import encoded, scene
from intarsia.client import Client, Filter, Query, at

FORMATS = Path(__file__).with_name("formats")


def answers(client):
    images = list(client.images())
    queries = [Query(), Query(method="btc:hsv:2"), Query(regions=[at(0.5, 0.1), at(0.5, 0.9)])]
    for query in queries:
        query.image_id = images[0].id
    return {
        "images": [MessageToDict(image) for image in images],
        "regions": [[r.color for r in client.get_image(image.id).regions] for image in images],
        "thumbnails": [len(client.get_image(image.id).analysis.thumbnail) for image in images],
        "hits": [[[h.image.id, round(h.score, 4)] for h in client.search(q).hits] for q in queries],
        "worded": [image.id for image in client.images(Filter(words="twin"))],
        "skipped": [MessageToDict(file) for kind in (1, 3) for file in client.skipped(kind)],
        "sources": [MessageToDict(source) for source in client.status().sources],
    }


def check(client):
    assert answers(client) == json.loads((FORMATS / "expected.json").read_text())
    # Today's analysis of the same picture must still agree with the stored one.
    for regions in ([], [at(0.5, 0.1)]):
        hit = client.search(Query(regions=regions), encoded(scene(2))).hits[0]
        assert hit.image.locations[0].path == b"scene-2.png"
        assert hit.score == pytest.approx(1, abs=0.05)


def test_a_store_of_format_1_opens(tmp_path):
    data = gzip.decompress((FORMATS / "store-1.sqlite.gz").read_bytes())
    (tmp_path / "intarsia.sqlite").write_bytes(data)
    with Client.open(tmp_path) as client:
        check(client)


def test_a_backup_of_format_1_imports(any_store):
    with (FORMATS / "backup-1.intarsia").open("rb") as backup:
        assert any_store.import_from(backup) == 5
    check(any_store)
