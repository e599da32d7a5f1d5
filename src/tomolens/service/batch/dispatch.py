"""Orders to worker processes: on this machine, or under each thread of a Dask cluster's workers."""

import logging
import os
from collections.abc import Generator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor, as_completed
from dataclasses import replace
from functools import partial
from queue import SimpleQueue
from threading import local

from tomolens.core.errors import TomolensError
from tomolens.core.parallel import thread_count
from tomolens.service.batch.orders import CRASHED, DONE, FAILED, TIMED_OUT, Order, ScanStatus, process
from tomolens.service.batch.revisions import Prior, revise
from tomolens.service.batch.visits import Visit, choose_prior, in_visit_order
from tomolens.service.worker import CrashedError, TimedOutError, Worker
from tomolens.tasks.base import DetectorJob

_log = logging.getLogger(__name__)
_CONNECT_SECONDS = 15
_dask_thread = local()

Group = Sequence[Order]
Outcomes = list[tuple[Order, list[ScanStatus]]]
# Each order with what became of its scans, as they finish.
Finished = Generator[tuple[Order, list[ScanStatus]], None, None]


def _carry_out(group: Group, worker: Worker) -> Outcomes:
    """Each study by itself, so that one that hangs costs no other; then their revisions, visit by visit."""
    outcomes = []
    for order in group:
        try:
            outcomes.append((order, worker.call(partial(process, order), order.timeout_minutes)))
        except (TomolensError, OSError) as error:
            outcomes.append((order, [_failure(order, error)]))
    done = [(order, one) for order, own in outcomes for one in own if one.status == DONE]
    if not (done and isinstance(group[0].job, DetectorJob)):
        return outcomes
    latest: dict[tuple[str, int | None], ScanStatus] = {}
    earlier: list[Visit] = []
    for visit in in_visit_order(done):
        revised = [
            (order, _revise(order, one, choose_prior((order, one), earlier), worker)) for order, one in visit
        ]
        latest |= {(order.study.code, one.scan): one for order, one in revised}
        earlier = [(order, one) for order, one in revised if one.status == DONE] or earlier
    return [
        (order, [latest.get((order.study.code, one.scan), one) for one in own]) for order, own in outcomes
    ]


def _revise(order: Order, status: ScanStatus, prior: Prior | None, worker: Worker) -> ScanStatus:
    try:
        return worker.call(partial(revise, order, status, prior), order.timeout_minutes)
    except (TomolensError, OSError) as error:
        return replace(_failure(order, error), study=status.study, scan=status.scan)


def _failure(order: Order, error: Exception) -> ScanStatus:
    """The study's files are not looked at, since they may be what hangs."""
    statuses: dict[type, str] = {TimedOutError: TIMED_OUT, CrashedError: CRASHED}
    if status := statuses.get(type(error)):
        return ScanStatus(status, order.study.code, reason=str(error), cause=str(error))
    return ScanStatus(FAILED, order.study.code, reason=str(error), cause="Its worker failed.")


def on_this_machine(groups: Sequence[Group], processes: int | None = None) -> Finished:
    """The cores are shared out among the processes, which by default get one each."""
    count = min(processes or thread_count(), len(groups))
    workers = [Worker(max(thread_count() // count, 1)) for _ in range(count)]
    idle: SimpleQueue[Worker] = SimpleQueue()
    for worker in workers:
        idle.put(worker)

    def run(group: Group) -> Outcomes:
        worker = idle.get()
        try:
            return _carry_out(group, worker)
        finally:
            idle.put(worker)

    pool = ThreadPoolExecutor(count)
    try:
        for future in as_completed([pool.submit(run, group) for group in groups]):
            yield from future.result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
        for worker in workers:
            worker.close()


def on_cluster(groups: Sequence[Group], scheduler: str) -> Finished:
    """Dask gives the orders of a worker that dies to another."""
    import distributed

    try:
        client = distributed.Client(scheduler, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise TomolensError(f"Cannot reach a Dask scheduler at {scheduler}: {error}") from error
    with client:
        if not client.nthreads():
            _log.info("The scheduler has no workers yet. Waiting for one.")
        futures = dict(zip(client.map(_on_dask_worker, groups, pure=False), groups, strict=True))
        for future in distributed.as_completed(futures, loop=client.loop):
            group = futures.pop(future)
            try:
                outcomes = future.result()
            except CancelledError as error:
                raise TomolensError("The scheduler was lost. The same command takes up the work.") from error
            except Exception as error:
                reason, cause = f"{type(error).__name__}: {error}", "The cluster could not run it."
                outcomes = [
                    (order, [ScanStatus(CRASHED, order.study.code, None, reason, cause)]) for order in group
                ]
            yield from outcomes
            future.release()


def _on_dask_worker(group: Group) -> Outcomes:
    if not hasattr(_dask_thread, "worker"):
        # Dask counts a thread as a core. The process ends when Dask's own does.
        _dask_thread.worker = Worker(thread_count() if os.environ.get("TOMOLENS_THREADS") else 1)
    return _carry_out(group, _dask_thread.worker)
