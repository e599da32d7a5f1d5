"""From the pixels of a slice to closed contours, and back. Points are (row, column) indices."""

from collections.abc import Iterable, Iterator

import numpy as np

from tomolens.core.arrays import Array

# A contour runs a hair inside its pixels' edges. It then encloses their area, and a program that rounds its
# points to whole pixels, as rt-utils does, gets the same pixels as one that tests their centres.
_LEVEL = 0.51
# A keyhole's channel keeps off the pixels' centres, which would lie neither inside nor outside.
_CHANNEL_OFFSET = 0.25

_Point = tuple[float, float]


def trace(inside: Array) -> list[Array]:
    """One (points, 2) contour for each piece of a boolean slice.

    A hole is joined to the contour around it by a channel of no width, which DICOM calls a keyhole. Programs
    differ on whether a separate inner contour is a hole, but a keyhole is one to them all.
    """
    from skimage.measure import find_contours  # slow to import

    padded = np.pad(inside, 1)
    outer: list[list[_Point]] = []
    holes: dict[_Point, list[_Point]] = {}
    for closed in find_contours(padded, _LEVEL, fully_connected="high"):
        loop = closed[:-1].round(2)
        loop = np.roll(loop, -loop[:, 0].argmin(), axis=0)
        points = [(row, column) for row, column in loop.tolist()]
        row, column = int(loop[0, 0]), int(loop[0, 1])
        if padded[row, column]:  # the pixel above its top, so it is a hole
            outside_row = int(np.flatnonzero(~padded[:row, column])[-1])
            holes[round(outside_row + _LEVEL, 2), column] = points
        else:
            outer.append(points)

    def with_holes(points: list[_Point]) -> Iterator[_Point]:
        for point in points:
            yield point
            if hole := holes.get(point):
                channel = [(row, column + _CHANNEL_OFFSET) for row, column in (point, hole[0])]
                yield from (*channel, *with_holes(hole), hole[0], *channel[::-1], point)

    return [_corners(np.array(list(with_holes(points)))) - 1 for points in outer]


def _corners(points: Array) -> Array:
    steps = np.roll(points, -1, axis=0) - points
    return points[~np.isclose(steps, np.roll(steps, 1, axis=0)).all(axis=1)]


def fill(contours: Iterable[Array], size: tuple[int, int]) -> Array:
    """The pixels whose centres lie within an odd number of the contours, so that an inner one is a hole."""
    crossings = np.zeros((size[0], size[1] + 1), np.uint8)
    for points in contours:
        ends = np.roll(points, -1, axis=0)
        upward = (points[:, :1] > ends[:, :1]).repeat(2, axis=1)
        top, bottom = np.where(upward, ends, points), np.where(upward, points, ends)
        first, stop = (np.ceil(one[:, 0]).clip(0, size[0]).astype(int) for one in (top, bottom))
        counts = stop - first
        edges = np.repeat(np.arange(len(points)), counts)
        rows = np.arange(counts.sum()) - (counts.cumsum() - stop)[edges]
        along = (bottom - top)[edges]
        columns = top[edges, 1] + (rows - top[edges, 0]) * along[:, 1] / along[:, 0]
        np.bitwise_xor.at(crossings, (rows, np.ceil(columns).clip(0, size[1]).astype(int)), 1)
    return np.bitwise_xor.accumulate(crossings, axis=1)[:, :-1].astype(bool)
