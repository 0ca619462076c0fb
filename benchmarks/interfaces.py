"""Every feature through every interface that offers it. The table is for finding the worst gap."""

import itertools
import json
import shutil
import subprocess
import time
from urllib.parse import urlencode

from asking import TEXTS
from bench import INTARSIA, Bench, Deployment, command, median, seconds
from intarsia.client import Client, File, Query
from intarsia.v1.catalog_pb2 import GetImageRequest
from intarsia.v1.collection_pb2 import ExportRequest, ListFieldsRequest, ListImagesRequest
from intarsia_gateway.forms.fields import query_of
from nginx import served_by_nginx

# Command-line options for each kind of query. These start from a stored picture.
BY_EXAMPLE = {
    "whole picture": {},
    "whole picture, BTC": {"method": ["btc"]},
    "the very picture": {"method": ["same"]},
    "one region": {"at": ["0.5,0.5"]},
    "two regions": {"at": ["0.5,0.1", "0.5,0.9"]},
    "box": {"box": ["0.3,0.3,0.7,0.7"]},
    "region, another ruled out": {"at": ["0.5,0.1"], "not_at": ["0.5,0.9"]},
    "region, filtered": {"at": ["0.5,0.5"], "min_height": ["300"], "max_height": ["1100"]},
}
WITHOUT_EXAMPLE = {
    "paint": {"paint": ["#3070d0,0.5,0.2", "#e0d070,0.5,0.8"]},
    "facts alone": {"min_width": ["300"], "order": ["-taken"]},
    "a field alone": {"where": ["price<10"]},
    "a word of a name": {"words": ["photo"]},
    "a folder": {"prefix": ["folder-7"]},
}
BY_WORDS = {"words": "text", "a thing": "thing"}
REPEATS, FILES, EXPORTED = 8, 100, 5000


def table(bench: Bench):
    sizes = dict.fromkeys((bench.sizes[0], bench.sizes[-1]))
    cases = [(size, model, False) for size in sizes for model in (False, True)]
    cases.append((bench.sizes[0], True, True))
    yield (
        "Median ms: command line / HTTP / gRPC / page",
        *(f"{n:,}, {'default' if m else 'no model'}{', separate' * s}" for n, m, s in cases),
    )
    columns = [_column(bench, *case) for case in cases]
    for feature in columns[-1]:
        yield feature, *(" / ".join(map(_figure, column.get(feature, ()))) for column in columns)


def _column(bench: Bench, size: int, model: bool, separate: bool):
    with bench.scratch() as scratch:
        store = shutil.copytree(bench.store(size, model), scratch / "store")
        alone = median(lambda path: command("search", path, "--data", store), bench.examples[:3])
        with (
            Deployment("--data", store, separate=separate) as running,
            Client.connect(running.wait_for().grpc) as client,
        ):
            client.put_item("priced", bench.examples[-1], {"price": 1})
            return {
                "an upload, with no server": (alone,),
                **dict(_searching(bench, running, client, model)),
                **dict(_reading(bench, running, client)),
                **dict(_writing(bench, running, client, scratch)),
            }


def _figure(value: float | None) -> str:
    return "–" if value is None else f"{value:,.0f}" if value >= 10 else f"{value:.1f}"


def _searching(bench: Bench, running: Deployment, client: Client, model: bool):
    http, server = running.http, ("--server", running.grpc)

    def by_command(example, fields):
        options = [f"--{key.replace('_', '-')}={value}" for key in fields for value in fields[key]]
        command("search", *filter(None, [example]), *options, *server)

    def query(example, fields):
        made = query_of(fields)
        made.MergeFrom(Query(image_id=example or None))
        return made

    def on_page(example, fields):
        http.call("GET", f"/search?{urlencode({'image': example, **fields}, doseq=True)}")

    def each_way(asked):
        return (
            median(lambda pair: by_command(*pair), asked[:3]),
            median(lambda pair: http.search(query(*pair)), asked),
            median(lambda pair: client.search(query(*pair)), asked),
            median(lambda pair: on_page(*pair), asked),
        )

    ids = [client.search(image=path).hits[0].image.id for path in bench.examples[:REPEATS]]
    for name, fields in BY_EXAMPLE.items():
        yield name, each_way([(image_id, fields) for image_id in ids])
    for name, fields in WITHOUT_EXAMPLE.items():
        yield name, each_way([("", fields)] * REPEATS)
    yield "marks", each_way([(i, {"at": ["0.5,0.5"], "like": ids[:2]}) for i in ids])
    for name, option in BY_WORDS.items() if model else ():
        asked = [("", {option: [text]}) for text in TEXTS[:REPEATS]]
        new = [Query(text=f"{text}, {name}") for text in TEXTS[:REPEATS]]
        yield f"{name} that are new", (None, None, median(client.search, new))
        for pair in asked:
            client.search(query(*pair))
        yield name, each_way(asked)
    paths = iter(bench.examples[REPEATS:])
    for name, fields in list(BY_EXAMPLE.items())[::3]:
        yield (
            f"an upload, {name}",
            (
                median(lambda _, f=fields: by_command(next(paths), f), range(3)),
                median(lambda _, f=fields: http.search(query_of(f), next(paths).read_bytes()), ids),
                median(lambda _, f=fields: client.search(query_of(f), next(paths)), ids),
            ),
        )


