import io
import os
import shutil
import time

import pytest

from helpers import Served, addresses, cli, encoded, eventually, http, save_scenes, scene
from intarsia.catalog import uploads
from intarsia.client import Client
from intarsia.errors import NotFound
from intarsia.workflows import feeding
from intarsia.workflows.jobs import Observer

THREE = ["scene-0.jpg", "scene-1.jpg", "scene-2.jpg"]


@pytest.fixture
def photos(tmp_path):
    return save_scenes(tmp_path / "photos", 3)


@pytest.fixture
def work(monkeypatch):
    """The files that get opened, and those that get decoded."""
    done = {"read": [], "analysed": []}
    opener, decoder = feeding.open_regular, uploads.decode
    monkeypatch.setattr(feeding, "open_regular", lambda p: done["read"].append(p) or opener(p))
    monkeypatch.setattr(uploads, "decode", lambda f, n: done["analysed"].append(n) or decoder(f, n))
    return done


def deny(monkeypatch, folder):
    """Root can read anything, so the refusal comes from here."""
    scandir = os.scandir

    def guarded(path):
        if os.fsencode(path).rstrip(b"/") == os.fsencode(folder):
            raise PermissionError(13, "Permission denied")
        return scandir(path)

    monkeypatch.setattr(os, "scandir", guarded)


def test_awkward_names(any_store, tmp_path):
    awkward = [
        b"it's [1].JPG",
        b"two\nlines.jpg",
        "Ελληνικά 写真.jpg".encode(),
        b"caf\xe9",
        b"\xff\xff/-%s*.jpg",
    ]
    (tmp_path / os.fsdecode(b"\xff\xff")).mkdir()
    for seed, name in enumerate(awkward):
        (tmp_path / os.fsdecode(name)).write_bytes(encoded(scene(seed), "JPEG"))
    assert any_store.index(tmp_path).indexed == 5
    assert {image.locations[0].path for image in any_store.images()} == set(awkward)
    assert "caf\\xe9" in addresses(any_store, tmp_path)
    assert any_store.index(tmp_path).unchanged == 5
    assert any_store.index(tmp_path / os.fsdecode(b"\xff\xff")).unchanged == 1


def test_links_are_followed_without_looping_and_oddities_are_reported(client, photos, tmp_path):
    save_scenes(tmp_path / "elsewhere", 1, 10)
    save_scenes(tmp_path / "private", 1, 20)
    save_scenes(photos / "real", 1, 30)
    links = {
        "loop": photos,
        "up": tmp_path,
        "out": tmp_path / "elsewhere",
        "alias": photos / "real",
    }
    for name, target in {
        **links,
        "dangling.jpg": tmp_path / "nothing",
        "self": photos / "self",
    }.items():
        (photos / name).symlink_to(target)
    (tmp_path / "elsewhere" / "back").symlink_to(photos)
    os.mkfifo(photos / "pipe.jpg")
    client.index(photos)
    assert addresses(client, photos) == ["out/scene-10.jpg", "real/scene-30.jpg", *THREE]
    reasons = {file.location.path: file.reason for file in client.skipped()}
    assert reasons.keys() == {b"dangling.jpg", b"pipe.jpg", b"self"}
    assert "pipe" in reasons[b"pipe.jpg"]
    for name in reasons:
        (photos / name.decode()).unlink()
    client.index(photos)
    assert client.status().failed == 0


def test_clutter_and_excluded_patterns_are_left_out(photos):
    for seed, name in enumerate(
        [".hidden", "@eaDir", "$RECYCLE.BIN", "#recycle", "store", "a/drafts"]
    ):
        save_scenes(photos / name, 1, 10 + seed)
    for name in ("._scene-0.jpg", "copy.BAK"):
        shutil.copy(photos / "scene-0.jpg", photos / name)
    with Client.open(photos / "store") as client:
        report = client.index(photos, exclude=["*.bak", "a/drafts/"])
        assert (addresses(client, photos), report.summary()) == (THREE, "3 indexed")
        assert client.index(photos, exclude=["*"]).summary() == "0 indexed, 3 gone"


def test_only_what_changed_is_read_or_analysed(any_store, photos, work):
    save_scenes(photos, 2, 3)
    any_store.index(photos)
    work["read"].clear(), work["analysed"].clear()
    assert any_store.index(photos).unchanged == 5
    assert work == {"read": [], "analysed": []}

    (photos / "sub").mkdir()
    (photos / "scene-0.jpg").rename(photos / "sub" / "moved.jpg")
    shutil.copy(photos / "scene-1.jpg", photos / "copy.jpg")
    (photos / "scene-2.jpg").unlink()
    old_id = any_store.analyze(photos / "scene-3.jpg").image.id
    scene(50).save(photos / "scene-3.jpg")
    any_store.index(photos)
    assert (len(work["read"]), work["analysed"]) == (3, [str(photos / "scene-3.jpg")])
    expected = ["copy.jpg", "scene-1.jpg", "scene-3.jpg", "scene-4.jpg", "sub/moved.jpg"]
    assert (addresses(any_store, photos), any_store.status().images) == (expected, 4)
    with pytest.raises(NotFound):
        any_store.get_image(old_id)


