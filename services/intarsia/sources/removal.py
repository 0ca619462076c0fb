"""Takes images, folders and sites out of the collection, or lets them back in."""

import os
from collections.abc import Iterator
from typing import TYPE_CHECKING

from intarsia import locations, queries
from intarsia.errors import NotFound
from intarsia.limits import MAX_PAGE
from intarsia.locations import is_within
from intarsia.rpc.paging import pages
from intarsia.sources.roots import Roots, absolute, forget, known_files
from intarsia.v1 import collection_pb2 as pb

if TYPE_CHECKING:
    from intarsia.catalog.service import CatalogService


def remove(catalog: "CatalogService", target: str, undo: bool = False) -> int:
    """Remove an image by id, path or URL, or a folder or site. Returns the files affected."""
    if queries.is_image_id(target) and not os.path.exists(target):
        catalog.remove_images(pb.RemoveImagesRequest(image_ids=[target], undo=undo))
        return 1
    address = target if "://" in target else locations.shown(absolute(target))
    if image_id := _image_at(catalog, address, undo):
        return remove(catalog, image_id, undo)
    counts = [_remove_scope(catalog, *part, undo) for part in _scopes(catalog, target)]
    if all(count is None for count in counts):
        state = (
            "was not removed by itself; name the folder that was, if any"
            if undo
            else "is not in the collection"
        )
        raise NotFound(f"{address} {state}")
    return sum(count or 0 for count in counts)


def skipped_files(
    catalog: "CatalogService", kind: pb.SkippedFile.Kind.ValueType
) -> Iterator[pb.SkippedFile]:
    """All the skipped files of one kind."""
    request = pb.ListSkippedRequest(kind=kind, page_size=MAX_PAGE)
    return (file for page in pages(catalog.list_skipped, request) for file in page.files)


def _image_at(catalog: "CatalogService", address: str, removed: bool) -> str | None:
    if removed:
        files = skipped_files(catalog, pb.SkippedFile.KIND_REMOVED)
        return next((file.image_id for file in files if file.location.address == address), None)
    request = pb.ListImagesRequest(filter=pb.Filter(prefix=address), page_size=MAX_PAGE)
    images = catalog.list_images(request).images
    return next((i.id for i in images if any(at.address == address for at in i.locations)), None)


def _scopes(catalog: "CatalogService", target: str) -> list[tuple[pb.Source, bytes]]:
    """The sources that a target names or holds, each with the path within it."""
    sources = catalog.get_status(pb.GetStatusRequest()).sources
    named = [s for s in sources if target.rstrip("/") in (s.id, s.address) and s.kind == "site"]
    if named := named or [source for source in sources if source.id == target]:
        return [(source, b"") for source in named]
    path, roots = absolute(target), Roots(catalog)
    scopes = [(root.source, b"") for root in roots.all() if is_within(root.source.root, path)]
    return scopes + [(root.source, scope) for root, scope in roots.holding(path) if scope]


def _remove_scope(
    catalog: "CatalogService", source: pb.Source, scope: bytes, undo: bool
) -> int | None:
    """None if there was nothing to do."""
    before = list(source.removed_paths)
    after = [path for path in before if not is_within(path, scope)] + ([] if undo else [scope])
    files = [] if undo else list(known_files(catalog, source.id, scope))
    if undo and after == before:
        return None
    if not undo and scope and not files and not os.path.exists(os.path.join(source.root, scope)):
        return None
    source.removed_paths[:] = after
    catalog.put_source(pb.PutSourceRequest(source=source))
    forget(catalog, source.id, [path for path, _, _ in files])
    return sum(bool(image_id) for _, _, image_id in files)
