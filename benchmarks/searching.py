"""Search at scale, under load, and on the page."""

import itertools
import shutil
import statistics
import subprocess
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from bench import INTARSIA, NO_MODEL, Bench, Deployment, Http, command, median, seconds, timings
from generate import opened
from intarsia import recipes
from intarsia.client import Client, Query, at
from intarsia.domain.codes import REGIONS, layout_of
from intarsia.domain.features import facet_of

LAYOUT = layout_of(recipes.named(model="none"))
BTC = "btc:kekre-luv:4"
SKEWED = {"color": 4, "texture": 0.2, "shape": 1, "position": 0.1}


def stored_parts(folder, table):
    """Every image's id, and its parts that hold a table's codes."""
    by_id = {}
    with opened(folder) as store:
        for piece in LAYOUT.pieces[table]:
            for image_id, part in itertools.chain.from_iterable(store.all_parts(piece.key)):
                by_id.setdefault(image_id, {})[piece.key] = part
    return np.array(list(by_id)), by_id.values()


def region_recall(folder, client, views):
    """Against NumPy over every region, with random weights."""
    ids, parts = stored_parts(folder, REGIONS)
    columns, random, found = LAYOUT.regions, np.random.default_rng(0), []
    codes = list(map(LAYOUT.rows_in, parts))
    rows, starts = np.concatenate(codes), np.cumsum([0, *map(len, codes[:-1])])
    for view in views:
        weights = dict(zip(SKEWED, random.permutation([0, 0.1, 1, 4]).tolist(), strict=True))
        factors = np.concatenate(
            [[weights[facet_of(n)]] * s.width for n, s in columns.specs.items()]
        )
        probe = LAYOUT.region_codes(LAYOUT.pack(view.analysis.description, ""))[0].astype(
            np.float32
        )
        squared = [
            (part - probe) ** 2 @ (factors * columns.unit**2).astype(np.float32)
            for part in np.array_split(rows, 2000)
        ]
        exact = ids[np.argsort(np.minimum.reduceat(np.concatenate(squared), starts))[:20]]
        hits = client.search(
            Query(analysis=view.analysis, regions=[{"region": 1}], weights=weights)
        ).hits
        found.append(len(set(exact) & {hit.image.id for hit in hits}) / 20)
    return np.mean(found), len(rows)


def against_faiss(bench: Bench):
    import faiss

    size = bench.sizes[-1]
    folder = bench.store(size)
    with Deployment("--data", folder) as running, Client.connect(running.grpc) as client:
        running.wait_for("/search.json?color=ff0000")
        yield (
            f"`serve` on {size:,} images answers a region search after",
            f"{time.perf_counter() - running.started:.1f} s",
            "",
        )
        running.wait_for()
        views = [client.analyze(path) for path in bench.examples[:40]]

        def ours(**query):
            return median(client.search, [Query(analysis=view.analysis, **query) for view in views])

        ids, parts = stored_parts(folder, BTC)
        ((key, start, length),) = LAYOUT.pieces[BTC]
        codes = [held[key][start : start + length] for held in parts]
        index = faiss.IndexFlatL2(48)
        index.add(np.frombuffer(b"".join(codes), "<u2").reshape(-1, 48) - np.float32(2**15))
        probes = [
            LAYOUT.whole_codes(LAYOUT.pack(v.analysis.description, ""))[BTC][None]
            - np.float32(2**15)
            for v in views
        ]
        theirs, mine = median(lambda probe: index.search(probe, 20), probes), ours(method="btc")
        same = sum(
            set(ids[index.search(probe, 20)[1][0]])
            == {h.image.id for h in client.search(Query(analysis=v.analysis, method="btc")).hits}
            for probe, v in zip(probes, views, strict=True)
        )
        yield (
            "BTC search through gRPC",
            f"{mine:.1f} ms",
            f"{mine / theirs:.2f}× Faiss's {theirs:.1f} ms; {same} of {len(views)} lists the same",
        )
        index = faiss.IndexFlatL2(16)
        index.add(np.random.default_rng(0).random((10 * size, 16), np.float32))
        theirs = median(lambda probe: index.search(probe[:, :16] / 2**15, 20), probes[:15])
        index.reset()
        usual, mine = ours(regions=[at(0.5, 0.5)]), ours(regions=[at(0.5, 0.5)], weights=SKEWED)
        yield (
            "region search through gRPC, default weights",
            f"{usual:.1f} ms",
            f"{usual / theirs:.2f}× Faiss's {theirs:.0f} ms",
        )
        recall, regions = region_recall(folder, client, views[:8])
        yield (
            f"weighted search of {regions / 10**6:.1f}M regions through gRPC",
            f"{mine:.1f} ms",
            f"{mine / theirs:.2f}× Faiss's {theirs:.0f} ms; recall@20 {recall:.2f}",
        )
        yield "`auto` search through gRPC", f"{ours():.1f} ms", ""
        yield "peak memory of `serve`", f"{running.memory()['serve']:.0f} MB", ""


