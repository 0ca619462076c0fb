"""Backups: what is live wins, and what can be saved is saved."""

import gzip
import io
import json
import shutil
import sqlite3

import pytest

from helpers import ROOT, add, addresses, cli, encoded, save_scenes, scene
from intarsia.client import Client, File, Location
from intarsia.errors import Damaged


def exported(client):
    client.export_to(backup := io.BytesIO())
    return io.BytesIO(backup.getvalue())


def test_an_import_replaces_nothing_newer(any_store):
    add(any_store, {"vase": scene(1), "jug": scene(2)})
    backup = exported(any_store)
    newer = add(any_store, {"vase": scene(3)})["vase"]
    list(
        any_store.add(
            [File(Location(address="jug", labels={"price": "9"}), data=encoded(scene(2)))]
        )
    )
    assert any_store.import_from(backup) == 1
    now = {image.locations[0].address: image for image in any_store.images()}
    assert (len(now), now["vase"].id, now["jug"].locations[0].labels) == (2, newer, {"price": "9"})


@pytest.mark.parametrize("scans_between", [True, False])
def test_an_import_brings_back_no_undone_removal(any_store, tmp_path, scans_between):
    photos = save_scenes(tmp_path / "photos", 2)
    for seed, name in enumerate(["private", "drafts"]):
        save_scenes(photos / name, 1, 10 + seed)
    any_store.index(photos, exclude="drafts")
    targets = photos / "scene-0.jpg", photos / "private"
    for target in targets:
        any_store.remove(target)
    backup = exported(any_store)
    for target in targets:
        any_store.remove(target, undo=True)
    any_store.unexclude("drafts", photos)
    if scans_between:
        any_store.index(photos)
    any_store.import_from(backup)
    any_store.index(photos)
    assert len(addresses(any_store)) == 4


def test_an_import_brings_back_nothing_that_was_excluded_since(any_store, tmp_path):
    photos = save_scenes(save_scenes(tmp_path / "photos", 2) / "private", 1, 10).parent
    any_store.index(photos)
    backup = exported(any_store)
    any_store.index(photos, exclude="private")
    assert (any_store.import_from(backup), any_store.status().images) == (2, 2)


@pytest.mark.parametrize("live", ["same", "changed", "inner", "outer", "moved", "copy"])
def test_an_import_after_indexing_doubles_no_source(any_store, client, tmp_path, live):
    photos = save_scenes(save_scenes(tmp_path / "top" / "photos", 3) / "inner", 2, 10).parent
    client.index(photos)
    backup = exported(client)
    if live == "changed":
        (photos / "a first.jpg").write_bytes(encoded(scene(30)))
    elif live == "moved":
        photos = photos.rename(tmp_path / "moved")
    elif live == "copy":
        shutil.copytree(photos.rename(tmp_path / "old"), photos, copy_function=shutil.copy)
    any_store.index({"inner": photos / "inner", "outer": photos.parent}.get(live, photos))
    any_store.import_from(backup)
    expected = sorted(str(path) for path in photos.rglob("*.jpg"))
    assert (addresses(any_store), len(any_store.status().sources)) == (expected, 1)
    assert any_store.index(photos).summary() == f"0 indexed, {len(expected)} unchanged"


def test_an_import_keeps_another_card_of_that_path_apart(any_store, client, tmp_path):
    client.index(slot := save_scenes(tmp_path / "card", 3))
    slot.rename(tmp_path / "a")
    any_store.index(save_scenes(slot, 2, 10))
    any_store.import_from(exported(client))
    any_store.index(slot)
    assert (any_store.status().images, len(any_store.status().sources)) == (5, 2)


@pytest.mark.slow
@pytest.mark.parametrize("is_open_elsewhere", [False, True])
def test_a_read_only_folder_can_be_searched_and_exported(
    mounts, scenes, tmp_path, is_open_elsewhere
):
    with Client.open(tmp_path / "live") as client:
        client.index(scenes)
        if not is_open_elsewhere:
            client.close()
        # As a snapshot of a running server's disk has it: with the log, and perhaps not its index.
        data = shutil.copytree(
            tmp_path / "live", tmp_path / "data", ignore=lambda *_: ["intarsia.sqlite-shm"]
        )
    mounts.read_only(data)
    assert (
        json.loads(cli("search", scenes / "scene-3.jpg", "--json", "--data", data).stdout)["hits"][
            0
        ]["score"]
        == 1
    )
    cli("export", tmp_path / "backup", "--data", data)
    assert cli("import", tmp_path / "backup").stdout == "40 images imported\n"
    assert "read-only" in cli("remove", scenes, "--data", data, code=2).stderr


def damage(data, table, number=1):
    """Overwrite one of a table's pages."""
    path = data / "intarsia.sqlite"
    db = sqlite3.connect(path)
    (size,) = db.execute("PRAGMA page_size").fetchone()
    pages = db.execute(
        "SELECT pageno FROM dbstat WHERE name GLOB ? AND pagetype = 'leaf'", (table,)
    ).fetchall()
    db.close()
    with path.open("r+b") as file:
        file.seek((pages[number][0] - 1) * size)
        file.write(b"\xa5" * size)


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    top = tmp_path_factory.mktemp("sound")
    with Client.open(top / "data") as client:
        client.index(save_scenes(top / "photos", 400))
    return top


@pytest.mark.parametrize(
    "table", ["thumbnails", "part_*", "images", "images_by_indexed", "locations"]
)
def test_an_export_saves_all_that_a_damaged_page_spares(sound, client, tmp_path, table):
    damage(
        data := shutil.copytree(sound / "data", tmp_path / "data"), table, 0 if "by" in table else 1
    )
    (backup := tmp_path / "backup").write_bytes(b"last week's")
    is_lossless = table == "images_by_indexed"
    done = cli("export", backup, "--data", data, code=0 if is_lossless else 1)
    if not is_lossless:
        assert backup.read_bytes() == b"last week's"
        backup = tmp_path / "backup.incomplete"
    with backup.open("rb") as file:
        saved = client.import_from(file)
    named = [line.removeprefix("not exported: ") for line in done.stderr.splitlines()[:-1]]
    assert saved > 200 and saved + len(named) == 400
    if table != "locations":
        assert sorted(named + addresses(client)) == sorted(map(str, (sound / "photos").iterdir()))


def test_a_damaged_store_of_format_1_is_exported_too(client, tmp_path):
    (tmp_path / "intarsia.sqlite").write_bytes(
        gzip.decompress((ROOT / "tests/formats/store-1-siglip.sqlite.gz").read_bytes())
    )
    damage(tmp_path, "analyses")
    with Client.open(tmp_path) as old, pytest.raises(Damaged) as fault:
        old.export_to(backup := io.BytesIO())
    assert 0 < client.import_from(io.BytesIO(backup.getvalue())) < 5
    assert len(addresses(client)) + len(fault.value.unreadable) == 6
