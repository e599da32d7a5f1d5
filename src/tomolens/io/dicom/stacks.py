"""From loose slices to volumes. Positions decide; numbers only separate slices that overlap."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from itertools import pairwise

import numpy as np

from tomolens.core.arrays import Array
from tomolens.core.errors import TomolensError
from tomolens.core.geometry import Geometry
from tomolens.io.dicom.frames import Frame, Phase
from tomolens.io.dicom.pixels import read_bytes, read_hu
from tomolens.io.entries import READ_ERRORS, Skipped

Stack = list[Frame]
_SAME_PLACE_MM = 0.01


def sort_into_stacks(frames: Iterable[Frame]) -> tuple[list[Stack], list[Skipped]]:
    """Volumes, each ascending along its normal, and the slices that belong to none."""
    stacks: list[Stack] = []
    skipped: list[Skipped] = []
    for series in _grouped(frames, lambda frame: frame.series):
        grids = _by_grid(series)
        has_volume = max(map(len, grids)) > 2
        for grid in grids:
            if has_volume and len(grid) == 1:
                skipped += _skip(grid, "a lone image whose size or orientation differs from its series'")
                continue
            originals, copies = _without_copies(grid)
            skipped += _skip(copies, "a copy of another file")
            if len(originals) > 1 and np.ptp(_depths(originals)) < _SAME_PLACE_MM:
                skipped += _skip(originals, f"not a volume: {len(originals)} images at one position")
            elif phases := _phases(originals):
                stacks += phases
            else:
                reason = "not a volume: positions repeat, and nothing tells the phases apart"
                skipped += _skip(originals, reason)
    return stacks, skipped


def geometry_of(stack: Stack) -> Geometry:
    first = stack[0]
    along, down = np.reshape(first.orientation, (2, 3))
    thicknesses = [frame.thickness_mm for frame in stack]
    return Geometry(
        size=(first.encoding.rows, first.encoding.columns),
        row_step_mm=down / np.linalg.norm(down) * first.pixel_mm[0],
        column_step_mm=along / np.linalg.norm(along) * first.pixel_mm[1],
        positions_mm=np.array([frame.position_mm for frame in stack]),
        thickness_mm=max(dict.fromkeys(thicknesses), key=thicknesses.count),
    )


def _skip(frames: Stack, reason: str) -> list[Skipped]:
    return [Skipped(name, reason) for name in dict.fromkeys(frame.entry.name for frame in frames)]


def _grouped(frames: Iterable[Frame], key: Callable[[Frame], Hashable]) -> list[Stack]:
    groups = defaultdict(list)
    for frame in frames:
        groups[key(frame)].append(frame)
    return list(groups.values())


def _by_grid(frames: Stack) -> list[Stack]:
    """Slices of one size, spacing and orientation, allowing for rounding."""

    def grid(frame: Frame) -> tuple[float, ...]:
        return (frame.encoding.rows, frame.encoding.columns, *frame.pixel_mm, *frame.orientation)

    grids: list[Stack] = []
    known = np.empty((0, 10))
    for group in _grouped(frames, grid):
        close = np.flatnonzero(np.abs(known - grid(group[0])).max(axis=1) < 5e-4)
        if close.size:
            grids[close[0]] += group
        else:
            grids.append(group)
            known = np.vstack([known, grid(group[0])])
    return [_ascending(group) for group in grids]


def _depths(frames: Stack) -> Array:
    normal = np.cross(frames[0].orientation[:3], frames[0].orientation[3:])
    return np.array([frame.position_mm for frame in frames]) @ normal


def _ascending(frames: Stack) -> Stack:
    return [frames[index] for index in np.argsort(_depths(frames), kind="stable")]


def _by_place(stack: Stack) -> list[Stack]:
    edges = np.flatnonzero(np.diff(_depths(stack)) >= _SAME_PLACE_MM) + 1
    return [stack[start:stop] for start, stop in pairwise([0, *edges, len(stack)])]


def _without_copies(stack: Stack) -> tuple[Stack, Stack]:
    """UIDs prove nothing, since anonymisers blank, repeat and renew them; the pixels are compared."""
    originals: Stack = []
    copies: Stack = []
    for place in _by_place(stack):
        for alike in _grouped(place, lambda frame: (frame.order[0], frame.phase[:4], frame.position_mm)):
            # Frames of one file are never copies of each other.
            first = alike[0]
            originals.append(first)
            for frame in alike[1:]:
                is_copy = frame.entry != first.entry and _same_values(first, frame)
                (copies if is_copy else originals).append(frame)
    return _ascending(originals), copies


def _same_values(one: Frame, other: Frame) -> bool:
    try:
        if (one.encoding, one.slope, one.intercept) == (other.encoding, other.slope, other.intercept):
            if read_bytes(one) == read_bytes(other):
                return True
            if one.sop_uid != other.sop_uid:
                return False
        return np.array_equal(read_hu(one), read_hu(other))
    except (TomolensError, ValueError, *READ_ERRORS):
        return False


def _repeats(stack: Stack) -> bool:
    return bool((np.diff(_depths(stack)) < _SAME_PLACE_MM).any())


def _phases(stack: Stack) -> list[Stack] | None:
    """The volumes among slices on one grid; None if they overlap and cannot be told apart."""
    repeats = _repeats(stack)
    if not repeats and not _interleaved(stack):
        return [stack]
    if len(_by_place(stack)) == 1:
        return None
    for field in Phase._fields:
        parts = _grouped(stack, lambda frame, field=field: getattr(frame.phase, field))  # type: ignore[misc]
        if len(parts) > 1:
            if field == "acquisition":
                parts = _joined(sorted(parts, key=lambda part: part[0].phase.acquisition))
            else:
                parts.sort(key=lambda part: min(frame.order for frame in part))
            phases = [_phases(part) for part in parts] if len(parts) > 1 else [None]
            if all(phases):
                return [phase for found in phases for phase in found or ()]
    return _by_instance_number(stack) or (None if repeats else [stack])


def _interleaved(stack: Stack) -> bool:
    """Whether two passes over the same anatomy lie between each other's slices."""
    sweeps = _sweeps(stack)
    if sweeps and len(sweeps) > 1 and min(map(len, sweeps)) > 2 and _overlap(sweeps):
        return True
    gaps = np.diff(_depths(stack))
    if len(gaps) < 3 or np.abs(gaps / gaps.min() - np.round(gaps / gaps.min())).max() < 0.01 > np.ptp(gaps):
        return False
    parts = _grouped(stack, lambda frame: frame.phase)
    if len(parts) < 2 or min(map(len, parts)) < 2 or not _overlap(parts):
        return False
    # A volume that merely lacks a slice is uneven too, but most of its gaps are equal.
    return (
        bool(np.mean(np.abs(np.diff(gaps)) > 0.11) > 0.5 or all(geometry_of(p).is_regular for p in parts))
        and not geometry_of(stack).is_regular
    )


