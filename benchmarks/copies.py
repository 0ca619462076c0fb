"""How well and how fast duplicates are found."""

import shutil
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageOps

from bench import NO_MODEL, Bench, Deployment, command, median, seconds
from intarsia.client import Client
from intarsia.v1.collection_pb2 import FindDuplicatesRequest

FRAMES = (2000, 20_000)


def scaled(image, factor, how=Image.Resampling.BICUBIC):
    return image.resize([round(side * factor) for side in image.size], how)


def by_opencv(image, factor, how):
    return Image.fromarray(
        cv2.resize(np.asarray(image), None, fx=factor, fy=factor, interpolation=how)
    )


# By the file's ending: the change, and the encoder's options.
WAYS = {
    "reduced.jpg": (lambda image: image.reduce(2), {}),
    "lanczos.png": (lambda image: scaled(image, 0.7, Image.Resampling.LANCZOS), {"compress_level": 1}),
    "nearest.jpg": (lambda image: scaled(image, 0.6, Image.Resampling.NEAREST), {"quality": 90}),
    "area.webp": (lambda image: by_opencv(image, 0.4, cv2.INTER_AREA), {"quality": 75, "method": 1}),
    "linear.jpg": (lambda image: by_opencv(image, 0.33, cv2.INTER_LINEAR), {"progressive": True}),
    "small.avif": (lambda image: scaled(image, 0.5), {"quality": 60, "speed": 10}),
    "poor.jpg": (lambda image: image, {"quality": 30}),
    "padded.jpg": (lambda image: image, {"quality": 100, "subsampling": 0}),
    "mirrored.jpg": (ImageOps.mirror, {}),
    "turned.png": (lambda image: image.rotate(90, expand=True), {"compress_level": 1}),
    "large.webp": (lambda image: scaled(image, 2), {"quality": 80, "method": 0}),
    "large.jpg": (lambda image: scaled(image, 1.5, Image.Resampling.LANCZOS), {"quality": 90}),
}  # fmt: skip


def save_copies(originals: list[Path], folder: Path) -> None:
    folder.mkdir()
    for path in originals:
        for name, (change, options) in WAYS.items():
            change(Image.open(path).convert("RGB")).save(folder / f"{path.stem}.{name}", **options)


def quality(bench: Bench):
    sets = {
        "Wang": (bench.wang, bench.photos[3::10]),
        "BSDS": (bench.examples[0].parent, bench.examples),
    }
    for name, (photos, originals) in sets.items():
        with bench.scratch() as folder:
            save_copies(originals, folder / "copies")
            command("index", photos, folder / "copies", *NO_MODEL, "--data", folder / "data")
            first, again = (command("duplicates", "--data", folder / "data") for _ in range(2))
            with Client.open(folder / "data") as client:
                groups = [
                    [Path(at.address) for i in g.images for at in i.locations]
                    for g in client.duplicates()
                ]
        right = [
            copy.name.split(".")[0] == best.name.split(".")[0]
            for best, *copies in groups
            for copy in copies
        ]
        found = sum(len(group) - 1 for group in groups if set(group) & set(originals))
        kept = np.mean([path in {group[0] for group in groups} for path in originals])
        figures = f"precision {np.mean(right):.3f}, recall {found / len(WAYS) / len(originals):.3f}, original best {kept:.2f}"
        times = f"{first.wall_seconds:.1f} s; again {again.wall_seconds:.1f} s"
        yield (
            f"{len(originals)} photos of {name}, each saved {len(WAYS)} other ways",
            figures,
            times,
        )


def time_lapse(bench: Bench):
    photo, taken = np.asarray(Image.open(bench.examples[0]).reduce(2), np.float32), []
    for count in FRAMES:
        with bench.scratch() as folder:
            (frames := folder / "frames").mkdir()
            for number, light in enumerate(np.linspace(1, 0.05, count)):
                noise = np.random.default_rng(number).standard_normal(photo.shape, np.float32)
                frame = (photo * light + 2 * noise).clip(0, 255).astype(np.uint8)
                Image.fromarray(frame).save(frames / f"{number}.jpg", quality=90)
            command("index", frames, *NO_MODEL, "--data", folder / "data")
            taken.append(command("duplicates", "--data", folder / "data").wall_seconds)
            with Client.open(folder / "data") as client:
                groups = len(list(client.duplicates()))
        yield (
            f"a time-lapse of {count:,} frames",
            f"{taken[-1]:.1f} s; {groups} groups",
            f"{taken[-1] / taken[0]:.1f}×",
        )


def paging(bench: Bench):
    size = max(bench.sizes)
    with bench.scratch() as folder:
        save_copies(bench.photos[::4][:250], folder / "copies")
        data = shutil.copytree(bench.store(size), folder / "data")
        command("index", folder / "copies", "--data", data)
        with (
            Deployment("--data", data) as running,
            Client.connect(running.wait_for().grpc) as client,
        ):
            first = seconds(lambda: next(client.duplicates()))
            page = client.catalog.find_duplicates(FindDuplicatesRequest(page_size=50))
            second = [
                median(lambda url: running.http.call("GET", url), [first_url, *[later] * 5])
                for first_url in ("/duplicates", "/api/v1/duplicates?page_size=50")
                for later in [
                    f"{first_url.partition('?')[0]}?page_size=50&page_token={page.next_page_token}"
                ]
            ]
        yield f"among {size:,} images: the first search", f"{first:.1f} s", ""
        yield (
            "a second page of 50 groups: as HTML / JSON",
            f"{second[0]:.0f} / {second[1]:.0f} ms",
            "",
        )
