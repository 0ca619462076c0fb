"""How well and how fast duplicates are found."""

import itertools
import shutil

from PIL import Image, ImageOps

from bench import Bench, command
from generate import RECIPE
from intarsia.client import Client

WAYS = {
    "half.jpg": lambda image, path: image.resize((image.width // 2, image.height // 2)).save(
        path, quality=85
    ),
    "poor.jpg": lambda image, path: image.save(path, quality=30),
    "mirrored.jpg": lambda image, path: ImageOps.mirror(image).save(path),
    "turned.png": lambda image, path: image.rotate(90, expand=True).save(path, compress_level=1),
    "large.webp": lambda image, path: image.resize((image.width * 2, image.height * 2)).save(
        path, quality=60, method=0
    ),
}


def duplicates(bench: Bench):
    with bench.scratch() as folder, Client.open(folder / "data") as client:
        (folder / "copies").mkdir()
        originals = bench.photos[::5]
        for path, (name, save) in itertools.product(originals, WAYS.items()):
            save(Image.open(path), folder / "copies" / f"{path.stem}.{name}")
        client.set_recipe(RECIPE)
        client.index(bench.wang, folder / "copies")
        stems = [
            [
                at.address.rpartition("/")[2].partition(".")[0]
                for i in g.images
                for at in i.locations
            ]
            for g in client.duplicates()
        ]
        pairs = [a == b for group in stems for a, b in itertools.combinations(group, 2)]
        figures = f"precision {sum(pairs) / len(pairs):.3f}, recall {sum(pairs) / (15 * len(originals)):.3f}"
        yield "200 Wang images saved five other ways, among the 1,000", figures, ""
        large = shutil.copytree(bench.store(100_000), folder / "large")
        command("index", bench.wang, folder / "copies", "--data", large)
        yield (
            "the same among 100,000 more, whole process",
            f"{command('duplicates', '--data', large).wall_seconds:.1f} s",
            "",
        )
