"""The extractors that this installation has: those in `extractors/`, and in INTARSIA_EXTRACTORS."""

import functools
import importlib
import os
import pkgutil
import runpy

from intarsia.descriptor import extractors
from intarsia.descriptor.extractor import Extractor
from intarsia.errors import FailedPrecondition
from intarsia.v1 import analysis_pb2 as pb


def find(name: str, version: int = 0) -> Extractor:
    """The extractor of that name and version; for version 0, the newest."""
    known = _all(os.environ.get("INTARSIA_EXTRACTORS", ""))
    for extractor in known:
        if extractor.name == name and version in (0, extractor.version):
            return extractor
    names = sorted({e.name for e in known if ":" not in e.name})
    raise FailedPrecondition(
        f"extractor: {name[:64]!r}{f' version {version}' if version else ''} is not installed; "
        f"there are {', '.join(names)}, and those in the files that INTARSIA_EXTRACTORS names"
    )


def maker_of(declared: pb.Extractor) -> Extractor:
    """The extractor that makes the very codes that a recipe declares."""
    extractor = find(declared.name, declared.version)
    weights = extractor.fitted.hash if extractor.fitted else ""
    here = weights, list(extractor.whole), list(extractor.regions)
    if here != (declared.weights, list(declared.whole), list(declared.regions)):
        raise FailedPrecondition(
            f"extractor: the collection was made with other weights or features of "
            f"{declared.name} than are installed; put those back, or run `intarsia reindex`"
        )
    return extractor


@functools.cache
def _all(further_files: str) -> list[Extractor]:
    """Each file lists its own in EXTRACTORS. Newer versions come first."""
    modules = pkgutil.iter_modules(extractors.__path__, f"{extractors.__name__}.")
    files = [vars(importlib.import_module(module.name)) for module in modules]
    files += map(runpy.run_path, filter(None, further_files.split(os.pathsep)))
    return sorted((e for file in files for e in file["EXTRACTORS"]), key=lambda e: -e.version)
