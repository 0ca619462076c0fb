"""The embedded store with the default recipe, on unjittered crops and on the largest size."""

import os
import shutil
import statistics
import subprocess
import time

import numpy as np

import asking
from asking import REGION, WHOLE, WORDS
from bench import CROPS, INTARSIA, Bench, Deployment, median, timings
from generate import opened
from intarsia.client import Client
from intarsia.domain.codes import REGIONS, layout_of

QUERIES = 30


def embedded(bench: Bench):
    yield "Over gRPC", "Median", "Ratio", "Recall@20 by sketches"
    for size in sorted({CROPS, max(CROPS, *bench.sizes)}):
        folder = bench.store(size, model=True)
        with asking.local_client(folder, sketches=False) as exact:
            kinds = asking.queries(bench, exact, QUERIES)
            right = {name: asking.answers(exact, asked) for name, asked in kinds.items()}
        with asking.local_client(folder, sketches=True) as rough:
            recalls = {n: asking.recall(right[n], asking.answers(rough, kinds[n])) for n in kinds}
        del exact, rough
        flat = _faiss_ms(folder)
        with bench.scratch() as scratch:
            copy = shutil.copytree(folder, scratch / "store")
            # Or the start would be timed while the copy is still being written.
            os.sync()
            for name, *figures in _served(bench, copy, kinds, recalls, flat):
                yield f"{size:,} pictures: {name}", *figures


def _served(bench: Bench, folder, kinds, recalls, flat):
    with Deployment("--data", folder) as running:
        running.wait_for("/healthz")
        with Client.connect(running.grpc) as client:
            client.search(kinds[REGION][0])
            answered = time.perf_counter() - running.started
            running.wait_for()
            ready = time.perf_counter() - running.started
            yield "`serve` answers a region search", f"{answered:.1f} s", f"ready {ready:.1f} s", ""
            # So that no kind meets colder caches than another. The words' vectors are remembered.
            for asked in kinds.values():
                asking.answers(client, asked)
            taken = {name: asking.median_ms(client, asked) for name, asked in kinds.items()}
            for name, own in taken.items():
                if name in flat:
                    ratio = f"{own / flat[name]:.3f}× Faiss's {flat[name]:.0f} ms"
                else:
                    ratio = f"{own / taken[REGION]:.2f}× one region"
                yield name, f"{own:.1f} ms", ratio, f"{recalls[name]:.3f}"
            page = asking.page_ms(running, client, kinds[WHOLE])
            yield (
                "the page for a region",
                f"{page:.1f} ms",
                f"{page / taken[REGION]:.2f}× one region",
                "",
            )
            yield from _while_indexing(bench, running, client, kinds)
        yield "peak memory of `serve`", f"{running.memory()['serve']:.0f} MB", "", ""


def _while_indexing(bench: Bench, running: Deployment, client: Client, kinds):
    def slowest(name):
        return statistics.quantiles(timings(client.search, kinds[name] * 4), n=20)[-1]

    idle, before = {name: slowest(name) for name in (WHOLE, REGION, WORDS)}, client.status().images
    command = [INTARSIA, "index", bench.many_photos(5), "--server", running.grpc]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as indexer:
        while client.status().images == before:
            time.sleep(0.2)
        busy = {name: slowest(name) for name in idle}
        assert indexer.poll() is None
        indexer.kill()
    for name, own in busy.items():
        ratio = f"{own / idle[name]:.2f}× the idle one"
        yield f"{name} while indexing, 95th percentile", f"{own:.1f} ms", ratio, ""


def _faiss_ms(folder) -> dict[str, float]:
    """One query of `IndexFlatL2`, on the same vectors as float32."""
    import faiss

    with opened(folder) as store:
        layout, found = layout_of(store.recipes().current), {}
        tables = {WHOLE: layout.auto_feature, WORDS: layout.text_feature, REGION: REGIONS}
        for name, table in tables.items():
            keys, batches = [piece.key for piece in layout.pieces[table]], []
            for ids in store.all_ids(print):
                parts = [stored.parts for stored in store.read(ids, keys).values()]
                rows = [
                    layout.rows_in(p) if table == REGIONS else layout.whole_in(p, table)[None]
                    for p in parts
                ]
                batches.append(np.concatenate(rows))
            codes = np.concatenate(batches)
            del batches
            index = faiss.IndexFlatL2(codes.shape[1])
            # Filled in place, since a copy of all the regions would not fit in memory.
            index.codes.resize(4 * codes.size)
            index.ntotal = len(codes)
            faiss.rev_swig_ptr(index.get_xb(), codes.size)[:] = codes.ravel()
            probes = codes[:: len(codes) // 8, None].astype(np.float32)
            found[name] = median(lambda probe, index=index: index.search(probe, 20), probes)
            del index, codes
    return found
