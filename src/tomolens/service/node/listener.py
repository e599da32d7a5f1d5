"""The listening side: C-ECHO, and C-STORE into the spool."""

import io
import logging
import socket
import ssl
import uuid
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from functools import lru_cache
from socketserver import BaseServer
from threading import Thread
from typing import Any

from pydicom import uid as uids
from pynetdicom import AE, evt
from pynetdicom.presentation import PresentationContext, build_context
from pynetdicom.service_class import ServiceClass, StorageServiceClass, VerificationServiceClass
from pynetdicom.sop_class import register_uid, uid_to_service_class
from pynetdicom.transport import ThreadedAssociationServer

from tomolens.core.errors import TomolensError
from tomolens.io.dicom.header import Header, read_header
from tomolens.io.dicom.kinds import why_not_ct
from tomolens.io.dicom.origin import is_uid
from tomolens.io.dicom.pixels import READABLE_SYNTAXES
from tomolens.service.node.access import Callers, tune
from tomolens.service.node.spool import digest
from tomolens.service.worker import reason_for

_log = logging.getLogger(__name__)
_SUCCESS = 0x0000
_OUT_OF_RESOURCES = 0xA700
_DOES_NOT_MATCH = 0xA900
_CANNOT_UNDERSTAND = 0xC000
# Result, source and reason (PS3.8, section 9.3.4).
_UNKNOWN_CALLER, _UNKNOWN_TITLE = (1, 1, 3), (1, 1, 7)
_IDLE_SECONDS = 60
_MAX_ASSOCIATIONS = 32
_PDU_BYTES = 2**20
_VERIFICATION = "1.2.840.10008.1.1"
_SERVICES = (StorageServiceClass, VerificationServiceClass)
_UIDS = ("StudyInstanceUID", "SeriesInstanceUID", "SOPInstanceUID")
_LOSSLESS = frozenset(
    syntax
    for syntax in uids.AllTransferSyntaxes
    if not syntax.is_compressed or ("Lossless" in syntax.name and "Lossy" not in syntax.name)
)

# Takes the series' key, its route, the image's name and the file, and returns once that is on disk.
Store = Callable[[str, str, str, bytes], None]


class _Server(ThreadedAssociationServer):
    request_queue_size = _MAX_ASSOCIATIONS
    daemon_threads = True
    callers: Callers

    def get_request(self) -> tuple[socket.socket, Any]:
        assert self.socket
        connection, address = self.socket.accept()
        tune(connection, _IDLE_SECONDS)
        if self.ssl_context:
            # The handshake is left to the connection's own thread, where a silent caller holds up no other.
            connection = self.ssl_context.wrap_socket(connection, True, do_handshake_on_connect=False)
        return connection, address

    def finish_request(self, request: Any, client_address: Any) -> None:
        try:
            if self.ssl_context:
                request.do_handshake()
        except OSError:
            self.shutdown_request(request)
        else:
            super().finish_request(request, client_address)

    def verify_request(self, request: Any, client_address: Any) -> bool:
        if not (allowed := self.callers.admit(client_address[0])):
            _log.warning("Refused a call from %s, which is not an allowed address.", client_address[0])
        return allowed


@contextmanager
def listen(
    address: tuple[str, int],
    titles: Collection[str],
    callers: Callers,
    tls: ssl.SSLContext | None,
    store: Store,
) -> Iterator[int]:
    """Receive for the length of the block. Yields the port."""
    # pynetdicom carries on if a handler raises. Nobody can call this title, so that would be a rejection.
    ae = AE(uuid.uuid4().hex[:16])
    ae.require_called_aet = True
    ae.maximum_associations = _MAX_ASSOCIATIONS
    ae.maximum_pdu_size = _PDU_BYTES
    ae.network_timeout = _IDLE_SECONDS
    handlers: list[Any] = [(evt.EVT_REQUESTED, _negotiate, [titles, callers, store])]
    try:
        server = ae.make_server(
            address,
            contexts=[build_context(_VERIFICATION)],
            ssl_context=tls,
            evt_handlers=handlers,
            server_class=_Server,
        )
    except OSError as error:
        raise TomolensError(f"Cannot listen on {address[0]}, port {address[1]}: {error.strerror}.") from error
    assert isinstance(server, _Server)
    server.callers = callers
    Thread(target=server.serve_forever, daemon=True).start()
    try:
        yield server.server_address[1]
    finally:
        BaseServer.shutdown(server)
        server.server_close()
        ae.shutdown()


