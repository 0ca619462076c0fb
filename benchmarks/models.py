"""Indexing and searching with the pretrained models, against their bare passes."""

import itertools
import statistics
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image

from bench import Bench, Deployment, command, further, median
from intarsia import recipes
from intarsia.client import Client, Query
from intarsia.descriptor.models.library import Models
from intarsia.descriptor.models.published import completed_model
from intarsia.v1.analysis_pb2 import Model
from intarsia_gateway.forms.fields import query_of

SIGLIP_FLOAT32 = completed_model(Model(name="siglip"))
DINOV2_INT8 = recipes.named().model
# Options, and the photos in the smaller and the larger folder.
INDEXINGS = {
    "default": ((), 64, 256),
    "`--model dinov2`": (("--model", "dinov2"), 64, 384),
    "`--detail high`": (("--detail", "high"), 32, 96),
}
SEARCHED_PHOTOS = 300
REPEATS = 30
PARTS = {
    "whole image": {},
    "one region": {"at": ["0.5,0.5"]},
    "box": {"box": ["0.3,0.3,0.7,0.7"]},
}


class Inputs:
    """Photos and words that do not come again while Intarsia could remember their vectors."""

    def __init__(self, bench: Bench) -> None:
        self._photos, self._numbers = itertools.cycle(bench.examples), itertools.count()

    def photos(self, count: int) -> Iterator[Path]:
        return itertools.islice(self._photos, count)

    def words(self, count: int) -> list[str]:
        return [f"a red bus with the number {next(self._numbers)}" for _ in range(count)]


class BarePass:
    """A baseline: one model's CPU time on one thread, given pictures that already have its size."""

    def __init__(self, model: Model, inputs: Inputs) -> None:
        self._models, self._model, self._inputs = Models(), model, inputs

    def milliseconds(self, count: int) -> float:
        size = (self._model.input_size,) * 2
        squares = [np.asarray(Image.open(p).resize(size)) for p in self._inputs.photos(count)]
        return median(lambda rgb: self._models.encode(self._model, rgb), squares, time.thread_time)


def speed(bench: Bench):
    inputs = Inputs(bench)
    yield from _indexing(bench, BarePass(SIGLIP_FLOAT32, inputs))
    with bench.scratch() as data:
        command("index", bench.some_photos(SEARCHED_PHOTOS), "--data", data)
        yield from _searching(data, inputs)
        yield from _whole_processes(data, inputs)


def _indexing(bench: Bench, siglip: BarePass):
    for name, (options, *counts) in INDEXINGS.items():
        few, many = map(bench.some_photos, counts)
        with bench.scratch() as data:
            # So that no timed run downloads, prepares a graph or compiles.
            command("index", bench.some_photos(1), *options, "--data", data)
        baselines, alone, paired = [siglip.milliseconds(6)], [], []
        for _ in range(1 if options else bench.rounds):
            alone.append(further(bench, few, many, options, cores=1))
            baselines.append(siglip.milliseconds(6))
            paired.append(further(bench, few, many, options, cores=2).wall_ms)
        baseline, (wall, cpu, stored) = statistics.median(baselines), np.median(alone, axis=0)
        paired_wall = statistics.median(paired)
        yield (
            f"indexing, {name}: a picture on one core",
            f"{wall:.1f} ms; CPU {cpu:.1f} ms",
            f"{wall / baseline:.2f}× SigLIP's float32 pass, {baseline:.0f} ms; CPU {cpu / baseline:.2f}×",
        )
        yield (
            f"indexing, {name}: two cores",
            f"{1000 / paired_wall:.1f} a second",
            f"{wall / paired_wall:.2f}× one core's",
        )
        yield f"indexing, {name}: stored", f"{stored / 1000:.1f} KB a picture", ""


def _searching(data: Path, inputs: Inputs):
    dinov2 = BarePass(DINOV2_INT8, inputs)
    with (
        Client.open(data) as local,
        Deployment("--data", data) as running,
        Client.connect(running.wait_for().grpc) as remote,
    ):
        ways = (local.search, running.http.search, remote.search)
        ids = [image.id for image in local.images()][:: SEARCHED_PHOTOS // REPEATS]

        def times(requests):
            return [median(lambda request, w=way: w(*request), requests()) for way in ways]

        def row(name, taken, ratios=""):
            figures = " / ".join(f"{each:.1f}" for each in taken)
            return f"search {name}: in process / HTTP / gRPC", f"{figures} ms", ratios

        # Words come first: they wait for the last model that the server loads as it starts.
        yield row("by words", times(lambda: [(Query(text=t),) for t in inputs.words(REPEATS)]))
        for part, fields in PARTS.items():
            query, baseline = query_of(fields), dinov2.milliseconds(REPEATS)
            taken = times(lambda q=query: [(q, p.read_bytes()) for p in inputs.photos(REPEATS)])
            ratios = " / ".join(f"{each / baseline:.2f}" for each in taken)
            yield row(
                f"with an upload, {part}", taken, f"{ratios}× DINOv2's pass, {baseline:.1f} ms"
            )
            stored = [(Query(image_id=image_id, regions=query.regions),) for image_id in ids]
            yield row(f"from a stored picture, {part}", times(stored.copy))


def _whole_processes(data: Path, inputs: Inputs):
    searches = {
        "with an upload": [(path,) for path in inputs.photos(4)],
        "with an upload, one region": [(path, "--at", "0.5,0.5") for path in inputs.photos(4)],
        "by words": [("--text", text) for text in inputs.words(4)],
    }
    for name, arguments in searches.items():
        taken = median(lambda given: command("search", *given, "--data", data), arguments)
        yield f"`intarsia search` {name}, whole process", f"{taken / 1000:.2f} s", ""
