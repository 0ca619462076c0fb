"""What was put out stays out."""

import io
import json
import shutil

import pytest

from helpers import Served, addresses, cli, http, save_scenes
from intarsia.client import Client
from intarsia.errors import NotFound
from intarsia.matching.stores.elastic.store import ElasticStore
from intarsia.v1.collection_pb2 import PutSourceRequest
from intarsia.wiring import Wiring
from intarsia.workflows.jobs import Observer

PUBLIC = ["scene-0.jpg", "scene-1.jpg"]


@pytest.fixture
def photos(tmp_path):
    save_scenes(tmp_path / "photos" / "private", 2, 10)
    return save_scenes(tmp_path / "photos", 2)


def test_serve_keeps_to_an_earlier_exclusion_until_it_is_lifted(photos):
    cli("index", photos, "--exclude", "private")
    with Served("serve", photos, "--public") as server:
        assert http(f"{server.indexed().url}/api/v1/status").json["images"] == 2
    assert f"Excluded:   private in {photos}" in cli("status").stdout
    assert "--unexclude" in cli("index", photos / "private", code=1).stderr
    assert "is not excluded" in cli("index", photos, "--unexclude", "secret", code=2).stderr
    assert cli("index", photos, "--unexclude", "private").stdout == "2 indexed, 2 unchanged\n"


@pytest.mark.parametrize("pattern", ["private", "PRIV*/", "{photos}/private", "private/*.jpg"])
@pytest.mark.parametrize("way", ["parent", "moved", "moved deeper", "copied", "link", "file link"])
def test_an_exclusion_holds_however_the_folder_is_reached(client, photos, tmp_path, pattern, way):
    client.index(photos, exclude=[pattern.format(photos=photos)])
    other = tmp_path / "other"
    if way == "moved":
        photos.rename(other)
    elif way == "copied":
        shutil.copytree(photos, other, copy_function=shutil.copy)
    elif way != "parent":
        other.mkdir()
        if way == "moved deeper":
            photos.rename(other / "pictures")
        else:
            (other / "link").symlink_to(
                photos if way == "link" else photos / "private/scene-10.jpg"
            )
    client.index(tmp_path if way == "parent" else other)
    assert client.status().images == 2


@pytest.mark.parametrize("way", ["renamed", "root moved", "root copied", "file copied out"])
def test_a_removed_folder_stays_out(any_store, photos, tmp_path, way):
    any_store.index(photos)
    any_store.remove(private := photos / "private")
    if way != "file copied out":
        save_scenes(private, 1, 12)  # Its content was never seen.
    if way == "renamed":
        private = private.rename(photos / "holiday")
    elif way == "root moved":
        private = (photos := photos.rename(tmp_path / "moved")) / "private"
    elif way == "root copied":
        shutil.copytree(photos, photos := tmp_path / "copy", copy_function=shutil.copy)
        private = photos / "private"
    else:
        shutil.copy(private / "scene-10.jpg", photos / "leaked.jpg")
    any_store.index(photos)
    assert any_store.status().images == 2
    any_store.remove(private, undo=True)
    any_store.index(photos)
    assert any_store.status().images == (4 if way == "file copied out" else 5)


def test_a_wholly_removed_folder_stays_out_when_it_moves(any_store, photos, tmp_path):
    any_store.index(photos)
    any_store.remove(photos)
    any_store.index(save_scenes(photos.rename(tmp_path / "moved"), 1, 20))
    assert any_store.status().images == 0


def test_removals_hold_when_a_backup_is_restored_on_another_machine(
    any_store, client, photos, tmp_path, monkeypatch
):
    save_scenes(photos / "drafts", 1, 20)
    client.index(photos, exclude="drafts")
    client.remove(photos / "private")
    client.export_to(backup := io.BytesIO())
    shutil.copytree(photos, copy := tmp_path / "new disk", copy_function=shutil.copy)
    shutil.rmtree(photos)
    monkeypatch.setenv("INTARSIA_MACHINE", "new machine")
    any_store.import_from(io.BytesIO(backup.getvalue()))
    any_store.index(copy)
    assert (addresses(any_store, copy), len(any_store.status().sources)) == (PUBLIC, 1)


@pytest.mark.parametrize("first_scan", [True, False])
def test_a_removal_during_a_scan_holds(any_store, photos, tmp_path, first_scan):
    class Remove(Observer):
        def expect(self, files):
            any_store.remove(photos / "private")

    if not first_scan:
        any_store.index(photos)
        photos = save_scenes(photos.rename(tmp_path / "moved") / "private", 1, 12).parent
    any_store.index(photos, observer=Remove())
    assert addresses(any_store, photos) == PUBLIC
    (photos / "private").rename(photos / "holiday")
    any_store.index(photos)
    assert addresses(any_store, photos) == PUBLIC


@pytest.mark.slow
def test_a_removal_that_overtakes_a_write_in_the_cluster_holds(
    elastic, photos, tmp_path, monkeypatch
):
    apply, overtaken = ElasticStore.apply, []

    def late(store, change):
        if (
            any(b"private" in at.path for put in change.puts for at in put.image.locations)
            and not overtaken
        ):
            overtaken.append(True)
            client.remove(photos / "private")
        return apply(store, change)

    monkeypatch.setattr(ElasticStore, "apply", late)
    with Client(Wiring(tmp_path / "data", elastic)) as client:
        client.index(photos)
        assert (overtaken, addresses(client, photos)) == ([True], PUBLIC)


