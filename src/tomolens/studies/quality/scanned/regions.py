"""Where a phantom scan is measured, and `regions.json`, in which a user can move the regions."""

from pathlib import Path
from typing import Annotated, Self

from pydantic import Field, ValidationError

from tomolens.core.errors import TomolensError
from tomolens.core.geometry import Geometry
from tomolens.core.settings import Settings, problems, read_versioned

REGIONS_FILE = "regions.json"
FORMAT_VERSION = 1
MOST_SLICES = 48
FEWEST_SQUARE_PIXELS = 12
_MOST_REGIONS = 64
_MOST_BYTES = 1_000_000


class Section(Settings):
    """Consecutive slices, counted from 1."""

    first_slice: Annotated[int, Field(ge=1)]
    last_slice: Annotated[int, Field(ge=1)]

    @property
    def indices(self) -> range:
        return range(self.first_slice - 1, self.last_slice)

    @property
    def label(self) -> str:
        if self.first_slice == self.last_slice:
            return f"slice {self.first_slice}"
        return f"slices {self.first_slice} to {self.last_slice}"


class Corner(Settings):
    """A square's first pixel, counted from 0."""

    row: Annotated[int, Field(ge=0)]
    column: Annotated[int, Field(ge=0)]


class NoiseSquares(Section):
    """Squares of uniform material, each `size` pixels wide."""

    size: Annotated[int, Field(ge=FEWEST_SQUARE_PIXELS, le=512)]
    squares: Annotated[list[Corner], Field(min_length=1, max_length=_MOST_REGIONS)]


class Insert(Section):
    """A round insert, with its centre in pixels from 0. That need only be near: its edge is fitted."""

    row: float
    column: float
    diameter_mm: Annotated[float, Field(ge=4, le=60)]


class Regions(Settings):
    """All the regions of one scan."""

    noise: NoiseSquares | None = None
    inserts: Annotated[list[Insert], Field(max_length=_MOST_REGIONS)] = Field(default_factory=list)

    def require_within(self, geometry: Geometry) -> None:
        count, rows, columns = geometry.shape
        if not self.noise and not self.inserts:
            raise TomolensError("The regions hold neither noise squares nor inserts.")
        for section in (*self.inserts, *filter(None, [self.noise])):
            if not 1 <= len(section.indices) <= MOST_SLICES or section.last_slice > count:
                raise TomolensError(
                    f"A region covers {section.label}. It must be 1 to {MOST_SLICES} of the {count} slices."
                )
        if self.noise:
            for at in self.noise.squares:
                if at.row + self.noise.size > rows or at.column + self.noise.size > columns:
                    raise TomolensError(f"The square at row {at.row}, column {at.column} leaves the image.")
        for insert in self.inserts:
            row, column, radius = insert.row, insert.column, insert.diameter_mm / 2 / geometry.pixel_mm[0]
            if min(row, column, rows - 1 - row, columns - 1 - column) < radius + 2:
                raise TomolensError(f"The insert at row {row:g}, column {column:g} leaves the image.")


class RegionsFile(Settings):
    """The regions of each scan in turn, or of one scan, to serve for all."""

    format_version: int = FORMAT_VERSION
    scans: Annotated[list[Regions], Field(min_length=1)]

    @classmethod
    def read(cls, path: Path) -> Self:
        if not path.is_file() or path.stat().st_size > _MOST_BYTES:
            raise TomolensError(f"{path} is not a file of regions, which is JSON of at most 1 MB.")
        try:
            return cls.model_validate_json(read_versioned(path, FORMAT_VERSION))
        except ValidationError as error:
            raise TomolensError(f"{path} is not a valid file of regions: {problems(error)}") from error

    def write(self, path: Path) -> None:
        path.write_text(self.model_dump_json(indent=1) + "\n", encoding="utf-8")

    def for_scans(self, count: int) -> list[Regions]:
        if len(self.scans) not in (1, count):
            raise TomolensError(f"The file holds the regions of {len(self.scans)} scans, not 1 or {count}.")
        return self.scans * (count // len(self.scans))
