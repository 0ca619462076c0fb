"""Turns an aim into the terms that a scan evaluates."""

import math
from dataclasses import dataclass, field, replace

import numpy as np

from intarsia.domain.codes import REGIONS, Layout
from intarsia.domain.features import Array
from intarsia.matching.ranking.aim import Aim, Sought, method_feature
from intarsia.matching.ranking.bans import Bans, bans_of, no_bans

_PERFECT_COSINE = 0.2
_TEXT_GAIN = 30.0
# The share of a thing's cost that the whole picture's match with its words has. The rest is its
# region's, which alone would drown a rare thing.
_WORDS_SHARE = 0.45


@dataclass(frozen=True)
class Term:
    """Probes against one table: REGIONS, or a whole-image feature. Costs of terms add up."""

    table: str
    # (probes, columns) codes.
    probes: Array
    # (probes, columns): what a squared difference of codes adds to d².
    weights: Array
    # One per probe; all terms' together sum to 1.
    importance: Array
    match_any: bool = False
    # Taken off every d², down to 0.
    slack: float = 0.0
    bans: Bans = field(default_factory=no_bans)


@dataclass(frozen=True)
class Plan:
    """A search as the stores see it. The term on regions, if there is one, comes last."""

    layout: Layout
    terms: list[Term]
    max_cost: float = math.inf
    # What the probes and the bans of the term on regions stand for.
    wanted: list[Sought] = field(default_factory=list)
    unwanted: list[Sought] = field(default_factory=list)

    @property
    def keys(self) -> list[str]:
        """The parts that its terms read."""
        pieces = (piece for term in self.terms for piece in self.layout.pieces[term.table])
        return list(dict.fromkeys(piece.key for piece in pieces))


def score_of(cost: float) -> float:
    """A cost as a score from 0 to 1."""
    return math.exp(-cost / 2)


def default_tables(layout: Layout) -> list[str]:
    """The tables that searches need unless they name another BTC method."""
    names = REGIONS, layout.auto_feature, layout.text_feature, method_feature("btc", layout)
    return list(dict.fromkeys(filter(None, names)))


def plans_of(aim: Aim) -> list[Plan]:
    """An image's cost is its least by any of these.

    Only `any` with a thing needs several, since a thing's cost lies in two tables.
    """
    if aim.query.combine == "any" and any(sought.words is not None for sought in aim.wanted):
        return [plan_of(aim, [sought]) for sought in aim.wanted]
    return [plan_of(aim, aim.wanted)]


def plan_of(aim: Aim, wanted: list[Sought]) -> Plan:
    """The plan for some of the aim's wanted regions, and all else of it."""
    layout, query, terms = aim.layout, aim.query, []
    picture_part = 0.0 if aim.picture is None else aim.context if wanted else 1.0
    share = 1 / ((aim.words is not None) + picture_part + bool(wanted))
    if aim.words is not None:
        terms.append(text_term(aim.words, layout, share))
    if aim.picture is not None and picture_part:
        name = layout.auto_feature if wanted else aim.picture_feature
        terms.append(whole_term(name, aim.picture, layout, share * picture_part))
    importance = np.array([sought.asked.importance or 1.0 for sought in wanted])
    importance *= share / (importance.sum() or 1)
    for row, sought in enumerate(wanted):
        if sought.words is not None:
            terms.append(text_term(sought.words, layout, _WORDS_SHARE * importance[row]))
            importance[row] *= 1 - _WORDS_SHARE
    if aim.regions:
        shape = len(wanted), layout.regions.width
        probes = _floats([sought.codes for sought in wanted]).reshape(shape)
        weights = _floats([sought.weights for sought in wanted]).reshape(shape)
        is_any = query.combine == "any"
        terms.append(Term(REGIONS, probes, weights, importance, is_any, bans=bans_of(aim, share)))
    max_cost = -2 * math.log(query.min_score) if query.min_score else math.inf
    return Plan(layout, terms, max_cost, wanted, aim.unwanted)


def text_term(codes: Array, layout: Layout, share: float) -> Term:
    """Words and pictures are never close, so d² counts from the cosine of a perfect caption."""
    name = layout.text_feature
    term, step = whole_term(name, codes, layout, share), layout.whole.specs[name].step[0]
    weights = np.full_like(term.weights, _TEXT_GAIN * step**2)
    return replace(term, weights=weights, slack=_TEXT_GAIN * 2 * (1 - _PERFECT_COSINE))


def whole_term(name: str, codes: Array, layout: Layout, share: float) -> Term:
    weights = layout.whole.unit[None, layout.whole.slices[name]] ** 2
    return Term(name, _floats([codes]), _floats(weights), np.array([share], float))


def _floats(values: Array | list[Array]) -> Array:
    return np.array(values, np.float32, order="C")