def test_an_edit_that_keeps_size_and_date_is_noticed(client, tmp_path):
    path = tmp_path / "a.bmp"
    for seed in (1, 2):
        scene(seed).save(path)
        os.utime(path, (0, 0))
        assert client.index(tmp_path).indexed == 1
    assert client.status().images == 1


def test_a_failed_file_is_listed_until_it_is_mended(any_store, photos):
    any_store.index(photos)
    whole = (photos / "scene-0.jpg").read_bytes()
    (photos / "scene-0.jpg").write_bytes(whole[:1000])
    assert any_store.index(photos).failed == 1
    assert [f.location.path for f in any_store.skipped()] == [b"scene-0.jpg"]
    assert addresses(any_store, photos) == THREE[1:]
    (photos / "scene-0.jpg").write_bytes(whole)
    any_store.index(photos)
    assert (any_store.status().failed, addresses(any_store, photos)) == (0, THREE)


@pytest.mark.parametrize("state", ["is missing", "holds no files", "cannot be read"])
def test_an_unmounted_root_removes_nothing(client, photos, tmp_path, state, monkeypatch):
    client.index(photos)
    photos.rename(tmp_path / "away")
    if state != "is missing":
        (photos / "lost+found").mkdir(parents=True)
    if state == "cannot be read":
        deny(monkeypatch, photos)
    (warning,) = client.index(photos).warnings
    assert state in warning
    assert client.status().images == 3


def test_an_unreadable_or_unmounted_subfolder_removes_nothing(
    client, photos, tmp_path, monkeypatch
):
    save_scenes(photos / "locked" / "deep", 1, 10)
    (photos / "drive").symlink_to(save_scenes(tmp_path / "drive", 1, 20))
    (photos / "link.jpg").symlink_to(save_scenes(tmp_path / "others", 2, 30) / "scene-30.jpg")
    client.index(photos)
    deny(monkeypatch, photos / "locked")
    (tmp_path / "drive").rename(tmp_path / "away")
    (tmp_path / "others" / "scene-30.jpg").unlink()
    assert client.index(photos).failed == 3
    assert addresses(client, photos) == ["drive/scene-20.jpg", "locked/deep/scene-10.jpg", *THREE]


def test_a_remounted_drive_stays_one_source_and_is_not_read_again(
    any_store, photos, tmp_path, work
):
    any_store.index(photos)
    (source,) = any_store.status().sources
    work["read"].clear()
    any_store.index(photos.rename(tmp_path / "mounted"))
    assert [(s.id, s.address) for s in any_store.status().sources] == [
        (source.id, str(tmp_path / "mounted"))
    ]
    assert (addresses(any_store, tmp_path / "mounted"), work["read"]) == (THREE, [])


def test_the_same_path_on_two_machines_is_two_sources(client, photos, monkeypatch):
    client.index(photos)
    monkeypatch.setenv("INTARSIA_MACHINE", "another")
    shutil.rmtree(photos)
    client.index(save_scenes(photos, 1, 10))
    assert (len(client.status().sources), client.status().images) == (2, 4)


def test_nested_paths_give_each_file_one_location(any_store, photos):
    inner = save_scenes(photos / "inner", 2, 10)
    for paths in ([inner / "scene-10.jpg"], [inner], [photos], [inner, photos], [inner]):
        any_store.index(*paths)
    assert addresses(any_store, photos) == ["inner/scene-10.jpg", "inner/scene-11.jpg", *THREE]
    assert len(any_store.status().sources) == 1


def test_removed_images_and_folders_stay_out_until_undone(any_store, photos):
    inner = save_scenes(photos / "inner", 2, 10)
    any_store.index(photos)
    assert [any_store.remove(target) for target in (photos / "scene-0.jpg", inner)] == [1, 2]
    (photos / "scene-0.jpg").rename(photos / "renamed.jpg")
    any_store.index(photos)
    assert addresses(any_store, photos) == THREE[1:]
    assert len(list(photos.rglob("*.jpg"))) == 5
    for target in (photos / "renamed.jpg", inner):
        any_store.remove(target, undo=True)
    assert any_store.index(photos).indexed == 3
    any_store.remove(photos)
    assert "was removed" in any_store.index(photos).warnings[0]
    any_store.index(photos.parent)
    assert any_store.status().images == 0
    with pytest.raises(NotFound):
        any_store.remove("/no/such/folder")


