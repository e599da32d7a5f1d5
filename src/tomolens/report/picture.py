"""Slices side by side as a PNG, for where a page cannot be shown."""

from collections.abc import Sequence

from PIL import Image, ImageDraw, ImageFont

from tomolens.core.arrays import Hu
from tomolens.report.drawing import ACCENT, CREDIT, LINE, MUTED, PAGE, TEXT, as_png, windowed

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
        panel = windowed(hu, _WINDOW_HU).resize(rounded.size, Image.Resampling.BICUBIC)
        canvas.paste(panel, (left, _HEADING), rounded)
        draw.rounded_rectangle((left, _HEADING, left + _PANEL - 1, _HEADING + height - 1), 8, outline=LINE)
        draw.text((left + 2, _HEADING - 14), label, ACCENT if number else TEXT, large, anchor="ls")
    baseline = canvas.height - 13
    draw.text((_MARGIN + 2, baseline), f"Soft-tissue window, {low} to {high} HU", MUTED, small, anchor="ls")
    draw.text((canvas.width - _MARGIN - 2, baseline), CREDIT, MUTED, small, anchor="rs")
    return as_png(canvas)
