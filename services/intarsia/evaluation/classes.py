"""Whole-image retrieval on a folder per class, by the BTC paper's measures and the usual ones."""

import random
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from intarsia.domain.codes import layout_of
from intarsia.domain.features import Array
from intarsia.domain.methods import BTC_LEVELS, BTC_SPACES, btc_method, btc_name
from intarsia.errors import require
from intarsia.matching.ranking import tables
from intarsia.matching.ranking.aim import aim_of, method_feature
from intarsia.matching.ranking.plan import plan_of
from intarsia.v1.analysis_pb2 import Description
from intarsia.v1.matching_pb2 import RankRequest
from intarsia.v1.query_pb2 import Query

ALL_BTC = [btc_name(s, level) for s in BTC_SPACES for level in BTC_LEVELS]
_CURVE_POINTS = 200


@dataclass
class MethodResult:
    """Measures by class, with "" for all queries, and mean curves over the number retrieved."""

    method: str
    measures: dict[str, dict[str, float]]
    retrieved: list[int]
    precision: list[float]
    recall: list[float]


def expanded(methods: Sequence[str]) -> list[str]:
    """The methods checked, with `all` standing for `auto` and the forty BTC variants."""
    names = [name for m in methods for name in (["auto", *ALL_BTC] if m == "all" else [m])]
    for name in names:
        btc_method(name)
    return list(dict.fromkeys(names))


def spaces_for(methods: Sequence[str]) -> list[str]:
    """The colour spaces that the methods need."""
    return [btc[0] for btc in map(btc_method, methods) if btc]


def seeded_queries(classes: Sequence[str], each: int, seed: int) -> list[int]:
    """So many random images of each class."""
    chooser = random.Random(seed)
    members = [[i for i, c in enumerate(classes) if c == name] for name in sorted(set(classes))]
    return [i for group in members for i in chooser.sample(group, min(each, len(group)))]


class Retrieval:
    """A labelled collection in memory, ranked by the same plans and scan as a store."""

    def __init__(
        self, ids: Sequence[str], classes: Sequence[str], descriptions: Sequence[Description]
    ) -> None:
        require(len(set(classes)) > 1, "DIR", "needs pictures in two or more folders, one a class")
        self._layout = layout_of(descriptions[0].recipe)
        self._descriptions = descriptions
        self._parts = [self._layout.split(description.packed) for description in descriptions]
        self._by_id = np.argsort(ids, kind="stable")
        self._classes, self._sizes = classes, Counter(classes)
        self._class_numbers = np.unique(classes, return_inverse=True)[1]

    def measure(self, method: str, asked: Sequence[int], cutoffs: Sequence[int]) -> MethodResult:
        """Each query ranks all images, itself included; those of its class are relevant."""
        count = len(self._parts)
        places = np.arange(1, count + 1)
        retrieved = np.unique(np.r_[np.linspace(1, count, _CURVE_POINTS).astype(int), places[:20]])
        cutoffs = [min(k, count) for k in cutoffs]
        names = ["mAP", "crossover", *(f"{m}@{k}" for m in "PR" for k in cutoffs)]
        values, curves = [], np.zeros((2, len(retrieved)))
        name = method_feature(method, self._layout)
        rows = tables.rows_of(self._layout, name, self._parts)
        for index in asked:
            request = RankRequest(query=Query(method=method), example=self._descriptions[index])
            costs = tables.costs_of(
                plan_of(aim_of(request, self._layout), []).terms[0],
                rows,
                np.zeros(count, np.float32),
            )
            order = self._by_id[np.argsort(costs[self._by_id], kind="stable")]
            is_relevant = self._class_numbers[order] == self._class_numbers[index]
            found, relevant = np.cumsum(is_relevant), self._sizes[self._classes[index]]
            precision, recall = found / places, found / relevant
            at_cutoffs = [curve[k - 1] for curve in (precision, recall) for k in cutoffs]
            values.append([precision[is_relevant].mean(), precision[relevant - 1], *at_cutoffs])
            curves += precision[retrieved - 1], recall[retrieved - 1]
        measures = by_class(names, np.array(values), [self._classes[index] for index in asked])
        return MethodResult(method, measures, retrieved.tolist(), *(curves / len(asked)).tolist())


def by_class(
    names: Sequence[str], values: Array, classes: Sequence[str]
) -> dict[str, dict[str, float]]:
    """Means of (queries, measures) values: of all queries under "", then of each class's."""
    owners = np.array(classes)
    parts = {"": values} | {name: values[owners == name] for name in sorted(set(classes) - {""})}
    return {
        name: {"queries": len(rows), **dict(zip(names, rows.mean(axis=0).tolist(), strict=True))}
        for name, rows in parts.items()
    }
