"""Indexing without models, against Pillow's decoding of the same files."""

import os
import shutil
import statistics
import subprocess
import sys
from unittest import mock

import numpy as np

from bench import (
    NO_MODEL,
    Bench,
    Deployment,
    bytes_in,
    command,
    further,
    median,
    pillow_ms,
    seconds,
)
from intarsia import recipes
from intarsia.v1.analysis_pb2 import Pixels
from intarsia.v1.segmentation_pb2 import SegmentRequest
from made_files import xmp
from nginx import served_by_nginx

COPIES = 5


def small_files(bench: Bench):
    few, many = bench.some_photos(100), bench.many_photos(COPIES)
    for recipe in ("paper", "default"):
        options = ("--recipe", recipe, *NO_MODEL)
        rounds = [
            (pillow_ms(bench.photos), *further(bench, few, many, options, cores=2))
            for _ in range(bench.rounds)
        ]
        baseline, wall, cpu, _ = np.median(rounds, axis=0)
        yield (
            f"CPU per further image, {recipe}",
            f"{cpu:.2f} ms",
            f"{cpu / baseline:.1f}× Pillow's {baseline:.2f} ms",
        )
    alone = statistics.median(
        further(bench, few, many, NO_MODEL, cores=1).wall_ms for _ in range(bench.rounds)
    )
    yield "rate on two cores", f"{1000 / wall:.0f} a second", f"{alone / wall:.2f}× one core's"
    rates = []
    for separate in (False, True):
        with (
            bench.scratch() as data,
            # Or the server would load the models for its empty collection.
            mock.patch.dict(os.environ, INTARSIA_MODEL="none"),
            Deployment("--data", data, separate=separate) as running,
        ):
            used = command("index", many, *NO_MODEL, "--server", running.wait_for().grpc)
            rates.append(1000 * COPIES / used.wall_seconds)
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
        folder = command("index", bench.wang, *NO_MODEL, "--data", data / "folder").wall_seconds
        site = command("crawl", url, "--delay", 0, *NO_MODEL, "--data", data / "site").wall_seconds
        size = bytes_in(data / "folder")
    yield (
        "crawling Wang behind nginx, whole process",
        f"{site:.1f} s",
        f"{folder / site:.2f}× the folder's rate",
    )
    yield "disk per image, thumbnail included", f"{size / 10**6:.1f} KB", ""
    with bench.scratch() as data:
        shutil.copytree(bench.store(bench.sizes[-1]), data / "large")
        empty, large = (
            command("index", many, *NO_MODEL, "--data", data / name) for name in ("empty", "large")
        )
    yield (
        f"indexing into {bench.sizes[-1]:,} images",
        f"{large.peak_megabytes:.0f} MB",
        f"{empty.wall_seconds / large.wall_seconds:.2f}× the rate and {large.peak_megabytes / empty.peak_megabytes:.2f}× the memory of an empty store",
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
                further(bench, folder / "few", folder / "many", NO_MODEL).cpu_ms,
            )
            for _ in range(bench.rounds)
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
        peak = command(
            "index", folder / "scans", *NO_MODEL, "--data", folder / "data"
        ).peak_megabytes
        yield "peak memory for four 200 MP TIFFs", f"{peak:.0f} MB", ""


def rescan(bench: Bench):
    walk = "import os, sys\nfor top, _, names in os.walk(sys.argv[1]):\n for n in names: os.stat(os.path.join(top, n))"
    described = bench.tiny_files(50_000)
    for picture in described.rglob("*.bmp"):
        picture.with_suffix(".xmp").write_bytes(xmp(attributes='xmp:Rating="3"'))
    for name, folder in (
        ("files", bench.tiny_files(100_000)),
        ("files, half of them sidecars", described),
    ):
        with bench.scratch() as data:
            command(*(arguments := ("index", folder, "--data", data)), *NO_MODEL)
            bare = median(
                lambda _, f=folder: subprocess.run([sys.executable, "-c", walk, f]), range(6)
            )
            ours = median(lambda _, a=arguments: command(*a), range(6))
        yield (
            f"rescan of 100,000 {name}, whole process",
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
            SegmentRequest(images=[p], parameters=recipes.named(name, model="none").segmenter)
            for p in pixels
        ]
        ours = median(SegmentationService().segment, requests)
        yield (
            f"segmentation, {name}",
            f"{ours:.2f} ms",
            f"{ours / theirs:.2f}× Felzenszwalb's {theirs:.1f} ms",
        )
