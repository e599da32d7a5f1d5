"""The places at which a reader asks for a lesion to be outlined."""

from os import PathLike

import numpy as np
from numpy.typing import ArrayLike

from tomolens.core.errors import TomolensError
from tomolens.core.scan import Scan
from tomolens.io.results.review import LARGEST_DIAMETER_MM, Added
from tomolens.io.tables import read_csv
from tomolens.tasks.detection.corrections import MOST_LESIONS
from tomolens.tasks.detection.review import lies_within

_AXES, _DIAMETER = ("x", "y", "z"), "diameter_mm"


def read_points(points: ArrayLike | str | PathLike[str], scan: Scan) -> list[Added]:
    """From a CSV file, or from rows of x, y, z and perhaps a diameter. All must lie within the scan."""
    rows = _from_file(points) if isinstance(points, str | PathLike) else _from_array(points)
    if not 0 < len(rows) <= MOST_LESIONS:
        raise TomolensError(f"`points` holds {len(rows):,} points, and must hold 1 to {MOST_LESIONS:,}.")
    added = []
    for where, (x, y, z, *diameter) in rows.items():
        if not lies_within((x, y, z), scan.geometry):
            hint = " It would lie inside as RAS: negate x and y." * lies_within((-x, -y, z), scan.geometry)
            raise TomolensError(f"{where}: the point lies outside the scan. Give LPS mm, not voxels.{hint}")
        if diameter and not 0 < diameter[0] <= LARGEST_DIAMETER_MM:
            raise TomolensError(f"{where}: a diameter is over 0 and at most {LARGEST_DIAMETER_MM:g} mm.")
        added.append(Added(position_mm=(x, y, z), diameter_mm=diameter[0] if diameter else None))
    return added


def _from_file(path: str | PathLike[str]) -> dict[str, list[float]]:
    rows = read_csv(path, numeric=_AXES)
    if rows and _DIAMETER in rows[0]:
        rows = read_csv(path, numeric=(*_AXES, _DIAMETER))
    elif misnamed := [name for row in rows[:1] for name in row if name.startswith("diam")]:
        raise TomolensError(f"{rows[0].file}: call the column '{misnamed[0]}' {_DIAMETER}, in mm.")
    return {
        f"{row.file}, line {row.line}": [
            row.number(column) for column in (*_AXES, _DIAMETER) if column in _AXES or row.get(column)
        ]
        for row in rows
    }


def _from_array(points: ArrayLike) -> dict[str, list[float]]:
    refusal = TomolensError("`points` are rows of three numbers (x, y, z), or four with a diameter.")
    try:
        rows = np.atleast_2d(np.asarray_chkfinite(points, float))
    except (TypeError, ValueError) as error:
        raise refusal from error
    if rows.shape[1:] not in ((3,), (4,)):
        raise refusal
    return {f"Point {number}": row for number, row in enumerate(rows.tolist(), 1)}
