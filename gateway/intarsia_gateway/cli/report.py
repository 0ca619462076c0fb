"""An evaluation as one HTML file, with the BTC paper's four kinds of figure as inline SVG."""

import math
from dataclasses import dataclass

import jinja2

from intarsia.domain import methods
from intarsia.evaluation.classes import MethodResult
from intarsia.evaluation.runs import Evaluation

_MOST_CURVES = 6


@dataclass
class BarChart:
    """Groups of bars. A series keeps its colour across groups."""

    title: str
    series: list[str]
    groups: dict[str, dict[str, float]]

    @property
    def top(self) -> float:
        highest = max(value for values in self.groups.values() for value in values.values())
        return max(1, math.ceil(highest * 4)) / 4


def report_html(evaluation: Evaluation) -> str:
    """A page that needs no other file."""
    results = evaluation.results
    ranked = sorted((r for r in results if r.retrieved), key=lambda r: -_crossover(r))
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("intarsia_gateway.web"), autoescape=True, trim_blocks=True
    )
    return environment.get_template("report.html").render(
        evaluation=evaluation,
        names=list(results[0].measures[""]),
        overall=[(result.method, result.measures[""]) for result in results],
        curves=_curves(ranked),
        charts=_charts(ranked) if ranked else [],
    )


def _crossover(result: MethodResult) -> float:
    return result.measures[""]["crossover"]


def _curves(ranked: list[MethodResult]) -> list[MethodResult]:
    """The best method, and the levels of the best colour space, as the paper draws them."""
    if len(ranked) <= _MOST_CURVES:
        return ranked
    spaces = [(methods.btc_method(result.method) or ("",))[0] for result in ranked]
    best = next(filter(None, spaces), "")
    return [r for r, space in zip(ranked, spaces, strict=True) if space in ("", best)][
        :_MOST_CURVES
    ]


def _charts(ranked: list[MethodResult]) -> list[BarChart]:
    heights = {result.method: {"": _crossover(result)} for result in _curves(ranked)}
    by_space: dict[str, dict[str, float]] = {}
    by_level: dict[str, dict[str, float]] = {}
    for result in ranked:
        if btc := methods.btc_method(result.method):
            space, level = btc[0], f"level {btc[1]}"
            by_space.setdefault(space, {})[level] = _crossover(result)
            by_level.setdefault(level, {})[space] = _crossover(result)
    charts = [
        BarChart("Height of the crossover point", [""], heights),
        BarChart("Crossover by level, in each colour space", sorted(by_level), by_space),
        BarChart(
            "Crossover by colour space, at each level",
            list(by_space),
            dict(sorted(by_level.items())),
        ),
    ]
    return [chart for chart in charts if chart.groups]
