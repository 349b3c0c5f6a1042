"""TLS that accepts the servers that kubectl accepts."""

from __future__ import annotations

import re
import ssl
import tempfile
from contextlib import ExitStack
from pathlib import Path

from ..errors import MetalwakeError
from .access import Access, KeyPair, read_pem

_CERTIFICATE = re.compile(rb"-----BEGIN CERTIFICATE-----[\sA-Za-z0-9+/=]+-----END CERTIFICATE-----")


def tls_context(access: Access, key_pair: KeyPair | None, scratch: str | None) -> ssl.SSLContext:
    # Not the default context, which from Python 3.13 on refuses an authority without keyUsage, as MicroK8s made them.
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.hostname_checks_common_name = False
    # Go trusts whichever certificate it is given, also an intermediate one or the server's own.
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    if access.insecure:
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    elif access.authority:
        _trust(context, access.authority, access.origin)
    else:
        context.load_default_certs()
    if key_pair:
        _present(context, key_pair, access.origin, scratch)
    return context


def _trust(context: ssl.SSLContext, authority: bytes | Path, origin: str) -> None:
    subject = f"The certificate authority of {origin}"
    bundle = read_pem(authority, subject)
    try:
        # Python refuses a bundle whose comments are not ASCII.
        context.load_verify_locations(cadata=b"\n".join(_CERTIFICATE.findall(bundle)).decode())
    except (ssl.SSLError, ValueError):
        raise MetalwakeError(f"{subject} is not a PEM certificate. Copy it again, in full.") from None


def _present(context: ssl.SSLContext, key_pair: KeyPair, origin: str, scratch: str | None) -> None:
    with ExitStack() as stack:

        def as_file(pem: bytes | Path) -> Path:
            content = read_pem(pem, f"The client certificate or key of {origin}")
            # A pod may have no folder to write to, so a file that OpenSSL can read is not copied.
            if isinstance(pem, Path) and content == pem.read_bytes():
                return pem
            file = stack.enter_context(tempfile.NamedTemporaryFile(dir=scratch, buffering=0))
            file.write(content)
            return Path(file.name)

        try:
            # With no password given, OpenSSL would ask the terminal for that of an encrypted key.
            context.load_cert_chain(as_file(key_pair.certificate), as_file(key_pair.key), password="")
        except OSError as error:
            raise MetalwakeError(
                f"Cannot use the client certificate and key of {origin} ({error.strerror}). "
                "They must be PEM and belong together, and the key must have no passphrase."
            ) from None
