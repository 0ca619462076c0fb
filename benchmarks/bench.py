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
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import psutil
from PIL import Image

from elasticsearch_server import free_port
from generate import fill
from intarsia.matching.stores.embedded.store import EmbeddedStore

INTARSIA = str(Path(sys.executable).with_name("intarsia"))


@dataclass
class Bench:
    """`data` holds wang/, bsds500-val/ and formats/. Made-up collections are kept in `work`."""

    data: Path
    work: Path
    sizes: list[int]

    @property
    def wang(self) -> Path:
        return self.data / "wang"

    @property
    def examples(self) -> list[Path]:
        """Photos that no collection here is made from."""
        return sorted((self.data / "bsds500-val/images").iterdir())

    def store(self, size: int) -> Path:
        """Wang itself for 1,000 images, and otherwise a made-up collection."""
        folder = self.work / f"store-{size}"
        if size == 1000:
            command("index", self.wang, "--data", folder)
        else:
            with contextlib.closing(EmbeddedStore(folder)) as store:
                fill(store, self.wang, size)
        return folder

    @contextlib.contextmanager
    def scratch(self) -> Iterator[Path]:
        with tempfile.TemporaryDirectory(dir=self.work) as folder:
            yield Path(folder)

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


def timings(action: Callable, items: Iterable) -> list[float]:
    """Milliseconds for each item but the first, which warms up."""
    return [1000 * seconds(lambda item=item: action(item)) for item in items][1:]


def median(action: Callable, items: Iterable) -> float:
    return statistics.median(timings(action, items))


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


def command(*arguments: object, one_core: bool = False) -> tuple[float, float, float]:
    """Run `intarsia`; return its wall and CPU seconds, and its peak memory in MB."""
    pinned = ["taskset", "-c", "0"] if one_core else []
    start = time.perf_counter()
    process = subprocess.Popen([*pinned, INTARSIA, *map(str, arguments)], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = status
    assert status == 0, arguments
    return time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1000


class Deployment(contextlib.ExitStack):
    """`serve`, or five separate services, on a store's options."""

    def __init__(self, *store: object, separate: bool = False) -> None:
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
            self.processes[name] = psutil.Popen([INTARSIA, *map(str, arguments)], **quiet)
            self.callback(self.processes[name].wait)
            self.callback(self.processes[name].terminate)
        self.http = Http(self.port)

    def wait_for(self, path: str = "/readyz") -> "Deployment":
        for _ in range(12_000):
            with contextlib.suppress(OSError, AssertionError):
                Http(self.port).call("GET", path)
                return self
            time.sleep(0.02)
        raise TimeoutError(path)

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

    def search(self, image: bytes, query: dict) -> bytes:
        return self.call("POST", "/api/v1/search", image=image, query=query)
