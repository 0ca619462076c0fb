"""How long a server holds the GIL, which is what limits it on many cores. py-spy samples that."""

import itertools
import re
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import asking
from bench import Bench, Deployment, command
from intarsia.client import Client, Query, at

RATE, SECONDS = 200, 10


def ceilings(bench: Bench):
    yield "With the default recipe, over HTTP", "GIL held", "CPU", "Most cores that it can use"
    with bench.scratch() as data, Deployment("--data", data) as running:
        own = "--server", running.wait_for().grpc, "--data", data / "client"
        command("index", bench.some_photos(32), *own)

        def index():
            command("index", bench.some_photos(384), *own)
            with Client.connect(running.grpc) as client:
                while (status := client.status()).incomplete:
                    time.sleep(0.5)
                return status.images - 32

        yield "a picture indexed, with its words", *_sampled(running, index)
    for size in dict.fromkeys((bench.sizes[0], bench.sizes[-1])):
        with Deployment("--data", bench.store(size, model=True)) as running:
            for name, search in _searches(bench, running.wait_for()).items():
                search()
                yield (
                    f"{size:,} pictures: {name}",
                    *_sampled(running, lambda s=search: _repeated(s)),
                )


def _searches(bench: Bench, running: Deployment):
    uploads = itertools.cycle([path.read_bytes() for path in bench.examples])
    texts = (f"{text} {number}" for number, text in enumerate(itertools.cycle(asking.TEXTS)))
    with Client.connect(running.grpc) as client:
        ids = itertools.cycle([hit.image.id for hit in client.search(Query(limit=100)).hits])
    search, centre = running.http.search, [at(0.5, 0.5)]
    return {
        "an upload": lambda: search(Query(), next(uploads)),
        "a region of an upload": lambda: search(Query(regions=centre), next(uploads)),
        "words": lambda: search(Query(text=next(texts))),
        "a region of a stored picture": lambda: search(Query(image_id=next(ids), regions=centre)),
    }


def _repeated(action) -> int:
    end = time.monotonic() + SECONDS
    return len([action() for _ in iter(lambda: time.monotonic() < end, False)])


def _sampled(running: Deployment, work):
    """`work` returns how many things it did."""
    with tempfile.NamedTemporaryFile("r") as stacks:
        options = f"--gil --nonblocking --format raw --rate {RATE} --output {stacks.name}".split()
        spy = [Path(sys.executable).with_name("py-spy"), "record", *options]
        pid = str(running.processes["serve"].pid)
        with subprocess.Popen([*spy, "--pid", pid], stdout=subprocess.PIPE, text=True) as sampler:
            sampler.stdout.readline()
            before, count = running.cpu_seconds(), work()
            cpu = 1000 * (running.cpu_seconds() - before) / count
            sampler.send_signal(signal.SIGINT)
            # A stack that changed while it was read is an error, and the GIL was held then.
            samples, errors = re.search(
                r"Samples: (\d+) Errors: (\d+)", sampler.stdout.read()
            ).groups()
    held = 1000 * (int(samples) + int(errors)) / RATE / count
    return f"{held:.1f} ms", f"{cpu:.0f} ms", f"{cpu / held:.0f}"
