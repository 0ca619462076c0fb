"""A scan never removes pictures on doubt."""

import json
import os
import shutil
import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from helpers import Served, addresses, cli, encoded, eventually, http, save_scenes, scene
from intarsia.client import Client, Filter, Query
from intarsia.domain import stamps
from intarsia.sources.folders import roots
from intarsia.v1.catalog_pb2 import IndexRequest
from intarsia.v1.collection_pb2 import PutSourceRequest

slow = pytest.mark.slow


def card(folder, seeds):
    """As a camera names them: two cards have the same names."""
    (folder / "DCIM").mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(seeds):
        scene(seed).save(folder / "DCIM" / f"IMG_{number}.jpg")
    return folder


def state(client):
    """Pictures that are present, pictures that are away, and sources."""
    away = [all(at.away for at in image.locations) for image in client.images()]
    return away.count(False), away.count(True), len(client.status().sources)


class Swapper:
    """Puts one of several folders at a path, in each of the ways that this can happen."""

    def __init__(self, way, request):
        self._way, self._there = way, None
        self._mounts = request.getfixturevalue("mounts") if way == "mount" else None

    def folder(self, path):
        return self._mounts.drive(path) if self._mounts else path

    def put(self, folder, path):
        if self._there:
            self.take(path)
        if self._way == "mount":
            self._mounts.plug(folder, path)
        elif self._way == "link":
            path.symlink_to(folder)
        else:
            folder.rename(path)
        self._there = folder

    def take(self, path):
        if self._way == "mount":
            self._mounts.unplug(path)
        elif self._way == "link":
            path.unlink()
        else:
            path.rename(self._there)
        self._there = None


@pytest.fixture(params=["rename", "link", pytest.param("mount", marks=slow)])
def swapper(request):
    return Swapper(request.param, request)


@pytest.mark.parametrize("nested", [False, True])
def test_another_card_at_the_same_path_is_another_source(any_store, swapper, tmp_path, nested):
    a, b = (
        card(swapper.folder(tmp_path / "a"), range(6)),
        card(swapper.folder(tmp_path / "b"), range(10, 13)),
    )
    (tmp_path / "media").mkdir()
    slot = tmp_path / "media" / "card"
    scanned = slot.parent if nested else slot
    swapper.put(a, slot)
    any_store.index(scanned)
    swapper.put(b, slot)
    report = any_store.index(scanned)
    assert (report.summary(), state(any_store)) == ("3 indexed, 6 kept as away", (3, 6, 2))
    hit = any_store.search(image=encoded(scene(1), "JPEG")).hits[0]
    assert (hit.score, hit.image.locations[0].away) == (1, True)
    (a if a.exists() else slot).joinpath("DCIM/IMG_5.jpg").unlink()
    swapper.put(a, slot)
    report = any_store.index(scanned)
    assert report.summary() == "0 indexed, 5 unchanged, 1 gone, 3 kept as away"
    assert state(any_store) == (5, 3, 2)
    assert (any_store.forget(), state(any_store)) == (3, (5, 0, 1))


def test_a_card_that_is_copied_over_the_folder_loses_nothing(client, tmp_path):
    client.index(slot := card(tmp_path / "card", range(6)))
    shutil.rmtree(slot / "DCIM")
    client.index(card(slot, range(10, 16)))
    assert state(client) == (6, 6, 2)


def test_editing_every_picture_is_no_other_card(client, tmp_path):
    client.index(slot := card(tmp_path / "card", range(6)))
    for number in range(6):
        scene(number).save(slot / "DCIM" / f"IMG_{number}.jpg", quality=50)
    assert (client.index(slot).indexed, state(client)) == (6, (6, 0, 1))


@slow
@pytest.mark.parametrize("way", ["empty", "link to empty", "vanished", "covered", "bind"])
def test_an_unplugged_drive_under_the_folder_is_away(any_store, mounts, tmp_path, way):
    photos = save_scenes(tmp_path / "photos", 2)
    drive = tmp_path / "drive" if way == "bind" else mounts.drive(tmp_path / "drive")
    save_scenes(drive / "2020", 3, 10)
    point = tmp_path / "mnt" if way == "link to empty" else photos / "nas"
    shutil.copytree(drive, point) if way == "covered" else mounts.plug(drive, point)
    if way == "link to empty":
        (photos / "nas").symlink_to(point)
    any_store.index(photos)
    mounts.drive(point) if way == "covered" else mounts.unplug(point)
    if way == "vanished":
        point.rmdir()
    (photos / "scene-0.jpg").unlink()
    assert any_store.index(photos).summary() == "0 indexed, 1 unchanged, 1 gone, 3 kept as away"
    assert any_store.index(photos).summary() == "0 indexed, 1 unchanged, 3 kept as away"
    assert state(any_store) == (1, 3, 1)
    mounts.unplug(point) if way == "covered" else mounts.plug(drive, point)
    (photos / "nas/2020/scene-10.jpg").unlink()
    assert any_store.index(photos).summary() == "0 indexed, 3 unchanged, 1 gone"
    assert state(any_store) == (3, 0, 1)


