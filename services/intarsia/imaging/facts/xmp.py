"""XMP, in a file or beside it."""

from lxml import etree

from intarsia.imaging.facts.notes import CAPTION, CREATOR, TITLE, Notes

MOST_BYTES = 8 * 2**20

_RDF = "{http://www.w3.org/1999/02/22-rdf-syntax-ns#}"
_DC = "{http://purl.org/dc/elements/1.1/}"
_XMP, _EXIF, _TIFF, _PHOTOSHOP = (
    f"{{http://ns.adobe.com/{name}/1.0/}}" for name in ("xap", "exif", "tiff", "photoshop")
)
_READ = [f"{space}*" for space in (_DC, _XMP, _EXIF, _TIFF, _PHOTOSHOP)]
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

    texts = _texts_in(descriptions)

    def first(name: str) -> str:
        return texts[name][0] if texts.get(name) else ""

    notes.date(first(f"{_EXIF}DateTimeOriginal"), origin)
    notes.date(first(f"{_PHOTOSHOP}DateCreated"), origin)
    notes.date(first(f"{_EXIF}DateTimeDigitized"), "digitized")
    notes.date(first(f"{_XMP}CreateDate"), "created")
    notes.text(TITLE, first(f"{_DC}title") or first(f"{_PHOTOSHOP}Headline"))
    notes.text(CAPTION, first(f"{_DC}description"))
    notes.text(CREATOR, ", ".join(texts.get(f"{_DC}creator", ())))
    notes.keywords(texts.get(f"{_DC}subject", ()))
    notes.rating(first(f"{_XMP}Rating"))
    notes.camera(first(f"{_TIFF}Make"), first(f"{_TIFF}Model"))


def _texts_in(descriptions: list[etree._Element]) -> dict[str, list[str]]:
    """By property, whether it is written as an attribute, an element or a list."""
    texts: dict[str, list[str]] = {}
    for description in descriptions:
        for name, text in description.items():
            texts.setdefault(name, []).extend(filter(None, [text]))
        for element in description.iterchildren(*_READ):
            items = sorted(element.iter(f"{_RDF}li"), key=_is_translation) or [element]
            texts.setdefault(str(element.tag), []).extend(item.text for item in items if item.text)
    return texts


def _is_translation(item: etree._Element) -> bool:
    return item.get(_LANGUAGE, "x-default") != "x-default"
