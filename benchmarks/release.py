"""This checkout beside another, without models. They take turns, and the median round counts.

The other makes the collections and this one opens copies, so both search the very same codes.
"""

import contextlib
import shutil
import subprocess
import sys
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from bench import NO_MODEL, Bench, Deployment, command, environment, further, median
from intarsia.client import Client, Query, at

# Any of --sizes above this is left out.
LARGEST = 100_000
RESCANNED_FILES = 20_000
SEARCHES = 16
PARTS = {
    "whole image": [],
    "one region": [at(0.5, 0.5)],
    "three regions": [at(0.5, 0.1), at(0.5, 0.5), at(0.5, 0.9)],
}

# One round on one side. What it returns starts with its wall and CPU milliseconds.
Timer = Callable[[], Sequence[float]]


def side_by_side(bench: Bench):
    if not bench.other:
        yield "release", "not run: name a checkout with --against"
        return
    yield "Milliseconds", "other", "this", "this ÷ other", "CPU: other", "this", "this ÷ other"
    checkouts = (bench.other, None)
    yield _rescan(bench, checkouts)
    yield from _indexing(bench, checkouts)
    for size in (size for size in bench.sizes if size <= LARGEST):
        with bench.scratch() as scratch:
            theirs = _made_by_other(bench, size)
            stores = (theirs, shutil.copytree(theirs, scratch / "store"))
            sides = list(zip(checkouts, stores, strict=True))
            yield from _searching(bench, f"{size:,} images", sides)


def _compared(name: str, timers: Sequence[Timer], rounds: int):
    found = [[], []]
    for number in range(rounds):
        for side in (number % 2, 1 - number % 2):
            found[side].append(timers[side]()[:2])
    cells = [name]
    for other, this in np.median(found, axis=1).T:
        cells += [f"{other:,.2f}", f"{this:,.2f}", f"{this / other:.2f}"]
    return cells


def _whole_process(checkout: Path | None, *arguments: object) -> list[float]:
    wall, cpu, _ = command(*arguments, checkout=checkout)
    return [1000 * wall, 1000 * cpu]


def _rescan(bench: Bench, checkouts):
    folder, timers = bench.tiny_files(RESCANNED_FILES), []
    with bench.scratch() as first, bench.scratch() as second:
        for checkout, data in zip(checkouts, (first, second), strict=True):
            command("index", folder, *NO_MODEL, "--data", data, checkout=checkout)
            timers.append(partial(_whole_process, checkout, "index", folder, "--data", data))
        name = f"rescan of {RESCANNED_FILES:,} files, whole process"
        return _compared(name, timers, 3 * bench.rounds)


def _indexing(bench: Bench, checkouts):
    folders = bench.some_photos(100), bench.many_photos(2)
    for recipe in ("default", "paper"):
        options = ("--recipe", recipe, *NO_MODEL)
        timers = [partial(further, bench, *folders, options, checkout=c) for c in checkouts]
        yield _compared(f"indexing a further picture, {recipe}", timers, bench.rounds)


def _made_by_other(bench: Bench, size: int) -> Path:
    """Like `Bench.store`."""
    folder = bench.work / f"{bench.other.name}-store-{size}"
    if size == 1000:
        command("index", bench.wang, *NO_MODEL, "--data", folder, checkout=bench.other)
    else:
        script = bench.other / "benchmarks/generate.py"
        arguments = [sys.executable, script, bench.wang, "--images", str(size), "--data", folder]
        subprocess.run(arguments, env=environment(bench.other), check=True)
    return folder


def _searching(bench: Bench, collection: str, sides):
    with contextlib.ExitStack() as stack:
        servers = [
            stack.enter_context(Deployment("--data", store, checkout=checkout)).wait_for()
            for checkout, store in sides
        ]
        clients = [stack.enter_context(Client.connect(server.grpc)) for server in servers]
        interfaces = {"HTTP": [server.http for server in servers], "gRPC": clients}
        agreements = []
        for name, requests in _requests(bench, clients[0]):
            for request in requests:
                other, this = ([h.image.id for h in c.search(*request).hits] for c in clients)
                agreements.append(other == this)
            for interface, callers in interfaces.items():
                timers = [
                    partial(_served, server, caller.search, requests)
                    for server, caller in zip(servers, callers, strict=True)
                ]
                yield _compared(f"{collection}, {interface}: {name}", timers, 2 * bench.rounds)
        yield f"{collection}: the same hits", f"{sum(agreements)} of {len(agreements)} lists"
    search = ("search", bench.examples[0], "--at", "0.5,0.5", "--data")
    timers = [partial(_whole_process, checkout, *search, store) for checkout, store in sides]
    yield _compared(f"{collection}: `intarsia search`, whole process", timers, bench.rounds)


def _requests(bench: Bench, client: Client):
    """Each kind of search, with the arguments of its calls."""
    ids = [hit.image.id for hit in client.search(Query(limit=1000)).hits][:: 1000 // SEARCHES]
    uploads = [path.read_bytes() for path in bench.examples[:SEARCHES]]
    for part, regions in PARTS.items():
        yield f"stored, {part}", [(Query(image_id=i, regions=regions),) for i in ids[:SEARCHES]]
        if len(regions) <= 1:
            yield f"upload, {part}", [(Query(regions=regions), upload) for upload in uploads]


def _served(server: Deployment, search: Callable, requests: list[tuple]) -> list[float]:
    """The caller's median wait, and the server's mean CPU time."""
    before = server.cpu_seconds()
    wall = median(lambda request: search(*request), requests)
    return [wall, 1000 * (server.cpu_seconds() - before) / len(requests)]
