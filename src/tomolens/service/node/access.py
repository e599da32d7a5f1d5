"""Who may call the node, and TLS in both directions."""

import logging
import socket
import ssl
from collections.abc import Sequence
from dataclasses import dataclass
from ipaddress import IPv4Network, IPv6Network, ip_address, ip_network
from pathlib import Path

from tomolens.core.errors import TomolensError
from tomolens.service.node.routes import ae_title

_log = logging.getLogger(__name__)
# OpenSSL's codes for what only its strict checking refuses, which Python turns on from 3.13.
_STRICT_CODES = range(78, 95)
_STRICT_ADVICE = (
    " From Python 3.13, certificates must follow RFC 5280. Make the authority again, with"
    " keyUsage=critical,keyCertSign."
)


class Callers:
    """Each of `allow` is [AET@]ADDRESS[/BITS]. With none, any caller on this machine is allowed."""

    def __init__(self, host: str, allow: Sequence[str]) -> None:
        if not allow and not _is_loopback(host):
            raise TomolensError(
                f"Other machines could reach {host!r}, so list the callers that may send to it, "
                "each in `allow` as AET@ADDRESS."
            )
        self._allowed = [_caller(text) for text in allow or ("127.0.0.0/8", "::1")]

    def admit(self, address: str, title: str | None = None) -> bool:
        """With no `title`, whether anyone at that address is allowed."""
        parsed = ip_address(address)
        parsed = getattr(parsed, "ipv4_mapped", None) or parsed
        return any(
            parsed in network and (title is None or wanted in (None, title))
            for wanted, network in self._allowed
        )


def _is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ip_address(host).is_loopback
    except ValueError:
        return False


def _caller(text: str) -> tuple[str | None, IPv4Network | IPv6Network]:
    title, at, address = text.rpartition("@")
    try:
        return ae_title(title) if at else None, ip_network(address.strip())
    except ValueError as error:
        raise TomolensError(
            f"Give a caller as AET@ADDRESS, an IP address, or a network as ADDRESS/BITS, not {text!r}. "
            "A title alone will not do, since anyone can claim one."
        ) from error


@dataclass(frozen=True)
class Tls:
    """PEM files: the node's own certificate and key, and the authority that signs its peers'."""

    cert: Path | None = None
    key: Path | None = None
    ca: Path | None = None

    def for_listening(self) -> ssl.SSLContext | None:
        if self.key and not self.cert:
            raise TomolensError("`tls_key` needs `tls_cert`.")
        if not self.cert:
            return None
        context = self._context(ssl.Purpose.CLIENT_AUTH)
        context.verify_mode = ssl.CERT_REQUIRED if self.ca else ssl.CERT_NONE
        return context

    def for_forwarding(self) -> ssl.SSLContext:
        return self._context(ssl.Purpose.SERVER_AUTH)

    def _context(self, purpose: ssl.Purpose) -> ssl.SSLContext:
        try:
            context = ssl.create_default_context(purpose, cafile=self.ca)
            if self.cert:
                context.load_cert_chain(self.cert, self.key, password="")
        except OSError as error:
            files = ", ".join(str(path) for path in (self.cert, self.key, self.ca) if path)
            raise TomolensError(
                f"TLS needs PEM files with no password, and failed on {files}: {error}"
            ) from error
        context.sslsocket_class = _LoggingSocket
        return context


class _LoggingSocket(ssl.SSLSocket):
    """Says why a handshake failed, which pynetdicom does not pass on."""

    def do_handshake(self, block: bool = False) -> None:
        peer = self.server_hostname or self.getpeername()[0]
        try:
            super().do_handshake(block)
        except ssl.SSLCertVerificationError as error:
            advice = _STRICT_ADVICE if error.verify_code in _STRICT_CODES else ""
            _log.warning("Refused the certificate of %s: %s.%s", peer, error.verify_message, advice)
            raise
        except ssl.SSLEOFError:  # Someone only looked whether the port is open.
            raise
        except ssl.SSLError as error:
            _log.warning("TLS with %s failed: %s.", peer, str(error.reason).lower().replace("_", " "))
            raise


def tune(connection: socket.socket, timeout_seconds: float) -> None:
    """Send each small message at once, and give up on a peer that stalls inside one."""
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    connection.settimeout(timeout_seconds)
