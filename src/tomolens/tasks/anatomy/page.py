"""The report of `tomolens anatomy`: pictures by which to check the labels, and each structure's volume."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageColor, ImageDraw, ImageFont

from tomolens.core.arrays import Array
from tomolens.report.blocks import Block, Figure, Table, Text
from tomolens.report.cards import card_blocks
from tomolens.report.drawing import MUTED, PAGE, TEXT, apply_window, as_png
from tomolens.report.page import sections, write_page
from tomolens.tasks.anatomy.anatomy import TISSUES, Anatomy
from tomolens.tasks.anatomy.structures import NAMES, in_words, side_of

# In the order of `NAMES`.
_LOBE_COLOURS = ("#56b4e9", "#3a5fe0", "#e69f00", "#cc79a7", "#009e73")
_BONE_COLOURS = (
    "#f0e442",
    "#7fe3e0",
    "#ff7b6b",
    "#e86bff",
    "#8fa8ff",
    "#ffb877",
    "#9be36b",
    "#b79bff",
    "#fff",
)
_COLOURS = np.array([ImageColor.getrgb(one) for one in ("#000", *_LOBE_COLOURS, *_BONE_COLOURS)])
_WINDOW_HU, _TINT = (-1000, 600), 0.4
_HEIGHT, _MARGIN, _LINE, _LEGEND_WIDTH = 380, 12, 24, 220


def write_report(path: Path, title: str, anatomy: Anatomy, paragraphs: Sequence[str]) -> None:
    """`paragraphs` open the page: the notes on this scan, and the limits of the task."""
    volumes_ml = {name: ml for tissue in TISSUES for name, ml in anatomy.volumes_ml(tissue).items()}
    rows = [
        (label, in_words(name), round(volumes_ml[name]))
        for label, name in NAMES.items()
        if volumes_ml.get(name, 0) >= 1
    ]
    blocks: list[Block] = [Text("Before you use these labels", paragraphs)]
    if rows:
        caption = "Volumes are of the part within the scan. A lobe includes its vessels and its lesions."
        blocks += [
            Figure("labels", "The labels", _picture(anatomy, [row[0] for row in rows])),
            Table("structures", "Structures", ("Label", "Structure", "Volume (ml)"), rows, caption),
        ]
    if anatomy.model and anatomy.model.card:
        blocks += card_blocks(anatomy.model.card)
    write_page(path, title, sections(blocks))


def _picture(anatomy: Anatomy, shown: list[int]) -> bytes:
    panels = [(title, _panel(pixels, anatomy)) for title, pixels in _views(anatomy)]
    width = sum(panel.width + _MARGIN for _, panel in panels) + _LEGEND_WIDTH
    sheet, left = Image.new("RGB", (width, _HEIGHT + _LINE + 2 * _MARGIN), PAGE), _MARGIN
    draw, font = ImageDraw.Draw(sheet), ImageFont.load_default(15)
    for title, panel in panels:
        draw.text((left, _MARGIN), title, MUTED, font)
        sheet.paste(panel, (left, _MARGIN + _LINE))
        left += panel.width + _MARGIN
    for line, label in enumerate(shown, 1):
        top = _MARGIN + line * _LINE
        draw.rectangle((left, top + 2, left + 14, top + 16), tuple(_COLOURS[label]))
        draw.text((left + 22, top), in_words(NAMES[label]), TEXT, font)
    return as_png(sheet, 1)


def _views(anatomy: Anatomy) -> list[tuple[str, Array]]:
    """The skeleton from the front, and a sagittal plane through the middle of each lung."""
    labels, bone = anatomy.labels, anatomy.inside("bone")
    depths = bone.argmax(1)
    front = np.take_along_axis(labels, depths[:, None], 1)[:, 0] * bone.any(1)
    shade = 1.1 - 0.8 * depths / labels.shape[1]
    views = [("From the front (patient's right on the left)", _COLOURS[front] * shade.clip(0, 1)[..., None])]
    for side in ("right", "left"):
        lobes = [label for label, name in anatomy.names_of("lung").items() if side_of(name) == side]
        if (counts := np.isin(labels[::2, ::2], lobes).sum((0, 1))).any():
            column = round(np.average(np.arange(len(counts)), weights=counts))
            grey = np.asarray(apply_window(anatomy.grid.hu[..., column], _WINDOW_HU))[..., None]
            plane = labels[..., column]
            tinted = np.where(plane[..., None] > 0, grey * (1 - _TINT) + _COLOURS[plane] * _TINT, grey)
            views.append((f"The {side} lung (front on the left)", tinted))
    return views


def _panel(pixels: Array, anatomy: Anatomy) -> Image.Image:
    """Head up and true to scale, in a square."""
    along_mm, _, across_mm = anatomy.grid.geometry.spacing_mm
    sides_mm = np.array([pixels.shape[1] * across_mm, len(pixels) * along_mm])
    width, height = np.maximum(np.rint(sides_mm * _HEIGHT / sides_mm.max()), 1).astype(int).tolist()
    panel = Image.new("RGB", (_HEIGHT, _HEIGHT))
    image = Image.fromarray(pixels[::-1].astype(np.uint8)).resize((width, height), Image.Resampling.BILINEAR)
    panel.paste(image, ((_HEIGHT - width) // 2, (_HEIGHT - height) // 2))
    return panel
