"""Turns a query and its descriptors into the terms that a scan evaluates."""

import math
from dataclasses import dataclass

import numpy as np

from intarsia import features, queries, recipes
from intarsia.errors import FailedPrecondition, require
from intarsia.layout import Array, Layout
from intarsia.v1.matching_pb2 import RankRequest
from intarsia.v1.query_pb2 import Query

REGIONS = "regions"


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
    return list({REGIONS, _method_feature("auto", layout), _method_feature("btc", layout)})


def plan_for(request: RankRequest, layout: Layout) -> Plan:
    """Check the descriptors against the layout, and weigh them as the query asks."""
    query = request.query
    require(len(request.probes) == len(query.regions), "probes", "must be one per query region")
    by_regions = any(not region.unwanted for region in query.regions)
    whole, given = layout.whole.read(request.whole, 1, "whole", complete=False)
    names = [_method_feature(query.method, layout)] if given and not by_regions else []
    require(names or by_regions, "regions", "ruling out needs an example or a region to look for")
    share = 1 / max(1, len(names) + by_regions)
    terms = []
    for name in names:
        require(name in given, "whole", f"lacks {name}")
        part = layout.whole.slices[name]
        weights = layout.whole.unit[None, part] ** 2
        terms.append(Term(name, _floats(whole[:, part]), _floats(weights), np.array([share])))
    origins: list[tuple[int, set[str]]] = []
    if query.regions:
        terms.append(_region_term(request, layout, share, origins))
    max_cost = -2 * math.log(query.min_score) if query.min_score else math.inf
    return Plan(layout, terms, max_cost, origins)


def _method_feature(method: str, layout: Layout) -> str:
    space, level = queries.btc_method(method) or (recipes.DEFAULT_SPACE, recipes.BTC_LEVELS[-1])
    if space not in layout.recipe.btc_spaces:
        raise FailedPrecondition(
            f"method: this collection keeps no BTC in {space}; "
            f"add it with `intarsia reindex --btc-spaces {space}` (or `all`)"
        )
    return features.btc_name(space, level)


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
    weights = {facet.name: facet.default_weight for facet in layout.facets}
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
