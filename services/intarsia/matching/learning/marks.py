"""Moves an aim toward the hits that were marked right, and away from the wrong ones."""

from collections.abc import Sequence

import numpy as np

from intarsia.domain import queries
from intarsia.domain.codes import Parts
from intarsia.domain.features import MEANING, Array, unit
from intarsia.errors import NotFound, require_range
from intarsia.matching.learning.evidence import Evidence
from intarsia.matching.ranking.aim import Aim
from intarsia.v1.query_pb2 import Mark

_PUSH = 0.8
# Pictures lie far from any words, so they only steer them.
_STEER = 0.3

# Codes, and whether they were marked right.
Judged = Sequence[tuple[Array, bool]]


def follow(aim: Aim, evidence: Evidence) -> None:
    layout, marks = aim.layout, aim.query.marks
    by_picture = aim.picture is not None and not aim.wanted
    by_words = aim.words is not None or any(sought.words is not None for sought in aim.wanted)
    names = [aim.picture_feature] * by_picture + [layout.text_feature] * by_words
    parts = evidence.read(layout, [mark.image_id for mark in marks], names)
    for index, mark in enumerate(marks):
        if mark.image_id not in parts:
            raise NotFound(f"marks[{index}].image_id: there is no image {mark.image_id!r}")

    def judged(name: str) -> Judged:
        having = (mark for mark in marks if layout.pieces[name][0].key in parts[mark.image_id])
        return [(layout.whole_in(parts[mark.image_id], name), mark.good) for mark in having]

    if aim.picture is not None and by_picture:
        aim.picture = _moved(aim.picture, judged(aim.picture_feature))
    if by_words:
        _steer_words(aim, judged(layout.text_feature), evidence)
    if aim.wanted:
        _move_regions(aim, marks, parts)


def _moved(codes: Array, judged: Judged) -> Array:
    """Rocchio's rule. Wrong marks push less while they are few."""
    moved: Array = np.mean([codes, *(own for own, is_good in judged if is_good)], axis=0)
    wrong = [moved - own for own, is_good in judged if not is_good]
    moved += _PUSH * np.sum(wrong, axis=0) / (len(wrong) + 1)
    return moved


def _steer_words(aim: Aim, judged: Judged, evidence: Evidence) -> None:
    if not judged:
        return
    columns, name = aim.layout.whole, aim.layout.text_feature
    pictures = columns.values_of(name, [codes for codes, _ in judged])
    pictures -= np.concatenate([evidence.sample(aim.layout).words, pictures]).mean(axis=0)
    is_good = np.array([is_good for _, is_good in judged])
    right, wrong = (pictures[some].sum(axis=0) / (some.sum() + 1) for some in (is_good, ~is_good))

    def steered(words: Array | None) -> Array | None:
        if words is None:
            return None
        (text,) = columns.values_of(name, [words])
        return columns.codes_of(name, unit(text + _STEER * (right - _PUSH * wrong)))

    aim.words = steered(aim.words)
    for sought in aim.wanted:
        sought.words = steered(sought.words)


def _move_regions(aim: Aim, marks: Sequence[Mark], parts: dict[str, Parts]) -> None:
    wanted = aim.wanted
    judged: list[list[tuple[Array, bool]]] = [[] for _ in wanted]
    for index, mark in enumerate(marks):
        rows = aim.layout.rows_in(parts[mark.image_id])
        require_range(mark.region, f"marks[{index}].region", 0, len(rows))
        rows = rows[mark.region - 1 : mark.region] if mark.region else rows
        distances = np.array([sought.distances(rows) for sought in wanted])
        # A named region, or a hit of `any`, has answered only one of the query's regions.
        is_for_one = mark.region or aim.query.combine == "any"
        for probe in [distances.min(axis=1).argmin()] if is_for_one else range(len(wanted)):
            judged[probe].append((rows[distances[probe].argmin()], mark.good))
    for sought, own in zip(wanted, judged, strict=True):
        # A thing keeps the place that it was given.
        part = aim.layout.regions.slices[MEANING] if sought.kind == queries.THING else slice(None)
        sought.codes[part] = _moved(sought.codes, own)[part]
