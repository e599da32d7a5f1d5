import socket
import ssl
import subprocess
import sys

import pytest
from pydicom import uid as uids
from pynetdicom.presentation import build_context

from tests.batch.odd_jobs import until
from tests.dicom_factory import ct_slices
from tests.node.peers import HOST, associate, send, states
from tomolens.core.errors import TomolensError
from tomolens.service.node.access import Callers, Tls
from tomolens.service.node.routes import Destination


@pytest.mark.parametrize("host", ["0.0.0.0", "", "::", "192.0.2.1", "node.example"])
def test_another_address_needs_a_list_of_callers(host):
    with pytest.raises(TomolensError, match="`allow`"):
        Callers(host, [])


def test_callers_are_matched_by_address_and_title():
    callers = Callers("0.0.0.0", ["CT1@192.0.2.7", "198.51.100.0/24"])
    assert callers.admit("192.0.2.7", "CT1") and callers.admit("::ffff:198.51.100.9", "ANY")
    assert not any(callers.admit(*one) for one in [("192.0.2.7", "CT2"), ("192.0.2.8", "CT1"), (HOST, "CT1")])
    assert not Callers(HOST, []).admit("192.0.2.7")
    with pytest.raises(TomolensError, match="title alone"):
        Callers("0.0.0.0", ["CT1"])


def test_unknown_callers_and_titles_are_rejected(node):
    port, image = node(allow=[f"CT1@{HOST}"], quiet_seconds=600), ct_slices()[:1]
    assert send(port, image, calling="CT1") == [0]
    assert send(port, image, calling="CT2") is None
    assert send(port, image, calling="CT1", called="OTHER") is None
    assert send(node(allow=["CT1@127.0.0.2"], quiet_seconds=600), image, calling="CT1") is None


def test_a_lossy_syntax_is_taken_only_for_want_of_another(node):
    offers = [[uids.JPEGLSNearLossless, uids.JPEGLSLossless, uids.ExplicitVRLittleEndian], [uids.JPEG2000]]
    association = associate(node(), [build_context(uids.CTImageStorage, offer) for offer in offers])
    taken = [context.transfer_syntax[0] for context in association.accepted_contexts]
    association.release()
    assert taken == [uids.JPEGLSLossless, uids.JPEG2000]


def test_tls_in_both_directions(node, archive, program, tmp_path):
    cert, key = tmp_path / "cert.pem", tmp_path / "key.pem"
    request = f"req -x509 -newkey ed25519 -nodes -subj /CN=test -addext subjectAltName=IP:{HOST}".split()
    subprocess.run(
        [program("openssl"), *request, "-out", cert, "-keyout", key], check=True, capture_output=True
    )
    tls, series = Tls(cert, key, cert), ct_slices()
    archive.start(tls=tls.for_listening())
    port = node(to=Destination("PACS", HOST, archive.port, tls=True), tls=tls)
    with socket.create_connection((HOST, port)):  # A caller that never shakes hands holds up no other.
        assert send(port, series, tls=tls.for_forwarding()) == [0] * 5
    assert send(port, series) is None
    assert send(port, series, tls=ssl.create_default_context(cafile=cert)) is None
    until(lambda: archive.sizes() == [5])
    with pytest.raises(TomolensError, match="PEM"):
        Tls(key, cert).for_listening()


@pytest.fixture
def certificates(program, tmp_path):
    """Makes an authority, with these options for openssl, and returns a peer that it has signed."""

    def make(name, *options):
        def request(subject, *more):
            cert, key = tmp_path / f"{subject}.pem", tmp_path / f"{subject}.key"
            words = f"req -x509 -newkey ed25519 -nodes -subj /CN={subject}".split()
            command = [program("openssl"), *words, *more, "-out", cert, "-keyout", key]
            subprocess.run(command, check=True, capture_output=True)
            return cert, key

        ca, ca_key = request(name, *options)
        leaf = ("-addext", f"subjectAltName=IP:{HOST}", "-addext", "basicConstraints=CA:FALSE")
        return Tls(*request(f"{name}-peer", "-CA", ca, "-CAkey", ca_key, *leaf), ca)

    return make


def test_the_log_says_why_a_certificate_is_refused(node, certificates, caplog):
    sound, plain = certificates("sound", "-addext", "keyUsage=critical,keyCertSign"), certificates("plain")

    def call(port, peer, trusted):
        context = Tls(peer.cert, peer.key, trusted.ca).for_forwarding()
        context.verify_flags = ssl.VERIFY_DEFAULT
        return send(port, ct_slices()[:1], tls=context)

    port = node(tls=sound, quiet_seconds=600)
    assert call(port, sound, sound) == [0]
    assert call(port, plain, sound) is None
    until(lambda: f"certificate of {HOST}: unable to get local issuer" in caplog.text)
    statuses = call(node(tls=plain, quiet_seconds=600), plain, plain)
    if sys.version_info < (3, 13):
        assert statuses == [0]
    else:
        until(lambda: "keyCertSign" in caplog.text)


def test_the_log_says_why_a_destination_is_not_trusted(node, archive, spool, certificates, caplog):
    ours, theirs = (certificates(name, "-addext", "keyUsage=critical,keyCertSign") for name in ("a", "b"))
    archive.start(tls=theirs.for_listening())
    port = node(to=Destination("PACS", HOST, archive.port, tls=True), tls=Tls(ca=ours.ca), quiet_seconds=0.3)
    send(port, ct_slices()[:1])
    until(lambda: "TLS failed" in states(spool)[0][1])
    assert f"Refused the certificate of {HOST}" in caplog.text and not archive.received
