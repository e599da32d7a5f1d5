"""What a page says about the model behind its results."""

import re

from tomolens.models.card import Card
from tomolens.models.registry import METHODS
from tomolens.report.blocks import Table, Text
from tomolens.report.tables import markdown


def methods_table() -> Table:
    rows = [(method.name, method.task, method.availability, method.summary) for method in METHODS.values()]
    return Table("methods", "Methods", ["Name", "Task", "Weights", "What it is"], rows)


def cards_as_markdown() -> str:
    """The cards of the default models in full, and how each of the other shipped models was trained."""
    cards = [card for method in METHODS.values() if (card := method.card)]
    parts = []
    for card in (card for card in cards if card.method == card.task):
        for number, block in enumerate(card_blocks(card)):
            parts.append(f"{'###' if number else '##'} {block.title}")
            parts += block.paragraphs if isinstance(block, Text) else [markdown(block)]
    rows = [(card.method, card.training) for card in cards if card.method != card.task]
    caption = "Their whole cards, with patients and credit, are in `tomolens models --json`."
    parts += ["## The papers' networks", markdown(Table("papers", "", ["Method", "Training"], rows)), caption]
    return "\n\n".join(parts)


def card_blocks(card: Card) -> list[Table | Text]:
    """The model, the scans it is meant for, its measured performance and its credit."""
    pixel, thickness = (_span(*mm) for mm in (card.meant_for.pixel_mm, card.meant_for.thickness_mm))
    meant_for = f"Meant for scans with pixels of {pixel} mm and slices {thickness} mm thick."
    identity = f"Method: {card.method}. Checksum (SHA-256): {card.sha256[:12]}."
    blocks: list[Table | Text] = [
        Text(f"Model: {card.name}", [card.summary, meant_for, card.training, identity])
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


def _span(least: float, most: float) -> str:
    low, high = f"{least:.3g}", f"{most:.3g}"
    return low if low == high else f"{low} to {high}"
