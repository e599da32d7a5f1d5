"""A finding in three planes, as a PNG that says all it must without the report."""

import textwrap
from collections.abc import Sequence
from threading import Lock

from PIL import Image, ImageDraw, ImageFont

from tomolens.core.findings import Detection, Finding, name_of
from tomolens.report.drawing import ACCENT, CREDIT, MUTED, PAGE, TEXT, apply_window, as_png, draw_outlines
from tomolens.report.finding_views import View

_PANEL, _MARGIN, _HEADING, _LINE_HEIGHT = 360, 14, 48, 18
_SHOWN = 2 / 3
_LETTER = "#f0c674"
_CHARACTERS_A_LINE = 165
_HALO = {"stroke_width": 2, "stroke_fill": "black"}


class Pictures:
    """Draws the findings of one detection, from any thread."""

    def __init__(self, detection: Detection) -> None:
        window, level_hu, width_hu = detection.lesion.window
        self._window_hu = (level_hu - width_hu / 2, level_hu + width_hu / 2)
        self._large, self._small = ImageFont.load_default(19), ImageFont.load_default(13)
        self._font_lock = Lock()
        about = f"{window} window, level {level_hu}, width {width_hu} HU. Model: {detection.model}. {CREDIT}."
        lines = [
            line for text in (about, detection.caveat) for line in textwrap.wrap(text, _CHARACTERS_A_LINE)
        ]
        top = _HEADING + _PANEL + 10
        self._blank = Image.new("RGB", (3 * _PANEL + 4 * _MARGIN, top + _LINE_HEIGHT * len(lines) + 10), PAGE)
        for number, line in enumerate(lines):
            ImageDraw.Draw(self._blank).text((_MARGIN, top + number * _LINE_HEIGHT), line, MUTED, self._small)

    def strip(self, views: Sequence[View]) -> Image.Image:
        """The three planes side by side."""
        strip = Image.new("RGB", (3 * _PANEL + 2 * _MARGIN, _PANEL), PAGE)
        for number, view in enumerate(views):
            strip.paste(self._panel(view), (number * (_PANEL + _MARGIN), 0))
        return strip

    def png(self, finding: Finding, strip: Image.Image) -> bytes:
        canvas = self._blank.copy()
        canvas.paste(strip, (_MARGIN, _HEADING))
        draw, name = ImageDraw.Draw(canvas), name_of(finding)
        with self._font_lock:
            draw.text((_MARGIN, _HEADING - 16), name, ACCENT, self._large, anchor="ls")
            after = 2 * _MARGIN + self._large.getlength(name)
            draw.text((after, _HEADING - 16), describe_finding(finding), TEXT, self._large, anchor="ls")
        return as_png(canvas, compress_level=1)

    def _panel(self, view: View) -> Image.Image:
        side = len(view.hu)
        start, zoom = side * (1 - _SHOWN) / 2, _PANEL / (side * _SHOWN)
        grey, box = apply_window(view.hu, self._window_hu), (start, start, side - start, side - start)
        panel = grey.resize((_PANEL, _PANEL), Image.Resampling.BICUBIC, box).convert("RGB")
        draw_outlines(panel, ((path - start) * zoom for path in view.outlines))

        draw, middle, end = ImageDraw.Draw(panel), _PANEL / 2, _PANEL - 12
        bar_mm = next((mm for mm in (100, 50, 20, 10) if mm <= view.field_mm * _SHOWN / 3.5), 5)
        left = end - bar_mm * zoom / view.pitch_mm
        draw.rectangle((left - 1, end - 2, end + 1, end + 1), "white", "black")
        spots = ((middle, 12), (end, middle), (middle, end), (12, middle))
        with self._font_lock:
            for spot, letter in zip(spots, view.hanging.letters, strict=True):
                draw.text(spot, letter, _LETTER, self._small, anchor="mm", **_HALO)  # type: ignore[arg-type]
            for spot, text, anchor in (
                ((8, 12), view.hanging.name, "lm"),
                (((left + end) / 2, end - 7), f"{bar_mm} mm", "ms"),
            ):
                draw.text(spot, text, "white", self._small, anchor=anchor, **_HALO)  # type: ignore[arg-type]
        return panel


def describe_finding(finding: Finding) -> str:
    """Such as "solid, left, 8.1 mm, slice 40, score 0.93"."""
    size, place = f"{finding.diameter_mm:.1f} mm", finding.location or finding.side
    score = "added by a reader" if finding.score is None else f"score {finding.score:.2f}"
    return ", ".join(filter(None, (finding.type, place, size, f"slice {finding.slice_number}", score)))
