"""Progress of long loops. Silent unless an entry point installs a display."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

Item = TypeVar("Item")
Display = Callable[[Iterable[Any], str, int], Iterable[Any]]

_display: ContextVar[Display | None] = ContextVar("display", default=None)


def tracked(items: Iterable[Item], label: str, total: int) -> Iterable[Item]:
    """Pass `items` through the current display, if there is one."""
    display = _display.get()
    return display(items, label, total) if display else items


@contextmanager
def displayed(display: Display) -> Iterator[None]:
    """Show this thread's `tracked` loops with `display(items, label, total)`."""
    token = _display.set(display)
    try:
        yield
    finally:
        _display.reset(token)
