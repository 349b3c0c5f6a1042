"""A throwaway certificate authority for one control plane."""

from __future__ import annotations

import ipaddress
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from lab.host import write


def write_key(path: Path) -> ec.EllipticCurvePrivateKey:
    key = ec.generate_private_key(ec.SECP256R1())
    pem = key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.TraditionalOpenSSL, serialization.NoEncryption()
    )
    write(path, pem.decode(), 0o600)
    return key


class Authority:
    """Writes ca.crt, and NAME.crt and NAME.key for all that it issues, into one folder."""

    def __init__(self, folder: Path, *, has_key_usage: bool = True) -> None:
        self._folder = folder
        self._key = write_key(folder / "ca.key")
        self._name = x509.Name.from_rfc4514_string("CN=metalwake-lab")
        signs_certificates = x509.KeyUsage(True, False, False, False, False, True, False, False, False)
        usage = [signs_certificates] if has_key_usage else []
        self._sign("ca", self._name, self._key, x509.BasicConstraints(ca=True, path_length=0), *usage)

    def issue(self, name: str, subject: str, hosts: Sequence[str], addresses: Sequence[str]) -> None:
        names = x509.SubjectAlternativeName(
            [*map(x509.DNSName, hosts), *(x509.IPAddress(ipaddress.ip_address(address)) for address in addresses)]
        )
        issuer = x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key())
        self._sign(name, x509.Name.from_rfc4514_string(subject), write_key(self._folder / f"{name}.key"), names, issuer)

    def _sign(
        self, name: str, subject: x509.Name, key: ec.EllipticCurvePrivateKey, *extensions: x509.ExtensionType
    ) -> None:
        now = datetime.now(UTC)
        builder = (
            x509.CertificateBuilder()
            .issuer_name(self._name)
            .subject_name(subject)
            .public_key(key.public_key())
            .serial_number(x509.random_serial_number())
            .not_valid_before(now - timedelta(hours=1))
            .not_valid_after(now + timedelta(days=365))
        )
        for extension in (*extensions, x509.SubjectKeyIdentifier.from_public_key(key.public_key())):
            builder = builder.add_extension(extension, critical=isinstance(extension, x509.BasicConstraints))
        certificate = builder.sign(self._key, hashes.SHA256())
        write(self._folder / f"{name}.crt", certificate.public_bytes(serialization.Encoding.PEM).decode())
