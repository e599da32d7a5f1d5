"""Choosing a few of many."""

from collections.abc import Sequence
from typing import TypeVar

Item = TypeVar("Item")


def spread(items: Sequence[Item], count: int) -> list[Item]:
    """At most `count` of the items: the middle one of each of that many equal runs."""
    count = min(count, len(items))
    return [items[(2 * run + 1) * len(items) // (2 * count)] for run in range(count)]