def test_remove_names_every_location_that_left_and_any_that_stay(photos, tmp_path):
    shutil.copy(photos / "scene-0.jpg", twin := photos / "private/twin.jpg")
    shutil.copy(photos / "scene-1.jpg", photos / "private/other twin.jpg")
    cli("index", photos)
    assert (
        cli("remove", photos / "scene-0.jpg").stdout
        == f"{photos}/scene-0.jpg: 2 removed\n  {twin}\n  {photos}/scene-0.jpg\n"
    )
    left, staying = cli("remove", photos / "private").stdout.split("Some of its pictures stay")
    assert (left.count("\n  "), staying.splitlines()[1:]) == (3, [f"  {photos}/scene-1.jpg"])
    assert json.loads(cli("status", "--json").stdout)["images"] == 1


def test_undoing_a_folder_keeps_out_what_was_removed_by_itself(any_store, photos):
    any_store.index(photos)
    any_store.remove(photos / "private/scene-10.jpg")
    any_store.remove(photos / "private")
    any_store.remove(photos / "private", undo=True)
    any_store.index(photos)
    assert addresses(any_store, photos) == ["private/scene-11.jpg", *PUBLIC]
    with pytest.raises(NotFound):
        any_store.remove(photos / "private", undo=True)


def test_a_removed_picture_is_erased_from_the_file_which_shrinks(tmp_path):
    def stored():
        return b"".join(path.read_bytes() for path in (tmp_path / "data").glob("intarsia.sqlite*"))

    photos = save_scenes(tmp_path / "photos" / "most", 600, 3).parent
    with Client.open(tmp_path / "data") as client:
        client.index(save_scenes(photos, 3))
        full, image = len(stored()), client.analyze(photos / "scene-1.jpg")
        trace = image.analysis.thumbnail[-200:-100]
        assert trace in stored()
        client.remove(image.image.id)
        assert trace not in stored()
        shutil.rmtree(photos / "most")
        client.index(photos)
        assert len(stored()) < full / 10


@pytest.mark.parametrize("pattern", ["2020/private", "{photos}/2020/priv*", "private"])
def test_an_exclusion_holds_when_a_folder_above_is_renamed(any_store, tmp_path, pattern):
    year = save_scenes(tmp_path / "photos" / "2020", 2)
    photos = save_scenes(year.parent, 1, 5)
    save_scenes(year / "private", 2, 10)
    any_store.index(photos)
    pattern = pattern.format(photos=photos)
    any_store.index(year if pattern == "private" else photos, exclude=pattern)
    for name in ("2020 Spain", "Spain"):
        year = year.rename(photos / name)
        any_store.index(photos)
        assert any_store.status().images == 3
    any_store.unexclude(pattern, photos)
    any_store.index(photos)
    assert any_store.status().images == 5


def test_an_exclusion_outlasts_its_sources_pictures(client, photos, tmp_path):
    client.index(photos, exclude="private")
    photos.rename(tmp_path / "moved")
    client.index(photos)
    assert client.forget() == 2
    client.index(tmp_path / "moved")
    assert addresses(client, tmp_path / "moved") == PUBLIC


def test_a_copy_under_another_source_keeps_out_the_same(any_store, photos, tmp_path):
    save_scenes(photos / "drafts", 1, 20)
    any_store.index(photos, exclude="drafts")
    any_store.index(archive := save_scenes(tmp_path / "archive", 1, 30))
    any_store.remove(photos / "private")
    save_scenes(photos / "private", 1, 12)
    shutil.copytree(photos, archive / "old", copy_function=shutil.copy)
    any_store.index(archive)
    assert any_store.status().images == 3


def test_an_exclusion_can_be_lifted_from_a_copy_alone(client, tmp_path):
    photos = save_scenes(tmp_path / "photos" / "private", 2).parent
    client.index(photos, exclude="private")
    client.index(copy := shutil.copytree(photos, tmp_path / "copy"))
    assert addresses(client) == []
    client.index(photos, copy)
    client.unexclude("private", copy)
    client.index(photos, copy)
    assert addresses(client, copy) == [f"private/{name}" for name in PUBLIC]


def test_a_removed_folder_stays_out_when_it_is_moved_by_copying(client, photos):
    client.index(photos)
    client.remove(private := photos / "private")
    shutil.copytree(save_scenes(private, 1, 12), photos / "holiday", copy_function=shutil.copy)
    shutil.rmtree(private)
    client.index(photos)
    assert addresses(client, photos) == PUBLIC


def test_an_album_that_shares_pictures_with_a_removed_folder_comes_in(client, photos):
    client.index(photos)
    client.remove(photos / "private")
    save_scenes(shutil.copytree(photos / "private", photos / "album"), 1, 20)
    client.index(photos)
    assert addresses(client, photos) == ["album/scene-20.jpg", *PUBLIC]


def test_a_folder_that_format_1_removed_stays_out_by_content(any_store, photos, tmp_path):
    hidden = (photos / "private").rename(tmp_path / "hidden")
    any_store.index(photos)
    (source,) = any_store.status().sources
    source.removed_paths.append(b"private")
    any_store.catalog.put_source(PutSourceRequest(source=source))
    hidden.rename(photos / "private")
    shutil.copy(photos / "private/scene-10.jpg", photos / "leaked.jpg")
    any_store.index(photos)
    assert addresses(any_store, photos) == PUBLIC
    any_store.remove(photos / "private", undo=True)
    any_store.index(photos)
    assert any_store.status().images == 4


def test_removed_pictures_are_no_longer_counted_as_away(any_store, photos, tmp_path):
    any_store.index(photos)
    photos.rename(tmp_path / "unplugged")
    any_store.index(photos)
    any_store.remove(photos / "private")
    assert [part.files for part in any_store.status().sources[0].away] == [2]
    any_store.remove(photos)
    assert not any_store.status().sources[0].away
