"""Every feature through every interface that offers it, in `serve` and as separate services."""

import itertools
import json
import shutil
import subprocess
import time

from bench import INTARSIA, Bench, Deployment, command, median, seconds
from intarsia.client import Client, File
from intarsia.v1.catalog_pb2 import GetImageRequest
from intarsia.v1.collection_pb2 import ExportRequest, FindDuplicatesRequest, ListImagesRequest
from intarsia_gateway.forms.fields import query_of
from nginx import served_by_nginx

# Command-line options for each kind of query; all but the last two upload a picture.
QUERIES = {
    "whole image, `auto`": {},
    "whole image, BTC": {"method": ["btc"]},
    "one region": {"at": ["0.5,0.5"]},
    "two regions": {"at": ["0.5,0.1", "0.5,0.9"]},
    "box": {"box": ["0.3,0.3,0.7,0.7"]},
    "region, another ruled out": {"at": ["0.5,0.1"], "not_at": ["0.5,0.9"]},
    "region, filtered": {"at": ["0.5,0.5"], "min_height": ["300"], "max_height": ["1100"]},
    "paint": {"paint": ["#3070d0,0.5,0.2", "#e0d070,0.5,0.8"]},
    "facts alone": {"min_width": ["300"], "order": ["-taken"]},
}
EXPORTED = 5000


def table(bench: Bench):
    yield (
        "Median ms: command line / HTTP / gRPC",
        *(f"{s:,}{kind}" for s in bench.sizes for kind in (", `serve`", ", separate")),
    )
    columns = []
    for size, separate in itertools.product(bench.sizes, (False, True)):
        with bench.scratch() as scratch:
            store = shutil.copytree(bench.store(size), scratch / "store")
            with (
                Deployment("--data", store, separate=separate) as running,
                Client.connect(running.wait_for().grpc) as client,
            ):
                columns.append(
                    dict(
                        [
                            *_reading(bench, running, client),
                            *_writing(bench, running, client, scratch),
                        ]
                    )
                )
    for feature in columns[0]:
        yield feature, *(" / ".join(map(_figure, column[feature])) for column in columns)


def _figure(value: float | None) -> str:
    return "–" if value is None else f"{value:,.0f}" if value >= 10 else f"{value:.1f}"


def _reading(bench: Bench, running: Deployment, client: Client):
    http, server, paths = running.http, ("--server", running.grpc), bench.examples[:16]
    for name, fields in QUERIES.items():
        query, uploads = query_of(fields), name not in ("paint", "facts alone")
        options = [f"--{key.replace('_', '-')}={value}" for key in fields for value in fields[key]]
        files = [path.read_bytes() if uploads else None for path in paths]
        yield (
            name,
            (
                median(
                    lambda p, o=options, u=uploads: command("search", *[p] * u, *o, *server),
                    paths[:3],
                ),
                median(lambda file, query=query: http.search(query, file), files),
                median(lambda file, query=query: client.search(query, file), files),
            ),
        )
    yield (
        "list 100 images",
        (
            median(lambda _: command("search", "--limit", 100, *server), range(3)),
            median(lambda _: http.call("GET", "/api/v1/images"), range(16)),
            median(lambda _: client.catalog.list_images(ListImagesRequest()), range(16)),
        ),
    )
    ids = [image["id"] for image in json.loads(http.call("GET", "/api/v1/images"))["images"]]
    yield (
        "thumbnail",
        (
            None,
            median(lambda i: http.call("GET", f"/api/v1/images/{i}/thumbnail"), ids),
            median(lambda i: client.catalog.get_image(GetImageRequest(id=i, thumbnail=True)), ids),
        ),
    )
    first = 1000 * seconds(lambda: client.catalog.find_duplicates(FindDuplicatesRequest()))
    yield "duplicates, first time", (None, None, first)
    yield (
        "duplicates, again",
        (
            1000 * command("duplicates", "--json", *server).wall_seconds,
            1000 * seconds(lambda: http.call("GET", "/api/v1/duplicates")),
            1000 * seconds(lambda: client.catalog.find_duplicates(FindDuplicatesRequest())),
        ),
    )
    count, start = min(EXPORTED, client.status().images), time.perf_counter()
    size = sum(
        item.ByteSize() for item in itertools.islice(client.catalog.export(ExportRequest()), count)
    )
    by_grpc, start = time.perf_counter() - start, time.perf_counter()
    with subprocess.Popen([INTARSIA, "export", "-", *server], stdout=subprocess.PIPE) as export:
        export.stdout.read(size)
        export.kill()
    yield (
        "export, per image",
        (1000 * (time.perf_counter() - start) / count, None, 1000 * by_grpc / count),
    )


def _writing(bench: Bench, running: Deployment, client: Client, scratch):
    folder, own = bench.many_photos(5), ("--server", running.grpc, "--data", scratch / "client")
    uploads = [path.read_bytes() for path in sorted((folder / "1").rglob("*.jpg"))[:50]]
    files = [File(path=path) for path in (folder / "2").rglob("*.jpg")]
    # Each of these is 1,000 files, so its seconds are milliseconds a file.
    yield (
        "index, per image",
        (
            command("index", folder / "0", *own).wall_seconds,
            median(lambda image: running.http.call("POST", "/api/v1/images", image=image), uploads),
            seconds(lambda: list(client.add(files))),
        ),
    )
    yield (
        "rescan 1,000 files",
        (1000 * command("index", folder / "0", *own).wall_seconds, None, None),
    )
    with served_by_nginx(folder / "3") as url:
        yield (
            "crawl, per image",
            (command("crawl", url, "--delay", 0, *own).wall_seconds, None, None),
        )
