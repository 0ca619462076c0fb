"""Time every feature through every interface, and each target against its baseline.

    python benchmarks/run.py DATA [--only SECTION ...] [--sizes 1000 100000 1000000] [--work DIR]
    python benchmarks/run.py DATA --only release --against CHECKOUT

DATA holds wang/, msrc/, bsds500-val/images/ and formats/cameras/. Run it on an idle Linux machine.
Collections are kept in the work folder, which needs 40 GB, and as much again for Elasticsearch.
"""

import argparse
import os
import sys
import tempfile
from pathlib import Path

sys.path += [str(Path(__file__).resolve().parents[1] / name) for name in ("scripts", "tests")]
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("GRPC_VERBOSITY", "NONE")
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import catalogue
import clippings
import clustered
import copies
import detail
import formats
import gil
import indexing
import interfaces
import models
import release
import scale
import searching
import things
from bench import Bench

SECTIONS = {
    "indexing": indexing.small_files,
    "large-files": indexing.large_files,
    "rescan": indexing.rescan,
    "start": indexing.start_up,
    "segmentation": indexing.segmentation,
    "scale": scale.embedded,
    "scan": searching.against_faiss,
    "load": searching.under_load,
    "page": searching.slider,
    "zip": searching.archive,
    "filters": catalogue.filters,
    "data-work": catalogue.data_work,
    "formats": formats.speed,
    "duplicates": copies.quality,
    "time-lapse": copies.time_lapse,
    "duplicates-pages": copies.paging,
    "clippings": clippings.originals,
    "interfaces": interfaces.table,
    "gil": gil.ceilings,
    "elasticsearch": clustered.recall_and_speed,
    "models": models.speed,
    "things": things.speed,
    "detail": detail.quality,
    "release": release.side_by_side,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", nargs="+", choices=SECTIONS, default=list(SECTIONS))
    parser.add_argument("--sizes", nargs="+", type=int, default=[1000, 100_000, 1_000_000])
    parser.add_argument("--work", type=Path, default=Path(tempfile.gettempdir(), "intarsia-bench"))
    parser.add_argument("--rounds", type=int, default=3, help="repeats of the noisiest timings")
    parser.add_argument("--against", type=Path, metavar="CHECKOUT", help="for `release`")
    options = parser.parse_args()
    other = options.against and options.against.resolve()
    # Otherwise the installed code would be compared with itself.
    if other and not (other / "services/intarsia").is_dir():
        parser.error(f"{other} is no checkout of Intarsia")
    options.work.mkdir(parents=True, exist_ok=True)
    bench = Bench(
        options.data.resolve(), options.work.resolve(), options.sizes, options.rounds, other
    )
    for name in options.only:
        print(f"\n## {name}\n")
        for row in SECTIONS[name](bench):
            print("|", " | ".join(map(str, row)), "|", flush=True)


if __name__ == "__main__":
    main()
