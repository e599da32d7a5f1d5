"""What ITK-SNAP needs to show a mask over its scan."""

import colorsys
import textwrap

import numpy as np

from tomolens.core.findings import Mask
from tomolens.core.geometry import Geometry

_GOLDEN_TURN = 0.381966


def straighten(geometry: Geometry) -> Geometry:
    """Where ITK puts the slices of a DICOM series: evenly along their normal, whatever the tilt and gaps."""
    affine, step_mm = geometry.affine.copy(), geometry.slice_step_mm
    affine[:3, 0] = geometry.normal * np.copysign(np.linalg.norm(step_mm), step_mm @ geometry.normal)
    return Geometry.from_affine(geometry.shape, affine, space="LPS")


def label_colour(label: int) -> tuple[int, int, int]:
    """Red for the first, and far from its neighbours' for each."""
    red, green, blue = (
        round(255 * part) for part in colorsys.hsv_to_rgb((label - 1) * _GOLDEN_TURN % 1, 0.8, 1)
    )
    return red, green, blue


def label_descriptions(mask: Mask, comment: str) -> str:
    """The text for Segmentation > Import Label Descriptions."""
    lines = [f"# {line}" for line in ("ITK-SNAP Label Description File", *textwrap.wrap(comment, 100))]
    lines += [
        "# IDX   -R-  -G-  -B-  -A-  VIS  MSH  LABEL",
        '    0     0    0    0    0    0    0  "Clear Label"',
    ]
    for label, name in mask.names.items():
        colour = "".join(f"{part:5}" for part in label_colour(label))
        lines.append(f'{label:5} {colour}    1    1    1  "{name}"')
    return "\n".join(lines) + "\n"
