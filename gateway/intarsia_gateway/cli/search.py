"""The `search` command."""

import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from intarsia.errors import InvalidArgument, require
from intarsia_gateway.cli import handing, options
from intarsia_gateway.cli.options import Connection
from intarsia_gateway.forms.terminal import print_json, print_table, printable, where

if TYPE_CHECKING:
    from intarsia.client import Client, Picture
    from intarsia.v1.query_pb2 import Hit, Query

_FIELDS = {
    "--at": ("X,Y[,IMPORTANCE]", "Look for IMAGE's region at this point. Repeat for several."),
    "--region": ("N[,IMPORTANCE]", "Look for IMAGE's region with this number."),
    "--box": ("X0,Y0,X1,Y1[,IMPORTANCE]", "Look for what IMAGE shows in this box."),
    "--join": ("X,Y,X,Y,...", "Look for the regions at these points as one thing."),
    "--color": ("#RRGGBB[,SHARE]", "Look for a region of this colour; needs no IMAGE."),
    "--paint": ("#RRGGBB,X,Y[,SHARE]", "Look for this colour at this point; needs no IMAGE."),
    "--thing": (
        "WORDS[,X,Y][,SHARE][*IMPORTANCE]",
        "Look for what the words name; needs no IMAGE.",
    ),
    "--not-thing": ("WORDS[,X,Y]", "Rule out what the words name."),
    "--like": ("ID[:REGION]", "Mark a hit as right, or give a further example. Repeatable."),
    "--unlike": ("ID[:REGION]", "Mark a hit as wrong. Repeatable."),
    "--not-at": ("X,Y", "Rule out the like of IMAGE's region at this point."),
    "--not-box": ("X0,Y0,X1,Y1", "Rule out the like of what IMAGE shows in this box."),
    "--not-color": ("#RRGGBB", "Rule out regions of this colour."),
    "--weight": ("FACET=W", "Weigh semantic, color, texture, shape or position; 0 is off."),
    "--combine": ("all|any", "Whether every region must match, or the best one counts."),
    "--method": ("METHOD", "auto (default), btc, btc:SPACE:LEVEL; or same, for the very picture."),
    "--text": ("WORDS", "What the image should show."),
    "--limit": ("N", "Hits to show, up to 1000; default 20."),
    "--page-token": ("TOKEN", "Go on from an earlier reply's nextPageToken."),
    "--min-score": ("0..1", "Leave out hits that score lower."),
    "--order": ("ORDER", "Sort by taken or indexed; -taken and -indexed put the newest first."),
    "--words": ("WORDS", "Starts of words in names, folders, fields, captions or pages."),
    "--prefix": ("FOLDER|URL", "Only images under this folder or part of a path, or this URL."),
    "--where": (
        "CONDITION",
        "Such as price<100 or category=vase. Repeat; = on one field means any.",
    ),
    "--orientation": ("SHAPE", "landscape, portrait or square."),
    "--host": ("HOST", "Only images from this web host."),
    "--format": ("FORMAT", "Only this format, such as jpeg or png. Repeat for several."),
    **{
        f"--{end}-{name}": (metavar, f"{(low, high)[end == 'max']} {what}.")
        for name, metavar, low, high, what in (
            ("width", "PIXELS", "Least", "Greatest", "width"),
            ("height", "PIXELS", "Least", "Greatest", "height"),
            ("file-size", "SIZE", "Least", "Greatest", "file size, such as 2MB"),
            ("taken", "DATE", "Earliest", "Latest", "date taken, such as 2024 or 2024-06-30"),
            ("indexed", "DATE", "Earliest", "Latest", "date indexed"),
        )
        for end in ("min", "max")
    },
}


