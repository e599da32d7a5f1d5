"""C-STORE requests, answered on the thread that reads them (PS3.7, section 9.3.1; PS3.8, annex E).

pynetdicom would build several pydicom data sets for each, and pass it between threads that poll. That takes
longer than all the rest of receiving an image. It still gets every other message.
"""

import logging
import struct
from collections.abc import Callable
from functools import cached_property

from pynetdicom.association import Association
from pynetdicom.pdu_primitives import P_DATA

from tomolens.io.dicom.elements import Elements, tag_of
from tomolens.io.dicom.encoding import IMPLEMENTATION_UID, encoded, joined

_log = logging.getLogger(__name__)
# Bits of a fragment's first byte.
_COMMAND, _LAST = 1, 2
_STORE_REQUEST, _STORE_RESPONSE, _NO_DATA_SET, _FAILED = 0x0001, 0x8001, 0x0101, 0xC211
_NEEDED = ("AffectedSOPClassUID", "AffectedSOPInstanceUID", "MessageID", "CommandDataSetType")


def answer_stores(association: Association, receive: Callable[[bytes], int]) -> None:
    """Give each object that is sent to `receive` as a DICOM file, and answer with the status it returns."""
    association.dimse.receive_primitive = _Stores(association, receive).take  # type: ignore[method-assign]


class _Stores:
    def __init__(self, association: Association, receive: Callable[[bytes], int]) -> None:
        self._association, self._receive = association, receive
        self._pass_on = association.dimse.receive_primitive
        self._fragments: list[memoryview] = []
        self._request: tuple[int, Elements] | None = None

    @cached_property
    def _syntaxes(self) -> dict[int | None, str]:
        return {one.context_id: one.transfer_syntax[0] for one in self._association.accepted_contexts}

    def take(self, primitive: P_DATA) -> None:
        for context, fragment in primitive.presentation_data_value_list:
            is_command, is_last = bool(fragment[0] & _COMMAND), fragment[0] & _LAST
            if self._request and is_command:
                # The caller broke off inside an image, which is neither kept nor answered.
                self._fragments, self._request = [], None
            if not (self._request or is_command):
                self._pass_on(_primitive(context, fragment))
                continue
            self._fragments.append(memoryview(fragment)[1:])
            if is_last:
                parts, request, self._fragments, self._request = self._fragments, self._request, [], None
                if request:
                    self._answer(*request, parts)
                else:
                    self._begin(context, b"".join(parts))

    def _begin(self, context: int, data: bytes) -> None:
        command = Elements()
        command.parse(data, 0, len(data), explicit=False)
        if (
            command.word("CommandField") == _STORE_REQUEST
            and command.word("CommandDataSetType") != _NO_DATA_SET
            and context in self._syntaxes
            and all(map(command.raw, _NEEDED))
        ):
            self._request = context, command
        else:
            self._pass_on(_primitive(context, bytes([_COMMAND | _LAST]) + data))

    def _answer(self, context: int, command: Elements, parts: list[memoryview]) -> None:
        try:
            status = self._receive(b"".join([_file_head(command, self._syntaxes[context]), *parts]))
        except Exception as error:
            _log.error("Refused an image, on an unexpected %s.", type(error).__name__)
            status = _FAILED
        response = _response(command, status)
        # Six bytes of a unit are its heading; a limit of 0 means none.
        step = max((self._association.dimse.maximum_pdu_size or 2**16) - 6, 1)
        for start in range(0, len(response), step):
            flags = _COMMAND | _LAST * (start + step >= len(response))
            self._association.dul.send_pdu(_primitive(context, bytes([flags]) + response[start:][:step]))


def _primitive(context: int, fragment: bytes) -> P_DATA:
    primitive = P_DATA()
    primitive.presentation_data_value_list.append((context, fragment))
    return primitive


def _file_head(command: Elements, syntax: str) -> bytes:
    tags = {
        "MediaStorageSOPClassUID": command.text("AffectedSOPClassUID"),
        "MediaStorageSOPInstanceUID": command.text("AffectedSOPInstanceUID"),
        "TransferSyntaxUID": syntax,
        "ImplementationClassUID": IMPLEMENTATION_UID,
    }
    meta = joined(encoded({"FileMetaInformationVersion": b"\0\1", **tags}))
    length = joined(encoded({"FileMetaInformationGroupLength": len(meta).to_bytes(4, "little")}))
    return b"".join((bytes(128), b"DICM", length, meta))


def _response(command: Elements, status: int) -> bytes:
    values = {
        "AffectedSOPClassUID": command.raw("AffectedSOPClassUID"),
        "CommandField": struct.pack("<H", _STORE_RESPONSE),
        "MessageIDBeingRespondedTo": command.raw("MessageID"),
        "CommandDataSetType": struct.pack("<H", _NO_DATA_SET),
        "Status": struct.pack("<H", status),
        "AffectedSOPInstanceUID": command.raw("AffectedSOPInstanceUID"),
    }
    body = b"".join(_implicit(keyword, value) for keyword, value in values.items())
    return _implicit("CommandGroupLength", struct.pack("<I", len(body))) + body


def _implicit(keyword: str, value: bytes) -> bytes:
    value += bytes(len(value) % 2)
    return struct.pack("<HHI", 0, tag_of(keyword), len(value)) + value
