"""Which series to look at next, and when."""

import logging
import time
from collections import Counter
from collections.abc import Callable
from threading import Condition

from tomolens.service.worker import reason_for

_log = logging.getLogger(__name__)
_LONGEST_WAIT_SECONDS = 300


class Agenda:
    """Keys, each with the time at which it is due. One thread works through them; any may add."""

    def __init__(self) -> None:
        self._due: dict[str, float] = {}
        self._changed = Condition()
        self.closed = False

    def __contains__(self, key: str) -> bool:
        return key in self._due

    def add(self, key: str, seconds: float = 0, replace: bool = False) -> None:
        """A key that is already waiting keeps its time, unless `replace`."""
        with self._changed:
            if key not in self._due:
                self._changed.notify()
            elif not replace:
                return
            self._due[key] = time.monotonic() + seconds

    def close(self) -> None:
        with self._changed:
            self.closed = True
            self._changed.notify()

    def work(self, step: Callable[[str], None], on_failure: Callable[[str, str], None]) -> None:
        """Take `step` for each key until closed. One that raises is tried again, ever less often."""
        failures = Counter[str]()
        while key := self._next():
            try:
                step(key)
                del failures[key]
            except Exception as error:
                if self.closed:
                    return
                seconds = min(2 ** failures[key], _LONGEST_WAIT_SECONDS)
                failures[key] += 1
                _log.warning("Series %s: %s Trying again in %d s.", key, reason_for(error), seconds)
                self.add(key, seconds)
                on_failure(key, reason_for(error))

    def _next(self) -> str | None:
        with self._changed:
            while not self.closed:
                key = min(self._due, key=self._due.__getitem__, default=None)
                if key is not None and self._due[key] <= time.monotonic():
                    del self._due[key]
                    return key
                # At least once a second, since `add` does not wake us for a time that it replaces.
                self._changed.wait(None if key is None else min(self._due[key] - time.monotonic(), 1))
            return None
