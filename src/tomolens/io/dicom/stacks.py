"""From loose slices to volumes. Positions decide; numbers only separate slices that overlap."""

import struct
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from tomolens.core.arrays import Array
from tomolens.core.errors import TomolensError
from tomolens.core.geometry import ROUNDING_MM, Geometry
from tomolens.io.dicom.frames import Frame
from tomolens.io.dicom.pixels import read_bytes, read_hu
from tomolens.io.entries import READ_ERRORS, SkipKind, Skipped

Stack = list[Frame]
_SAME_PLACE_MM = 0.01
_MAX_COMPARED = 4
_PARALLEL_COSINE = 0.99
# With more repeats than this, they are a second pass over part of the scan.
_SLICES_PER_STRAY = 10


class Sorted(NamedTuple):
    """Volumes, each ascending along its normal, and the files that belong to none.

    Attributes:
        left_out: Each odd image that could have been a slice of its series, and what was odd about it.
    """

    stacks: list[Stack]
    skipped: list[Skipped]
    left_out: list[tuple[Frame, str]]


def sort_into_stacks(frames: Iterable[Frame]) -> Sorted:
    result = Sorted([], [], [])
    for series in _by_series(frames):
        grids = _by_grid(series)
        largest = max(grids, key=len)
        for grid in grids:
            if len(largest) > 2 and len(grid) == 1:
                reason = "a lone image whose size or orientation differs from its series'"
                result.skipped.extend(_skip(grid, reason, SkipKind.SPARE))
                # One that cuts across the others is a reference picture.
                if abs(_normal(grid[0]) @ _normal(largest[0])) > _PARALLEL_COSINE:
                    result.left_out.append(
                        (grid[0], "its size, spacing or tilt differs from the other slices'")
                    )
            else:
                _sort_grid(grid, result)
    return result


def _sort_grid(grid: Stack, result: Sorted) -> None:
    originals, copies = _without_copies(grid)
    result.skipped.extend(_skip(copies, "a copy of another file", SkipKind.SPARE))
    if len(originals) > 1 and np.ptp(_depths(originals)) < _SAME_PLACE_MM:
        reason = f"not a volume: {len(originals)} images at one position"
        result.skipped.extend(_skip(originals, reason, SkipKind.UNUSABLE))
        return
    phases = _phases(originals)
    if not phases or min(map(len, phases)) == 1:
        kept, strays = _without_strays(originals)
        if strays and (whole := _phases(kept)):
            phases = whole
            result.skipped.extend(_skip(strays, "a second image at another slice's position", SkipKind.SPARE))
            result.left_out.extend((stray, "another image lies at its position") for stray in strays)
    if phases:
        result.stacks.extend(phases)
    else:
        reason = "not a volume: positions repeat, and nothing tells the phases apart"
        result.skipped.extend(_skip(originals, reason, SkipKind.DAMAGED))


def geometry_of(stack: Stack) -> Geometry:
    first = stack[0]
    along, down = np.reshape(first.orientation, (2, 3))
    usual_mm = Counter(frame.thickness_mm for frame in stack).most_common(1)[0][0]
    each_mm = np.array([frame.thickness_mm or usual_mm or 0 for frame in stack])
    return Geometry(
        size=(first.encoding.rows, first.encoding.columns),
        row_step_mm=down / np.linalg.norm(down) * first.pixel_mm[0],
        column_step_mm=along / np.linalg.norm(along) * first.pixel_mm[1],
        positions_mm=np.array([frame.position_mm for frame in stack]),
        thickness_mm=usual_mm,
        mixed_thickness_mm=each_mm if usual_mm and np.ptp(each_mm) > ROUNDING_MM else None,
    )


def _skip(frames: Stack, reason: str, kind: SkipKind) -> list[Skipped]:
    return [Skipped(name, reason, kind) for name in dict.fromkeys(frame.entry.name for frame in frames)]


def _group(frames: Iterable[Frame], key: Callable[[Frame], Hashable]) -> list[Stack]:
    groups = defaultdict(list)
    for frame in frames:
        groups[key(frame)].append(frame)
    return list(groups.values())


