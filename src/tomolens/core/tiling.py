"""Running a network over a slice of any size, in bounded memory."""

from collections.abc import Callable
from itertools import product

import numpy as np

from tomolens.core.arrays import Hu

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
