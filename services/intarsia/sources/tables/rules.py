"""How a table is read."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class TableRules:
    """Columns are named in any letter case."""

    id_column: str = "id"
    image_column: str = "image"
    # Columns that stay text whatever they look like, and those whose cells are lists.
    text_columns: Sequence[str] = ()
    list_columns: Sequence[str] = ()
    # `point` or `comma`, and `dmy` or `mdy`: needed only where the table leaves it open.
    decimal: str | None = None
    dates: str | None = None
    # By default UTF-8, UTF-16 with its mark, or Windows-1252.
    encoding: str | None = None
    # What makes two files one table. By default, their path.
    name: str | None = None
    # Delete the items whose rows have gone from the table.
    prune: bool = False
    # Take over ids that another table gave to quite different items.
    replace: bool = False
    # Fetch pictures again though their URLs are unchanged.
    refetch: bool = False

    def __post_init__(self) -> None:
        for name in ("text_columns", "list_columns"):
            if isinstance(given := getattr(self, name), str):
                object.__setattr__(self, name, [given])
