"""Places in tables: LUNA16's annotations and submissions, and boxes.csv."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from tomolens.core.arrays import Array
from tomolens.core.errors import TomolensError
from tomolens.core.regions import UNSIZED_MM, Annotation
from tomolens.datasets.layout import UID
from tomolens.datasets.patients import public_code
from tomolens.io.tables import Row, read_csv

_PLACE = ("coordX", "coordY", "coordZ")
_BOX = ("x", "y", "z", "width", "height", "depth")


def read_annotations(table: Path, counts: bool) -> dict[str, list[Annotation]]:
    """LUNA16's nodules, or with `counts=False` its excluded findings, by series UID."""
    annotations = defaultdict(list)
    for row, (x, y, z, diameter_mm) in _by_series(table, "diameter_mm"):
        if diameter_mm <= 0 and counts:
            raise row.refusal("a nodule needs a positive diameter_mm.")
        annotations[row["seriesuid"]].append(
            Annotation((x, y, z), diameter_mm if diameter_mm > 0 else UNSIZED_MM, counts)
        )
    return dict(annotations)


def read_submission(table: Path) -> dict[str, Array]:
    """A detector's candidates in LUNA16's form: (n, 4) LPS mm and score, by series UID."""
    candidates = defaultdict(list)
    for row, numbers in _by_series(table, "probability"):
        candidates[row["seriesuid"]].append(numbers)
    return {uid: np.array(rows) for uid, rows in candidates.items()}


def read_series_uids(table: Path) -> list[str]:
    """LUNA16's list of its scans, which has no header."""
    return UID.findall(table.read_text("utf-8", "replace"))


def read_patient_codes(table: Path) -> Iterator[tuple[str, str]]:
    """Each UID in the archive's metadata.csv, with the public case code on its line.

    The cells are not split, since the archive's downloader writes unquoted decimal commas in some locales.
    """
    for line in table.read_text("utf-8", "replace").splitlines():
        if code := public_code(line):
            yield from ((uid, code) for uid in UID.findall(line))


def read_boxes(table: Path) -> dict[Path, list[Annotation]]:
    """Lesions by their scan's resolved path. A row with only a path says that its scan is clean."""
    annotations: dict[Path, list[Annotation]] = {}
    for row in _read(table, "image_path", _BOX):
        path = table.parent / row["image_path"].replace("\\", "/")
        if not (row["image_path"] and path.exists()):
            raise row.refusal(f"there is no scan at '{row['image_path']}'.")
        own = annotations.setdefault(path.resolve(), [])
        if any(row[column] for column in _BOX):
            x, y, z, *sides_mm = map(row.number, _BOX)
            if min(sides_mm) <= 0:
                raise row.refusal("a box's sides must be positive.")
            # The ball with the volume of the ellipsoid that fills the box.
            own.append(Annotation((x, y, z), math.prod(sides_mm) ** (1 / 3)))
    return annotations


def _by_series(table: Path, last: str) -> list[tuple[Row, list[float]]]:
    rows = _read(table, "seriesuid", (*_PLACE, last))
    for row in rows:
        if not UID.fullmatch(row["seriesuid"]):
            raise row.refusal(f"'{row['seriesuid']}' is not a series UID.")
    return [(row, [*map(row.number, (*_PLACE, last))]) for row in rows]


def _read(table: Path, key: str, numeric: Sequence[str]) -> list[Row]:
    rows = read_csv(table, [key], numeric)
    if not rows:
        raise TomolensError(f"{table.name} has no rows under its header.")
    return rows
