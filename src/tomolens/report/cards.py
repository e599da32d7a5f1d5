"""What a page says about the model behind its results."""

import re
from typing import TYPE_CHECKING

from tomolens.report.blocks import Table, Text

if TYPE_CHECKING:
    from tomolens.models.card import Card


def card_blocks(card: "Card") -> list[Table | Text]:
    """The model, the scans it is meant for, its measured performance and its credit."""
    identity = f"Method: {card.method}. Checksum (SHA-256): {card.sha256[:12]}."
    blocks: list[Table | Text] = [
        Text(f"Model: {card.name}", [card.summary, meant_for(card), card.training, identity])
    ]
    title = f"Measured performance of {card.name}"
    if card.scores:
        # The checksum keeps two runs of one recipe from sharing a file.
        stem = "model-" + re.sub(r"[^\w-]+", "-", f"{card.name[:60]}-{card.sha256[:8]}")
        rows = [(score.name, score.value, score.unit, score.method) for score in card.scores]
        columns = ["Measure", "Value", "Unit", "How it was measured"]
        blocks.append(Table(stem, title, columns, rows, "From the model's card, not from this run."))
    else:
        blocks.append(Text(title, ["This model's card holds no measurements."]))
    if card.credit:
        blocks.append(Text(f"Credit for {card.name}", card.credit))
    return blocks


def meant_for(card: "Card") -> str:
    pixel, thickness = (_span(*mm) for mm in (card.meant_for.pixel_mm, card.meant_for.thickness_mm))
    return f"The model {card.name} is meant for pixels of {pixel} mm and slices {thickness} mm thick."


def _span(least: float, most: float) -> str:
    low, high = f"{least:.3g}", f"{most:.3g}"
    return low if low == high else f"{low} to {high}"
