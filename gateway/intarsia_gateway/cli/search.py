"""The `search` command."""

import os
import sys
from typing import TYPE_CHECKING

import click

from intarsia.errors import InvalidArgument, require
from intarsia_gateway.cli import options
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
    "--words": ("WORDS", "Words in the file name, labels, page title or alternative text."),
    "--prefix": ("FOLDER|URL", "Only images under this folder, or whose URL starts so."),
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
@options.json_output
@options.connection
def search(
    image: str | None, as_json: bool, connection: Connection, **given: tuple[str, ...]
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

    names = (name[2:].replace("-", "_") for name in _FIELDS)
    fields = {name: [locations.shown(os.fsencode(v)) for v in given.pop(name)] for name in names}
    for name in ("thing", "not_thing", "like", "unlike"):
        require(all(fields[name]), f"--{name.replace('_', '-')}", "is empty")
    fields["formats"] = fields.pop("format")
    query = query_of(fields)
    picture = _example(image, query)
    client = connection.client()
    if query.filter.prefix and "://" not in query.filter.prefix:
        query.filter.prefix = _folder(client, query.filter.prefix)
    reply = client.search(query, picture)
    for notice in notices.about_unmatched(query, reply) if reply.hits else ():
        click.echo(f"note: {printable(notice)}", err=True)
    if as_json:
        print_json(reply)
    elif reply.hits:
        rows = [("score", "id", "image", "matched"), *map(_row, reply.hits)]
        print_table([row if any(row[3] for row in rows[1:]) else row[:3] for row in rows])
    elif query.method == "same":
        click.echo("No picture of the collection is proven to be this one.", err=True)
    elif client.status().images:
        click.echo("No image matches.", err=True)
    else:
        click.echo("The collection is empty; fill it with `intarsia index PATH`.", err=True)


def _folder(client: "Client", given: str) -> str:
    """A folder's absolute path; the real one, if it is named by a link that no source knows."""
    from intarsia.domain.sources import scopes_under

    named, real = os.path.abspath(given), os.path.realpath(given)
    if named == real or any(scopes_under(s, os.fsencode(named)) for s in client.status().sources):
        return named
    return real


def _example(image: str | None, query: "Query") -> "Picture | None":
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


def _row(hit: "Hit") -> tuple[str, ...]:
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
    return score, hit.image.id, where(hit.image), "; ".join(reasons)
