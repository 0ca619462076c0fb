"""Runs the protocol that a folder's layout calls for."""

import os
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from PIL import ImageOps

from intarsia import recipes
from intarsia.catalog.analysis import Analyser
from intarsia.catalog.service import CatalogService
from intarsia.compute import cores
from intarsia.domain import locations, rasters
from intarsia.domain.ids import id_of
from intarsia.errors import require
from intarsia.evaluation import asking, classes, pointing, segments
from intarsia.evaluation.classes import MethodResult
from intarsia.imaging.decode import Decoded, decode
from intarsia.imaging.formats import BadImage, UnsupportedFile
from intarsia.sources.folders.walk import Walker
from intarsia.v1.analysis_pb2 import Analysis, Recipe
from intarsia.v1.catalog_pb2 import IndexResponse
from intarsia.v1.collection_pb2 import Location, SetRecipeRequest
from intarsia.wiring import Services, Wiring
from intarsia.workflows.feeding import File, feed
from intarsia.workflows.jobs import Observer
from intarsia.workflows.local import absolute
from intarsia.workflows.models import Models
from intarsia.workflows.originals import Originals

_BATCH = 8


@dataclass
class Evaluation:
    """A folder, what to measure on it, and the results so far."""

    folder: Path
    services: Services
    observer: Observer = field(default_factory=Observer)
    grey: bool = False
    images: int = 0
    results: list[MethodResult] = field(default_factory=list)

    @property
    def protocol(self) -> str:
        """By the folder's layout: images/ beside labels/ or segments/, or else a folder a class."""
        for name, masks in (("pointing", "labels"), ("segmentation", "segments")):
            if (self.folder / "images").is_dir() and (self.folder / masks).is_dir():
                return name
        return "classes"

    def by_classes(
        self, recipe: Recipe, methods: Sequence[str], cutoffs: Sequence[int], each: int, seed: int
    ) -> None:
        """Whole-image search. `each` seeded queries a class, or with 0 every image."""
        recipe = recipes.with_spaces(recipe, classes.spaces_for(methods))
        paths = [path for path in _files(self.folder) if path.parent != self.folder]
        found = self._analysed(paths, recipe)
        names = [locations.shown(os.fsencode(p.relative_to(self.folder).parts[0])) for p in found]
        ids = [image_id for image_id, _ in found.values()]
        retrieval = classes.Retrieval(ids, names, [a.description for _, a in found.values()])
        asked = classes.seeded_queries(names, each, seed) if each else range(len(names))
        self.results += [retrieval.measure(method, asked, cutoffs) for method in methods]

    def by_segments(self, name: str, recipe: Recipe) -> None:
        """Agreement with the segmentations in segments/STEM-N.png."""
        masks: dict[str, list[Path]] = {}
        for mask in _files(self.folder / "segments"):
            masks.setdefault(mask.stem.rpartition("-")[0], []).append(mask)
        paths = [path for path in _files(self.folder / "images") if path.stem in masks]
        values = []
        for path, (_, analysis) in self._analysed(paths, recipe).items():
            labels, count = rasters.labels_of(analysis.label_map, "label_map")
            truths = map(segments.read_mask, masks[path.stem])
            scores = [
                segments.covering_and_rand(segments.scaled_labels(labels, t.shape), t)
                for t in truths
            ]
            values.append([*np.mean(scores, axis=0), count])
        require(values, "DIR", "no picture in images/ has a mask named segments/STEM-N.png")
        measures = classes.by_class(
            ["covering", "Rand index", "regions"], np.array(values), [""] * len(values)
        )
        self.results.append(MethodResult(name, measures, [], [], []))

    def by_pointing(
        self, name: str, recipe: Recipe, methods: Sequence[str], skipped: Sequence[str]
    ) -> None:
        """Region search against the class numbers in labels/STEM.png, in a scratch collection."""
        for method in methods:
            require(
                method in asking.METHODS, "method", f"must be one of {', '.join(asking.METHODS)}"
            )
        pictures = _files(self.folder / "images")
        masks = {p: m for p in pictures if (m := self.folder / "labels" / f"{p.stem}.png").exists()}
        names = self._class_names()
        numbers = {name: number for number, name in names.items()}
        for text in skipped:
            require(text in numbers or text.isdecimal(), "--skip-class", f"{text!r} is no class")
        left_out = {numbers[text] if text in numbers else int(text) for text in skipped}
        with tempfile.TemporaryDirectory() as scratch, Services(Wiring(Path(scratch))) as own:
            matching = own.matching
            catalog = CatalogService(self.services.segmentation, self.services.descriptor, matching)
            catalog.set_recipe(SetRecipeRequest(recipe=recipe))
            self.observer.expect(len(masks))
            ids = {}
            for file, answer in feed(catalog, (File(_location(path), path) for path in masks)):
                self.observer.answered(file.location, answer)
                if answer.image_id:
                    ids[Path(os.fsdecode(file.location.path))] = answer.image_id
            self.images = len(ids)
            if asking.WORDED.intersection(methods):
                Models(catalog, Originals(Path(scratch))).follow_up(self.observer)
            searcher = pointing.Pointing(catalog, dict(sorted(ids.items())), masks, names)
            targets = list(pointing.targets_in(masks, left_out))
            for method in methods:
                measures = asking.measure(method, searcher, targets, matching)
                self.results.append(MethodResult(f"{name}, {method}", measures, [], [], []))

    def _class_names(self) -> dict[int, str]:
        listing = self.folder / "classes.txt"
        lines = listing.read_text("utf-8-sig", "replace").splitlines() if listing.exists() else []
        pairs = [line.strip().split(maxsplit=1) for line in lines if line.strip()]
        is_valid = all(len(pair) == 2 and pair[0].isdecimal() for pair in pairs)
        require(is_valid, "classes.txt", "each line must be a number and a name")
        return {int(number): name for number, name in pairs}

    def _analysed(self, paths: list[Path], recipe: Recipe) -> dict[Path, tuple[str, Analysis]]:
        """Id and analysis of each file that is a picture."""
        self.observer.expect(len(paths))
        with ThreadPoolExecutor(cores.available()) as pool:
            analyser = Analyser(self.services.segmentation, self.services.descriptor)

            def analyse(batch: list[Path]) -> dict[Path, tuple[str, Analysis]]:
                read = {path: found for path in batch if (found := self._read(path))}
                pictures = [picture for _, picture in read.values()]
                analyses = analyser.analyse(pictures, recipe, with_thumbnails=False, packed=True)
                return {p: (read[p][0], a) for p, a in zip(read, analyses, strict=True)}

            batches = (paths[start : start + _BATCH] for start in range(0, len(paths), _BATCH))
            found = {p: value for part in pool.map(analyse, batches) for p, value in part.items()}
        self.images = len(found)
        return found

    def _read(self, path: Path) -> tuple[str, Decoded] | None:
        answer, found = IndexResponse(outcome=IndexResponse.OUTCOME_INDEXED), None
        try:
            with path.open("rb") as file:
                picture = decode(file, path.name)
                file.seek(0)
                found = id_of(file), picture
            if self.grey:
                found = (
                    found[0],
                    replace(picture, working=ImageOps.grayscale(picture.working).convert("RGB")),
                )
        except (BadImage, OSError) as problem:
            unsupported = isinstance(problem, UnsupportedFile)
            outcome = (
                IndexResponse.OUTCOME_UNSUPPORTED if unsupported else IndexResponse.OUTCOME_FAILED
            )
            answer = IndexResponse(outcome=outcome, reason=str(problem))
        self.observer.answered(_location(path), answer)
        return found


def _files(folder: Path) -> list[Path]:
    walker = Walker(absolute(folder))
    walker.walk(b"")
    return [folder / os.fsdecode(path) for path in sorted(walker.listing.stamps)]


def _location(path: Path) -> Location:
    return Location(path=os.fsencode(path), address=locations.shown(os.fsencode(path)))
