"""Turns ruled-out regions into the terms by which `costs.ban_depths` finds their like."""

import math
from typing import NamedTuple

import numpy as np

from intarsia.domain import features, queries
from intarsia.domain.features import Array, facet_of
from intarsia.matching.ranking.aim import MODELS_FACET, Aim, Sought

# In units of a facet, in which unrelated regions are about 2 apart.
_REACH = 1.75
# A difference in L*a*b* past which a colour is another.
_COLOR_REACH = 30
_GAIN, _COLOR_GAIN = 2.0, 4.0
# A hit is marked where a ban costs it this much.
_SURE_COST = 1.2
# A region near both a contrast and the ban is partly the ban, the more so the farther apart those
# are, counting from this share of the reach. A model's regions take on their surroundings, so
# more of them lie between.
_ALIKE, _LEEWAY, _STRICT_LEEWAY = 0.6, 0.3, 0.9
# A region of the example within this share of the reach is more of what is ruled out.
_SAME_THING, _STRICT_SAME_THING = 0.55, 0.8


class Bans(NamedTuple):
    """A row for each region that is ruled out."""

    codes: Array
    weights: Array
    # The distance within which a region may be its like.
    reach: Array
    # What a region adds to the cost for each unit that it lies within that.
    gain: Array
    # The depth from which a hit is said to hold it.
    sure: Array
    # Rows of codes that a region may be instead: what is wanted, and the rest of the example.
    contrasts: Array
    # (bans, contrasts): how much nearer than the ban a contrast must be to clear a region.
    leeway: Array


def no_bans(width: int = 0) -> Bans:
    rows, numbers = np.empty((0, width)), np.empty(0)
    return Bans(rows, rows, numbers, numbers, numbers, rows, np.empty((0, 0)))


def reach_of(sought: Sought, aim: Aim) -> float:
    """The distance past which a region is nothing like this one."""
    reaches = dict.fromkeys(sought.facet_weights, _REACH)
    if sought.kind == queries.PAINT:
        color = aim.layout.regions.specs[features.COLOR_MEAN]
        reaches = dict.fromkeys(reaches, 1) | {facet_of(color.name): _COLOR_REACH / color.scale[0]}
    return math.sqrt(sum(w * reaches[name] ** 2 for name, w in sought.facet_weights.items()))


def bans_of(aim: Aim, share: float) -> Bans:
    """`share` is the part of the cost that the wanted regions have."""
    if not (unwanted := aim.unwanted):
        return no_bans()
    wanted = [sought.codes for sought in aim.wanted if sought.kind != queries.PAINT]
    contrasts = np.array([*wanted, *aim.example_rows]).reshape(-1, aim.layout.regions.width)
    reach = np.array([reach_of(sought, aim) for sought in unwanted])
    gain = np.full(len(unwanted), _COLOR_GAIN)
    leeway = np.full((len(unwanted), len(contrasts)), np.inf)
    for row, sought in enumerate(unwanted):
        if sought.kind == queries.PAINT:
            continue
        apart = sought.distances(contrasts)
        # With no region wanted, nothing is lost by being strict.
        is_strict = sought.facet_weights.get(MODELS_FACET) or not wanted
        same_thing = (_STRICT_SAME_THING if is_strict else _SAME_THING) * reach[row]
        is_other = (apart > same_thing) & (sought.kind == queries.PART)
        is_other[: len(wanted)] = True
        beyond = np.maximum(0, apart[is_other] - _ALIKE * reach[row])
        leeway[row, is_other] = (_STRICT_LEEWAY if is_strict else _LEEWAY) * beyond
        gain[row] = _GAIN
    codes, weights = np.array([(sought.codes, sought.weights) for sought in unwanted]).swapaxes(
        0, 1
    )
    return Bans(
        codes.copy(), weights.copy(), reach, gain * share, _SURE_COST / gain, contrasts, leeway
    )
