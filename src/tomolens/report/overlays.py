"""Predicted outlines over the true ones: red is missed, green is extra, and yellow is both."""

from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageFont, ImageOps

from tomolens.core.arrays import Array, Hu
from tomolens.report.drawing import PAGE, TEXT, as_png

WINDOW_HU = (-300, 1000)
_PANEL, _GAP, _HEADING, _OPACITY = 448, 6, 36, 0.7


def overlay(hu: Hu, true: Array, predicted: Array) -> Array:
    """(row, column, 3) bytes."""
    grey = np.interp(hu, WINDOW_HU, (0, 255))[..., None]
    colour = 255 * np.stack([true, predicted, np.zeros_like(true)], -1)
    return np.rint(grey + _OPACITY * (true | predicted)[..., None] * (colour - grey)).astype(np.uint8)


def overlay_sheet(titles: Sequence[str], rows: Sequence[Sequence[Array]]) -> bytes:
    """A PNG of overlays, with a title over each column."""
    step = _PANEL + _GAP
    sheet = Image.new("RGB", (len(titles) * step + _GAP, len(rows) * step + _HEADING), PAGE)
    for column, title in enumerate(titles):
        left = _GAP + column * step
        ImageDraw.Draw(sheet).text(
            (left, _HEADING - 11), title, TEXT, ImageFont.load_default(20), anchor="ls"
        )
        for number, row in enumerate(rows):
            sheet.paste(
                ImageOps.pad(Image.fromarray(row[column]), (_PANEL, _PANEL)), (left, _HEADING + number * step)
            )
    return as_png(sheet)
