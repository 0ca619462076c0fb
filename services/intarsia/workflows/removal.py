"""Takes images, folders and sites out, lets them back in, and forgets pictures that are away."""

import contextlib
import os
from collections.abc import Iterable

from intarsia.domain.ids import is_image_id
from intarsia.domain.limits import MAX_PAGE
from intarsia.domain.locations import is_within, joined, shown
from intarsia.domain.removals import LANDMARKS, Bars
from intarsia.domain.sources import FOLDER, SITE, site_id
from intarsia.errors import NotFound
from intarsia.rpc.protocols import Catalog
from intarsia.v1 import collection_pb2 as pb
from intarsia.workflows import local
from intarsia.workflows.glancing import first_files
from intarsia.workflows.known import known_files, skipped_files, sources_of, with_all_locations

Part = tuple[pb.Source, bytes]


def image_named(catalog: Catalog, target: str, removed: bool) -> str | None:
    """The id of the image, or of the removed one, that a target is the id, path or URL of."""
    if is_image_id(target) and not os.path.exists(target):
        return target
    addresses = {address_of(target)}
    if "://" not in target:
        parts = local.parts_under(sources_of(catalog), local.absolute(target))
        addresses |= {shown(joined(source.root, scope)) for source, scope in parts if scope}
    if removed:
        files = skipped_files(catalog, pb.SkippedFile.KIND_REMOVED)
        return next((f.image_id for f in files if f.location.address in addresses), None)
    if os.path.isdir(target):
        return None
    found = []
    for address in addresses:
        request = pb.ListImagesRequest(filter=pb.Filter(prefix=address), page_size=MAX_PAGE)
        images = (with_all_locations(catalog, i) for i in catalog.list_images(request).images)
        found += [(at.away, i.id) for i in images for at in i.locations if at.address == address]
    # Two drives may each have a file there; the one that is present is meant.
    return min(found)[1] if found else None


def remove(catalog: Catalog, target: str, undo: bool = False) -> tuple[pb.Removed, bool]:
    """Remove an image by id, path or URL, or a folder or site. Also says if it was an image."""
    if image_id := image_named(catalog, target, undo):
        return catalog.remove_images(pb.RemoveImagesRequest(image_ids=[image_id], undo=undo)), True
    removed, is_done = pb.Removed(), False
    for source, scope in _parts(catalog, target):
        removal, folder = (
            pb.Removal(source=source.id, path=scope, lifted=undo),
            joined(source.root, scope),
        )
        if (
            not undo
            and scope
            and not os.path.exists(folder)
            and not any(known_files(catalog, source.id, scope))
        ):
            continue
        if not undo and local.is_local(source) and not source.away:
            removal.landmarks.extend(first_files(folder, LANDMARKS))
        with contextlib.suppress(NotFound):
            removed.MergeFrom(catalog.remove_files(removal))
            is_done = True
    if not is_done:
        undone = "was not removed by itself; name the folder that was, if any"
        raise NotFound(f"{address_of(target)} {undone if undo else 'is not in the collection'}")
    removed.still_at[:] = sorted(set(removed.still_at) - set(removed.addresses))
    return removed, False


def exclude(catalog: Catalog, source: pb.Source, scope: bytes, patterns: Iterable[str]) -> int:
    """Have a source remember exclusions for a folder. Returns how many files left for them."""
    held = {r.pattern for r in Bars(source.removals).removals if r.path == scope}
    left = 0
    for pattern in dict.fromkeys(p for p in patterns if p and p not in held):
        folder = joined(source.root, scope)
        removal = pb.Removal(source=source.id, path=scope, pattern=pattern, folder=folder)
        left += len(catalog.remove_files(removal).addresses)
        source.removals.append(removal)
    return left


def unexclude(catalog: Catalog, targets: Iterable[str], pattern: str) -> None:
    """Lift an exclusion from the folders or sites named."""
    lifted = [
        catalog.remove_files(pb.Removal(source=source.id, path=scope, pattern=pattern, lifted=True))
        for target in map(_origin_if_url, targets)
        for source, scope in _parts(catalog, target)
        if any(r.pattern == pattern and is_within(r.path, scope) for r in source.removals)
    ]
    if not lifted:
        raise NotFound(
            f"--unexclude: {pattern!r} is not excluded there; `intarsia status` lists what is"
        )


def forget_away(catalog: Catalog, target: str | None) -> pb.Removed:
    """Forget the files that are away: all, or those of a folder or a source's id."""
    if target is None:
        return catalog.forget_away(pb.ForgetAwayRequest())
    forgotten = pb.Removed()
    for source, scope in _parts(catalog, target):
        forgotten.MergeFrom(catalog.forget_away(pb.ForgetAwayRequest(source=source.id, path=scope)))
    if not forgotten.addresses:
        raise NotFound(f"nothing of {address_of(target)} is away; `intarsia status` lists what is")
    return forgotten


def _origin_if_url(target: str) -> str:
    return "/".join(target.split("/")[:3]) if "://" in target else target


def address_of(target: str) -> str:
    return target if "://" in target else shown(local.absolute(target))


def _parts(catalog: Catalog, target: str) -> list[Part]:
    """The sources that a target names or holds, each with the path within it."""
    host = target.partition("://")[2].rstrip("/").lower().removeprefix("www.")
    sources = sources_of(catalog, [target, site_id(host)] if target.isascii() else [])
    named = [s for s in sources if target.rstrip("/") in (s.id, s.address) and s.kind == SITE]
    if named := named or [source for source in sources if source.id == target]:
        return [(source, b"") for source in named]
    parts = list(
        local.parts_under((s for s in sources if s.kind == FOLDER), local.absolute(target))
    )
    # Another machine's name may be this one's former name, so it counts if no other does.
    return [part for part in parts if local.is_local(part[0])] or parts
