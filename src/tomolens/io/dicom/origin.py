"""The source slices of a derived object: their headers, and their UIDs even where those are blank."""

import hashlib
import re
from functools import cached_property
from threading import Lock

from pydicom import uid as uids

from tomolens.core.errors import TomolensError
from tomolens.core.scan import Scan
from tomolens.io.dicom.elements import Elements
from tomolens.io.dicom.encoding import uid_from_name
from tomolens.io.dicom.frames import Frame
from tomolens.io.dicom.header import Header, frame_elements, read_header
from tomolens.io.dicom.pixels import read_bytes
from tomolens.io.entries import READ_ERRORS, Entry
from tomolens.io.sources import Source


class Origin:
    """Thread-safe access to the DICOM slices that a scan came from."""

    def __init__(self, scan: Scan) -> None:
        if not (isinstance(scan.source, Source) and scan.source.frames):
            raise TomolensError("DICOM can be written only for a scan that was read from DICOM.")
        self.frames: tuple[Frame, ...] = scan.source.frames
        self.geometry, self.has_grid = scan.source.geometry, scan.source.has_grid
        self._lock = Lock()
        self._multi_frame: dict[Entry, Header] = {}
        self.first = self.elements(0)
        self.sop_class = self._header(self.frames[0]).sop_class or str(uids.CTImageStorage)

    def elements(self, index: int) -> Elements:
        """One slice's attributes, as a classic image would hold them."""
        frame = self.frames[index]
        if frame.encoding.frame_count == 1:
            return frame_elements(self._header(frame).elements, 0)
        with self._lock:
            if frame.entry not in self._multi_frame:
                self._multi_frame[frame.entry] = self._header(frame)
            return frame_elements(self._multi_frame[frame.entry].elements, frame.index)

    def uid(self, keyword: str) -> str:
        """The study's, series' or frame of reference's UID, or a stand-in if it has none."""
        return self._or_stand_in(self.first.text(keyword), keyword)

    def sop_uid(self, index: int) -> str:
        frame = self.frames[index]
        return self._or_stand_in(frame.sop_uid, str(index) if frame.encoding.frame_count == 1 else "frames")

    def _or_stand_in(self, uid: str, role: str) -> str:
        if is_uid(uid):
            return uid
        # Made from the pixels, so that all outputs of one scan land in one study and no others do.
        return uid_from_name(f"{self._fingerprint}/{role}")

    @cached_property
    def _fingerprint(self) -> str:
        middle = self.frames[len(self.frames) // 2]
        return hashlib.sha256(
            read_bytes(middle) + repr((middle.series[:2], middle.position_mm)).encode()
        ).hexdigest()

    @staticmethod
    def _header(frame: Frame) -> Header:
        try:
            with frame.entry.open() as file:
                header = read_header(file)
        except (*READ_ERRORS, KeyError) as error:  # a zip raises KeyError for a member that it has lost
            raise TomolensError(
                f"{frame.entry.name} has been moved, deleted or changed since it was read, and DICOM is "
                "written from its header. Put it back, or write an image file such as scan.nii.gz."
            ) from error
        if not header or not header.pixels or header.elements.text("SOPInstanceUID") != frame.sop_uid:
            raise TomolensError(f"{frame.entry.name} has changed since it was read.")
        return header


def is_uid(text: str) -> bool:
    """Lenient about leading zeros, since a study must keep the UID under which an archive knows it."""
    return bool(re.fullmatch(r"[0-9.]{1,64}", text))
