"""What the benchmarks share: their inputs, clocks, and ways to start the product."""

import contextlib
import http.client
import io
import itertools
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import psutil
from google.protobuf.json_format import MessageToDict
from PIL import Image

from elasticsearch_server import free_port
from generate import Maker, opened, write_crops
from intarsia.client import Query

INTARSIA = str(Path(sys.executable).with_name("intarsia"))
NO_MODEL = ("--model", "none")
CROPS = 30_000


@dataclass
class Bench:
    """`data` holds wang/, msrc/, bsds500-val/ and formats/. Made-up collections are kept in `work`."""

    data: Path
    work: Path
    sizes: list[int]
    rounds: int
    # Another checkout, to compare this one with.
    other: Path | None

    @property
    def wang(self) -> Path:
        return self.data / "wang"

    @property
    def photos(self) -> list[Path]:
        return sorted(self.wang.rglob("*.jpg"))

    @property
    def examples(self) -> list[Path]:
        """Photos that no collection here is made from."""
        return sorted((self.data / "bsds500-val/images").iterdir())

    def crops(self, model: bool) -> Path:
        """The data folder of CROPS crops of Wang and MSRC. With the models it takes up to an hour."""
        files, data = self.work / "crops", self.work / f"crops-{'default' if model else 'none'}"
        if not files.exists():
            write_crops(
                [*self.photos, *sorted((self.data / "msrc/images").iterdir())], files, CROPS
            )
        command("index", files, *(() if model else NO_MODEL), "--data", data)
        return data

    def store(self, size: int, model: bool = False) -> Path:
        """Wang itself for 1,000 images. Otherwise the crops, and past those their jittered copies."""
        folder = self.work / f"{'modelled' if model else 'store'}-{size}"
        if size == 1000:
            command("index", self.wang, *(() if model else NO_MODEL), "--data", folder)
            return folder
        with opened(folder) as store:
            if store.count() < size:
                Maker(self.crops(model)).fill(store, size, writers=2)
        return folder

    @contextlib.contextmanager
    def scratch(self) -> Iterator[Path]:
        with tempfile.TemporaryDirectory(dir=self.work) as folder:
            yield Path(folder)

    def some_photos(self, count: int) -> Path:
        """A folder with that many of Wang's, spread over its classes."""
        folder, photos = self.work / f"wang-{count}", self.photos
        folder.mkdir(exist_ok=True)
        for number in range(count):
            shutil.copyfile(photos[number * len(photos) // count], folder / f"{number}.jpg")
        return folder

    def tiny_files(self, count: int) -> Path:
        """Albums of pictures of four pixels, for work that never opens a file."""
        folder = self.work / f"tiny-{count}"
        for number in range(0 if folder.exists() else count):
            path = folder / f"album {number // 200}" / f"IMG_{number:06}.bmp"
            path.parent.mkdir(parents=True, exist_ok=True)
            Image.new("RGB", (2, 2), number).save(path)
        return folder

    def many_photos(self, copies: int) -> Path:
        """Wang several times over; a trailing byte makes each copy a file of its own."""
        folder = self.work / f"wang-times-{copies}"
        for copy in range(0 if folder.exists() else copies):
            for path in shutil.copytree(
                self.wang, folder / str(copy), copy_function=shutil.copyfile
            ).rglob("*.jpg"):
                with path.open("ab") as file:
                    file.write(bytes([copy]))
        return folder


def seconds(action: Callable[[], object], clock: Callable[[], float] = time.perf_counter) -> float:
    start = clock()
    action()
    return clock() - start


def timings(action: Callable, items: Iterable, clock=time.perf_counter) -> list[float]:
    """Milliseconds for each item but the first, which warms up."""
    return [1000 * seconds(lambda item=item: action(item), clock) for item in items][1:]


def median(action: Callable, items: Iterable, clock=time.perf_counter) -> float:
    return statistics.median(timings(action, items, clock))


def pillow_ms(paths: list[Path], draft: bool = False) -> float:
    """The baseline: CPU time in which Pillow decodes a file that is already in memory."""
    files = [path.read_bytes() for path in paths]

    def decode() -> None:
        for data in files:
            image = Image.open(io.BytesIO(data))
            if draft:
                image.draft(None, (384, 256))
            image.load()

    return (
        1000 * statistics.median(seconds(decode, time.process_time) for _ in range(3)) / len(files)
    )


class Usage(NamedTuple):
    """What a process took."""

    wall_seconds: float
    cpu_seconds: float
    peak_megabytes: float


class Cost(NamedTuple):
    """What indexing takes for one picture."""

    wall_ms: float
    cpu_ms: float
    stored_bytes: float


def environment(checkout: Path | None) -> dict[str, str] | None:
    """For a process that runs another checkout's code, with the packages that are installed here."""
    return checkout and {**os.environ, "PYTHONPATH": f"{checkout}/services:{checkout}/gateway"}


def command(*arguments: object, cores: int | None = None, checkout: Path | None = None) -> Usage:
    """Run `intarsia`, on all cores unless their number is given."""
    allowed = ",".join(map(str, sorted(os.sched_getaffinity(0))[:cores]))
    start = time.perf_counter()
    process = subprocess.Popen(
        [*(["taskset", "-c", allowed] if cores else []), INTARSIA, *map(str, arguments)],
        stdout=subprocess.DEVNULL,
        env=environment(checkout),
    )
    _, status, used = os.wait4(process.pid, 0)
    process.returncode = status
    assert status == 0, arguments
    return Usage(time.perf_counter() - start, used.ru_utime + used.ru_stime, used.ru_maxrss / 1000)


def files_in(folder: Path) -> list[Path]:
    return [path for path in folder.rglob("*") if path.is_file()]


def bytes_in(folder: Path) -> int:
    return sum(path.stat().st_size for path in files_in(folder))


def further(bench: Bench, few: Path, many: Path, options: Sequence[str], **how) -> Cost:
    """Index two folders, so that start-up cancels out. `how` is for `command`."""
    totals = []
    for folder in (few, many):
        with bench.scratch() as data:
            wall, cpu, _ = command("index", folder, "--data", data, *options, **how)
            totals.append((1000 * wall, 1000 * cpu, bytes_in(data)))
    count = len(files_in(many)) - len(files_in(few))
    return Cost(*((large - small) / count for small, large in zip(*totals, strict=True)))


class Deployment(contextlib.ExitStack):
    """`serve`, or five separate services, on a store's options."""

    def __init__(
        self, *store: object, separate: bool = False, checkout: Path | None = None
    ) -> None:
        super().__init__()
        self.port, ports = (
            free_port(),
            {n: free_port() for n in ("catalog", "segmentation", "descriptor", "matching")},
        )
        self.grpc = f"127.0.0.1:{ports['catalog']}"
        commands = {
            "serve": ["serve", "--port", self.port, "--grpc-port", ports["catalog"], *store]
        }
        if separate:
            workers = [
                f"--{name}=127.0.0.1:{port}" for name, port in ports.items() if name != "catalog"
            ]
            commands = {n: ["run", n, "--grpc-port", p, *workers, *store] for n, p in ports.items()}
            commands["gateway"] = ["run", "gateway", "--port", self.port, "--server", self.grpc]
        self.started, self.processes = time.perf_counter(), {}
        for name, arguments in commands.items():
            quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
            self.processes[name] = psutil.Popen(
                [INTARSIA, *map(str, arguments)], env=environment(checkout), **quiet
            )
            self.callback(self.processes[name].wait)
            self.callback(self.processes[name].terminate)
        self.http = Http(self.port)

    def wait_for(self, path: str = "/readyz") -> Deployment:
        for _ in range(12_000):
            with contextlib.suppress(OSError, AssertionError):
                Http(self.port).call("GET", path)
                return self
            time.sleep(0.02)
        raise TimeoutError(path)

    def cpu_seconds(self) -> float:
        # Linux's id for a process's CPU clock; psutil's figures come in steps of 10 ms.
        return sum(time.clock_gettime(~process.pid << 3 | 2) for process in self.processes.values())

    def memory(self) -> dict[str, float]:
        """Peak resident MB of each process."""
        statuses = {n: Path(f"/proc/{p.pid}/status").read_text() for n, p in self.processes.items()}
        return {n: int(text.split("VmHWM:")[1].split()[0]) / 1000 for n, text in statuses.items()}


class Http:
    """One kept-alive connection."""

    def __init__(self, port: int) -> None:
        self._connection = http.client.HTTPConnection("127.0.0.1", port)

    def call(self, method: str, path: str, **parts: object) -> bytes:
        pieces = (
            (
                f'--edge\r\nContent-Disposition: form-data; name="{name}"\r\n\r\n'.encode(),
                value if isinstance(value, bytes) else json.dumps(value).encode(),
                b"\r\n",
            )
            for name, value in parts.items()
        )
        body = b"".join([*itertools.chain(*pieces), b"--edge--\r\n"]) if parts else None
        self._connection.request(
            method, path, body, {"Content-Type": "multipart/form-data; boundary=edge"}
        )
        response = self._connection.getresponse()
        data = response.read()
        assert response.status == 200, data
        return data

    def search(self, query: Query, image: bytes | None = None) -> bytes:
        upload = {"image": image} if image else {}
        return self.call("POST", "/api/v1/search", query=MessageToDict(query), **upload)