def _negotiate(event: evt.Event, titles: Collection[str], callers: Callers, store: Store) -> None:
    association = event.assoc
    request, address = association.requestor.primitive, association.requestor.address
    assert request
    called, calling = request.called_ae_title, request.calling_ae_title
    is_allowed = callers.admit(address, calling)
    if is_allowed and called in titles:
        association.acceptor.supported_contexts = _contexts_for(request.presentation_context_definition_list)
        association.acceptor.ae_title = called
        association.bind(evt.EVT_C_STORE, _answer_store, [called, store])
        return
    reason = f"there is no route {called!r}" if is_allowed else "it is not an allowed caller"
    _log.warning("Refused %r at %s: %s.", calling, address, reason)
    association.acse.send_reject(*(_UNKNOWN_TITLE if is_allowed else _UNKNOWN_CALLER))
    association.kill()


def _contexts_for(proposed: list[PresentationContext]) -> list[PresentationContext]:
    """Syntaxes in the caller's own order, so that it need not convert, but with the lossy ones last.

    What will be discarded is taken in any syntax, since a refusal stops some senders in mid-series.
    """
    syntaxes: dict[uids.UID, list[uids.UID]] = {}
    for context in proposed:
        if (sop_class := context.abstract_syntax) and _is_served(sop_class):
            syntaxes.setdefault(sop_class, []).extend(
                one
                for one in context.transfer_syntax
                if one in READABLE_SYNTAXES or not _may_be_ct(sop_class)
            )
    return [
        build_context(sop_class, sorted(dict.fromkeys(offered), key=lambda syntax: syntax not in _LOSSLESS))
        for sop_class, offered in syntaxes.items()
        if offered
    ]


def _is_served(sop_class: uids.UID) -> bool:
    """A class that pynetdicom does not know, such as a vendor's own, is taken for a storage class."""
    if uid_to_service_class(sop_class) is ServiceClass and (
        not sop_class.keyword or "Storage" in sop_class.name
    ):
        register_uid(sop_class, f"Storage_{digest(sop_class)}", StorageServiceClass)
    return issubclass(uid_to_service_class(sop_class), _SERVICES)


def _may_be_ct(sop_class: uids.UID) -> bool:
    """Some converters store real slices as secondary captures."""
    return sop_class.keyword.endswith(("CTImageStorage", "SecondaryCaptureImageStorage"))


def _answer_store(event: evt.Event, route: str, store: Store) -> int:
    sop_class = event.context.abstract_syntax
    if not _may_be_ct(sop_class):
        _log_once(
            f"{route}: discarded objects of {sop_class.name if sop_class.keyword else 'a private class'}."
        )
        return _SUCCESS
    try:
        return _receive(route, store, event.encoded_dataset())
    except Exception as error:
        _log.error("Refused an image. %s", reason_for(error))
        return _CANNOT_UNDERSTAND


def _receive(route: str, store: Store, data: bytes) -> int:
    header = read_header(io.BytesIO(data))
    if header is None:
        return _CANNOT_UNDERSTAND
    text = header.elements.text
    key = digest(route, text("PatientID"), text("StudyInstanceUID"), text("SeriesInstanceUID"))
    if reason := "Tomolens's own output" if _is_ours(header) else why_not_ct(header):
        _log_once(f"Series {key}: ignored an object that is {reason}.")
        return _SUCCESS
    if bad := [keyword for keyword in _UIDS if not is_uid(text(keyword))]:
        _log_once(f"Series {key}: refused an image with no valid {bad[0]}.")
        return _DOES_NOT_MATCH
    try:
        # With the position, so that slices which wrongly share a UID do not replace one another.
        store(key, route, digest(text("SOPInstanceUID"), text("ImagePositionPatient")), data)
    except OSError as error:
        _log_once(f"Series {key}: refused an image that cannot be stored ({error.strerror}).")
        return _OUT_OF_RESOURCES
    return _SUCCESS


def _is_ours(header: Header) -> bool:
    try:
        makers = [header.elements, *header.elements.items("ContributingEquipmentSequence")]
    except (EOFError, ValueError):
        makers = [header.elements]
    return any(maker.text("Manufacturer") == "Tomolens" for maker in makers)


@lru_cache(maxsize=64)
def _log_once(message: str) -> None:
    """For a series, not for each of its images."""
    _log.info("%s", message)
