"""Orders to worker processes: on this machine, or under each thread of a Dask cluster's workers."""

import logging
import os
from collections.abc import Generator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor, as_completed
from functools import partial
from queue import SimpleQueue
from threading import local

from tomolens.core.errors import TomolensError
from tomolens.core.parallel import thread_count
from tomolens.service.batch.orders import CRASHED, FAILED, TIMED_OUT, Order, ScanStatus, process
from tomolens.service.worker import CrashedError, TimedOutError, Worker

_log = logging.getLogger(__name__)
_CONNECT_SECONDS = 15
_dask_thread = local()

# Each order with its outcomes, as they finish.
Finished = Generator[tuple[Order, list[ScanStatus]], None, None]


def _carry_out(order: Order, worker: Worker) -> list[ScanStatus]:
    try:
        return worker.call(partial(process, order), order.timeout_minutes)
    except (TomolensError, OSError) as error:
        statuses: dict[type, str] = {TimedOutError: TIMED_OUT, CrashedError: CRASHED}
        return [ScanStatus(status=statuses.get(type(error), FAILED), reason=str(error))]


def on_this_machine(orders: Sequence[Order], processes: int | None = None) -> Finished:
    """The cores are shared out among the processes, which by default get one each."""
    count = min(processes or thread_count(), len(orders))
    workers = [Worker(max(thread_count() // count, 1)) for _ in range(count)]
    idle: SimpleQueue[Worker] = SimpleQueue()
    for worker in workers:
        idle.put(worker)

    def run(order: Order) -> tuple[Order, list[ScanStatus]]:
        worker = idle.get()
        try:
            return order, _carry_out(order, worker)
        finally:
            idle.put(worker)

    pool = ThreadPoolExecutor(count)
    try:
        for future in as_completed([pool.submit(run, order) for order in orders]):
            yield future.result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
        for worker in workers:
            worker.close()


def on_cluster(orders: Sequence[Order], scheduler: str) -> Finished:
    """Dask gives the orders of a worker that dies to another."""
    import distributed

    try:
        client = distributed.Client(scheduler, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise TomolensError(f"Cannot reach a Dask scheduler at {scheduler}: {error}") from error
    with client:
        if not client.nthreads():
            _log.info("The scheduler has no workers yet. Waiting for one.")
        futures = dict(zip(client.map(_on_dask_worker, orders, pure=False), orders, strict=True))
        for future in distributed.as_completed(futures, loop=client.loop):
            try:
                outcomes = future.result()
            except CancelledError as error:
                raise TomolensError("The scheduler was lost. The same command takes up the work.") from error
            except Exception as error:
                outcomes = [ScanStatus(status=CRASHED, reason=f"{type(error).__name__}: {error}")]
            yield futures.pop(future), outcomes
            future.release()


def _on_dask_worker(order: Order) -> list[ScanStatus]:
    if not hasattr(_dask_thread, "worker"):
        # Dask counts a thread as a core. The process ends when Dask's own does.
        _dask_thread.worker = Worker(thread_count() if os.environ.get("TOMOLENS_THREADS") else 1)
    return _carry_out(order, _dask_thread.worker)
