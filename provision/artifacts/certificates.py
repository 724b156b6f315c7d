"""The certificates that a gateway shows. Their authority lasts for one run, and is never installed anywhere."""

import datetime
import ipaddress
import time
from collections.abc import Iterable
from urllib.parse import urlsplit

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat
from cryptography.x509.oid import ExtendedKeyUsageOID

_NAME = x509.Name.from_rfc4514_string("CN=provision for one run")
# A host's clock may be set right in the course of a run.
_VALID_BEFORE, _VALID_AFTER = datetime.timedelta(days=1), datetime.timedelta(days=3)
_RENEWED_AFTER = datetime.timedelta(days=1)


def _name_of(site: str) -> x509.GeneralName:
    host = urlsplit(f"//{site}").hostname or site
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host)


class Authority:
    def __init__(self, host_time: float) -> None:
        """Its certificates are valid for a few days by the host's clock, since that is the one they are checked by."""
        self._host_time, self._made = datetime.datetime.fromtimestamp(host_time, datetime.UTC), time.time()
        self._key = ec.generate_private_key(ec.SECP256R1())
        signs_certificates = x509.KeyUsage(False, False, False, False, False, True, True, False, False)
        self.certificate = self._sign(_NAME, self._key, x509.BasicConstraints(True, 0), signs_certificates)

    @property
    def is_due_for_renewal(self) -> bool:
        return time.time() - self._made > _RENEWED_AFTER.total_seconds()

    def _sign(self, subject: x509.Name, key: ec.EllipticCurvePrivateKey, *extensions: x509.ExtensionType) -> str:
        now, public = self._host_time, key.public_key()
        serial = x509.random_serial_number()
        builder = x509.CertificateBuilder(_NAME, subject, public, serial, now - _VALID_BEFORE, now + _VALID_AFTER)
        issuer = x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key())
        for extension in (*extensions, issuer, x509.SubjectKeyIdentifier.from_public_key(public)):
            builder = builder.add_extension(extension, critical=isinstance(extension, x509.BasicConstraints))
        return builder.sign(self._key, hashes.SHA256()).public_bytes(Encoding.PEM).decode()

    def identity(self, sites: Iterable[str]) -> str:
        """A key, and its certificate for those sites."""
        key = ec.generate_private_key(ec.SECP256R1())
        names = x509.SubjectAlternativeName(list(dict.fromkeys(map(_name_of, sites))))
        usage = x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH])
        private = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()).decode()
        return private + self._sign(x509.Name.from_rfc4514_string("CN=provision gateway"), key, names, usage)
