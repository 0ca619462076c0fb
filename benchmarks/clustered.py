"""Elasticsearch against the embedded store's exact answers, on the same collections."""

import contextlib
import os
import statistics
import tempfile
import time
from pathlib import Path

from elasticsearch import Elasticsearch

import asking
from asking import REGION
from bench import CROPS, Bench, Deployment, seconds
from elasticsearch_server import Server
from generate import Maker, opened
from intarsia.client import Client
from intarsia.domain.codes import REGIONS, layout_of
from intarsia.matching.ranking.aim import aim_of
from intarsia.matching.ranking.plan import plans_of
from intarsia.matching.stores.elastic.settings import ElasticSettings
from intarsia.matching.stores.elastic.vectors import vectors_of
from intarsia.v1.matching_pb2 import Probe, RankRequest

QUERIES = 30
# Kinds that take longer than this are asked only a third as often.
SLOW_MS = 1000
LOADING_SECONDS, LOADED_AT_ONCE = 3600, 10_000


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
    """On the crops, on as much of the largest size as an hour loads, and on a tenth of that."""
    yield "Over gRPC", "Median", "Ratios", "Recall@20"
    with cluster() as url:
        indices = {}
        for name in ("largest", "tenth", "crops"):
            settings = ElasticSettings(url, f"intarsia-bench-{name}", timeout=300)
            wanted = (
                max(indices) // 10 if name == "tenth" else CROPS if indices else bench.sizes[-1]
            )
            size, written, taken = _load(bench, settings, max(wanted, CROPS))
            if written:
                rate = f"{written / taken:.0f} a second"
                yield f"{size:,} pictures: writing, without analysis", rate, "", ""
            indices.setdefault(size, settings)
        # Merges go on meanwhile, and nothing is timed until they end.
        exact = {size: _exact_answers(bench, size) for size in indices}
        raw, earlier = Elasticsearch(url, request_timeout=3600), {}
        # No merge is forced: the segments are as the cluster leaves them.
        while _stats(raw, "intarsia-bench-*")["merges"]["current"]:
            time.sleep(2)
        for size, settings in sorted(indices.items()):
            stats = _stats(raw, settings.index)
            disk = f"{stats['store']['size_in_bytes'] / size / 1000:.1f} KB a picture"
            yield f"{size:,} pictures: disk", disk, f"{stats['segments']['count']} segments", ""
            for name, *figures in _measured(raw, settings, *exact[size], earlier):
                yield f"{size:,} pictures: {name}", *figures


def _load(bench: Bench, settings: ElasticSettings, wanted: int) -> tuple[int, int, float]:
    """The size that was reached, and how many were written in how many seconds."""
    with opened(settings) as store:
        if (before := store.count()) >= wanted:
            return before, 0, 0
        maker, start = Maker(bench.crops(model=True)), time.perf_counter()
        while (size := store.count()) < wanted and time.perf_counter() - start < LOADING_SECONDS:
            maker.fill(store, min(wanted, size + LOADED_AT_ONCE), writers=2)
        return size, size - before, time.perf_counter() - start


def _exact_answers(bench: Bench, size: int):
    with asking.local_client(bench.store(size, model=True), sketches=False) as exact:
        kinds = asking.queries(bench, exact, QUERIES)
        return kinds, {name: asking.answers(exact, asked) for name, asked in kinds.items()}


def _measured(raw: Elasticsearch, settings: ElasticSettings, kinds, right, earlier):
    """`earlier` has the times at the size before, and takes these."""
    options = "--elasticsearch", settings.url, "--elasticsearch-index", settings.index
    with (
        Deployment(*options, "--elasticsearch-timeout", settings.timeout) as running,
        Client.connect(running.wait_for().grpc) as client,
    ):
        bare = _bare_knn(raw, settings.index, client, kinds[REGION])
        # Until the cluster's Java has compiled its busy paths. Otherwise the first size looks slow.
        for _ in range(1 if earlier else 5):
            for asked in kinds.values():
                asking.answers(client, asked[:3] if earlier else asked)
            asking.answers(client, kinds[REGION])
            bare()
        region, bare_ms = asking.median_ms(client, kinds[REGION]), bare()
        yield "a bare kNN request", f"{bare_ms:.1f} ms", f"a region is {region / bare_ms:.2f}×", ""
        for name, asked in kinds.items():
            count = QUERIES // 3 if asking.median_ms(client, asked[:3]) > SLOW_MS else QUERIES
            recall = asking.recall(right[name][:count], asking.answers(client, asked[:count]))
            own = region if name == REGION else asking.median_ms(client, asked[:count])
            ratios = f"{own / region:.2f}× one region"
            ratios += f"; {own / earlier[name]:.2f}× the size before" if name in earlier else ""
            earlier[name] = own
            yield name, f"{own:.1f} ms", ratios, f"{recall:.3f}"
        page = asking.page_ms(running, client, kinds[asking.WHOLE])
        yield "the page for a region", f"{page:.1f} ms", f"{page / region:.2f}× one region", ""


def _stats(raw: Elasticsearch, index: str):
    raw.indices.refresh(index=index)
    raw.indices.flush(index=index)
    return raw.indices.stats(index=index)["_all"]["primaries"]


def _bare_knn(raw: Elasticsearch, index: str, client: Client, asked):
    """A timer of the same vectors in the same graph, as widely searched, for 20 ids alone."""
    layout, clauses = layout_of(client.status().recipe), []
    for query in asked:
        own = layout_of(query.analysis.description.recipe)
        rows = own.region_codes(own.pack(query.analysis.description, ""))
        probe = Probe(codes=rows[query.regions[0].region - 1].tobytes())
        (plan,) = plans_of(aim_of(RankRequest(query=query, probes=[probe]), layout))
        knn = vectors_of(layout).knn(plan.terms[-1], 0)
        assert knn.in_view and plan.terms[-1].table == REGIONS
        clause = {"field": knn.field, "query_vector": knn.vector}
        clauses.append(clause | {"k": 20, "num_candidates": knn.in_view})

    def search(knn):
        raw.search(index=index, knn=knn, size=20, stored_fields="_none_", docvalue_fields=["id"])

    return lambda: 1000 * statistics.median(seconds(lambda k=k: search(k)) for k in clauses)
