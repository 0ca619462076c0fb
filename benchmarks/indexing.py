"""Indexing, against Pillow's decoding of the same files."""

import importlib.util
import os
import shutil
import statistics
import subprocess
import sys
import time

import numpy as np
from PIL import Image

from bench import Bench, Deployment, command, median, pillow_ms, seconds
from intarsia import recipes
from intarsia.client import Client
from intarsia.v1.analysis_pb2 import Model, Pixels
from intarsia.v1.segmentation_pb2 import SegmentRequest
from nginx import served_by_nginx

COPIES = 5


def further(bench: Bench, few, many, count: int, *options, one_core: bool = False):
    """Wall and CPU milliseconds for each of `count` further files, with start-up taken off."""
    runs = []
    for folder in (few, many):
        with bench.scratch() as data:
            runs.append(command("index", folder, "--data", data, *options, one_core=one_core))
    return [1000 * (runs[1][i] - runs[0][i]) / count for i in (0, 1)]


def small_files(bench: Bench):
    few, many, count = bench.wang / "buses", bench.many_photos(COPIES), 1000 * COPIES - 100
    photos = sorted(bench.wang.rglob("*.jpg"))
    for recipe in ("paper", "default"):
        rounds = [
            (pillow_ms(photos), *further(bench, few, many, count, "--recipe", recipe))
            for _ in range(3)
        ]
        baseline, wall, cpu = np.median(rounds, axis=0)
        yield (
            f"CPU per further image, {recipe}",
            f"{cpu:.2f} ms",
            f"{cpu / baseline:.1f}× Pillow's {baseline:.2f} ms",
        )
    alone = statistics.median(further(bench, few, many, count, one_core=True)[0] for _ in range(3))
    yield "rate on two cores", f"{1000 / wall:.0f} a second", f"{alone / wall:.2f}× one core's"
    rates = []
    for separate in (False, True):
        with bench.scratch() as data, Deployment("--data", data, separate=separate) as running:
            rates.append(
                1000 * COPIES / command("index", many, "--server", running.wait_for().grpc)[0]
            )
            memory = running.memory()
    yield (
        "rate through separate services",
        f"{rates[1]:.0f} a second",
        f"{rates[1] / rates[0]:.2f}× `serve`",
    )
    yield (
        "their peak memory",
        ", ".join(f"{name} {size:.0f} MB" for name, size in memory.items()),
        "",
    )
    with bench.scratch() as data, served_by_nginx(bench.wang) as url:
        folder = command("index", bench.wang, "--data", data / "folder")[0]
        site = command("crawl", url, "--delay", 0, "--data", data / "site")[0]
        size = sum(path.stat().st_size for path in (data / "folder").iterdir())
    yield (
        "crawling Wang behind nginx, whole process",
        f"{site:.1f} s",
        f"{folder / site:.2f}× the folder's rate",
    )
    yield "disk per image, thumbnail included", f"{size / 10**6:.1f} KB", ""
    rates = []
    with bench.scratch() as data:
        shutil.copytree(bench.store(bench.sizes[-1]), data / "large")
        for store in (data / "empty", data / "large"):
            rates.append(command("index", many, "--data", store))
    yield (
        f"indexing into {bench.sizes[-1]:,} images",
        f"{rates[1][2]:.0f} MB",
        f"{rates[0][0] / rates[1][0]:.2f}× the rate and {rates[1][2] / rates[0][2]:.2f}× the memory of an empty store",
    )


def large_files(bench: Bench):
    cameras = sorted((bench.data / "formats/cameras").iterdir())
    with bench.scratch() as folder:
        for name, copies in (("few", 2), ("many", 62)):
            (folder / name).mkdir()
            for copy in range(copies):
                for path in cameras:
                    (folder / name / f"{copy}{path.name}").write_bytes(
                        path.read_bytes() + bytes([copy])
                    )
        rounds = [
            (
                pillow_ms(cameras * 5, draft=True),
                further(bench, folder / "few", folder / "many", 180)[1],
            )
            for _ in range(3)
        ]
        baseline, cpu = np.median(rounds, axis=0)
        yield (
            "CPU per camera JPEG",
            f"{cpu:.1f} ms",
            f"{cpu / baseline:.2f}× Pillow's `draft`, {baseline:.1f} ms",
        )
        (folder / "scans").mkdir()
        # In a process of its own, since a child's peak memory starts from its parent's.
        make = "from PIL import Image; import sys\nfor n in range(4): Image.new('RGB', (16330, 12248), (n, 99, 9)).save(f'{sys.argv[1]}/{n}.tif', compression='tiff_lzw' if n % 2 else None)"
        subprocess.run([sys.executable, "-c", make, folder / "scans"], check=True)
        peak = command("index", folder / "scans", "--data", folder / "data")[2]
        yield "peak memory for four 200 MP TIFFs", f"{peak:.0f} MB", ""


