"""Work on many slices at once, in bounded memory, and the display of its progress."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache, lru_cache
from threading import Lock, local
from typing import Any, TypeVar

from tomolens.core.errors import TomolensError

Item = TypeVar("Item")
Result = TypeVar("Result")

# Past this, memory grows and Python's own share of the work stops the speed from following.
MAX_DEFAULT_THREADS = 8
_thread = local()


def thread_count() -> int:
    """`TOMOLENS_THREADS` if set, or else the cores that this process may use."""
    if setting := os.environ.get("TOMOLENS_THREADS"):
        if not setting.isdecimal() or int(setting) < 1:
            raise TomolensError(f"TOMOLENS_THREADS must be a positive whole number, not {setting!r}.")
        return int(setting)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(cores, MAX_DEFAULT_THREADS)


def in_worker() -> bool:
    """Whether the caller runs inside `ordered_map`, where the other cores are already busy."""
    return getattr(_thread, "is_worker", False)


def ordered_map(
    function: Callable[[Item], Result], items: Iterable[Item], most: int | None = None
) -> Iterator[Result]:
    """`map` on at `most` so many threads. Unlike `Executor.map`, it runs only a few items ahead."""
    items = list(items)
    threads = min(thread_count(), len(items), most or len(items))
    if threads <= 1 or in_worker():
        yield from map(function, items)
        return
    pool = ThreadPoolExecutor(threads, initializer=lambda: setattr(_thread, "is_worker", True))
    pending: deque[Future[Result]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > 2 * threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def remember(function: Callable[[int], Result], count: int | None = None) -> Callable[[int], Result]:
    """Keep the latest `count` results; a second thread waits for one instead of computing it again."""
    guard = Lock()

    @lru_cache(maxsize=count or 4 * thread_count() + 4)
    def slot(index: int) -> tuple[Lock, Callable[[], Result]]:
        return Lock(), cache(lambda: function(index))

    def recall(index: int) -> Result:
        with guard:
            lock, result = slot(index)
        with lock:
            return result()

    return recall


Display = Callable[[Iterable[Any], str, int], Iterable[Any]]

_display: ContextVar[Display | None] = ContextVar("display", default=None)


def track(items: Iterable[Item], label: str, total: int) -> Iterable[Item]:
    """Pass `items` through the current display, if there is one."""
    display = _display.get()
    return display(items, label, total) if display else items


@contextmanager
def show_progress(display: Display) -> Iterator[None]:
    """Show this thread's `track` loops with `display(items, label, total)`."""
    token = _display.set(display)
    try:
        yield
    finally:
        _display.reset(token)
