"""Results, from the spool to their destination by C-STORE."""

import logging
import shutil
import ssl
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from pydicom import uid as uids
from pydicom.filereader import read_file_meta_info
from pynetdicom import AE, evt
from pynetdicom.association import Association
from pynetdicom.presentation import build_context
from pynetdicom.status import code_to_category

from tomolens.core.errors import TomolensError
from tomolens.service.node.access import tune
from tomolens.service.node.agenda import Agenda
from tomolens.service.node.routes import Destination
from tomolens.service.node.spool import Spool

_log = logging.getLogger(__name__)
_CONNECT_SECONDS, _REPLY_SECONDS = 10, 120
# What some archives answer when a file is sent again because the node died before it heard their reply.
_DUPLICATE = 0x0111


@dataclass(frozen=True)
class Forwarder:
    """One route's deliveries. `quiet` is the processor's agenda, to which each series then returns."""

    spool: Spool
    ae: AE
    destination: Destination
    tls: ssl.SSLContext | None
    quiet: Agenda

    def deliver(self, key: str) -> None:
        """Raises unless all has arrived. A file leaves the spool as soon as it has."""
        if not self._stands(key, begin=False):
            return
        paths = sorted(self.spool.result_folder(key).glob("*.dcm"))
        if files := {path: read_file_meta_info(path).MediaStorageSOPClassUID for path in paths}:
            with self._association(set(files.values())) as association:
                if not self._stands(key, begin=True):
                    return
                self._send(association, files)
        with self.spool.lock:
            result = self.spool.record(key).sending
            self.spool.update(
                key, sending=None, delivered=result, delivered_at=time.time(), problem="", set_aside=""
            )
            self.quiet.add(key)
        _log.info("Series %s: delivered to %s.", key, self.destination)

    def _stands(self, key: str, begin: bool) -> bool:
        """Late slices withdraw a result until its first file goes. After that it is sent to the end."""
        with self.spool.lock:
            result = self.spool.record(key).sending
            if result is None or result.begun:
                return result is not None
            if result.snapshot != self.spool.images(key).snapshot:
                self.spool.update(key, sending=None, problem="")
                shutil.rmtree(self.spool.result_folder(key), ignore_errors=True)
                self.quiet.add(key)
                return False
            if begin:
                self.spool.update(key, sending=result.model_copy(update={"begun": True}))
            return True

    @contextmanager
    def _association(self, classes: set[uids.UID]) -> Iterator[Association]:
        to, syntaxes = self.destination, [uids.ExplicitVRLittleEndian, uids.ImplicitVRLittleEndian]
        self.ae.connection_timeout = _CONNECT_SECONDS
        self.ae.dimse_timeout = self.ae.network_timeout = _REPLY_SECONDS
        association = self.ae.associate(
            to.host,
            to.port,
            [build_context(sop_class, list(syntaxes)) for sop_class in sorted(classes)],
            to.title,
            tls_args=(self.tls, to.host) if self.tls else None,
            evt_handlers=[
                (evt.EVT_CONN_OPEN, lambda event: tune(event.assoc.dul.socket.socket, _REPLY_SECONDS))
            ],
        )
        if association.is_rejected:
            raise TomolensError(f"{to} rejected the call. Does it know the AE title {self.ae.ae_title}?")
        if not association.is_established:
            if association.rejected_contexts:
                raise TomolensError(f"{to} does not accept {', '.join(one.name for one in sorted(classes))}.")
            raise TomolensError(
                f"{to} cannot be reached{', or TLS failed, as the log says' if self.tls else ''}."
            )
        try:
            yield association
        finally:
            association.release()

    def _send(self, association: Association, files: dict[Path, uids.UID]) -> None:
        accepted = {context.abstract_syntax for context in association.accepted_contexts}
        problem = ""
        for path, sop_class in files.items():
            if sop_class not in accepted:
                problem = f"does not accept {sop_class.name}"
                continue
            status = association.send_c_store(path).get("Status") if association.is_established else None
            if status is None:
                raise TomolensError(f"{self.destination} broke off the transfer.")
            if status == _DUPLICATE or code_to_category(status) in ("Success", "Warning"):
                path.unlink()
            else:
                problem = f"refused a file, with status 0x{status:04X}"
        if problem:
            raise TomolensError(f"{self.destination} {problem}.")
