"""The one job that the viewer runs at a time, and how far it has got."""

import threading
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from tomolens.core.columns import Record
from tomolens.core.errors import TomolensError
from tomolens.core.parallel import show_progress
from tomolens.service.worker import reason_for


class Runner:
    """`status` has a run's `title`, `study`, `step` and `share`, and at its end a `result` or `failure`."""

    def __init__(self) -> None:
        self.status: Record = {"running": False}
        self._stop, self._lock = threading.Event(), threading.Lock()
        self._thread: threading.Thread | None = None

    def start(self, title: str, study: int, work: Callable[[], str]) -> None:
        with self._lock:
            if self.status["running"]:
                raise TomolensError(f"{self.status['title']} is still running. Wait for it, or stop it.")
            self._stop.clear()
            self.status = {"running": True, "title": title, "study": study, "step": "", "share": None}
            self._thread = threading.Thread(target=self._run, args=[work])
            self._thread.start()

    def stop(self) -> None:
        """End the run at its next slice or tile, and wait until its unfinished output is cleared away."""
        self._stop.set()
        if self._thread:
            self._thread.join()

    def _run(self, work: Callable[[], str]) -> None:
        try:
            with show_progress(self._follow):
                outcome = {"result": work()}
        except Exception as error:
            outcome = {"failure": reason_for(error)}
        self.status = self.status | outcome | {"running": False}

    def _follow(self, items: Iterable[Any], label: str, total: int) -> Iterator[Any]:
        for done, item in enumerate(items):
            if self._stop.is_set():
                raise TomolensError("Stopped. Nothing was written.")
            self.status = self.status | {"step": label, "share": done / max(total, 1)}
            yield item
        self.status = self.status | {"step": "", "share": None}
