"""The whole node: a listener, a processor and a forwarder for each route, around one spool."""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from threading import Thread

from pynetdicom import AE, _config

from tomolens.core.errors import TomolensError
from tomolens.core.parallel import thread_count
from tomolens.service.jobs import describe
from tomolens.service.node.access import Callers, Tls
from tomolens.service.node.agenda import Agenda
from tomolens.service.node.forwarder import Forwarder
from tomolens.service.node.listener import listen
from tomolens.service.node.processor import Processor
from tomolens.service.node.routes import Route
from tomolens.service.node.spool import Spool
from tomolens.service.worker import Worker

_log = logging.getLogger(__name__)
_KEEP_QUIET_PERIODS = 10


@dataclass(frozen=True)
class Node:
    """The settings of `tomolens serve`, which docs/node.md explains. `routes` are by called AE title."""

    routes: Mapping[str, Route]
    spool: Path
    port: int
    host: str = "127.0.0.1"
    allow: Sequence[str] = ()
    quiet_seconds: float = 30
    keep_seconds: float | None = None
    timeout_minutes: float = 60
    tls: Tls = field(default_factory=Tls)


@contextmanager
def run_node(node: Node) -> Iterator[int]:
    """Serve, on other threads, for the length of the block. Yields the port."""
    # pynetdicom's own account of each message is slow to write, and full of UIDs.
    _config.LOG_HANDLER_LEVEL = "none"
    callers, tls = Callers(node.host, node.allow), node.tls.for_listening()
    if node.tls.ca and not tls and not any(route.forward.tls for route in node.routes.values()):
        raise TomolensError("`tls_ca` has no effect without `tls_cert` or `forward_tls`.")
    spool, worker, quiet = Spool(node.spool), Worker(thread_count()), Agenda()
    outgoing = {title: Agenda() for title in node.routes}
    keep_seconds = (
        _KEEP_QUIET_PERIODS * node.quiet_seconds if node.keep_seconds is None else node.keep_seconds
    )
    processor = Processor(spool, node.routes, quiet, outgoing, worker, keep_seconds, node.timeout_minutes)

    def store(key: str, route: str, name: str, data: bytes) -> None:
        # Before, so that the series is not taken for quiet meanwhile; after, since writing may take long.
        quiet.add(key, node.quiet_seconds, replace=True)
        try:
            spool.store(key, route, name, data)
        finally:
            quiet.add(key, node.quiet_seconds, replace=True)

    def note_failure(key: str, reason: str) -> None:
        # The log has it too, should the disk be the trouble.
        with suppress(OSError, TomolensError):
            spool.update(key, problem=reason)

    def start(agenda: Agenda, step: Callable[[str], None], interrupt: Callable[[], None]) -> None:
        thread = Thread(target=agenda.work, args=(step, note_failure), daemon=True)
        thread.start()
        stack.callback(thread.join, 15)
        stack.callback(interrupt)
        stack.callback(agenda.close)

    with ExitStack() as stack:
        stack.enter_context(spool.claim())
        _resume(spool, quiet, node.quiet_seconds)
        for title, route in node.routes.items():
            ae, context = AE(title), node.tls.for_forwarding() if route.forward.tls else None
            start(outgoing[title], Forwarder(spool, ae, route.forward, context, quiet).deliver, ae.shutdown)
            _log.info("%s: %s; to %s.", title, describe(route.job), route.forward)
        start(quiet, processor.look_at, worker.close)
        port = stack.enter_context(listen((node.host, node.port), node.routes, callers, tls, store))
        _log.info("Listening on %s, port %d%s.", node.host, port, ", with TLS" if tls else "")
        yield port


def _resume(spool: Spool, quiet: Agenda, quiet_seconds: float) -> None:
    """Each series waits a whole quiet period again, since its sender may have been cut off."""
    for key in spool.keys_with_files():
        try:
            goes_last = bool(spool.record(key).set_aside)
        except TomolensError:
            goes_last = True
        quiet.add(key, quiet_seconds + goes_last)
