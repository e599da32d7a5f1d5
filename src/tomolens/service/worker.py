"""A process that runs one call at a time, so that a crash or a hang costs only that call.

It lives from call to call, and so loads a model once. It is no `multiprocessing` child, because Dask's
workers may not have those, and because it must end when its parent is killed.
"""

import os
import pickle
import signal
import subprocess
import sys
import traceback
import warnings
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from queue import SimpleQueue
from threading import Event, Lock, Thread, Timer
from typing import Any, TypeVar

from tomolens.core.errors import TomolensError

Result = TypeVar("Result")
_THREAD_SETTINGS = ("TOMOLENS_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")


class CrashedError(TomolensError):
    """The process died twice over one call."""


class TimedOutError(TomolensError):
    """A call took too long, and its process was killed."""


class Worker:
    """One thread makes the calls; any thread may close it. The process starts with the first call."""

    def __init__(self, threads: int) -> None:
        self._threads = threads
        self._process: subprocess.Popen[bytes] | None = None
        self._lock, self._closed = Lock(), False

    def call(self, function: Callable[[], Result], timeout_minutes: float) -> Result:
        """The result of a picklable `function`. It raises `TomolensError` or `OSError`, and nothing else."""
        # The first death may have had nothing to do with this call.
        with suppress(CrashedError):
            return self._attempt(function, timeout_minutes)
        return self._attempt(function, timeout_minutes)

    def close(self) -> None:
        with self._lock:
            self._closed = True
            if self._process:
                self._process.kill()
                self._process.wait()

    def _attempt(self, function: Callable[[], Result], timeout_minutes: float) -> Result:
        process, late = self._running_process(), Event()
        assert process.stdin and process.stdout

        def give_up() -> None:
            late.set()
            process.kill()

        timer = Timer(60 * timeout_minutes, give_up)
        timer.daemon = True
        timer.start()
        try:
            pickle.dump(pickle.dumps(function), process.stdin)
            process.stdin.flush()
            result, error = pickle.load(process.stdout)
        except (EOFError, OSError, pickle.UnpicklingError):
            process.kill()
            with suppress(OSError):  # Windows fails to close a pipe that nobody reads any more.
                process.stdin.close()
            process.stdout.close()
            process.wait()
            self._process = None
            if late.is_set():
                raise TimedOutError(
                    f"It took longer than the limit of {timeout_minutes:g} minutes."
                ) from None
            raise CrashedError(
                f"Its process died, with status {process.returncode}. Memory may have run out."
            ) from None
        finally:
            timer.cancel()
        if error:
            raise error
        return result

    def _running_process(self) -> subprocess.Popen[bytes]:
        with self._lock:
            if self._closed:
                raise CrashedError("It was interrupted.")
            if self._process is None:
                settings = dict.fromkeys(_THREAD_SETTINGS, str(self._threads))
                self._process = subprocess.Popen(
                    [sys.executable, "-P", "-m", __name__],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    env={**os.environ, **settings, "PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
                )
            return self._process


def reason_for(error: Exception) -> str:
    """Why something failed. An unforeseen error gives only its place, as its text may quote a header."""
    if isinstance(error, TomolensError | OSError):
        return str(error)
    place = traceback.extract_tb(error.__traceback__)[-1]
    return f"An unexpected {type(error).__name__} in {Path(place.filename).name}, line {place.lineno}."


def _serve() -> None:
    # Ctrl-C and service managers signal every process of a group. The parent decides what follows.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    # They may quote a header's values.
    warnings.filterwarnings("ignore", category=UserWarning, module=r"pydicom\.")
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    # On Windows, a library cannot be loaded while any thread waits on standard input itself.
    requests = os.fdopen(os.dup(0), "rb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    calls: SimpleQueue[bytes] = SimpleQueue()

    def listen() -> None:
        try:
            while True:
                calls.put(pickle.load(requests))
        finally:
            os._exit(0)

    Thread(target=listen, daemon=True).start()
    while True:
        reply: tuple[Any, Exception | None]
        try:
            reply = pickle.loads(calls.get())(), None
        except Exception as error:
            reply = None, error if isinstance(error, OSError) else TomolensError(reason_for(error))
        pickle.dump(reply, replies)
        replies.flush()


if __name__ == "__main__":
    _serve()
