"""Grids of another voxel size that cover exactly the same part of the patient."""

from dataclasses import replace

import numpy as np

from tomolens.core.arrays import Array
from tomolens.core.geometry import Geometry


def with_pixels(geometry: Geometry, size: tuple[int, int]) -> Geometry:
    """The same slices, each divided into `size` rows and columns."""
    row_step = geometry.row_step_mm * geometry.size[0] / size[0]
    column_step = geometry.column_step_mm * geometry.size[1] / size[1]
    shift = (row_step - geometry.row_step_mm + column_step - geometry.column_step_mm) / 2
    return replace(
        geometry,
        size=size,
        row_step_mm=row_step,
        column_step_mm=column_step,
        positions_mm=geometry.positions_mm + shift,
    )


def section(geometry: Geometry, indices: range | list[int]) -> Geometry:
    """Some of the slices."""
    chosen, mixed_mm = list(indices), geometry.mixed_thickness_mm
    mixed_mm = None if mixed_mm is None else mixed_mm[chosen]
    return replace(geometry, positions_mm=geometry.positions_mm[chosen], mixed_thickness_mm=mixed_mm)


def slice_edges_mm(geometry: Geometry) -> Array:
    """(slices + 1,) depths from the first slice's centre, of the slabs that the slices stand for."""
    gaps = geometry.gaps_mm if len(geometry.gaps_mm) else np.array(geometry.spacing_mm[:1])
    centres = np.concatenate([[0], np.cumsum(geometry.gaps_mm)])
    return np.concatenate([[-gaps[0] / 2], (centres[1:] + centres[:-1]) / 2, [centres[-1] + gaps[-1] / 2]])


def with_slices(geometry: Geometry, count: int) -> Geometry:
    """The same extent, divided into `count` equal slices."""
    edges = slice_edges_mm(geometry)
    thickness_mm = float(edges[-1] - edges[0]) / count
    depths = edges[0] + (np.arange(count) + 0.5) * thickness_mm
    # Through the slices' own positions, which a tilted or uneven stack does not put on one even line.
    centres = np.concatenate([[0], np.cumsum(geometry.gaps_mm)])
    knots = np.concatenate([edges[:1], centres, edges[-1:]])
    indices = np.interp(depths, knots, [-0.5, *range(len(centres)), len(centres) - 0.5])
    positions = geometry.to_patient(np.column_stack([indices, np.zeros((count, 2))]))
    lone_step = geometry.slice_step_mm * thickness_mm / geometry.spacing_mm[0] if count == 1 else None
    return replace(
        geometry,
        positions_mm=positions,
        thickness_mm=thickness_mm,
        lone_step_mm=lone_step,
        mixed_thickness_mm=None,
    )
