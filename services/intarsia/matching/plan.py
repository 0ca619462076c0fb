"""Turns a query and its descriptors into the terms that a scan evaluates."""

import math
from dataclasses import dataclass, replace

import numpy as np

from intarsia import features, queries
from intarsia.errors import FailedPrecondition, require
from intarsia.layout import Array, Layout
from intarsia.v1.analysis_pb2 import Feature
from intarsia.v1.matching_pb2 import RankRequest
from intarsia.v1.query_pb2 import Query

REGIONS = "regions"
_PERFECT_COSINE = 0.2
_TEXT_GAIN = 30.0


@dataclass(frozen=True)
class Term:
    """Probes against one table: REGIONS, or a whole-image feature. Costs of terms add up."""

    table: str
    # (probes, columns) codes; the wanted probes come first.
    probes: Array
    # (probes, columns): what a squared difference of codes adds to d².
    weights: Array
    # One per wanted probe; all terms' together sum to 1.
    importance: Array
    match_any: bool = False
    # Taken off every d², down to 0.
    slack: float = 0.0


@dataclass(frozen=True)
class Plan:
    """A search as the stores see it. The term on regions, if there is one, comes last."""

    layout: Layout
    terms: list[Term]
    max_cost: float
    # For each probe of the term on regions: its index in the query, and the features that it has.
    probe_origins: list[tuple[int, set[str]]]


def score_of(cost: float) -> float:
    """A cost as a score from 0 to 1."""
    return math.exp(-cost / 2)


def default_tables(layout: Layout) -> list[str]:
    """The tables that searches need unless they name another BTC method."""
    return list({REGIONS, method_feature("auto", layout), method_feature("btc", layout)})


def plan_for(request: RankRequest, layout: Layout) -> Plan:
    """Check the descriptors against the layout, and weigh them as the query asks."""
    query = request.query
    require(len(request.probes) == len(query.regions), "probes", "must be one per query region")
    by_regions = any(not region.unwanted for region in query.regions)
    pictured = [feature for feature in request.whole if feature.name != features.TEXT]
    worded = [feature for feature in request.whole if feature.name == features.TEXT][:1]
    require(
        bool(worded) == bool(query.text), "whole", "needs `text` if, and only if, the query has"
    )
    by_picture = bool(pictured) and not by_regions
    wishes = len(worded) + by_picture + by_regions
    require(wishes, "regions", "ruling out needs an example or a region to look for")
    share = 1 / wishes
    terms = [_text_term(feature, layout, share) for feature in worded]
    if by_picture:
        terms.append(_whole_term(method_feature(query.method, layout), pictured, layout, share))
    origins: list[tuple[int, set[str]]] = []
    if query.regions:
        terms.append(_region_term(request, layout, share, origins))
    max_cost = -2 * math.log(query.min_score) if query.min_score else math.inf
    return Plan(layout, terms, max_cost, origins)


def method_feature(method: str, layout: Layout) -> str:
    """The whole-image feature that a method compares."""
    if not (btc := queries.btc_method(method)):
        return features.auto_feature(layout.recipe)
    space, level = btc
    if space not in layout.recipe.btc_spaces:
        raise FailedPrecondition(
            f"method: this collection keeps no BTC in {space}; "
            f"add it with `intarsia reindex --btc-spaces {space}` (or `all`)"
        )
    return features.btc_name(space, level)


def _whole_term(name: str, given: list[Feature], layout: Layout, share: float) -> Term:
    wanted = [feature for feature in given if feature.name == name]
    require(wanted, "whole", f"lacks {name}")
    codes, _ = layout.whole.read(wanted, 1, "whole", complete=False)
    part = layout.whole.slices[name]
    weights = layout.whole.unit[None, part] ** 2
    return Term(name, _floats(codes[:, part]), _floats(weights), np.array([share]))


def _text_term(text: Feature, layout: Layout, share: float) -> Term:
    """Words and pictures are never close, so d² counts from the cosine of a perfect caption."""
    vector = Feature(name=features.SUBJECT, values=text.values)
    term = _whole_term(features.SUBJECT, [vector], layout, share)
    step = layout.whole.step[layout.whole.slices[features.SUBJECT]][0]
    weights = np.full_like(term.weights, _TEXT_GAIN * step**2)
    return replace(term, weights=weights, slack=_TEXT_GAIN * 2 * (1 - _PERFECT_COSINE))


def _region_term(
    request: RankRequest, layout: Layout, share: float, origins: list[tuple[int, set[str]]]
) -> Term:
    query, columns = request.query, layout.regions
    facet_weights = _facet_weights(query, layout)
    order = sorted(range(len(query.regions)), key=lambda index: query.regions[index].unwanted)
    probes, weights = np.zeros((2, len(order), columns.width))
    for row, index in enumerate(order):
        probes[row], given = columns.read(
            request.probes[index].features, 1, f"probes[{index}]", complete=False
        )
        for name in given:
            weights[row, columns.slices[name]] = facet_weights[columns.specs[name].facet]
        problem = f"every facet of regions[{index}] has weight 0; raise one"
        require(weights[row].any(), "weights", problem)
        origins.append((index, given))
    importance = np.array([r.importance or 1.0 for r in query.regions if not r.unwanted])
    return Term(
        REGIONS,
        _floats(probes),
        _floats(weights * columns.unit**2),
        importance * share / (importance.sum() or 1),
        query.combine == "any",
    )


def _facet_weights(query: Query, layout: Layout) -> dict[str, float]:
    weights = queries.default_weights(query, layout.facets)
    for name, weight in query.weights.items():
        if weight and name not in weights:
            raise FailedPrecondition(
                f"weights.{name}: this collection has no model; "
                "add one with `intarsia reindex --model dinov2`"
            )
        weights[name] = weight
    return weights


def _floats(values: Array) -> Array:
    return np.ascontiguousarray(values, np.float32)
