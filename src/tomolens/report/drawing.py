"""What the pictures drawn with Pillow share, and the simplest of them."""

from collections.abc import Iterable, Sequence
from io import BytesIO

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from tomolens.core.arrays import Array, Hu

PAGE, LINE, TEXT, MUTED, ACCENT = "#0d1117", "#2b3441", "#e4e9f0", "#9aa7b8", "#58c4dd"
CREDIT = "Tomolens: research software, not for diagnosis"
_OUTLINE, _SMOOTHING = "#ff5f56", 3


def apply_window(hu: Hu, window_hu: tuple[float, float]) -> Image.Image:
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


_WINDOW_HU = (-160, 240)
_PANEL, _MARGIN, _HEADING, _FOOTER = 512, 16, 48, 36


def before_after_png(before_hu: Hu, after_hu: Hu, labels: Sequence[str] = ("Before", "After")) -> bytes:
    """Two (row, column) slices of one field, with square pixels, labelled, in a soft-tissue window."""
    height = round(_PANEL * before_hu.shape[0] / before_hu.shape[1])
    canvas = Image.new("RGB", (2 * _PANEL + 3 * _MARGIN, _HEADING + height + _FOOTER), PAGE)
    draw = ImageDraw.Draw(canvas)
    large, small = ImageFont.load_default(20), ImageFont.load_default(14)
    low, high = _WINDOW_HU
    rounded = Image.new("L", (_PANEL, height))
    ImageDraw.Draw(rounded).rounded_rectangle((0, 0, _PANEL - 1, height - 1), 8, fill=255)
    for number, (hu, label) in enumerate(zip((before_hu, after_hu), labels, strict=True)):
        left = _MARGIN + number * (_PANEL + _MARGIN)
        panel = apply_window(hu, _WINDOW_HU).resize(rounded.size, Image.Resampling.BICUBIC)
        canvas.paste(panel, (left, _HEADING), rounded)
        draw.rounded_rectangle((left, _HEADING, left + _PANEL - 1, _HEADING + height - 1), 8, outline=LINE)
        draw.text((left + 2, _HEADING - 14), label, ACCENT if number else TEXT, large, anchor="ls")
    baseline = canvas.height - 13
    draw.text((_MARGIN + 2, baseline), f"Soft-tissue window, {low} to {high} HU", MUTED, small, anchor="ls")
    draw.text((canvas.width - _MARGIN - 2, baseline), CREDIT, MUTED, small, anchor="rs")
    return as_png(canvas)
