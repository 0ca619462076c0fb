"""The `segment` command."""

import sys
from collections import Counter
from pathlib import Path

import click

from intarsia.errors import InvalidArgument
from intarsia_gateway.cli import options, recipe
from intarsia_gateway.cli.recipe import Choice
from intarsia_gateway.forms.terminal import printable

_PARAMETERS = {
    "long_side": (int, "Long side at which to segment, in pixels."),
    "clusters": (int, "Clusters of the opening k-means (`paper` recipe)."),
    "rounds": (int, "Most rounds of KMC."),
    "spatial_weight": (float, "Higher gives more compact regions."),
    "lightness_weight": (float, "Weight of lightness against colour."),
    "min_area": (float, "Share of the image under which a part is no region."),
    "merge_threshold": (float, "0 to 1; higher merges more. 0 is plain KMC."),
}


@click.command()
@click.argument("images", nargs=-1, required=True, type=options.EXISTING_FILE, metavar="IMAGE...")
@click.option("--out", required=True, type=options.FOLDER, metavar="DIR", help="Where to write.")
@recipe.model_choice
@options.together(
    *(
        click.option(f"--{name.replace('_', '-')}", type=kind, help=text)
        for name, (kind, text) in _PARAMETERS.items()
    )
)
def segment(
    images: tuple[Path, ...], out: Path, choice: Choice, **parameters: float | None
) -> None:
    """Show how images split into regions.

    Writes STEM.labels.png, whose grey values are region numbers (0 is in no region), and
    STEM.overlay.png, the picture with its regions outlined and numbered.
    """
    from intarsia import recipes
    from intarsia.catalog.analysis import Analyser
    from intarsia.catalog.regions import regions_of
    from intarsia.imaging.decode import decode
    from intarsia.imaging.formats import BadImage
    from intarsia.segmentation.parameters import require_parameter
    from intarsia.wiring import Services
    from intarsia_gateway.forms.drawing import overlay
    from intarsia_gateway.forms.encoding import label_png
    from intarsia_gateway.forms.progress import ProgressBar, bars

    images = tuple(dict.fromkeys(images))
    stem, uses = Counter(image.stem for image in images).most_common(1)[0]
    if uses > 1:
        raise InvalidArgument(f"IMAGE: {uses} files would all be written to {stem}.labels.png")
    services = Services(wiring := options.Connection().wiring())
    with ProgressBar("Fetching") as bar:
        chosen = recipe.ready(
            choice, choice.recipe or "default", wiring.data, services.descriptor, bar
        )
    for name, value in parameters.items():
        if value is not None:
            require_parameter(name, value, f"--{name.replace('_', '-')}")
            setattr(chosen.segmenter, name, value)
    out.mkdir(parents=True, exist_ok=True)
    chosen, failed = recipes.completed(chosen), 0
    analyser = Analyser(services.segmentation, services.descriptor)
    for path in bars()(images, "Segmenting", unit=" files", disable=None, leave=False):
        try:
            with path.open("rb") as file:
                picture = decode(file, path.name)
        except (BadImage, OSError) as problem:
            bars().write(printable(f"failed: {path}: {problem}"), sys.stderr)
            failed += 1
            continue
        (found,) = analyser.analyse([picture], chosen, with_thumbnails=False)
        outlines = [region.outline for region in regions_of(found, services.segmentation)]
        (out / f"{path.stem}.labels.png").write_bytes(label_png(found.label_map))
        drawn = overlay(picture.working, outlines)
        drawn.save(out / f"{path.stem}.overlay.png", compress_level=1)
        bars().write(printable(f"{path}: {len(outlines)} regions"))
    sys.exit(1 if failed else 0)
