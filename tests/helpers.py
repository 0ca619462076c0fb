"""Made-up pictures, and ways to run the product."""

import contextlib
import io
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
import urllib.error
import urllib.request
from pathlib import Path
from typing import NamedTuple

import grpc
import numpy as np
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc
from PIL import Image, ImageDraw

from intarsia.client import File, Location

ROOT = Path(__file__).resolve().parents[1]
SHARED = ROOT.parent / "shared" / "data"
INTARSIA = str(Path(sys.executable).with_name("intarsia"))
RED, GREEN, BLUE, YELLOW = (200, 30, 30), (30, 140, 50), (60, 110, 220), (230, 210, 90)


def missing(reason):
    """Skip on a developer's machine; in CI, whatever is missing is a fault."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def need(*programs):
    for program in programs:
        if not shutil.which(program):
            missing(f"{program} is not installed")
    return shutil.which(programs[0])


def shared(name):
    if not (SHARED / name).exists():
        missing(f"the public data set {name} is not beside the checkout")
    return SHARED / name


def scene(seed, size=(192, 128)):
    """Sky, ground and a few shapes, in random colours and with some grain."""
    random = np.random.default_rng(seed)

    def color():
        return tuple(random.integers(20, 236, 3).tolist())

    image = Image.new("RGB", size, color())
    draw = ImageDraw.Draw(image)
    draw.rectangle((0, size[1] * random.uniform(0.4, 0.7), *size), color())
    for _ in range(random.integers(2, 5)):
        corner = random.uniform(0, 0.7, 2) * size
        box = (*corner, *(corner + random.uniform(0.15, 0.35, 2) * size))
        (draw.ellipse if random.random() < 0.5 else draw.rectangle)(box, color())
    grain = random.normal(0, random.uniform(1, 5), (size[1], size[0], 1))
    return Image.fromarray((np.asarray(image) + grain).clip(0, 255).astype(np.uint8))


def picture(background, *shapes, size=(192, 128)):
    """Flat rectangles, each a colour and a box in fractions."""
    image = Image.new("RGB", size, background)
    for color, box in shapes:
        image.paste(color, tuple(round(v * side) for v, side in zip(box, size * 2, strict=True)))
    return image


def encoded(image, format="PNG", **options):
    out = io.BytesIO()
    image.save(out, format, **options)
    return out.getvalue()


def save_scenes(folder, count, start=0):
    folder.mkdir(parents=True, exist_ok=True)
    for seed in range(start, start + count):
        scene(seed).save(folder / f"scene-{seed}.jpg", quality=90)
    return folder


def add(client, pictures):
    """Index pictures or files' bytes by address; return their ids."""
    files = [
        File(Location(address=name), data=item if isinstance(item, bytes) else encoded(item))
        for name, item in pictures.items()
    ]
    return {file.location.address: answer.image_id for file, answer in client.add(files)}


def names(reply):
    return [hit.image.locations[0].address.rpartition("/")[2] for hit in reply.hits]


def addresses(client, under=""):
    found = (at.address for image in client.images() for at in image.locations)
    return sorted(address.removeprefix(f"{under}/" if under else "") for address in found)


def cli(*arguments, code=0, **options):
    options.setdefault("text", True)
    done = subprocess.run([INTARSIA, *map(os.fspath, arguments)], capture_output=True, **options)
    assert done.returncode == code, done.stderr
    return done


def eventually(check, seconds=60):
    """Wait until `check` returns something true, and return that."""
    deadline = time.monotonic() + seconds
    while not (result := check()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)
    return result


def is_serving(address, service=""):
    with grpc.insecure_channel(address) as channel, contextlib.suppress(grpc.RpcError):
        reply = health_pb2_grpc.HealthStub(channel).Check(
            health_pb2.HealthCheckRequest(service=service), 2
        )
        return reply.status == reply.SERVING
    return False


class Answer(NamedTuple):
    status: int
    headers: object
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    def redirect_request(self, *_):
        return None


def http(url, /, method=None, headers=(), data=None, **parts):
    """One request. Keyword arguments become a multipart form, in which bytes are files."""
    headers = dict(headers)
    if parts:
        data, headers["Content-Type"] = b"", "multipart/form-data; boundary=intarsiaboundary"
        for name, value in parts.items():
            file = '; filename="upload.jpg"' if isinstance(value, bytes) else ""
            head = (
                f'--intarsiaboundary\r\nContent-Disposition: form-data; name="{name}"{file}\r\n\r\n'
            )
            text = value if isinstance(value, str | bytes) else json.dumps(value)
            data += head.encode() + (text if file else text.encode()) + b"\r\n"
        data += b"--intarsiaboundary--\r\n"
    request = urllib.request.Request(url, data, headers, method=method)
    opener = urllib.request.build_opener(_NoRedirects, urllib.request.ProxyHandler({}))
    try:
        response = opener.open(request, timeout=120)
    except urllib.error.HTTPError as error:
        response = error
    with response:
        return Answer(response.status, response.headers, response.read())


class Served(contextlib.AbstractContextManager):
    """A listening `intarsia` process, on free ports unless the arguments name others."""

    def __init__(self, command, *arguments, env=None, program=INTARSIA, free_ports=True):
        ports = ["--port", "0", "--grpc-port", "0"] if free_ports else []
        self._log = tempfile.NamedTemporaryFile()  # noqa: SIM115
        self.process = subprocess.Popen(
            [program, command, *ports, *map(str, arguments)],
            stdout=self._log,
            stderr=subprocess.STDOUT,
            env={**os.environ, **(env or {})},
        )

    @property
    def log(self):
        return Path(self._log.name).read_text(errors="replace")

    def _announced(self, pattern):
        def found():
            assert self.process.poll() is None, self.log
            return re.search(pattern, self.log)

        return eventually(found)[1]

    @property
    def url(self):
        return self._announced(r"is at (\S+)/\n")

    @property
    def grpc(self):
        return self._announced(r"gRPC on (\S+)\n")

    def ready(self):
        eventually(lambda: http(f"{self.url}/readyz").status == 200, 120)
        return self

    def indexed(self, headers=()):
        url = f"{self.ready().url}/api/v1/status"
        eventually(lambda: not http(url, headers=headers).json["indexing"], 120)
        return self

    def stop(self, number=signal.SIGTERM):
        self.process.send_signal(number)
        return self.process.wait(60)

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