def under_load(bench: Bench):
    uploads = [path.read_bytes() for path in bench.photos[::4]]
    with (
        bench.scratch() as data,
        Deployment("--data", shutil.copytree(bench.store(1000), data / "copy")) as running,
    ):
        http = running.wait_for().http
        yield (
            "HTTP search with an upload, 1,000 images",
            f"{median(lambda image: http.search(Query(), image), uploads):.1f} ms",
            "",
        )

        def caller(_):
            own = Http(running.port)
            return [own.search(Query(), image) for image in uploads]

        with ThreadPoolExecutor(8) as pool:
            rate = 8 * len(uploads) / seconds(lambda: list(pool.map(caller, range(8))))
        yield "the same from 8 clients", f"{rate:.0f} a second", ""

        def slowest(query):
            return statistics.quantiles(
                timings(lambda image: http.search(query, image), uploads[:150]), n=20
            )[-1]

        queries = {"whole-image": Query(), "region": Query(regions=[at(0.5, 0.5)])}
        idle = {name: slowest(query) for name, query in queries.items()}
        with subprocess.Popen(
            [INTARSIA, "index", bench.many_photos(10), "--server", running.grpc]
        ) as indexer:
            time.sleep(1)
            for name, query in queries.items():
                busy = slowest(query)
                assert indexer.poll() is None
                yield (
                    f"95th percentile of {name} search while indexing",
                    f"{busy:.1f} ms",
                    f"{busy / idle[name]:.1f}× the idle one",
                )
            indexer.kill()


def slider(bench: Bench):
    from playwright.sync_api import sync_playwright

    move = """async value => {
        const [old, slider] = [document.getElementById("results"), document.querySelector("[name='w.color'][type=range]")];
        const start = performance.now();
        slider.value = value;
        slider.dispatchEvent(new Event("input", {bubbles: true}));
        while (old.isConnected) await new Promise(requestAnimationFrame);
        await new Promise(requestAnimationFrame);
        return performance.now() - start;
    }"""
    with Deployment("--data", bench.store(1000)) as running, sync_playwright() as playwright:
        quiet = ["--disable-background-networking", "--disable-component-update"]
        page = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=quiet
        ).new_page()
        with Client.connect(running.wait_for().grpc) as client:
            images = list(client.images())[::100]
        times = []
        for image in images:
            page.goto(f"http://127.0.0.1:{running.port}/search?image={image.id}&at=0.5,0.5")
            for value in (1, 1.5, 3, 0.3):
                page.wait_for_timeout(150)
                times.append(page.evaluate(move, value))
        yield (
            "slider move to new results drawn, in Chromium on the same cores",
            f"{statistics.median(times):.0f} ms",
            f"90th percentile {np.percentile(times, 90):.0f} ms",
        )


def archive(bench: Bench):
    with bench.scratch() as scratch:
        (photos := scratch / "photos").mkdir()
        for number, path in enumerate(bench.photos):
            (photos / f"{number}.jpg").write_bytes(path.read_bytes() + bytes(2_000_000))
        command("index", photos, *NO_MODEL, "--data", scratch / "data")
        with Deployment("--data", scratch / "data") as running:
            with Client.connect(running.wait_for().grpc) as client:
                ids = [image.id for image in client.images()]
                list(client.duplicates())
            server, url = (
                running.processes["serve"],
                f"http://127.0.0.1:{running.port}/selection.zip",
            )
            before, start, size, most = server.memory_info().rss, time.perf_counter(), 0, 0
            with urllib.request.urlopen(url, f"picked={'+'.join(ids)}".encode()) as reply:
                while piece := reply.read(2**24):
                    size, most = size + len(piece), max(most, server.memory_info().rss)
            yield (
                f"a ZIP of {len(ids):,} originals, {size / 1e9:.1f} GB",
                f"{time.perf_counter() - start:.1f} s",
                f"the server grew by {(most - before) / 1e6:.0f} MB",
            )
