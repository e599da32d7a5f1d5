"""A finding in three planes, as a PNG that says all it must without the report."""

import textwrap
from collections.abc import Sequence
from io import BytesIO
from threading import Lock

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from tomolens.core.findings import Detection, Finding, name_of
from tomolens.report.finding_views import View
from tomolens.report.picture import ACCENT, MUTED, PAGE, TEXT

# By what was sought: the name, level and width of one of the windows in viewer.js.
WINDOWS = {"nodule": ("Lung", -600, 1500), "bone lesion": ("Bone", 400, 1800)}
_PANEL, _MARGIN, _HEADING, _LINE_HEIGHT = 360, 14, 48, 18
_SHOWN = 2 / 3
_LETTER, _OUTLINE = "#f0c674", "#ff5f56"
_CHARACTERS_A_LINE = 165
_HALO = {"stroke_width": 2, "stroke_fill": "black"}


class Pictures:
    """Draws the findings of one detection, from any thread."""

    def __init__(self, detection: Detection) -> None:
        window, self._level_hu, self._width_hu = WINDOWS[detection.kind]
        self._large, self._small = ImageFont.load_default(19), ImageFont.load_default(13)
        self._font_lock = Lock()
        about = (
            f"{window} window, level {self._level_hu}, width {self._width_hu} HU. Model: {detection.model}. "
            "Tomolens: research software, not for diagnosis."
        )
        lines = [
            line for text in (about, detection.caveat) for line in textwrap.wrap(text, _CHARACTERS_A_LINE)
        ]
        top = _HEADING + _PANEL + 10
        self._blank = Image.new("RGB", (3 * _PANEL + 4 * _MARGIN, top + _LINE_HEIGHT * len(lines) + 10), PAGE)
        for number, line in enumerate(lines):
            ImageDraw.Draw(self._blank).text((_MARGIN, top + number * _LINE_HEIGHT), line, MUTED, self._small)

    def png(self, finding: Finding, views: Sequence[View]) -> bytes:
        canvas = self._blank.copy()
        for number, view in enumerate(views):
            canvas.paste(self._panel(view), (_MARGIN + number * (_PANEL + _MARGIN), _HEADING))
        draw, name = ImageDraw.Draw(canvas), name_of(finding)
        with self._font_lock:
            draw.text((_MARGIN, _HEADING - 16), name, ACCENT, self._large, anchor="ls")
            after = 2 * _MARGIN + self._large.getlength(name)
            draw.text((after, _HEADING - 16), described(finding), TEXT, self._large, anchor="ls")
        file = BytesIO()
        canvas.save(file, "PNG", compress_level=1)
        return file.getvalue()

    def _panel(self, view: View) -> Image.Image:
        grey = np.rint(np.clip((view.hu - self._level_hu) / self._width_hu + 0.5, 0, 1) * 255).astype(
            np.uint8
        )
        start, zoom = len(grey) * (1 - _SHOWN) / 2, _PANEL / (len(grey) * _SHOWN)
        box = (start, start, len(grey) - start, len(grey) - start)
        panel = Image.fromarray(grey).resize((_PANEL, _PANEL), Image.Resampling.BICUBIC, box).convert("RGB")
        # Drawn large and shrunk, since Pillow's lines have hard edges.
        lines = Image.new("L", (3 * _PANEL, 3 * _PANEL))
        for path in view.outlines:
            ImageDraw.Draw(lines).line(((path - start) * 3 * zoom).ravel().tolist(), 255, 5)
        panel.paste(_OUTLINE, mask=lines.reduce(3))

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


def described(finding: Finding) -> str:
    """Such as "solid, left, 8.1 mm, slice 40, score 0.93"."""
    size, score = f"{finding.diameter_mm:.1f} mm", f"score {finding.score:.2f}"
    return ", ".join(filter(None, (finding.type, finding.side, size, f"slice {finding.slice_number}", score)))
