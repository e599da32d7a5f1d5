"""What the pictures drawn with Pillow share."""

from collections.abc import Iterable
from io import BytesIO

import numpy as np
from PIL import Image, ImageDraw

from tomolens.core.arrays import Array, Hu

PAGE, LINE, TEXT, MUTED, ACCENT = "#0d1117", "#2b3441", "#e4e9f0", "#9aa7b8", "#58c4dd"
CREDIT = "Tomolens: research software, not for diagnosis"
_OUTLINE, _SMOOTHING = "#ff5f56", 3


def windowed(hu: Hu, window_hu: tuple[float, float]) -> Image.Image:
    """A (row, column) slice in grey, from black at the first value to white at the second."""
    low, high = window_hu
    return Image.fromarray(np.rint(np.clip((hu - low) / (high - low), 0, 1) * 255).astype(np.uint8))


def draw_outlines(panel: Image.Image, paths: Iterable[Array]) -> None:
    """Each path is (n, 2) of (x, y), in the panel's pixels."""
    # Drawn large and shrunk, since Pillow's lines have hard edges.
    lines = Image.new("L", (_SMOOTHING * panel.width, _SMOOTHING * panel.height))
    for path in paths:
        ImageDraw.Draw(lines).line((path * _SMOOTHING).ravel().tolist(), 255, 2 * _SMOOTHING - 1)
    panel.paste(_OUTLINE, mask=lines.reduce(_SMOOTHING))


def as_png(image: Image.Image, compress_level: int = 6) -> bytes:
    file = BytesIO()
    image.save(file, "PNG", compress_level=compress_level)
    return file.getvalue()
