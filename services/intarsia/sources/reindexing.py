"""Brings a collection to another recipe while searches go on with the old one."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from intarsia.errors import FailedPrecondition, IntarsiaError
from intarsia.limits import MAX_PAGE
from intarsia.rpc.paging import pages
from intarsia.sources.feed import File, Report, feed
from intarsia.sources.jobs import Job
from intarsia.sources.originals import Originals
from intarsia.v1.analysis_pb2 import Recipe
from intarsia.v1.catalog_pb2 import IndexResponse
from intarsia.v1.collection_pb2 import GetStatusRequest, Image, ListImagesRequest, SetRecipeRequest

if TYPE_CHECKING:
    from intarsia.catalog.service import CatalogService


def reindex(catalog: "CatalogService", recipe: Recipe, originals: Originals, job: Job) -> Report:
    """Analyse each image that lacks the recipe, then switch. A rerun takes up what is left."""
    catalog.set_recipe(SetRecipeRequest(recipe=recipe, step=SetRecipeRequest.STEP_BEGIN))
    report, switched = Report(), False
    while True:
        sources = catalog.get_status(GetStatusRequest()).sources
        outdated = sum(1 for _ in _outdated(catalog))
        if switched and not outdated:
            return report
        job.expect(outdated)
        files = (
            File(
                i.locations[0], next(originals.paths(i, sources), None), image_id=i.id, reindex=True
            )
            for i in _outdated(catalog)
        )
        failures = {}
        for file, response in feed(catalog, files):
            report.outcomes[response.outcome] += 1
            job.answered(file.location, response)
            if response.outcome == IndexResponse.OUTCOME_FAILED:
                failures[file.image_id] = response.reason
        # One that failed because it was deleted meanwhile is no longer listed.
        for image in _outdated(catalog) if failures else ():
            if image.id in failures:
                raise IntarsiaError(
                    f"image {image.id} cannot be analysed again ({failures[image.id]}); "
                    "remove it, and run this again"
                )
        try:
            catalog.set_recipe(SetRecipeRequest(recipe=recipe, step=SetRecipeRequest.STEP_FINISH))
            switched = True
        except FailedPrecondition:
            if catalog.get_status(GetStatusRequest()).next_recipe != recipe:
                raise FailedPrecondition("another reindex has replaced this one") from None


def _outdated(catalog: "CatalogService") -> Iterator[Image]:
    request = ListImagesRequest(outdated=True, order="indexed", page_size=MAX_PAGE)
    return (image for page in pages(catalog.list_images, request) for image in page.images)
