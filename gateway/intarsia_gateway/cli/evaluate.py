"""The `evaluate` command."""

import csv
import sys
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

import click

from intarsia.errors import require
from intarsia_gateway.cli import options, recipe
from intarsia_gateway.cli.recipe import Choice
from intarsia_gateway.forms.terminal import print_table, printable

if TYPE_CHECKING:
    from intarsia.evaluation.runs import Evaluation

_PAPER_QUERIES = 5


@dataclass(frozen=True)
class Asking:
    """What to measure."""

    methods: tuple[str, ...]
    queries: str
    seed: int
    cutoffs: tuple[int, ...]
    grey: bool
    skip_class: tuple[str, ...]


@dataclass(frozen=True)
class Printing:
    """How to give the figures."""

    per_class: bool
    as_json: bool
    as_csv: bool
    html: TextIO | None


@click.command()
@click.argument("folder", type=click.Path(True, file_okay=False, path_type=Path), metavar="DIR")
@click.option(
    "--method",
    "methods",
    multiple=True,
    metavar="METHOD",
    help="auto, btc, btc:SPACE:LEVEL or all. With masks: point, box, without, marks, and by words "
    "text, thing or rare. Repeatable.",
)
@click.option(
    "--queries",
    type=click.Choice(["all", "paper"]),
    default="all",
    show_default=True,
    help="Every image as a query, or the paper's 5 random ones a class.",
)
@click.option("--seed", type=int, default=0, show_default=True, help="Seed for `--queries paper`.")
@click.option(
    "--at",
    "cutoffs",
    type=click.IntRange(1),
    multiple=True,
    default=[10],
    metavar="K",
    show_default=True,
    help="Report precision and recall after K results. Repeatable.",
)
@click.option("--grey", is_flag=True, help="Turn the pictures grey first.")
@click.option("--skip-class", multiple=True, metavar="NAME", help="Point at nothing of this class.")
@click.option("--per-class", is_flag=True, help="Add a row for each class to the table.")
@options.json_output
@click.option("--csv", "as_csv", is_flag=True, help="Print every row as CSV.")
@click.option(
    "--html", type=click.File("w", "utf-8", lazy=False), help="Also write a report with figures."
)
@recipe.model_choice
@options.gathered("asking", Asking)
@options.gathered("printing", Printing)
def evaluate(folder: Path, choice: Choice, asking: Asking, printing: Printing) -> None:
    """Measure search or segmentation quality on labelled pictures.

    No collection is read or changed. DIR's layout picks the protocol:

    \b
    CLASS/*                       whole-image search; a class's images are relevant
    images/ and labels/STEM.png   pointing at regions; a class number per pixel, 0 for none
    images/ and segments/STEM-N.png   segmentation, against people's own
    """
    from intarsia import recipes
    from intarsia.evaluation import classes
    from intarsia.evaluation.asking import WORDED
    from intarsia.evaluation.runs import Evaluation
    from intarsia.wiring import Services
    from intarsia_gateway.forms.progress import ProgressBar

    with (
        ProgressBar("Analysing") as bar,
        Services(wiring := options.Connection().wiring()) as services,
    ):
        evaluation = Evaluation(folder, services, bar, asking.grey)
        protocol, methods = evaluation.protocol, asking.methods
        require(protocol != "pointing" or not asking.grey, "--grey", "does not go with pointing")
        alone = choice.recipe or choice.model or protocol == "classes" or WORDED & {*methods}
        for name in [choice.recipe or "default"] if alone else recipes.NAMES:
            own = (
                choice
                if alone or name == "default"
                else replace(choice, detail=None, model_folder=None)
            )
            chosen = recipe.ready(own, name, wiring.data, services.descriptor, bar)
            if protocol == "classes":
                each = _PAPER_QUERIES if asking.queries == "paper" else 0
                named = classes.expanded(methods or ["auto", "btc"])
                evaluation.by_classes(chosen, named, asking.cutoffs, each, asking.seed)
            elif protocol == "pointing":
                evaluation.by_pointing(name, chosen, methods or ["point"], asking.skip_class)
            else:
                evaluation.by_segments(name, chosen)
    _print(evaluation, printing)
    if printing.html:
        from intarsia_gateway.cli.report import report_html

        printing.html.write(report_html(evaluation))
    sys.exit(1 if bar.failed else 0)


def _print(evaluation: Evaluation, printing: Printing) -> None:
    import orjson

    if printing.as_json:
        results = [
            {
                "method": r.method,
                **r.measures[""],
                "classes": {c: m for c, m in r.measures.items() if c},
            }
            for r in evaluation.results
        ]
        reply = {"protocol": evaluation.protocol, "images": evaluation.images, "results": results}
        return click.echo(orjson.dumps(reply, option=orjson.OPT_INDENT_2))
    names = list(dict.fromkeys(n for result in evaluation.results for n in result.measures[""]))
    rows = [
        [result.method, name or "(all)", *(_figure(measures.get(n)) for n in names)]
        for result in evaluation.results
        for name, measures in result.measures.items()
        if not name or printing.per_class or printing.as_csv
    ]
    for row in rows:
        # A spreadsheet would run a class name that starts like a formula.
        is_formula = printing.as_csv and row[1].lstrip().startswith(tuple("=+-@"))
        row[1] = "'" * is_formula + printable(row[1])
    rows.insert(0, ["method", "class", *names])
    return csv.writer(sys.stdout).writerows(rows) if printing.as_csv else print_table(rows)


def _figure(value: float | None) -> str:
    return "" if value is None else f"{value:.4f}" if isinstance(value, float) else str(value)