def rescan(bench: Bench):
    with bench.scratch() as folder:
        for number in range(100_000):
            path = folder / "photos" / f"album {number // 200}" / f"IMG_{number:06}.bmp"
            path.parent.mkdir(parents=True, exist_ok=True)
            Image.new("RGB", (2, 2), number).save(path)
        arguments = "index", folder / "photos", "--data", folder / "data"
        command(*arguments)
        walk = "import os, sys\nfor top, _, names in os.walk(sys.argv[1]):\n for n in names: os.stat(os.path.join(top, n))"
        bare = median(
            lambda _: subprocess.run([sys.executable, "-c", walk, folder / "photos"]), range(6)
        )
        ours = median(lambda _: command(*arguments), range(6))
        yield (
            "rescan of 100,000 files, whole process",
            f"{ours:.0f} ms",
            f"{ours / bare:.1f}× a bare walk, {bare:.0f} ms",
        )


def start_up(bench: Bench):
    yield "`intarsia --help`", f"{median(lambda _: command('--help'), range(8)):.0f} ms", ""
    store = bench.store(1000)
    whole = median(lambda path: command("search", path, "--data", store), bench.examples[:8])
    yield "`intarsia search` on 1,000 images, whole process", f"{whole:.0f} ms", ""
    with bench.scratch() as cache:
        compiling = [sys.executable, "-m", "intarsia_gateway.server.warm_up"]
        env = {**os.environ, "NUMBA_CACHE_DIR": str(cache)}
        yield (
            "compiling all kernels",
            f"{seconds(lambda: subprocess.run(compiling, env=env, capture_output=True)):.0f} s",
            "",
        )


def segmentation(bench: Bench):
    from skimage.segmentation import felzenszwalb

    from intarsia.imaging.decode import decode
    from intarsia.segmentation.service import SegmentationService

    pictures = [decode(path.open("rb")).working for path in bench.examples]
    small = [np.asarray(picture.reduce(3)) for picture in pictures]
    theirs = median(lambda rgb: felzenszwalb(rgb, scale=400, sigma=0.5, min_size=100), small)
    pixels = [Pixels(width=p.width, height=p.height, rgb=p.tobytes()) for p in pictures]
    for name in recipes.NAMES:
        requests = [
            SegmentRequest(images=[p], parameters=recipes.named(name).segmenter) for p in pixels
        ]
        ours = median(SegmentationService().segment, requests)
        yield (
            f"segmentation, {name}",
            f"{ours:.2f} ms",
            f"{ours / theirs:.2f}× Felzenszwalb's {theirs:.1f} ms",
        )


def models(bench: Bench):
    if not importlib.util.find_spec("torch"):
        yield "models", "not run: install the `semantic` extra", ""
        return
    import torch

    from intarsia.descriptor.models import Models

    folders = sorted(bench.wang.iterdir())
    for name, size, folder_count in (
        ("dinov2", 140, 3),
        ("dinov2", 168, 3),
        ("dinov2", 224, 2),
        ("siglip", 224, 1),
    ):
        encoder = Models(None).get(Model(name=name))
        batch = torch.randn(8, 3, size, size).to(encoder.device, encoder.dtype)
        with bench.scratch() as data, Client.open(data) as client:
            recipe = recipes.named()
            recipe.model.CopyFrom(client.catalog.load_model(Model(name=name, input_size=size)))
            client.set_recipe(recipe)
            client.analyze(bench.examples[0])
            with torch.inference_mode():
                bare = 8000 / median(lambda _, e=encoder, b=batch: e.forward(b)[0].cpu(), range(9))
            start = time.perf_counter()
            rate = client.index(*folders[:folder_count]).indexed / (time.perf_counter() - start)
        yield (
            f"indexing with {name} at {size} px, {encoder.dtype}",
            f"{rate:.1f} a second",
            f"{rate / bare:.2f}× the bare forward pass",
        )
