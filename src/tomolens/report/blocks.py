"""The parts that a results page is made of."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

CONCLUSION = "Conclusion"


@dataclass(frozen=True)
class Link:
    """A table cell that leads to a file. `href` is its path from the page's folder, with forward slashes."""

    text: str
    href: str


Cell = str | int | float | Link | None


@dataclass(frozen=True)
class Table:
    """Rows of results. `name` is its file stem; `caption` says how the numbers were measured."""

    name: str
    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    caption: str = ""

    def leader(self, column: str) -> str:
        """A sentence on the rows with the highest values in a column, for which higher must be better."""
        at = list(self.columns).index(column)
        known = [
            (one, row[0]) for row in self.rows if isinstance(one := row[at], float) and not math.isnan(one)
        ]
        if not known:
            return f"{column} could not be measured."
        (best, name), *rest = sorted(known, key=lambda pair: -pair[0])
        second = f" The next is {rest[0][1]}, with {rest[0][0]:.4g}." if rest else ""
        return f"By {column}, where higher is better, {name} has {best:.4g}.{second}"


class Drawing(bytes):
    """The PNG of a plot, which can also be had as SVG.

    Attributes:
        svg: Draws it, which takes as long again, so it is done only for a folder of results.
        is_single_point: No curve has a second point, so a table says the same.
    """

    svg: Callable[[], bytes]
    is_single_point: bool = False


@dataclass(frozen=True)
class Figure:
    """A picture. `name` is its file stem, and `png` may be a `Drawing`."""

    name: str
    title: str
    png: bytes
    caption: str = ""


@dataclass(frozen=True)
class Text:
    """Paragraphs under a heading."""

    title: str
    paragraphs: Sequence[str]


def conclusion(*sentences: str) -> Text:
    """What a results page opens with, wherever it stands among the blocks."""
    return Text(CONCLUSION, sentences)


Block = Table | Figure | Text
