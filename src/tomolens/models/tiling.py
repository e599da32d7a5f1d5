"""Running a network over a slice or a volume of any size, in bounded memory."""

from collections.abc import Callable
from itertools import pairwise, product

import numpy as np

from tomolens.core.arrays import Array, Hu
from tomolens.core.parallel import ordered_map, track
from tomolens.core.regions import Region

# Larger than a 512 or 768 matrix, which therefore runs whole.
TILE_PIXELS = 768
_SMALLEST_SIDE = 32


def run_tiled(
    network: Callable[[Hu], Hu],
    planes: Hu,
    multiple: int = 1,
    halo: int | None = None,
    scale: int = 1,
    tile: int = TILE_PIXELS,
) -> Hu:
    """Apply `network` to (channel, row, column) `planes`, with the result that one whole pass would give.

    Args:
        multiple: The network needs rows and columns to be a multiple of this.
        halo: How far the network sees, in input pixels. None if it needs the whole slice.
        scale: Output pixels for each input pixel along an axis.
        tile: The side of a tile before its halo is added.
    """
    rows, columns = planes.shape[1:]
    extra = [(0, _round_up(max(size, _SMALLEST_SIDE), multiple) - size) for size in (rows, columns)]
    if any(after for _, after in extra):
        planes = np.pad(planes, [(0, 0), *extra], mode="symmetric")
    if halo is None or max(planes.shape[1:]) <= tile:
        return network(planes)[:, : rows * scale, : columns * scale]

    # Tiles start on the network's own grid, or its strides would sample other pixels.
    halo, tile = _round_up(halo, multiple), _round_up(tile, multiple)
    result = None
    for top, left in product(range(0, rows, tile), range(0, columns, tile)):
        above, before = min(top, halo), min(left, halo)
        piece = network(planes[:, top - above : top + tile + halo, left - before : left + tile + halo])
        if result is None:
            result = np.empty((len(piece), rows * scale, columns * scale), np.float32)
        target = result[:, top * scale : (top + tile) * scale, left * scale : (left + tile) * scale]
        target[:] = piece[:, above * scale :, before * scale :][:, : target.shape[1], : target.shape[2]]
    assert result is not None
    return result


def _round_up(size: int, multiple: int) -> int:
    return -(-size // multiple) * multiple


UNSEARCHED_LOGIT = -30.0
# A tile takes up to 250 MB in the network, so only a few run at once, however many cores there are.
_TILE, _AT_ONCE = (64, 80, 80), 4


def search(
    network: Callable[[Hu], Hu],
    hu: Hu,
    wanted: Array,
    multiple: int,
    halo: int,
    tile: tuple[int, int, int] = _TILE,
) -> Hu:
    """The network's logit for each voxel of `hu` that is `wanted`, and `UNSEARCHED_LOGIT` for the others.

    Each tile shrinks to what is wanted in it, and is given `halo` voxels of context.
    """
    logits = np.full(hu.shape, UNSEARCHED_LOGIT, np.float32)
    if not wanted.any():
        return logits
    edges = [
        np.linspace(part.start, part.stop, -(-(part.stop - part.start) // side) + 1).astype(int)
        for part, side in zip(Region.around(wanted).box, tile, strict=True)
    ]
    boxes = product(*([slice(*ends) for ends in pairwise(axis)] for axis in edges))
    tiles = [
        Region.around(wanted[box], tuple(part.start for part in box)) for box in boxes if wanted[box].any()
    ]

    def run(region: Region) -> None:
        corner = np.array(region.corner)
        # On the network's own grid, so that a voxel's logit hardly depends on the tile that it falls in.
        start = np.maximum(corner - halo, 0) // multiple * multiple
        stop = -(-np.minimum(corner + region.inside.shape + halo // 2, hu.shape) // multiple) * multiple
        block = hu[tuple(map(slice, start, stop))]
        block = np.pad(block, [(0, int(more)) for more in stop - start - block.shape], mode="edge")
        result = network(block[None])[0][Region(tuple(corner - start), region.inside).box]
        np.copyto(logits[region.box], result, where=region.inside)

    for _ in track(ordered_map(run, tiles, _AT_ONCE), "Searching", len(tiles)):
        pass
    return logits


def peaks(logits: Hu, voxel_mm: tuple[float, ...], least: float, apart_mm: float, most: int) -> Array:
    """(at most `most`, 3) indices of the highest logits above `least`, the best first and no two close."""
    flat = np.flatnonzero(logits > least)
    heights = logits.ravel()[flat]
    if len(flat) > 1000 * most > 0:
        flat = flat[heights >= np.partition(heights, -1000 * most)[-1000 * most]]
    waiting, heights = np.column_stack(np.unravel_index(flat, logits.shape)), logits.ravel()[flat]
    # A shoulder of a higher peak is not a peak.
    for step in product((-1, 0, 1), repeat=3):
        highest = heights >= logits[tuple(np.clip(waiting + step, 0, np.subtract(logits.shape, 1)).T)]
        waiting, heights = waiting[highest], heights[highest]
    waiting = waiting[np.argsort(-heights, kind="stable")]
    chosen: list[Array] = []
    while len(waiting) and len(chosen) < most:
        place, waiting = waiting[0], waiting[1:]
        chosen.append(place)
        waiting = waiting[(((waiting - place) * voxel_mm) ** 2).sum(1) > apart_mm**2]
    return np.array(chosen, int).reshape(-1, 3)
