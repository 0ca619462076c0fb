"""Lets a search that rules something out look beyond its example.

The example holds what is ruled out, so its nearest matches do too. What is wanted is therefore
taken from the best few hits without it.
"""

import itertools
from dataclasses import replace

import numpy as np

from intarsia.domain import queries
from intarsia.domain.features import COLOR_MEAN, Array, facet_of
from intarsia.matching.learning.evidence import Evidence, Memory
from intarsia.matching.ranking.aim import MODELS_FACET, Aim
from intarsia.matching.ranking.bans import reach_of
from intarsia.matching.ranking.plan import Plan, plan_of

_HITS, _MODEL_HITS = 4, 12
# With a model, the full ban would teach it things that are not the wanted one at all.
_MODEL_BAN_SHARE = 0.25
# The share of the example's own region in the outcome.
_KEPT = 0.15
# A hit's region teaches only from within this share of the reach.
_NEAR = 0.85
# Without a model, a region alone says little of what it is, so the whole picture counts too.
_CONTEXT = 0.4
# Two regions within this share of the reach are one kind of thing, as a mare and her foal are.
_ONE_KIND = 0.68
# The weights that colour then gets. More would let any dark patch pass for the foal.
_COLOR, _WANTED_COLOR, _UNWANTED_COLOR = facet_of(COLOR_MEAN), 2.0, 0.5


def widen(aim: Aim, evidence: Evidence, memory: Memory) -> None:
    parts = [sought for sought in aim.wanted if sought.kind == queries.PART]
    if _told_apart_by_looks(aim) or not parts or all(s.kind == queries.PAINT for s in aim.unwanted):
        return
    codes, name = [sought.codes for sought in parts], aim.layout.auto_feature
    is_plain = MODELS_FACET not in parts[0].facet_weights
    if is_plain and aim.picture is not None and aim.layout.whole.specs[name].code_bytes == 1:
        aim.context, codes = _CONTEXT, [*codes, aim.picture]
    ends = np.cumsum([len(each) for each in codes])
    learnt = np.split(memory.recall(ends[-1], lambda: _learnt(aim, evidence)), ends)
    for sought, own in zip(parts, learnt, strict=False):
        sought.codes = own
    if aim.context:
        aim.picture = learnt[len(parts)]


def _told_apart_by_looks(aim: Aim) -> bool:
    """Let colour count for a wanted and a ruled-out region that a model takes for one kind."""
    wanted, unwanted = (
        [sought for sought in some if sought.facet_weights.get(MODELS_FACET)]
        for some in (aim.wanted, aim.unwanted)
    )
    pairs = [
        (one, other)
        for one, other in itertools.product(wanted, unwanted)
        if other.distances(one.codes) < _ONE_KIND * reach_of(other, aim)
    ]
    colors = {name for name in aim.layout.regions.specs if facet_of(name) == _COLOR}
    for one, other in pairs:
        for sought, weight in ((one, _WANTED_COLOR), (other, _UNWANTED_COLOR)):
            sought.given |= colors
            sought.facet_weights[_COLOR] = aim.query.weights.get(_COLOR, weight)
    return bool(pairs)


def _learnt(aim: Aim, evidence: Evidence) -> Array:
    """The codes of each part, and of the whole picture if it counts, end to end."""
    layout, wanted = aim.layout, aim.wanted
    *terms, last = plan_of(aim, wanted).terms
    if not aim.context:
        last = replace(last, bans=last.bans._replace(gain=_MODEL_BAN_SHARE * last.bans.gain))
    found = evidence.best(Plan(layout, [*terms, last]), _HITS if aim.context else _MODEL_HITS)
    rows = np.array([layout.rows_in(entry.parts)[entry.regions] for entry in found])
    rows = rows.reshape(len(found), len(wanted), layout.regions.width)
    learnt, teaches = [], np.zeros(len(found), bool)
    for probe, sought in enumerate(wanted):
        if sought.kind == queries.PART:
            is_near = sought.distances(rows[:, probe]) <= _NEAR * reach_of(sought, aim)
            learnt.append(_blended(sought.codes, list(rows[is_near, probe])))
            teaches |= is_near
    if aim.context and aim.picture is not None:
        name, ids = layout.auto_feature, [found[at].image.id for at in np.flatnonzero(teaches)]
        pictures = evidence.read(layout, ids, [name]).values()
        learnt.append(_blended(aim.picture, [layout.whole_in(own, name) for own in pictures]))
    return np.concatenate(learnt)


def _blended(own: Array, others: list[Array]) -> Array:
    return _KEPT * own + (1 - _KEPT) * np.mean(others, axis=0) if others else own
