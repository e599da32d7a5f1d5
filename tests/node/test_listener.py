import io
import subprocess

import pydicom
import pytest
from pydicom import uid as uids
from pynetdicom import AE
from pynetdicom.presentation import build_context
from pynetdicom.sop_class import PatientRootQueryRetrieveInformationModelFind, Verification

from tests.dicom_factory import ct_slices, save
from tests.node.peers import HOST, associate
from tomolens.service.node.access import Callers
from tomolens.service.node.listener import listen


@pytest.mark.parametrize("unit_bytes", [0, 64])
def test_each_image_gets_its_own_answer_in_units_of_any_size(unit_bytes):
    images, kept = ct_slices()[:3], []

    def store(key, route, name, data):
        kept.append(pydicom.dcmread(io.BytesIO(data)))
        if len(kept) == 2:
            raise RuntimeError

    sender = AE("SCANNER")
    sender.add_requested_context(Verification)
    sender.add_requested_context(uids.CTImageStorage, images[0].file_meta.TransferSyntaxUID)
    with listen((HOST, 0), ["TOMOLENS"], Callers(HOST, []), None, store) as port:
        association = sender.associate(HOST, port, ae_title="TOMOLENS", max_pdu=unit_bytes)
        association.acceptor.primitive.maximum_length_received = unit_bytes
        statuses = [association.send_c_store(images[0]), association.send_c_echo()]
        statuses += [association.send_c_store(image) for image in images[1:]]
        association.release()
    assert [one.Status for one in statuses] == [0, 0, 0xC000, 0]
    assert [one.PixelData for one in kept] == [one.PixelData for one in images]
    assert [one.file_meta.MediaStorageSOPInstanceUID for one in kept] == [
        one.SOPInstanceUID for one in images
    ]


def test_a_vendors_private_object_does_not_stop_dcmsend_in_mid_series(program, tmp_path):
    images, kept = ct_slices(), []
    images[2].SOPClassUID = images[2].file_meta.MediaStorageSOPClassUID = "1.3.12.2.1107.5.9.1"
    files = sorted(save(images, tmp_path).iterdir())
    with listen((HOST, 0), ["TOMOLENS"], Callers(HOST, []), None, lambda *one: kept.append(one)) as port:
        command = [program("dcmsend"), "-v", "--no-uid-checks", "-aec", "TOMOLENS", HOST, str(port), *files]
        run = subprocess.run(command, check=True, capture_output=True, text=True, timeout=120)
    assert len(kept) == 4 and "SUCCESS  : 5" in run.stdout + run.stderr


def test_ct_is_taken_only_in_a_syntax_that_is_read_and_other_objects_in_any():
    offers = [
        (uids.CTImageStorage, uids.MPEG4HP41),
        (uids.CTImageStorage, uids.JPEGLSLossless),
        (uids.VideoEndoscopicImageStorage, uids.MPEG4HP41),
        ("1.2.840.113619.4.30", "1.2.840.113619.5.2"),
        (PatientRootQueryRetrieveInformationModelFind, uids.ImplicitVRLittleEndian),
    ]
    with listen((HOST, 0), ["TOMOLENS"], Callers(HOST, []), None, print) as port:
        association = associate(port, [build_context(*offer) for offer in offers])
        taken = [(one.abstract_syntax, one.transfer_syntax[0]) for one in association.accepted_contexts]
        association.release()
    assert taken == offers[1:4]
