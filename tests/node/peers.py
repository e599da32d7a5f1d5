"""The node's peers, all on loopback: a sender, a small archive, and other people's programs."""

import os
import socket
import subprocess
import sys
from collections import defaultdict
from contextlib import contextmanager
from pathlib import Path

from pydicom import uid as uids
from pynetdicom import AE, evt
from pynetdicom.presentation import build_context

from tests.batch.odd_jobs import until
from tomolens.service.node.status import status_table

HOST = "127.0.0.1"
_given = set()


def free_port():
    """Never the same one twice, since the last may not be in use yet."""
    with socket.socket() as reserved:
        reserved.bind((HOST, 0))
        port = reserved.getsockname()[1]
    if port in _given:
        return free_port()
    _given.add(port)
    return port


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0


def system_program(name):
    """Its path, or None. Scripts are passed over, since pynetdicom's have the same names as DCMTK's."""
    for folder in (*os.get_exec_path(), "/usr/sbin"):
        path = Path(folder, name)
        if path.is_file():
            with path.open("rb") as file:
                if file.read(2) != b"#!":
                    return str(path)
    return None


@contextmanager
def started(*command, **options):
    process = subprocess.Popen(list(map(str, command)), **options)
    try:
        yield process
    finally:
        process.kill()
        process.wait()


@contextmanager
def serving(spool, port, archive_port, *options, **streams):
    """`tomolens serve` as a process, killed at the end with no warning."""
    command = [
        "serve",
        "--spool",
        spool,
        "--port",
        port,
        "--forward",
        f"PACS@{HOST}:{archive_port}",
        *options,
    ]
    with started(sys.executable, "-m", "tomolens", *command, **streams) as process:
        until(lambda: is_listening(port) or process.poll() is not None)
        assert process.poll() is None
        yield process


def associate(port, contexts, called="TOMOLENS", calling="SCANNER", tls=None):
    tls_args = (tls, HOST) if tls else None
    return AE(calling).associate(HOST, port, contexts, called, bind_address=(HOST, 0), tls_args=tls_args)


def send(port, datasets, **options):
    """Each C-STORE's status; None if the call is refused."""
    kinds = {(one.SOPClassUID, one.file_meta.TransferSyntaxUID) for one in datasets}
    association = associate(port, [build_context(*kind) for kind in kinds], **options)
    if not association.is_established:
        return None
    statuses = [association.send_c_store(one).Status for one in datasets]
    association.release()
    return statuses


def states(spool):
    """The state and reason of each series with files in the spool."""
    return [(row[2], row[5]) for row in status_table(spool).rows]


class Archive:
    """Keeps every object that it is sent. `answer` gives the status for each."""

    def __init__(self):
        self.port, self.received, self.answer = free_port(), [], lambda dataset: 0
        self._ae = AE("PACS")

    def start(self, syntax=uids.ExplicitVRLittleEndian, tls=None):
        for sop_class in (uids.CTImageStorage, uids.SegmentationStorage, uids.Comprehensive3DSRStorage):
            self._ae.add_supported_context(sop_class, syntax)
        handlers = [(evt.EVT_C_STORE, self._store)]
        self._ae.start_server((HOST, self.port), block=False, ssl_context=tls, evt_handlers=handlers)
        return self

    def stop(self):
        self._ae.shutdown()

    def _store(self, event):
        dataset = event.dataset
        dataset.file_meta = event.file_meta
        if not (status := self.answer(dataset)):
            self.received.append(dataset)
        return status

    def series(self):
        """For each series in order of arrival, its distinct objects."""
        found = defaultdict(dict)
        for one in list(self.received):
            found[one.SeriesInstanceUID][one.SOPInstanceUID] = one
        return [list(objects.values()) for objects in found.values()]

    def sizes(self):
        return [len(series) for series in self.series()]
