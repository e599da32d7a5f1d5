"""Messages and progress bars, all on standard error."""

import logging
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from tomolens.core.progress import displayed


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def say_notes(notes: Iterable[str]) -> None:
    for note in notes:
        say(f"Note: {note}")


class _Sayer(logging.Handler):
    """Looks standard error up each time, since a progress bar takes it over to stay below the messages."""

    def emit(self, record: logging.LogRecord) -> None:
        say(self.format(record))


@contextmanager
def progress_bars() -> Iterator[None]:
    """Show the library's log messages, and on a terminal its progress."""
    logger = logging.getLogger("tomolens")
    logger.setLevel(logging.INFO)
    logger.propagate = False
    logger.addHandler(_Sayer())
    with displayed(_bar):
        yield


def _bar(items: Iterable[Any], label: str, total: int) -> Iterable[Any]:
    if total < 2 or not sys.stderr.isatty():
        return items
    from rich.console import Console
    from rich.progress import track

    return track(items, label, total, console=Console(stderr=True), transient=True)
