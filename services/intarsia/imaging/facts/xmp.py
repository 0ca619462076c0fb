"""XMP, in a file or beside it."""

from collections.abc import Iterator

from lxml import etree

from intarsia.imaging.facts.notes import CAPTION, CREATOR, TITLE, Notes

MOST_BYTES = 8 * 2**20

_RDF = "{http://www.w3.org/1999/02/22-rdf-syntax-ns#}"
_DC = "{http://purl.org/dc/elements/1.1/}"
_XMP, _EXIF, _TIFF, _PHOTOSHOP = (
    f"{{http://ns.adobe.com/{name}/1.0/}}" for name in ("xap", "exif", "tiff", "photoshop")
)
_LANGUAGE = "{http://www.w3.org/XML/1998/namespace}lang"


def read(packet: bytes, notes: Notes, origin: str) -> None:
    """`origin` is that of its date taken. A packet that cannot be read says nothing."""
    parser = etree.XMLParser(resolve_entities=False, no_network=True, recover=True)
    try:
        root = etree.fromstring(packet[:MOST_BYTES].lstrip(), parser)
    except etree.XMLSyntaxError:
        return
    # Deeper descriptions are of other things, such as a face or a placed picture.
    lists = (
        () if root is None or root.getroottree().docinfo.internalDTD else root.iter(f"{_RDF}RDF")
    )
    descriptions = [each for rdf in lists for each in rdf.iterchildren(f"{_RDF}Description")]

    def every(name: str) -> Iterator[str]:
        for description in descriptions:
            yield from filter(None, [description.get(name)])
            for element in description.iterchildren(name):
                items = sorted(element.iter(f"{_RDF}li"), key=_is_translation) or [element]
                yield from (item.text for item in items if item.text)

    def first(name: str) -> str:
        return next(every(name), "")

    notes.date(first(f"{_EXIF}DateTimeOriginal"), origin)
    notes.date(first(f"{_PHOTOSHOP}DateCreated"), origin)
    notes.date(first(f"{_EXIF}DateTimeDigitized"), "digitized")
    notes.date(first(f"{_XMP}CreateDate"), "created")
    notes.text(TITLE, first(f"{_DC}title") or first(f"{_PHOTOSHOP}Headline"))
    notes.text(CAPTION, first(f"{_DC}description"))
    notes.text(CREATOR, ", ".join(every(f"{_DC}creator")))
    notes.keywords(every(f"{_DC}subject"))
    notes.rating(first(f"{_XMP}Rating"))
    notes.camera(first(f"{_TIFF}Make"), first(f"{_TIFF}Model"))


def _is_translation(item: etree._Element) -> bool:
    return item.get(_LANGUAGE, "x-default") != "x-default"