def _overlap(parts: list[Stack]) -> bool:
    spans = sorted(tuple(_depths([part[0], part[-1]])) for part in parts)
    return any(later[0] < earlier[1] for earlier, later in pairwise(spans))


def _joined(parts: list[Stack]) -> list[Stack]:
    """Join each acquisition to a volume that it continues, as in a step-and-shoot scan."""
    volumes = [parts[0]]
    for part in parts[1:]:
        last, new = _depths(volumes[-1]), _depths(part)
        between = max(new[0] - last[-1], last[0] - new[-1])
        usual = np.concatenate([np.diff(last), np.diff(new)]).max(initial=0) or np.inf
        if _SAME_PLACE_MM < between < 2.5 * usual:
            volumes[-1] = _ascending(volumes[-1] + part)
        else:
            volumes.append(part)
    return volumes


def _sweeps(stack: Stack) -> list[Stack] | None:
    """The stretches of instance numbers over which the table moves one way."""
    if len({frame.order for frame in stack}) < len(stack):
        return None
    ordered = sorted(stack, key=lambda frame: frame.order)
    sweeps, direction = [[ordered[0]]], 0.0
    for frame, step in zip(ordered[1:], np.diff(_depths(ordered)), strict=True):
        if abs(step) < _SAME_PLACE_MM or step * direction < 0:
            sweeps.append([frame])
            direction = 0.0
        else:
            sweeps[-1].append(frame)
            direction = step
    return [_ascending(sweep) for sweep in sweeps]


def _by_instance_number(stack: Stack) -> list[Stack] | None:
    sweeps = _sweeps(stack)
    if sweeps is None:
        return None
    places = _by_place(stack)
    counts = {len(place) for place in places}
    if len(counts) == 1 and counts != {1}:
        # Each position was imaged equally often, either in turn or all at once as in a cine scan.
        in_time = [sorted(place, key=lambda frame: frame.order) for place in places]
        phases = [list(phase) for phase in zip(*in_time, strict=True)]
        return phases if all(len(_sweeps(phase) or ()) == 1 for phase in phases) else None
    is_clear = len(sweeps) <= max(2, *counts) and min(map(len, sweeps)) > 1
    return sweeps if is_clear and len(sweeps) > 1 else None