def _by_series(frames: Iterable[Frame]) -> list[Stack]:
    """Some converters give each slice its own series UID. Such slices are joined if they form a volume."""
    groups = _group(frames, lambda frame: frame.series)
    series = [group for group in groups if len(group) > 1]
    singles = [group[0] for group in groups if len(group) == 1]
    for alike in _group(singles, lambda f: (f.series.patient_id, f.series.stand_in, f.entry.folder)):
        for grid in _by_grid(alike):
            one_study = len({frame.series.study_uid for frame in grid}) == 1
            if not _repeats(grid) and (one_study or (len(grid) > 2 and geometry_of(grid).is_regular)):
                series.append(grid)
            else:
                series += [[frame] for frame in grid]
    return series


def _by_grid(frames: Stack) -> list[Stack]:
    """Slices of one size, spacing and orientation, allowing for rounding."""

    def grid(frame: Frame) -> tuple[float, ...]:
        return (frame.encoding.rows, frame.encoding.columns, *frame.pixel_mm, *frame.orientation)

    grids: list[Stack] = []
    known = np.empty((0, 10))
    for group in _group(frames, grid):
        close = np.flatnonzero(np.abs(known - grid(group[0])).max(axis=1) < 5e-4)
        if close.size:
            grids[close[0]] += group
        else:
            grids.append(group)
            known = np.vstack([known, grid(group[0])])
    return [_by_depth(group) for group in grids]


def _normal(frame: Frame) -> Array:
    return np.cross(frame.orientation[:3], frame.orientation[3:])


def _depths(frames: Stack) -> Array:
    return np.array([frame.position_mm for frame in frames]) @ _normal(frames[0])


def _by_depth(frames: Stack) -> Stack:
    return [frames[index] for index in np.argsort(_depths(frames), kind="stable")]


def _by_place(stack: Stack) -> list[Stack]:
    edges = np.flatnonzero(np.diff(_depths(stack)) >= _SAME_PLACE_MM) + 1
    return [stack[start:stop] for start, stop in pairwise([0, *edges, len(stack)])]


def _without_copies(stack: Stack) -> tuple[Stack, Stack]:
    """UIDs prove nothing, since anonymisers blank, repeat and renew them; the pixels are compared."""
    originals: Stack = []
    copies: Stack = []
    places = _by_place(stack)
    # A stray repeat may be a renumbered copy. Where most positions repeat, the numbers mark phases.
    few_repeat = len(stack) < 1.25 * len(places)
    for place in places:
        for alike in [place] if few_repeat else _group(place, _copy_key):
            distinct: Stack = []
            for frame in alike:
                is_copy = any(_same_values(other, frame) for other in distinct[:_MAX_COMPARED])
                (copies if is_copy else distinct).append(frame)
            originals += distinct
    return _by_depth(originals), copies