def test_an_empty_folder_in_the_place_of_another_is_doubt(client, tmp_path):
    photos = save_scenes(tmp_path / "photos", 2)
    save_scenes(photos / "nas" / "2020", 3, 10)
    client.index(photos)
    (photos / "nas").rename(tmp_path / "elsewhere")
    (photos / "nas").mkdir()
    client.index(photos)
    assert state(client) == (2, 3, 1)


def test_ordinary_deletions_leave_at_once(any_store, tmp_path):
    photos = save_scenes(tmp_path / "photos", 2)
    for seed, name in enumerate(["emptied", "deleted/deep", "renamed"]):
        save_scenes(photos / name, 2, 10 + 2 * seed)
    (photos / "unlinked").symlink_to(save_scenes(tmp_path / "outside", 2, 20))
    any_store.index(photos)
    for path in (*(photos / "emptied").iterdir(), photos / "unlinked"):
        path.unlink()
    shutil.rmtree(photos / "deleted")
    (photos / "renamed").rename(photos / "other")
    any_store.index(photos)
    assert addresses(any_store, photos) == [
        "other/scene-14.jpg",
        "other/scene-15.jpg",
        "scene-0.jpg",
        "scene-1.jpg",
    ]


def test_the_first_scan_of_an_upgraded_store_cannot_know_what_was_mounted(client, tmp_path):
    photos = save_scenes(tmp_path / "photos", 3)
    for seed, name in enumerate(["nas", "later"]):
        save_scenes(photos / name, 1, 10 + seed)
    client.index(photos)
    # As format 1 left it: no mounts, and no marks of folders.
    (source,) = client.status().sources
    source.ClearField("mounts")
    client.catalog.put_source(PutSourceRequest(source=source))
    for image in list(client.images()):
        (at,) = image.locations
        at.stamp = " ".join(stamps.state_in(at.stamp))
        list(client.catalog.index([IndexRequest(location=at, image_id=image.id)]))
    shutil.rmtree(photos / "nas")
    (photos / "scene-0.jpg").unlink()
    assert client.index(photos).summary() == "0 indexed, 3 already known, 1 gone, 1 kept as away"
    shutil.rmtree(photos / "later")
    assert client.index(photos).summary() == "0 indexed, 2 unchanged, 1 gone, 1 kept as away"


def test_a_new_host_name_is_the_same_source(any_store, tmp_path, monkeypatch):
    photos = save_scenes(tmp_path / "photos", 3)
    any_store.index(save_scenes(photos / "private", 1, 10).parent)
    any_store.remove(photos / "private")
    monkeypatch.setattr(socket, "gethostname", lambda: "on-another-network")
    (photos / "scene-0.jpg").unlink()
    save_scenes(photos / "private", 1, 11)
    assert any_store.index(photos).summary() == "0 indexed, 2 unchanged, 1 gone"
    assert [source.machine for source in any_store.status().sources] == ["on-another-network"]


def test_two_first_scans_at_once_make_one_source(wiring, tmp_path, monkeypatch):
    photos, together, new = (
        save_scenes(tmp_path / "photos", 20),
        threading.Barrier(2),
        roots.new_source,
    )
    monkeypatch.setattr(roots, "new_source", lambda *given: (together.wait(30), new(*given))[1])

    def scan(_):
        with Client(wiring) as client:
            return client.index(photos).indexed

    with ThreadPoolExecutor(2) as pool:
        assert sum(pool.map(scan, range(2))) == 20
    with Client(wiring) as client:
        assert (len(addresses(client)), state(client)) == (20, (20, 0, 1))


@pytest.mark.parametrize("first", ["link", "real"])
def test_a_folder_is_one_source_by_any_name(any_store, tmp_path, first):
    names = {"real": save_scenes(tmp_path / "disk" / "real", 2), "link": tmp_path / "link"}
    save_scenes(names["real"] / "sub", 2, 10)
    names["link"].symlink_to(names["real"])
    other = names["real" if first == "link" else "link"]
    any_store.index(names[first])
    assert any_store.index(other).summary() == "0 indexed, 4 unchanged"
    assert len(list(any_store.images(Filter(prefix=str(names["real"] / "sub"))))) == 2
    assert (any_store.remove(other / "scene-0.jpg"), any_store.remove(other / "sub")) == (1, 2)
    any_store.index(tmp_path / "disk")
    assert (addresses(any_store, names["real"]), state(any_store)) == (["scene-1.jpg"], (1, 0, 1))


def test_the_command_line_finds_a_folder_through_any_link(tmp_path):
    cli("index", photos := save_scenes(tmp_path / "photos", 2))
    (tmp_path / "link").symlink_to(photos)
    assert (
        len(json.loads(cli("search", "--prefix", tmp_path / "link", "--json").stdout)["hits"]) == 2
    )


