"""Elasticsearch against the embedded store's exact answers, on the same collection."""

import contextlib
import os
import tempfile
from pathlib import Path

import numpy as np
from elasticsearch import Elasticsearch

from bench import Bench, Deployment, command, median, seconds
from elasticsearch_server import Server
from generate import fill, opened
from intarsia.client import Client, Filter, Query, at
from intarsia.matching.stores.elastic.settings import ElasticSettings

FACETS = ("color", "texture", "shape", "position")
CENTRE, ENDS = [at(0.5, 0.5)], [at(0.5, 0.1), at(0.5, 0.9)]
QUERIES = {
    "whole image, `auto`": Query(),
    "whole image, BTC": Query(method="btc"),
    "region": Query(regions=CENTRE),
    **{
        f"region, {f} alone": Query(regions=CENTRE, weights={g: g == f for g in FACETS})
        for f in FACETS
    },
    "region, skewed weights": Query(
        regions=CENTRE, weights=dict(zip(FACETS, (4, 0.2, 1, 0.1), strict=True))
    ),
    "two regions": Query(regions=ENDS),
    "three regions": Query(regions=[*ENDS, *CENTRE]),
    "region, filter that keeps 1%": Query(regions=CENTRE),
}


@contextlib.contextmanager
def cluster():
    """The cluster named in INTARSIA_TEST_ELASTICSEARCH, or a fresh one with a 2 GB heap."""
    if url := os.environ.get("INTARSIA_TEST_ELASTICSEARCH"):
        yield url
        return
    with tempfile.TemporaryDirectory() as home:
        server = Server(Path(home), heap="2g")
        try:
            yield server.start().url
        finally:
            server.stop()


def recall_and_speed(bench: Bench):
    with cluster() as url:
        for size in bench.sizes:
            index, exact = f"intarsia-bench-{size}", bench.store(size)
            options = (
                "--elasticsearch",
                url,
                "--elasticsearch-index",
                index,
                "--elasticsearch-timeout",
                300,
            )
            with opened(ElasticSettings(url, index, timeout=300)) as store:
                if not store.count():
                    if size == 1000:
                        taken = command("index", bench.wang, *options).wall_seconds
                    else:
                        taken = seconds(lambda size=size: fill(store, bench.wang, size, writers=2))
                    how = "`intarsia index`" if size == 1000 else "writing, without analysis"
                    yield f"{size:,} images: {how}", f"{size / taken:.0f} a second", ""
            raw = Elasticsearch(url, request_timeout=3600)
            # A settled index: no merge competes for the cores, and none is half done on disk.
            raw.indices.forcemerge(index=index, only_expunge_deletes=True)
            raw.indices.refresh(index=index)
            raw.indices.flush(index=index)
            stored = raw.indices.stats(index=index)["_all"]["primaries"]["store"]["size_in_bytes"]
            yield f"{size:,} images: disk", f"{stored / size / 1000:.1f} KB an image", ""
            with (
                Client.open(exact) as embedded,
                Deployment(*options) as running,
                Client.connect(running.wait_for().grpc) as client,
            ):
                files = [
                    path.read_bytes() for path in bench.examples[: 30 if size <= 100_000 else 10]
                ]
                for name, template in QUERIES.items():
                    query = Query()
                    query.CopyFrom(template)
                    if "filter" in name:
                        query.filter.CopyFrom(
                            Filter(prefix="/made-up/folder-7")
                            if size > 1000
                            else Filter(prefix=str(bench.wang / "buses"), min_height=300)
                        )
                    answers = [
                        [{h.image.id for h in c.search(query, f).hits} for c in (embedded, client)]
                        for f in files
                    ]
                    recall = np.mean([len(right & found) / len(right) for right, found in answers])
                    taken = median(lambda file, q=query: running.http.search(q, file), files)
                    yield f"{size:,} images: {name}", f"{taken:.0f} ms", f"recall@20 {recall:.3f}"
