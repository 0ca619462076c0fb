"""Decides whether deleting one of two images would lose anything, and which to keep."""

import contextlib
import functools
import threading
from typing import NamedTuple

import numpy as np
from PIL import Image as Pillow
from PIL import ImageChops

from intarsia.domain.limits import DECODED_PIXEL_BUDGET, WORKING_SIDE
from intarsia.imaging.decode import decode
from intarsia.imaging.formats import RAW, BadImage
from intarsia.imaging.traits import Traits, traits_of
from intarsia.matching.duplicates import comparing, proposing, turning
from intarsia.matching.duplicates.comparing import Agreement
from intarsia.matching.duplicates.files import Files
from intarsia.matching.stores.base import Store
from intarsia.v1.collection_pb2 import Image
from intarsia.v1.matching_pb2 import Verdict

_MOST_SIDE = 10_000
# A thumbnail holds all of a picture up to this side, and shows if a larger one is made from it.
_SETTLED_SIDE = 0.9 * WORKING_SIDE
# Thumbnails only refute at this much of the tolerance, since they were compressed once more.
_THUMBNAIL_SLACK = 2.0
# From this range of levels, the whole tolerance applies to a picture without loss.
_FULL_RANGE = 24
_WAYS_TRIED, _WAY_MARGIN = 4, 0.5
# Of `own_detail`: below one, an enlargement; above the other, surely none even by thumbnails.
_ENLARGED, _REDUCED = 0.96, 1.15
# Grey levels by which two decoders, or two roundings, differ.
_ROUNDING, _BIAS, _CLEARLY_POORER = 0.5, 0.12, 2.0
# Pictures past this many pixels are compared one pair at a time.
_LARGE = DECODED_PIXEL_BUDGET // 32
_one_at_a_time = threading.Lock()


class _Side(NamedTuple):
    """One of the two, laid the way of the first."""

    image: Image
    pixels: Pillow.Image
    traits: Traits


class Judge:
    """For one thread. Images come with their real files only."""

    def __init__(self, store: Store, files: Files) -> None:
        self._store, self._files = store, files
        self._thumbnail = functools.lru_cache(16)(self._read_thumbnail)

    def verdict(self, one: Image, other: Image) -> Verdict:
        if RAW in (one.format, other.format):
            return Verdict(is_final=True)  # What a sensor saw is no copy, and has none.
        large, small = sorted((one, other), key=_bulk, reverse=True)
        first, second = self._thumbnail(large.id), self._thumbnail(small.id)
        if not first or not second or proposing.are_taken_apart(one, other):
            return Verdict(is_final=True)
        ways = [
            w for w in _likely_ways(first, second) if _agree(first, second, w, _THUMBNAIL_SLACK)
        ]
        if not ways:
            return Verdict(is_final=True)
        is_large = large.width * large.height > _LARGE
        with _one_at_a_time if is_large else contextlib.nullcontext():
            if (big := self._original(large)) and (lesser := self._original(small)):
                verdict = _by_originals(big, lesser, ways)
                verdict.is_final = True
                return verdict
        agreement = max(_agree(first, second, way, 1) for way in ways)
        is_safe = self._files.is_on_disk(large) or not self._files.is_on_disk(small)
        is_settled = agreement == Agreement.FULL and is_safe and _thumbnails_settle(large, small)
        if is_settled and comparing.own_detail(first, turning.turned(second, ways[0])) > _REDUCED:
            return _copy(large, _why_larger(large, small))
        return _alike(large, "an original is out of reach") if agreement else Verdict()

    def _read_thumbnail(self, image_id: str) -> Pillow.Image | None:
        found = self._store.read([image_id], thumbnail=True)
        with contextlib.suppress(OSError):
            if found and (image := proposing.thumbnail_in(found[image_id].thumbnail)):
                return image.convert("RGB")
        return None

    def _original(self, image: Image) -> _Side | None:
        with contextlib.suppress(BadImage, OSError):
            if file := self._files.open(image):
                with file:
                    return _Side(image, decode(file, long_side=_MOST_SIDE).working, traits_of(file))
        return None


def _bulk(image: Image) -> tuple[int, int, str]:
    return image.width * image.height, image.file_size, image.id


def _likely_ways(first: Pillow.Image, second: Pillow.Image) -> list[turning.Way]:
    (errors,) = turning.errors(*(proposing.grid_of(image)[None] for image in (first, second)))
    near = [
        at for at in np.argsort(errors, kind="stable") if errors[at] <= errors.min() + _WAY_MARGIN
    ]
    return [turning.WAYS[at] for at in near[:_WAYS_TRIED]]


def _agree(first: Pillow.Image, second: Pillow.Image, way: turning.Way, slack: float) -> Agreement:
    return comparing.agree(first, turning.turned(second, way), slack)


def _thumbnails_settle(large: Image, small: Image) -> bool:
    """Other formats may hold pages, frames or transparency that a thumbnail does not show."""
    is_plain = small.format in ("jpeg", "bmp") or small.format == large.format == "png"
    loses_date = small.HasField("taken") and not large.HasField("taken")
    side = max(small.width, small.height)
    return (
        is_plain
        and not loses_date
        and side <= min(_SETTLED_SIDE, 0.9 * max(large.width, large.height))
    )