@click.command()
@click.argument("image", required=False)
@options.together(
    *(click.option(name, metavar=m, help=h, multiple=True) for name, (m, h) in _FIELDS.items())
)
@click.option("--item", metavar="ID", help="Search from this item's picture.")
@click.option("--distinct", is_flag=True, help="Leave IMAGE out, and fold known copies into one.")
@click.option("--paths", is_flag=True, help="Print only each hit's path or URL.")
@click.option("--csv", "as_csv", is_flag=True, help="Print the hits as CSV.")
@click.option(
    "--copy-to", type=options.FOLDER, metavar="DIR", help="Copy the originals; never overwrites."
)
@options.json_output
@options.connection
def search(
    image: str | None,
    item: str | None,
    distinct: bool,
    paths: bool,
    as_csv: bool,
    copy_to: Path | None,
    as_json: bool,
    connection: Connection,
    **given: tuple[str, ...],
) -> None:
    """Search by picture, by parts of one, by words, by colours or by facts.

    IMAGE is a file, a URL, `-` for standard input, or the id of a stored image. It is not added to
    the collection. Points and boxes are fractions of it, from its top left.

    \b
    intarsia search boat.jpg
    intarsia search boat.jpg --at 0.5,0.8 --at 0.4,0.3,2 --weight position=0
    intarsia search --thing 'sky,0.5,0.2' --thing boat --not-thing people
    intarsia search --color '#c0392b' --min-taken 2024
    """
    from intarsia.domain import locations
    from intarsia_gateway.forms import notices
    from intarsia_gateway.forms.fields import query_of

    if paths + as_csv + as_json > 1:
        raise click.UsageError("Give only one of --paths, --csv and --json.")
    require(not (image and item), "--item", "is given, and so is IMAGE")
    names = (name[2:].replace("-", "_") for name in _FIELDS)
    fields = {name: [locations.shown(os.fsencode(v)) for v in given.pop(name)] for name in names}
    for name in ("thing", "not_thing", "like", "unlike"):
        require(all(fields[name]), f"--{name.replace('_', '-')}", "is empty")
    fields["formats"] = fields.pop("format")
    query = query_of(fields)
    picture, query.distinct = _example(image, query), distinct
    if item is not None:
        query.item_id = item
    client = connection.client()
    if query.filter.prefix and "://" not in query.filter.prefix:
        query.filter.prefix = _folder(client, query.filter.prefix)
    reply = client.search(query, picture)
    for notice in notices.about_unmatched(query, reply) if reply.hits else ():
        click.echo(f"note: {printable(notice)}", err=True)
    code = 0
    if as_json:
        print_json(reply)
    elif as_csv:
        handing.print_csv(reply)
    elif paths and reply.hits:
        code = handing.print_paths(client, reply)
    elif reply.hits:
        rows = [("score", "id", "image", "matched"), *map(_row, reply.hits)]
        print_table([row if any(row[3] for row in rows[1:]) else row[:3] for row in rows])
    elif query.method == "same":
        click.echo("No picture of the collection is proven to be this one.", err=True)
    elif client.status().images:
        click.echo("No image matches.", err=True)
    else:
        click.echo("The collection is empty; fill it with `intarsia index PATH`.", err=True)
    if copy_to and reply.hits:
        code |= handing.copy(client, reply, copy_to)
    sys.exit(code)


def _folder(client: Client, given: str) -> str:
    """A folder's absolute path; the real one, if it is named by a link that no source knows.

    A relative one that leads to none of the collection's pictures is part of a path.
    """
    from intarsia.domain.sources import scopes_under
    from intarsia.v1.collection_pb2 import Filter, ListImagesRequest

    named, real = os.path.abspath(given), os.path.realpath(given)
    if any(scopes_under(source, os.fsencode(named)) for source in client.status().sources):
        real = named
    if os.path.isabs(given) or given.startswith("."):
        return real
    any_there = ListImagesRequest(filter=Filter(prefix=real), page_size=1)
    return real if client.catalog.list_images(any_there).images else given


def _example(image: str | None, query: Query) -> Picture | None:
    from intarsia.domain.ids import is_image_id

    if image == "-":
        return sys.stdin.buffer
    if image is None or (os.path.exists(image) and not os.path.isdir(image)):
        return image
    if "://" in image:
        from intarsia.sources.web.fetcher import fetch_picture

        return fetch_picture(image, "IMAGE", trusted=True)
    if not is_image_id(image):
        raise InvalidArgument(f"IMAGE: {image!r} is neither a file nor an image's id")
    query.image_id = image
    return None


def _row(hit: Hit) -> tuple[str, ...]:
    from intarsia_gateway.forms.facets import in_order

    reasons = []
    for match in hit.matches:
        apart = ", ".join(
            f"{facet} {distance:.2f}" for facet, distance in in_order(match.distances)
        )
        verdict = f"ruled out, −{match.similarity:.0%}: " if match.unwanted else ""
        reasons.append(f"{match.query_region + 1}→region {match.region} ({verdict}{apart})")
    for ring in hit.place.rings:
        ends = (min(1, max(0, end(ring.xy[axis::2]))) for end in (min, max) for axis in (0, 1))
        reasons.append(f"box {','.join(f'{v:.2f}' for v in ends)}{', mirrored' * hit.mirrored}")
    score = f"{hit.score:.3f}" if hit.score else "-"
    items = printable(", ".join(item.id for item in hit.items))
    return score, hit.image.id, f"item {items}" if items else where(hit.image), "; ".join(reasons)