def test_serve_follows_changes_and_sees_another_process_index(photos, tmp_path):
    def listed():
        images = http(f"{server.url}/api/v1/images").json["images"]
        return sorted(at["address"].rpartition("/")[2] for i in images for at in i["locations"])

    with Served("serve", photos, "--data", tmp_path / "data") as server:
        assert server.indexed() and listed() == THREE
        save_scenes(photos / "new" / "deep", 1, 7)
        (photos / "scene-0.jpg").unlink()
        (photos / "scene-1.jpg").rename(photos / "renamed.jpg")
        eventually(lambda: listed() == ["renamed.jpg", "scene-2.jpg", "scene-7.jpg"])
        shutil.rmtree(photos / "new")
        (photos / os.fsdecode(b"\xe9.png")).write_bytes(encoded(scene(8)))
        eventually(lambda: listed() == ["\\xe9.png", "renamed.jpg", "scene-2.jpg"])
        other = save_scenes(tmp_path / "other", 1, 9)
        cli("index", other, "--data", tmp_path / "data")
        reply = http(f"{server.url}/api/v1/search", image=(other / "scene-9.jpg").read_bytes())
        assert reply.json["hits"][0]["score"] == 1
        assert server.stop() == 0


def test_a_drive_that_drops_out_in_the_middle_of_a_scan_loses_nothing(any_store, photos, tmp_path):
    class Unplug(Observer):
        def expect(self, files):
            photos.rename(tmp_path / "away")

    any_store.index(photos)
    for path in save_scenes(photos, 1, 3).iterdir():
        path.touch()
    assert any_store.index(photos, observer=Unplug()).failed == 4
    assert any_store.status().images == 3
    (tmp_path / "away").rename(photos)
    any_store.index(photos)
    assert (any_store.status().images, any_store.status().failed) == (4, 0)


def test_a_partial_copy_is_not_taken_for_the_unmounted_drive(client, photos, tmp_path):
    client.index(photos)
    shutil.copytree(photos, tmp_path / "copy", ignore=lambda *_: ["scene-2.jpg"])
    photos.rename(tmp_path / "away")
    client.index(tmp_path / "copy")
    assert (client.status().images, len(client.status().sources)) == (3, 2)
    client.index(tmp_path / "away" / "scene-0.jpg")
    assert addresses(client, tmp_path)[:3] == [f"away/{name}" for name in THREE]


def test_named_paths_keep_their_standing_under_a_named_parent(client, photos):
    mount, hidden = save_scenes(photos / "mount", 1, 10), save_scenes(photos / ".hidden", 1, 20)
    client.index(photos, mount, hidden)
    (mount / "scene-10.jpg").unlink()
    assert "holds no files" in client.index(photos, mount).warnings[0]
    assert client.status().images == 5


def test_a_file_above_a_source_does_not_take_it_over(client, photos, tmp_path):
    inner = save_scenes(photos / "inner", 1, 10)
    client.index(photos)
    client.index(save_scenes(tmp_path, 1, 20) / "scene-20.jpg")
    assert client.index(inner).summary() == "0 indexed, 1 unchanged"
    assert client.remove(inner) == 1


def test_a_removal_outlasts_a_running_scan_and_an_older_backup(any_store, photos):
    class Remove(Observer):
        def expect(self, files):
            any_store.remove(inner)

    inner, backup = save_scenes(photos / "inner", 1, 10), io.BytesIO()
    any_store.index(photos)
    any_store.export_to(backup)
    any_store.remove(photos / "scene-0.jpg")
    any_store.index(save_scenes(inner, 1, 11), observer=Remove())
    backup.seek(0)
    assert any_store.import_from(backup) == 2
    assert addresses(any_store, photos) == THREE[1:]


def test_a_link_is_no_duplicate_of_its_file(any_store, photos):
    (photos / "album.jpg").symlink_to(photos / "scene-0.jpg")
    any_store.index(photos)
    assert list(any_store.duplicates()) == []
    shutil.copy(photos / "scene-0.jpg", photos / "twin.jpg")
    any_store.index(photos)
    (group,) = any_store.duplicates()
    assert [at.path for at in group.images[0].locations] == [b"scene-0.jpg", b"twin.jpg"]


def test_serve_rests_when_its_data_is_under_the_folder(photos):
    with Served("serve", photos, "--data", photos / "data") as server:
        log = photos / "data" / "intarsia.sqlite-wal"
        written = server.indexed() and log.stat().st_mtime_ns
        time.sleep(1.5)
        assert log.stat().st_mtime_ns == written
