"""Random histories of drives, removals and backups, against a simple model."""

import io
import random
import shutil

import pytest

from helpers import encoded, scene
from intarsia.client import Client
from intarsia.domain.ids import id_of
from intarsia.errors import NotFound
from intarsia.wiring import Wiring


class World:
    """A home folder, which can be renamed, and drives that take turns in two slots.

    One slot lies within the home folder. A drive is plugged in by moving its folder there.
    """

    def __init__(self, top, client, seed):
        self.top, self.client, self.random = top, client, random.Random(seed)
        self.home, self.serial, self.log = top / "home", 0, []
        self.plugged, self.backups = {}, []
        # What the collection has held, what was put out, and what a pattern has hidden at any time.
        self.seen, self.out, self.hidden = set(), set(), set()
        self.excludes, self.removed_names = False, set()
        for drive in (self.home, *(top / "shelf" / name for name in "abc")):
            # Something of each drive's always stays, as it does in life.
            self.write(drive / f"first of {drive.name}.png")
            for _ in range(3):
                self.add(drive)
        self.scan()

    def slots(self):
        return {"inner": self.home / "nas", "outer": self.top / "card"}

    def write(self, path):
        self.serial += 1
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(encoded(scene(self.serial, (24, 16))))

    def ids(self, *folders):
        return {
            path: id_of(io.BytesIO(path.read_bytes()))
            for f in folders
            for path in sorted(f.rglob("*.png"))
        }

    def present(self):
        return self.ids(self.home, self.top / "card")

    def some_drive(self):
        return self.random.choice(
            [self.home, *(self.slots()[slot] for slot in sorted(self.plugged))]
        )

    def some_file(self):
        return self.random.choice([p for p in self.present() if "first" not in p.name] or [None])

    def some_folder(self):
        drive = self.some_drive()
        return self.random.choice(
            [p for p in sorted(drive.iterdir()) if p.is_dir() and p.name != "nas"] or [None]
        )

    def add(self, drive=None):
        folder = (drive or self.some_drive()) / self.random.choice(
            ["", "DCIM", "DCIM", "trip", "secret"]
        )
        self.write(next(p for n in range(999) if not (p := folder / f"IMG_{n}.png").exists()))

    def delete(self):
        if path := self.some_file():
            path.unlink()

    def delete_folder(self):
        if folder := self.some_folder():
            shutil.rmtree(folder)

    def rename(self):
        if path := self.some_file():
            self.serial += 1
            path.rename(path.with_name(f"renamed {self.serial}.png"))

    def rename_folder(self):
        if (folder := self.some_folder()) and folder.name != "secret":
            self.serial += 1
            folder.rename(folder.with_name(f"album {self.serial}"))

    def move_home(self):
        self.serial += 1
        self.home = self.home.rename(self.top / f"home {self.serial}")

    def unplug(self, slot=None):
        slot = slot or self.random.choice(["inner", "outer"])
        if slot in self.plugged:
            self.slots()[slot].rename(self.top / "shelf" / self.plugged.pop(slot))
            self.slots()[slot].mkdir()

    def swap(self):
        self.unplug(slot := self.random.choice(["inner", "outer"]))
        drive = self.random.choice(sorted((self.top / "shelf").iterdir()))
        drive.rename(self.slots()[slot])
        self.plugged[slot] = drive.name

    def exclude(self):
        self.excludes = True
        self.scan(exclude="secret")

    def remove(self):
        self.scan()
        held = {image.id for image in self.client.images()}
        if target := self.random.choice([self.some_file, self.some_folder])():
            inside = {
                i for path, i in self.present().items() if path == target or target in path.parents
            }
            try:
                self.client.remove(target)
            except NotFound:
                assert not inside & held
            self.out |= inside & held
            self.removed_names.add(target.name)

    def export(self):
        self.client.export_to(backup := io.BytesIO())
        self.backups.append(backup.getvalue())

    def import_(self):
        if self.backups:
            self.client.import_from(io.BytesIO(self.random.choice(self.backups)))

    def restore_elsewhere(self):
        self.export()
        self.serial += 1
        self.client.close()
        self.client = Client(Wiring(self.top / f"store {self.serial}"))
        self.client.import_from(io.BytesIO(self.backups[-1]))

    def scan(self, exclude=()):
        self.client.index(self.home, self.top / "card", exclude=exclude)
        images = list(self.client.images())
        self.seen |= {image.id for image in images}
        files = self.present()
        live = {at.address: image.id for image in images for at in image.locations if not at.away}
        assert live.items() <= {str(path): i for path, i in files.items()}.items(), (
            "a deleted file stays"
        )
        if exclude:
            self.out |= {i for path, i in files.items() if "secret" in path.parts}
        if not self.excludes and not self.out and not self.removed_names:
            assert len(live) == len(files), "a file was not indexed"

    def check(self):
        held, files = {image.id for image in self.client.images()}, self.ids(self.top)
        assert not held & self.out, "a picture that was put out has returned"
        # A pattern or a removed path also holds for another drive that comes to that place.
        names = {"secret"} if self.excludes else set()
        names |= self.removed_names
        self.hidden |= {i for path, i in files.items() if names & set(path.parts)}
        lost = {path for path, i in files.items() if i in self.seen - held - self.out - self.hidden}
        assert not lost, "a picture is lost"


STEPS = [
    "add",
    "add",
    "delete",
    "delete_folder",
    "rename",
    "rename_folder",
    "move_home",
    "unplug",
    "swap",
    "swap",
    "swap",
    "exclude",
    "remove",
    "export",
    "import_",
    "scan",
    "scan",
    "scan",
    "scan",
]


def play(world, steps):
    try:
        for _ in range(40):
            world.log.append(step := world.random.choice(steps))
            getattr(world, step)()
            world.check()
    except AssertionError as error:
        raise AssertionError(f"after {world.log}") from error
    finally:
        world.client.close()


@pytest.mark.parametrize(
    "seed", [*range(16), *(pytest.param(n, marks=pytest.mark.slow) for n in range(16, 30))]
)
def test_nothing_is_lost_and_nothing_returns(tmp_path, seed):
    steps = STEPS if seed % 2 else [s for s in STEPS if s not in ("exclude", "remove")]
    play(World(tmp_path, Client.open(tmp_path / "store"), seed), [*steps, "restore_elsewhere"])


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(100, 104))
def test_the_same_in_elasticsearch(elastic, tmp_path, seed):
    play(World(tmp_path, Client(Wiring(tmp_path / "store", elastic)), seed), STEPS)
