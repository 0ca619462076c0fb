"""What a collection knows of its sources' files."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from intarsia.domain.batches import batched
from intarsia.domain.limits import MAX_PAGE
from intarsia.domain.locations import is_within, place_of
from intarsia.rpc.paging import pages
from intarsia.rpc.protocols import Catalog
from intarsia.v1 import collection_pb2 as pb


class KnownFile(NamedTuple):
    """One of `known_files`, by name."""

    path: bytes
    stamp: str
    image_id: str


def sources_of(catalog: Catalog, named: Sequence[str] = ()) -> list[pb.Source]:
    """All the folders, and of the sites the first few and those with these ids."""
    requests = [pb.GetStatusRequest(sources=some) for some in list(batched(named)) or [[]]]
    return list({s.id: s for r in requests for s in catalog.get_status(r).sources}.values())


def known_files(catalog: Catalog, source: str, scope: bytes) -> Iterator[tuple[bytes, str, str]]:
    """Path, stamp and image id of each file at or under a scope. A skipped file has no id."""
    for batch in catalog.list_files(pb.ListFilesRequest(source=source, prefix=scope)):
        files = zip(batch.paths[:], batch.stamps[:], batch.image_ids[:], strict=True)
        yield from (file for file in files if is_within(file[0], scope)) if scope else files


def forget(catalog: Catalog, source: str, paths: Sequence[bytes]) -> None:
    """Drop these locations of a source."""
    for some in batched(paths):
        catalog.forget_files(pb.ForgetFilesRequest(source=source, paths=some))


def skipped_files(
    catalog: Catalog, kind: pb.SkippedFile.Kind.ValueType
) -> Iterator[pb.SkippedFile]:
    """All the skipped files of one kind."""
    request = pb.ListSkippedRequest(kind=kind, page_size=MAX_PAGE)
    return (file for page in pages(catalog.list_skipped, request) for file in page.files)


def with_all_locations(catalog: Catalog, image: pb.Image) -> pb.Image:
    """The image, given the locations that its reply left out."""
    if image.location_count > len(image.locations):
        request = pb.ListLocationsRequest(image_id=image.id, page_size=MAX_PAGE)
        every = [at for page in pages(catalog.list_locations, request) for at in page.locations]
        if image.locations[-1].filtered_out:
            meeting = {place_of(at) for at in image.locations if not at.filtered_out}
            for at in (at for at in every if place_of(at) not in meeting):
                at.filtered_out = True
        image.ClearField("locations")
        image.locations.extend(every)
    return image
