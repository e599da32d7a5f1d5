"""Several tasks' results in one PNG: a grid of titled tiles, each of one or more planes."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from skimage.measure import find_contours

from tomolens.core.arrays import Array, Hu
from tomolens.report.drawing import (
    ACCENT,
    CREDIT,
    LINE,
    MUTED,
    PAGE,
    TEXT,
    apply_window,
    as_png,
    draw_outlines,
)

_WIDTH, _HEIGHT, _HEADING, _MARGIN, _GAP, _FOOTER = 600, 298, 48, 18, 4, 38


@dataclass(frozen=True, eq=False)
class Plane:
    """An image as it lies on the screen. Its middle is shown, to scale.

    Attributes:
        pixel_mm: Down and across.
        height_mm: How much of it to show.
        findings: A boolean image and a caption for each, to be outlined.
    """

    label: str
    hu: Hu
    pixel_mm: tuple[float, float]
    height_mm: float
    window_hu: tuple[float, float]
    findings: Sequence[tuple[Array, str]] = ()


@dataclass(frozen=True)
class Tile:
    title: str
    result: str
    planes: Sequence[Plane]


def overview_png(tiles: Sequence[Tile], footer: str) -> bytes:
    """The tiles in rows of two."""
    rows = (len(tiles) + 1) // 2
    canvas = Image.new("RGB", (2 * _WIDTH + 3 * _MARGIN, rows * (_HEADING + _HEIGHT) + _FOOTER), PAGE)
    draw = ImageDraw.Draw(canvas)
    large, small = ImageFont.load_default(22), ImageFont.load_default(16)
    for number, tile in enumerate(tiles):
        left = _MARGIN + number % 2 * (_WIDTH + _MARGIN)
        top = _HEADING + number // 2 * (_HEADING + _HEIGHT)
        draw.text((left, top - 11), tile.title, ACCENT, large, anchor="ls")
        draw.text((left + _WIDTH, top - 11), tile.result, TEXT, small, anchor="rs")
        step = (_WIDTH + _GAP) // len(tile.planes)
        for at, plane in enumerate(tile.planes):
            canvas.paste(_panel(plane, step - _GAP), (left + at * step, top))
    baseline = canvas.height - 13
    draw.text((_MARGIN, baseline), footer, MUTED, small, anchor="ls")
    draw.text((canvas.width - _MARGIN, baseline), CREDIT, MUTED, small, anchor="rs")
    return as_png(canvas)


def _panel(plane: Plane, width: int) -> Image.Image:
    size = np.array([width, _HEIGHT])
    zoom = np.array(plane.pixel_mm[::-1]) * _HEIGHT / plane.height_mm
    start = (plane.hu.shape[::-1] - size / zoom) / 2
    grey = apply_window(plane.hu, plane.window_hu)
    box = tuple(np.round([*start, *(start + size / zoom)], 3))
    panel = grey.resize((width, _HEIGHT), Image.Resampling.BICUBIC, box).convert("RGB")

    draw, font = ImageDraw.Draw(panel), ImageFont.load_default(15)
    captions = [(np.array([5.0, 5.0]), plane.label)]
    for inside, caption in plane.findings:
        paths = [(path[:, ::-1] - 0.5 - start) * zoom for path in find_contours(np.pad(inside, 1), 0.5)]
        draw_outlines(panel, paths)
        if paths:
            (left, top), (right, bottom) = np.vstack(paths).min(0), np.vstack(paths).max(0)
            beside = (
                right + 8
                if right + 18 + font.getlength(caption) < width
                else left - 18 - font.getlength(caption)
            )
            captions.append((np.array([beside, (top + bottom) / 2 - 11]), caption))
    for (x, y), text in captions:
        draw.rounded_rectangle((x, y, x + font.getlength(text) + 10, y + 22), 4, PAGE)
        draw.text((x + 5, y + 11), text, TEXT, font, anchor="lm")
    draw.rectangle((0, 0, width - 1, _HEIGHT - 1), outline=LINE)
    return panel
