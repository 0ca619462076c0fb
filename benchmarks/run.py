"""Time every feature through every interface, and each target against its baseline.

    python benchmarks/run.py DATA [--only SECTION ...] [--sizes 1000 100000 1000000] [--work DIR]

DATA holds wang/, msrc/, bsds500-val/images/ and formats/cameras/. Run it on an idle Linux machine.
"""

import argparse
import os
import sys
import tempfile
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1] / "scripts"))
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("GRPC_VERBOSITY", "NONE")

import clustered
import copies
import indexing
import interfaces
import model_sizes
import searching
from bench import Bench

SECTIONS = {
    "indexing": indexing.small_files,
    "large-files": indexing.large_files,
    "rescan": indexing.rescan,
    "start": indexing.start_up,
    "segmentation": indexing.segmentation,
    "scan": searching.against_faiss,
    "load": searching.under_load,
    "page": searching.slider,
    "duplicates": copies.duplicates,
    "interfaces": interfaces.table,
    "elasticsearch": clustered.recall_and_speed,
    "models": indexing.models,
    "model-sizes": model_sizes.quality,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", nargs="+", choices=SECTIONS, default=list(SECTIONS))
    parser.add_argument("--sizes", nargs="+", type=int, default=[1000, 100_000, 1_000_000])
    parser.add_argument("--work", type=Path, default=Path(tempfile.gettempdir(), "intarsia-bench"))
    options = parser.parse_args()
    options.work.mkdir(parents=True, exist_ok=True)
    for name in options.only:
        print(f"\n## {name}\n")
        for row in SECTIONS[name](Bench(options.data.resolve(), options.work, options.sizes)):
            print("|", " | ".join(map(str, row)), "|", flush=True)


if __name__ == "__main__":
    main()
