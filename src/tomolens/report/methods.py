"""The registry as `tomolens models` prints it."""

from tomolens.models.card import Card
from tomolens.models.registry import METHODS
from tomolens.report.blocks import Table, Text
from tomolens.report.cards import card_blocks
from tomolens.report.tables import markdown


def methods_table() -> Table:
    rows = [(method.name, method.task, method.availability, method.summary) for method in METHODS.values()]
    return Table("methods", "Methods", ["Name", "Task", "Weights", "What it is"], rows)


def card_as_markdown(card: Card) -> str:
    parts = []
    for number, block in enumerate(card_blocks(card)):
        parts.append(f"{'###' if number else '##'} {block.title}")
        parts += block.paragraphs if isinstance(block, Text) else [markdown(block)]
    return "\n\n".join(parts)


def cards_as_markdown() -> str:
    """The cards of the default models in full, and how each of the other shipped models was trained."""
    cards = [card for method in METHODS.values() if (card := method.card)]
    parts = [card_as_markdown(card) for card in cards if card.method == card.task]
    rows = [(card.method, card.training) for card in cards if card.method != card.task]
    caption = "Their whole cards, with patients and credit, are in `tomolens models --json`."
    parts += ["## The papers' networks", markdown(Table("papers", "", ["Method", "Training"], rows)), caption]
    return "\n\n".join(parts)