def _without_strays(stack: Stack) -> tuple[Stack, Stack]:
    """Where only a few positions repeat, the image that is most like its neighbour stays at each."""
    places = _by_place(stack)
    if len(places) < 3 or len(stack) - len(places) > max(1, len(places) // _SLICES_PER_STRAY):
        return stack, []
    single = np.flatnonzero([len(place) == 1 for place in places])
    kept: Stack = []
    strays: Stack = []
    for index, place in enumerate(places):
        beside = places[single[np.abs(single - index).argmin()]][0]
        unlikeness = [
            (one.phase != beside.phase, *np.abs(np.subtract(one.order, beside.order))) for one in place
        ]
        kept.append(place[unlikeness.index(min(unlikeness))])
        strays += [one for one in place if one is not kept[-1]]
    return kept, strays


def _copy_key(frame: Frame) -> Hashable:
    return frame.order, frame.phase._replace(stack="", folder=""), frame.position_mm


def _same_values(one: Frame, other: Frame) -> bool:
    try:
        if (one.encoding, one.slope, one.intercept) == (other.encoding, other.slope, other.intercept):
            if read_bytes(one) == read_bytes(other):
                return True
            if one.sop_uid != other.sop_uid:
                return False
        return np.array_equal(read_hu(one), read_hu(other))
    except (TomolensError, ValueError, struct.error, *READ_ERRORS):
        return False


def _repeats(stack: Stack) -> bool:
    return bool((np.diff(_depths(stack)) < _SAME_PLACE_MM).any())


def _phases(stack: Stack) -> list[Stack] | None:
    """The volumes among slices on one grid; None if they overlap and cannot be told apart."""
    repeats = _repeats(stack)
    if not repeats and not _is_interleaved(stack):
        return [stack]
    if len(_by_place(stack)) == 1:
        return None
    for field in ("image_type", "kernel", "time_point"):
        if phases := _each_split(_by(field, stack)):
            return phases
    # Some scanners give each slice its own value of these, which then marks no phase.
    for parts in (_by("cycle", stack), _by("energy", stack), _by_trigger(stack)):
        if min(map(len, parts)) > 1 and (phases := _each_split(parts)):
            return phases
    # These also change within one volume, so their parts may have to be joined again.
    for field in ("acquisition", "stack", "folder"):
        parts = _by(field, stack)
        if not any(map(_repeats, parts)) and len(volumes := _join_parts(parts)) > 1:
            return volumes
    return (
        _by_instance_number(stack) or _each_split(_by("acquisition", stack)) or (None if repeats else [stack])
    )


def _by(field: str, stack: Stack) -> list[Stack]:
    """The parts that share a field of `Phase`, in the order of their making."""
    parts = _group(stack, lambda frame: getattr(frame.phase, field))
    return sorted(parts, key=lambda part: min((f.phase.acquisition, f.order, f.entry.name) for f in part))


def _by_trigger(stack: Stack) -> list[Stack]:
    """Only if every delay has a slice at every position, since heartbeats differ along a volume."""
    parts = sorted(_group(stack, lambda frame: frame.trigger_ms), key=lambda part: part[0].trigger_ms or 0)
    return parts if {len(part) for part in parts} == {len(_by_place(stack))} else [stack]


def _each_split(parts: list[Stack]) -> list[Stack] | None:
    splits = [_phases(part) for part in parts] if len(parts) > 1 else [None]
    return [phase for split in splits for phase in split or ()] if all(splits) else None


def _is_interleaved(stack: Stack) -> bool:
    """Whether two passes over the same anatomy lie between each other's slices."""
    passes = _group(stack, lambda frame: frame.phase)
    labelled = len(passes) > 1
    if not labelled:
        passes = _sweeps(stack) or []
    if len(passes) < 2 or min(map(len, passes)) < (2 if labelled else 3) or not _overlap(passes):
        return False
    each_even = all(geometry_of(part).is_regular for part in passes)
    if geometry_of(stack).is_regular:
        return labelled and each_even and all(map(_is_one_sweep, passes)) and not _is_one_sweep(stack)
    # A volume that merely lacks a slice is uneven too, but most of its gaps equal the next.
    return each_even or (labelled and bool(np.mean(np.abs(np.diff(_depths(stack), 2)) > 0.21) > 0.7))


def _overlap(parts: list[Stack]) -> bool:
    spans = sorted(tuple(_depths([part[0], part[-1]])) for part in parts)
    return any(later[0] < earlier[1] for earlier, later in pairwise(spans))


def _join_parts(parts: list[Stack]) -> list[Stack]:
    """Join each part to the one before if it continues it, as in a step-and-shoot scan."""
    volumes = [parts[0]]
    for part in parts[1:]:
        last, new = _depths(volumes[-1]), _depths(part)
        between = max(new[0] - last[-1], last[0] - new[-1])
        usual = np.concatenate([np.diff(last), np.diff(new)]).max(initial=0) or np.inf
        both = volumes[-1] + part if new[0] > last[-1] else part + volumes[-1]
        steps = np.diff([frame.phase.acquisition for frame in both])
        turns_back = (steps.min() < 0 < steps.max()) or (
            len(last) > 1 and _is_one_sweep(volumes[-1]) and len(_sweeps(both) or ()) > 1
        )
        if _SAME_PLACE_MM < between < 2.5 * usual and not turns_back:
            volumes[-1] = both
        else:
            volumes.append(part)
    return volumes


def _is_one_sweep(stack: Stack) -> bool:
    rising = [one.order < other.order for one, other in pairwise(stack)]
    return len({frame.order for frame in stack}) == len(stack) and len(set(rising)) < 2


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
    return [_by_depth(sweep) for sweep in sweeps]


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
        return phases if all(map(_is_one_sweep, phases)) else None
    is_clear = len(sweeps) <= max(2, *counts) and min(map(len, sweeps)) > 1
    return sweeps if is_clear and len(sweeps) > 1 else None
