"""The parts that a results page is made of."""

from collections.abc import Sequence
from dataclasses import dataclass

Cell = str | int | float | None


@dataclass(frozen=True)
class Table:
    """Rows of results. `name` is its file stem; `caption` says how the numbers were measured."""

    name: str
    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    caption: str = ""


@dataclass(frozen=True)
class Figure:
    """A picture. `name` is its file stem."""

    name: str
    title: str
    png: bytes
    caption: str = ""


@dataclass(frozen=True)
class Text:
    """Paragraphs under a heading."""

    title: str
    paragraphs: Sequence[str]


Block = Table | Figure | Text
