"""Brings a collection to another recipe while searches go on with the old one."""

import contextlib
from collections.abc import Iterator

from intarsia.domain.limits import MAX_PAGE
from intarsia.errors import FailedPrecondition, IntarsiaError
from intarsia.rpc.paging import pages
from intarsia.rpc.protocols import Catalog
from intarsia.v1.analysis_pb2 import Recipe
from intarsia.v1.catalog_pb2 import IndexResponse
from intarsia.v1.collection_pb2 import (
    GetStatusRequest,
    Image,
    ListImagesRequest,
    SetRecipeRequest,
    Status,
)
from intarsia.workflows.feeding import File, Report, feed
from intarsia.workflows.jobs import Job
from intarsia.workflows.originals import Originals


def reindex(catalog: Catalog, recipe: Recipe, originals: Originals, job: Job) -> Report:
    """Give each image the codes that it lacks, then switch. A rerun takes up what is left."""
    catalog.set_recipe(SetRecipeRequest(recipe=recipe, step=SetRecipeRequest.STEP_BEGIN))
    status, report = catalog.get_status(GetStatusRequest()), Report()
    heading_for = status.next_recipe
    while status.HasField("next_recipe"):
        if status.next_recipe != heading_for:
            raise FailedPrecondition("another reindex has replaced this one")
        complete(catalog, status, originals, job, report)
        # Images that came meanwhile hold the switch up, and are seen to in the next round.
        with contextlib.suppress(FailedPrecondition):
            catalog.set_recipe(SetRecipeRequest(recipe=recipe, step=SetRecipeRequest.STEP_FINISH))
        status = catalog.get_status(GetStatusRequest())
    if heading_for.extractors and status.recipe != heading_for:
        raise FailedPrecondition("another reindex has replaced this one")
    return report


def complete(
    catalog: Catalog, status: Status, originals: Originals | None, job: Job, report: Report
) -> None:
    """Send each outdated image once, with its original if that is needed and in reach."""
    if not originals or not _needs_originals(status):
        originals = None

    def file_of(image: Image) -> File:
        path = next(originals.paths(image, status.sources), None) if originals else None
        return File(image.locations[0], path, image_id=image.id, reindex=True)

    job.expect(
        sum(1 for _ in _outdated(catalog)) if status.HasField("next_recipe") else status.incomplete
    )
    failures = {}
    for file, response in feed(catalog, map(file_of, _outdated(catalog))):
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


def _needs_originals(status: Status) -> bool:
    from intarsia.domain.codes import extractor_keys

    held, following = extractor_keys(status.recipe), status.next_recipe
    extractors = zip(extractor_keys(following), following.extractors, strict=True)
    return any(
        key not in held and not extractor.thumbnail_suffices for key, extractor in extractors
    )


def _outdated(catalog: Catalog) -> Iterator[Image]:
    request = ListImagesRequest(outdated=True, order="indexed", page_size=MAX_PAGE)
    return (image for page in pages(catalog.list_images, request) for image in page.images)
