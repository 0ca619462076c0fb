"""What each `--detail` buys. The section `models` says what it costs."""

import json
import subprocess

from bench import INTARSIA, Bench

DETAILS = ("normal", "high")
SKIPPED = ("--skip-class", "horse", "--skip-class", "mountain")
# Each set's options for `intarsia evaluate`.
SETS = {
    "wang": ("--method", "auto"),
    "msrc": ("--method", "point", "--method", "box", *SKIPPED),
    "bsds500-val": (),
}


def quality(bench: Bench):
    yield "", *(f"`--detail {detail}`" for detail in DETAILS)
    for name, options in SETS.items():
        columns = [_measures(bench.data / name, *options, "--detail", d) for d in DETAILS]
        for measure in columns[0]:
            yield f"{name}, {measure}", *(f"{column[measure]:.3f}" for column in columns)


def _measures(*arguments: object) -> dict[str, float]:
    # Words play no part in these searches.
    evaluate = [INTARSIA, "evaluate", *arguments, "--model", "dinov2", "--json"]
    return {
        f"{result['method']}: {name}": value
        for result in json.loads(subprocess.check_output(evaluate))["results"]
        for name, value in result.items()
        if isinstance(value, float)
    }
