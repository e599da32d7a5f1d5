import io

import pydicom
import pytest
from pydicom import uid as uids
from pynetdicom import AE
from pynetdicom.sop_class import Verification

from tests.dicom_factory import ct_slices
from tests.node.peers import HOST
from tomolens.service.node.access import Callers
from tomolens.service.node.listener import listening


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
    with listening((HOST, 0), ["TOMOLENS"], Callers(HOST, []), None, store) as port:
        association = sender.associate(HOST, port, ae_title="TOMOLENS", max_pdu=unit_bytes)
        association.acceptor.primitive.maximum_length_received = unit_bytes
        statuses = [association.send_c_store(images[0]), association.send_c_echo()]
        statuses += [association.send_c_store(image) for image in images[1:]]
        association.release()
    assert [one.Status for one in statuses] == [0, 0, 0xC211, 0]
    assert [one.PixelData for one in kept] == [one.PixelData for one in images]
    assert [one.file_meta.MediaStorageSOPInstanceUID for one in kept] == [
        one.SOPInstanceUID for one in images
    ]
