"""Works out what the region that some words name looks like, from the pictures that match them."""

import functools
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from intarsia.domain.codes import Layout
from intarsia.domain.features import MEANING, Array, unit
from intarsia.domain.fitted import Fitted
from intarsia.matching.learning.evidence import Evidence, Memory, Pictures
from intarsia.matching.ranking.aim import MODELS_FACET, Aim
from intarsia.matching.ranking.plan import Plan, text_term
from intarsia.v1.query_pb2 import Hit

_BEST = 20
# A picture teaches if it is this close to the best, as a share of the best's lead on the median.
_TEACHERS_WITHIN = 0.2
# Some words score low with every picture, so a part of the median is taken off the best cosine.
_MEDIAN_SHARE, _MEDIAN_RANGE = 0.6, (-0.05, 0.02)
# By that measure: clearly shown; and so faint that ruling it out would only hit something else.
_SHOWN, _FAINT = 0.062, 0.05
_PER_CODE = 1000
# The distance in meaning past which a region is seldom the thing.
_ANOTHER_THING = 1.55
# From training/foreground.py, for these extractors.
_FOREGROUND = Fitted(Path(__file__).with_name("foreground-1.npz"))
_FITTED_FOR = {("dinov2", 2), ("words", 1)}
_FITTING_WEIGHT = 0.3
# From training/backdrops.py; and the cosine by it from which a region is that backdrop.
_BACKDROPS, _IS_BACKDROP = Fitted(Path(__file__).with_name("backdrops-1.npz")), 0.032


def locate(aim: Aim, evidence: Evidence, memory: Memory) -> list[str]:
    """Give each thing its codes. Returns the texts of those that nothing clearly shows."""
    columns, unmatched = aim.layout.regions, []
    for sought in list(aim.regions):
        if sought.words is None:
            continue
        learn = functools.partial(_learnt, sought.words, aim.layout, evidence)
        learnt = memory.recall(columns.width + 1, learn)
        codes, strength = learnt[:-1], learnt[-1] / _PER_CODE
        for place in (columns.slices[name] for name in sought.given - {MEANING}):
            codes[place] = sought.codes[place]
        sought.codes = codes
        if strength < (_FAINT if sought.asked.unwanted else _SHOWN):
            unmatched.append(sought.asked.thing.text)
            if sought.asked.unwanted:
                aim.regions = [other for other in aim.regions if other is not sought]
    return unmatched


def missing_from(hits: Sequence[Hit], aim: Aim) -> Iterator[str]:
    """The texts of the things that the collection may show, but a filter or a ban has left out."""
    for sought in (sought for sought in aim.wanted if sought.words is not None):
        matches = (m for hit in hits for m in hit.matches if m.query_region == sought.index)
        if min((match.distances[MODELS_FACET] for match in matches), default=0) > _ANOTHER_THING:
            yield sought.asked.thing.text


def _learnt(words: Array, layout: Layout, evidence: Evidence) -> Array:
    """A row of codes, and then how clearly the best picture shows the thing."""
    found = evidence.best(Plan(layout, [text_term(words, layout, 1)]), _BEST)
    ids = tuple(entry.image.id for entry in found)
    return _taught(words.tobytes(), ids, evidence.sample(layout), layout, evidence)


# A slider's every move asks again.
@functools.lru_cache(32)
def _taught(
    words: bytes, ids: tuple[str, ...], sample: Pictures, layout: Layout, evidence: Evidence
) -> Array:
    if not (parts := evidence.with_words(layout, ids)):
        return np.zeros(layout.regions.width + 1)
    best = Pictures.of(layout, parts)
    (text,) = layout.whole.values_of(layout.text_feature, [np.frombuffer(words)])
    cosines = best.words @ text
    top, median = cosines.max(), np.median(sample.words @ text if sample.ids else cosines)
    teachers = np.flatnonzero(cosines >= top - _TEACHERS_WITHIN * max(0, top - median))
    own = [parts[best.ids[teacher]] for teacher in teachers]
    teaching = Pictures.of(layout, {str(number): each for number, each in enumerate(own)})
    merits = _correlations(teaching.meanings, text, best, sample)
    # Correlation alone cannot tell a boat from the water that always comes with it.
    if is_object := _is_object(text, layout):
        of_regions = _FOREGROUND.weights["regions"]
        merits += _FITTING_WEIGHT * is_object * (teaching.meanings @ of_regions[:-1])
    chosen = [int(some.argmax()) for some in np.split(merits, teaching.starts[1:])]
    row = np.mean(
        [layout.rows_in(p)[region] for p, region in zip(own, chosen, strict=True)], axis=0
    )
    meaning = unit(teaching.meanings[teaching.starts + np.array(chosen)].mean(axis=0))
    row[layout.regions.slices[MEANING]] = layout.regions.codes_of(MEANING, meaning)
    strength = top - _MEDIAN_SHARE * np.clip(median, *_MEDIAN_RANGE)
    # A cow on grass is a picture of a cow, so a backdrop is also judged by its region alone.
    if is_object < 0 and _cosine_alone(meaning, text) >= _IS_BACKDROP:
        strength = max(strength, _SHOWN + 1 / _PER_CODE)
    return np.append(row, np.clip(strength * _PER_CODE, 0, 255))


def _correlations(regions: Array, text: Array, best: Pictures, sample: Pictures) -> Array:
    """For each region: how far the pictures that hold its like are those that match the words."""
    groups = [group for group in (best, sample) if group.ids]
    _, once = np.unique([i for group in groups for i in group.ids], return_index=True)
    holding = np.concatenate(
        [np.maximum.reduceat(g.meanings @ regions.T, g.starts) for g in groups]
    )
    holding, matching = holding[once], np.concatenate([g.words @ text for g in groups])[once]
    found: Array = unit((holding - holding.mean(axis=0)).T) @ unit(matching - matching.mean())
    return found


def _is_object(text: Array, layout: Layout) -> float:
    """From -1 for words that name a backdrop to 1 for an object; 0 with other models."""
    if not _FITTED_FOR.issubset((e.name, e.version) for e in layout.recipe.extractors):
        return 0
    weights = _FOREGROUND.weights["words"]
    return float(np.clip(2 * (text @ weights[:-1] + weights[-1]), -1, 1))


def _cosine_alone(meaning: Array, text: Array) -> float:
    """How much better than usual the words would match a picture of this region alone."""
    fitted = _BACKDROPS.weights
    return float((meaning - fitted["centre"]) @ fitted["regions"] @ (fitted["words"] @ text))
