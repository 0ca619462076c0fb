"""What a search is after, in codes: a checked RankRequest, which learning may then adjust."""

from dataclasses import dataclass

import numpy as np

from intarsia.domain import features, methods, queries
from intarsia.domain.codes import Layout, layout_within
from intarsia.domain.features import Array, Columns, facet_of
from intarsia.errors import FailedPrecondition, require
from intarsia.v1.analysis_pb2 import Feature
from intarsia.v1.matching_pb2 import RankRequest
from intarsia.v1.query_pb2 import Query, QueryRegion

MODELS_FACET = facet_of(features.MEANING)
# Whoever rules a blue sky out of a whole picture means the cloudy ones too.
_LONE_BAN_SHARES = {"texture": 0.1}


@dataclass
class Sought:
    """One region of the query."""

    # Its place in the query.
    index: int
    asked: QueryRegion
    kind: str
    # A row of codes, of which the features in `given` count.
    codes: Array
    given: set[str]
    facet_weights: dict[str, float]
    columns: Columns
    # For a thing: its words, as codes of the layout's text feature.
    words: Array | None = None

    @property
    def weights(self) -> Array:
        """What a squared difference of codes adds to d², in each column."""
        weights = np.zeros(self.columns.width)
        for name in self.given:
            weights[self.columns.slices[name]] = self.facet_weights[facet_of(name)]
        weights *= self.columns.unit**2
        return weights

    def distances(self, rows: Array) -> Array:
        found: Array = np.sqrt(((rows - self.codes) ** 2 * self.weights).sum(axis=-1))
        return found


@dataclass
class Aim:
    """Any of the parts may be missing, but not all."""

    layout: Layout
    query: Query
    regions: list[Sought]
    # The example's codes in the feature that the query's method compares.
    picture: Array | None
    # The rows of all the example's regions.
    example_rows: Array
    # Query.text, as codes of the layout's text feature.
    words: Array | None
    # How much the whole picture counts beside regions.
    context: float = 0.0

    @property
    def wanted(self) -> list[Sought]:
        return [sought for sought in self.regions if not sought.asked.unwanted]

    @property
    def unwanted(self) -> list[Sought]:
        return [sought for sought in self.regions if sought.asked.unwanted]

    @property
    def picture_feature(self) -> str:
        return method_feature(self.query.method, self.layout)


def aim_of(request: RankRequest, layout: Layout) -> Aim:
    """Check the descriptors against the layout."""
    query = request.query
    require(len(request.probes) == len(query.regions), "probes", "must be one per query region")
    _require_facets(query, layout)
    worded = [feature for feature in request.whole if feature.name == features.TEXT]
    problem = "needs `text` if, and only if, the query has"
    require(bool(worded) == bool(query.text), "whole", problem)
    regions = [_sought(request, index, layout) for index in range(len(query.regions))]
    words = _word_codes(worded[0], layout, "whole") if worded else None
    aim = Aim(layout, query, regions, None, np.empty((0, layout.regions.width)), words)
    if request.HasField("example"):
        own = layout_within([layout], request.example.recipe)
        packed = own.pack(request.example, "example")
        name = layout.auto_feature if aim.wanted else aim.picture_feature
        require(aim.wanted or name in own.whole.specs, "example", f"lacks {name}")
        if name in own.whole.specs:
            aim.picture = own.whole_codes(packed)[name].astype(np.float64)
        if own.regions_key == layout.regions_key:
            aim.example_rows = own.region_codes(packed).astype(np.float64)
    elif len(request.whole) > len(worded) and not aim.wanted:
        name = aim.picture_feature
        aim.picture = _codes_of([f for f in request.whole if f.name == name], layout, name, "whole")
    # Words add to the picture that they are given with, and do not replace it.
    aim.context = float(all(sought.kind == queries.THING for sought in aim.wanted))
    has_goal = aim.wanted or worded or aim.picture is not None
    require(has_goal, "regions", "ruling out needs an example, or something to look for")
    return aim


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


def _sought(request: RankRequest, index: int, layout: Layout) -> Sought:
    asked, probe, field = request.query.regions[index], request.probes[index], f"probes[{index}]"
    columns, kind, words = layout.regions, queries.kind_of(asked), None
    if probe.codes:
        problem = f"must hold {columns.width} bytes"
        require(len(probe.codes) == columns.width, f"{field}.codes", problem)
        codes, given = np.frombuffer(probe.codes, np.uint8).astype(np.float64), set(columns.specs)
    else:
        (codes,), given = columns.read(probe.features, 1, field, complete=False)
    if kind == queries.THING:
        words = _word_codes(probe.words, layout, f"{field}.words")
        require(features.MEANING in columns.specs, field, "the recipe's regions know no things")
        given.add(features.MEANING)
    every = queries.default_weights(kind, layout.facets)
    if kind == queries.PART and all(region.unwanted for region in request.query.regions):
        every = {name: _LONE_BAN_SHARES.get(name, 1) * weight for name, weight in every.items()}
    if asked.paint.loose:
        # Smoothness takes half of what the colour would count.
        color, texture = facet_of(features.COLOR_MEAN), facet_of(features.TENSOR)
        every[color] = every[texture] = every[color] / 2
    every |= request.query.weights
    weights = {facet_of(name): every[facet_of(name)] for name in given}
    problem = f"every facet of regions[{index}] has weight 0; raise one"
    require(any(weights.values()), "weights", problem)
    return Sought(index, asked, kind, codes, given, weights, columns, words)


def _word_codes(text: Feature, layout: Layout, field: str) -> Array:
    require(name := layout.text_feature, field, "the recipe has nothing to compare words with")
    return _codes_of([Feature(name=name, values=text.values)], layout, name, field)


def _codes_of(given: list[Feature], layout: Layout, name: str, field: str) -> Array:
    require(given, field, f"lacks {name}")
    codes, _ = layout.whole.read(given, 1, field, complete=False)
    return codes[0, layout.whole.slices[name]]


def _require_facets(query: Query, layout: Layout) -> None:
    names = [facet.name for facet in layout.facets]
    for name, weight in query.weights.items():
        if name == MODELS_FACET and weight and name not in names:
            raise FailedPrecondition(
                f"weights.{name}: this collection has no model; "
                "add one with `intarsia reindex --model dinov2`"
            )
        problem = f"{name[:40]!r} is no facet; choose from {', '.join(names)}"
        require(name in (*names, MODELS_FACET), "weights", problem)