def _by_originals(large: _Side, small: _Side, ways: list[turning.Way]) -> Verdict:
    has_a_spot, slack = False, 1.0
    if large.traits.is_lossless and small.traits.is_lossless:
        # Such as masks, whose few levels all mean something.
        levels = np.ptp(np.asarray(small.pixels.getextrema()), axis=1).max()
        slack = min(1, max(1, levels) / _FULL_RANGE)
    for way in ways:
        laid = small._replace(pixels=turning.turned(small.pixels, way))
        agreement = comparing.agree(large.pixels, laid.pixels, slack)
        if agreement == Agreement.BUT_FOR_A_SPOT and large.pixels.size == laid.pixels.size:
            # Harsh compression of a drawing leaves spots too, but ones that can be foreseen.
            agreement = (
                max(
                    comparing.agree(
                        comparing.compressed(one.pixels, other.traits.jpeg), other.pixels
                    )
                    for one, other in ((large, laid), (laid, large))
                )
                or agreement
            )
        if agreement == Agreement.FULL:
            return _which_to_keep(large, laid)
        has_a_spot |= agreement == Agreement.BUT_FOR_A_SPOT
    return _alike(large.image, "they differ in a small spot") if has_a_spot else Verdict()


def _which_to_keep(large: _Side, small: _Side) -> Verdict:
    """Of two whose first pictures agree."""
    moments = {side.traits.subsecond for side in (large, small)} - {""}
    if len(moments) > 1:
        return Verdict()
    if large.pixels.size == small.pixels.size:
        if (is_padded := _adds_only_bytes(large, small)) is None:
            return Verdict()
        why_small = "the larger file is only this one saved again"
    else:
        is_padded, why_small = _is_enlarged(large, small), "the larger one is an enlargement of it"
    choices = [(small, large, why_small)] if is_padded else []
    for best, rest, why in (*choices, (large, small, _why_larger(large.image, small.image))):
        if not (lost := _lost_with(rest, best)):
            dated = best.image.HasField("taken") and not rest.image.HasField("taken")
            return _copy(best.image, f"{why}; it has the date" if dated else why)
    return _alike(large.image, f"the second has {lost}")


def _adds_only_bytes(large: _Side, small: _Side) -> bool | None:
    """Whether the larger file is the smaller one saved again. None if neither is the other."""
    if not ImageChops.difference(large.pixels, small.pixels).getbbox():
        is_one_encoding = large.image.format == small.image.format
        return _has_more(small, large) or not (is_one_encoding or _has_more(large, small))
    if large.traits.is_lossless and small.traits.is_lossless:
        return None
    up, down = (
        comparing.residue(source.pixels, made.pixels, made.traits.jpeg)
        if (made.traits.jpeg or made.traits.is_lossless)
        and made.pixels.width * made.pixels.height == _bulk(made.image)[0]
        else None
        for source, made in ((small, large), (large, small))
    )
    is_up, is_down = (
        found is not None
        and found.bias <= _BIAS
        and found.actual <= 1.3 * found.expected + _ROUNDING
        for found in (up, down)
    )
    if up and is_up:
        is_reverse = down and up.actual > 2 * _ROUNDING and down.unexplained < up.unexplained / 2
        is_exact = up.actual <= 1.1 * up.expected + _ROUNDING / 3
        if _has_more(small, large) or (is_exact and not is_reverse and not _has_more(large, small)):
            return True
    if down and small.traits.jpeg and not up and large.image.format != "heic":
        # Formats for delivery, unless the JPEG is clearly poorer or was made from this very file.
        is_source = down.unexplained < down.actual / 3
        if not is_source if large.traits.has_palette else down.actual <= _CLEARLY_POORER:
            return not _has_more(large, small)
    # Another encoder's loss cannot be foreseen, so there only the sizes tell a series apart.
    is_unknown = not down and not proposing.may_be_series(large.image, small.image)
    return False if is_up or is_down or is_unknown else None


def _is_enlarged(large: _Side, small: _Side) -> bool:
    if large.traits.is_cameras and not small.traits.is_cameras:
        return False
    is_whole = large.pixels.width * large.pixels.height == _bulk(large.image)[0]
    return is_whole and comparing.own_detail(large.pixels, small.pixels) < _ENLARGED


def _has_more(one: _Side, other: _Side) -> bool:
    return bool(_lost_with(one, other)) or one.traits.is_cameras > other.traits.is_cameras


def _lost_with(deleted: _Side, kept: _Side) -> str:
    """In words: something besides pixels that only the deleted one has."""
    if deleted.traits.unseen:
        return deleted.traits.unseen
    if deleted.image.HasField("taken") and not kept.image.HasField("taken"):
        return "the date"
    return min((name for name, _ in deleted.traits.extras - kept.traits.extras), default="")


def _why_larger(large: Image, small: Image) -> str:
    return "the most pixels" if _bulk(large)[0] > _bulk(small)[0] else "the least compressed"


def _copy(best: Image, reason: str) -> Verdict:
    return Verdict(best=best.id, is_copy=True, reason=reason)


def _alike(first: Image, reason: str) -> Verdict:
    return Verdict(best=first.id, reason=reason)