def test_a_restored_copy_takes_the_place_of_its_source(any_store, tmp_path):
    photos = save_scenes(tmp_path / "photos", 4)
    any_store.index(photos)
    shutil.copytree(photos.rename(tmp_path / "old disk"), photos, copy_function=shutil.copy)
    assert (any_store.index(photos).summary(), state(any_store)) == (
        "0 indexed, 4 already known",
        (4, 0, 1),
    )


def test_a_string_is_one_pattern(client, tmp_path):
    photos = save_scenes(tmp_path / "photos", 3)
    shutil.copy(photos / "scene-0.jpg", photos / "old.bak")
    client.index(photos)
    assert client.index(photos, exclude="*.bak").summary() == "0 indexed, 3 unchanged, 1 gone"


def test_a_file_that_is_away_is_no_copy(client, tmp_path):
    client.index(save_scenes(tmp_path / "card", 2), save_scenes(tmp_path / "photos", 1))
    assert len(list(client.duplicates())) == 1
    (tmp_path / "card").rename(tmp_path / "unplugged")
    client.index(tmp_path / "card")
    assert list(client.duplicates()) == []


def test_the_terminal_explains_what_is_away_and_forgets_it(tmp_path):
    cli("index", slot := card(tmp_path / "card", range(4)))
    slot.rename(tmp_path / "a")
    done = cli("index", card(slot, [10]))
    told = f"{slot} holds other files now, so 4 pictures are kept as away"
    assert told in done.stderr and told in cli("status").stdout
    assert "(away)" in cli("search", tmp_path / "a/DCIM/IMG_1.jpg").stdout.splitlines()[1]
    assert "nothing of" in cli("forget", tmp_path / "a", code=2).stderr
    assert [cli("forget").stdout for _ in range(2)] == ["4 forgotten\n", "Nothing is away.\n"]


@slow
@pytest.mark.parametrize("nested", [False, True])
def test_serve_keeps_a_card_that_is_swapped_under_it(mounts, tmp_path, nested):
    a, b = card(mounts.drive(tmp_path / "a"), range(4)), card(mounts.drive(tmp_path / "b"), [10])
    slot = mounts.plug(a, tmp_path / "media" / "card")

    def away():
        return sorted(
            i["locations"][0]["away"] for i in http(f"{server.url}/api/v1/images").json["images"]
        )

    with Served("serve", slot.parent if nested else slot) as server:
        server.indexed()
        for drive, expected in ((b, [False] + [True] * 4), (a, [False] * 4 + [True])):
            mounts.unplug(slot)
            mounts.plug(drive, slot)
            eventually(lambda expected=expected: away() == expected)
        assert b"1 picture is kept as away" in http(f"{server.url}/status").body
        assert http(f"{server.url}/api/v1/away/forget", "POST").json["addresses"] == [
            f"{slot}/DCIM/IMG_0.jpg"
        ]
        assert away() == [False] * 4


def test_identical_new_files_count_once(any_store, tmp_path):
    for number in range(40):
        (tmp_path / f"{number}.jpg").write_bytes(encoded(scene(0), "JPEG"))
    assert any_store.index(tmp_path).summary() == "1 indexed, 39 already known"
    assert len(any_store.search(Query(), os.fspath(tmp_path / "0.jpg")).hits) == 1


def test_links_into_an_unplugged_drive_are_away(any_store, tmp_path):
    photos, drive = save_scenes(tmp_path / "photos", 1), save_scenes(tmp_path / "drive", 2, 10)
    for file in drive.iterdir():
        (photos / file.name).symlink_to(file)
    any_store.index(photos)
    drive.rename(tmp_path / "unplugged")
    drive.mkdir()
    (drive / "NOT MOUNTED.txt").touch()
    for _ in range(2):
        assert any_store.index(photos).summary() == "0 indexed, 1 unchanged, 2 kept as away"
    assert state(any_store) == (1, 2, 1)
    shutil.rmtree(drive)
    ((tmp_path / "unplugged").rename(drive) / "scene-10.jpg").unlink()
    any_store.index(photos)
    assert state(any_store) == (2, 0, 1)


def test_a_new_host_name_and_new_dates_are_the_same_source(client, tmp_path, monkeypatch):
    client.index(photos := save_scenes(tmp_path / "photos", 3))
    monkeypatch.setattr(socket, "gethostname", lambda: "on-another-network")
    for file in photos.iterdir():
        os.utime(file, (0, 0))
    client.index(photos)
    assert (len(addresses(client)), state(client)) == (3, (3, 0, 1))


def test_a_small_card_that_is_swapped_across_an_upgrade_is_away(client, tmp_path):
    client.index(slot := card(tmp_path / "card", range(2)))
    (source,) = client.status().sources
    source.ClearField("mounts")
    client.catalog.put_source(PutSourceRequest(source=source))
    slot.rename(tmp_path / "a")
    client.index(card(slot, [10, 11]))
    assert state(client) == (2, 2, 2)