def _reading(bench: Bench, running: Deployment, client: Client):
    server, catalog, times = ("--server", running.grpc), client.catalog, range(REPEATS)

    def got(path):
        return median(lambda _: running.http.call("GET", path), times)

    def run(*arguments):
        return median(lambda _: command(*arguments, *server), range(3))

    def called(call, *request):
        return median(lambda _: call(*request), times)

    listed = called(catalog.list_images, ListImagesRequest())
    yield (
        "list 100 images",
        (run("search", "--limit", 100), got("/api/v1/images"), listed, got("/")),
    )
    yield "status", (run("status"), got("/api/v1/status"), called(client.status), got("/status"))
    yield "fields", (None, got("/api/v1/fields"), called(catalog.list_fields, ListFieldsRequest()))
    image_id = json.loads(running.http.call("GET", "/api/v1/images"))["images"][0]["id"]
    path, thumbnail = f"/api/v1/images/{image_id}", GetImageRequest(id=image_id, thumbnail=True)
    yield "thumbnail", (None, got(f"{path}/thumbnail"), called(catalog.get_image, thumbnail))
    yield "an image's regions", (None, got(path), called(client.get_image, image_id))
    count, start = min(EXPORTED, client.status().images), time.perf_counter()
    size = sum(item.ByteSize() for item in itertools.islice(catalog.export(ExportRequest()), count))
    by_grpc, start = time.perf_counter() - start, time.perf_counter()
    with subprocess.Popen([INTARSIA, "export", "-", *server], stdout=subprocess.PIPE) as export:
        export.stdout.read(size)
        export.kill()
    by_command = time.perf_counter() - start
    yield "export, per image", (1000 * by_command / count, None, 1000 * by_grpc / count)


def _writing(bench: Bench, running: Deployment, client: Client, scratch):
    own, http = ("--server", running.grpc, "--data", scratch / "client"), running.http
    folders = [bench.many_photos(5) / str(copy) / "horses" for copy in range(5)]
    uploads, files = sorted(folders[1].iterdir())[:20], sorted(folders[2].iterdir())

    def upload(path):
        return json.loads(http.call("POST", "/api/v1/images", image=path.read_bytes()))["imageId"]

    yield (
        "index, per image",
        (
            1000 * command("index", folders[0], *own).wall_seconds / FILES,
            median(upload, uploads),
            1000 * seconds(lambda: list(client.add(File(path=path) for path in files))) / FILES,
        ),
    )
    yield f"rescan {FILES} files", (1000 * command("index", folders[0], *own).wall_seconds,)
    with served_by_nginx(folders[3]) as url:
        crawled = command("crawl", url, "--delay", 0, *own).wall_seconds
    yield "crawl, per image", (1000 * crawled / FILES,)
    client.put_item("timed", uploads[0], {"price": 0})
    patched = median(lambda n: client.patch_item("timed", {"price": n}), range(REPEATS))
    yield "change an item's field", (None, None, patched)
    ids = [hit.image.id for hit in client.search(image=bench.examples[0]).hits]
    yield (
        "remove a picture",
        (
            median(lambda image_id: command("remove", image_id, *own), ids[:3]),
            median(lambda image_id: http.call("DELETE", f"/api/v1/images/{image_id}"), ids[3:11]),
            median(client.remove, ids[11:]),
        ),
    )
