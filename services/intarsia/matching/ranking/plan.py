"""Turns a query and its descriptors into the terms that a scan evaluates."""

import math
from dataclasses import dataclass, replace

import numpy as np

from intarsia.domain import features, methods, queries
from intarsia.domain.codes import REGIONS, Layout, layout_within
from intarsia.domain.features import Array, facet_of
from intarsia.errors import FailedPrecondition, require
from intarsia.v1.analysis_pb2 import Feature
from intarsia.v1.matching_pb2 import Probe, RankRequest
from intarsia.v1.query_pb2 import Query

_PERFECT_COSINE = 0.2
_TEXT_GAIN = 30.0
_MODELS_FACET = "semantic"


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
    names = REGIONS, layout.auto_feature, method_feature("btc", layout), layout.text_feature
    return list(dict.fromkeys(filter(None, names)))


def plan_for(request: RankRequest, layout: Layout) -> Plan:
    """Check the descriptors against the layout, and weigh them as the query asks."""
    query = request.query
    require(len(request.probes) == len(query.regions), "probes", "must be one per query region")
    by_regions = any(not region.unwanted for region in query.regions)
    facet_weights = _facet_weights(query, layout)
    pictured = request.HasField("example") or any(f.name != features.TEXT for f in request.whole)
    worded = [feature for feature in request.whole if feature.name == features.TEXT][:1]
    require(
        bool(worded) == bool(query.text), "whole", "needs `text` if, and only if, the query has"
    )
    by_picture = pictured and not by_regions
    kinds_of_term = len(worded) + by_picture + by_regions
    require(kinds_of_term, "regions", "ruling out needs an example or a region to look for")
    share = 1 / kinds_of_term
    terms = [_text_term(feature, layout, share) for feature in worded]
    if by_picture:
        name = method_feature(query.method, layout)
        terms.append(_whole_term(name, _example_codes(request, layout, name), layout, share))
    origins: list[tuple[int, set[str]]] = []
    if query.regions:
        terms.append(_region_term(request, layout, facet_weights, share, origins))
    max_cost = -2 * math.log(query.min_score) if query.min_score else math.inf
    return Plan(layout, terms, max_cost, origins)


def method_feature(method: str, layout: Layout) -> str:
    """The whole-image feature that a method compares."""
    if not (btc := methods.btc_method(method)):
        return layout.auto_feature
    space, level = btc
    if space not in layout.recipe.btc_spaces:
        raise FailedPrecondition(
            f"method: this collection keeps no BTC in {space}; "
            f"add it with `intarsia reindex --btc-spaces {space}` (or `all`)"
        )
    return methods.btc_name(space, level)


def _example_codes(request: RankRequest, layout: Layout, name: str) -> Array:
    if not request.HasField("example"):
        return _codes_of(
            [feature for feature in request.whole if feature.name == name], layout, name
        )
    own = layout_within([layout], request.example.recipe)
    require(name in own.whole.specs, "example", f"lacks {name}")
    codes: Array = own.whole_codes(own.pack(request.example, "example"))[name]
    return codes


def _codes_of(given: list[Feature], layout: Layout, name: str) -> Array:
    require(given, "whole", f"lacks {name}")
    codes, _ = layout.whole.read(given, 1, "whole", complete=False)
    return codes[0, layout.whole.slices[name]]


def _probe_codes(probe: Probe, layout: Layout, field: str) -> tuple[Array, set[str]]:
    """A row of codes, and the names of the features that count."""
    columns = layout.regions
    if not probe.codes:
        return columns.read(probe.features, 1, field, complete=False)
    require(len(probe.codes) == columns.width, f"{field}.codes", f"must hold {columns.width} bytes")
    return np.frombuffer(probe.codes, np.uint8), set(columns.specs)


def _whole_term(name: str, codes: Array, layout: Layout, share: float) -> Term:
    weights = layout.whole.unit[None, layout.whole.slices[name]] ** 2
    return Term(name, _floats(codes[None]), _floats(weights), np.array([share]))


def _text_term(text: Feature, layout: Layout, share: float) -> Term:
    """Words and pictures are never close, so d² counts from the cosine of a perfect caption."""
    require(name := layout.text_feature, "whole", "the recipe has nothing to compare words with")
    codes = _codes_of([Feature(name=name, values=text.values)], layout, name)
    term, step = _whole_term(name, codes, layout, share), layout.whole.specs[name].step[0]
    weights = np.full_like(term.weights, _TEXT_GAIN * step**2)
    return replace(term, weights=weights, slack=_TEXT_GAIN * 2 * (1 - _PERFECT_COSINE))


def _region_term(
    request: RankRequest,
    layout: Layout,
    facet_weights: dict[str, float],
    share: float,
    origins: list[tuple[int, set[str]]],
) -> Term:
    query, columns = request.query, layout.regions
    order = sorted(range(len(query.regions)), key=lambda index: query.regions[index].unwanted)
    probes, weights = np.zeros((2, len(order), columns.width))
    for row, index in enumerate(order):
        probes[row], given = _probe_codes(request.probes[index], layout, f"probes[{index}]")
        for name in given:
            weights[row, columns.slices[name]] = facet_weights[facet_of(name)]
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
        if name == _MODELS_FACET and weight and name not in weights:
            raise FailedPrecondition(
                f"weights.{name}: this collection has no model; "
                "add one with `intarsia reindex --model dinov2`"
            )
        problem = f"{name[:40]!r} is no facet; choose from {', '.join(weights)}"
        require(name in (*weights, _MODELS_FACET), "weights", problem)
        weights[name] = weight
    return weights


def _floats(values: Array) -> Array:
    return np.array(values, np.float32, order="C")
