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

_AUTHORITY_NAME = x509.Name.from_rfc4514_string("CN=provision for one run")
_GATEWAY_NAME = x509.Name.from_rfc4514_string("CN=provision gateway")

# There is a margin on both sides, since a host's clock may be set right in the course of a run.
_VALID_IN_THE_PAST = datetime.timedelta(days=1)
_VALID_IN_THE_FUTURE = datetime.timedelta(days=3)
_RENEW_AFTER = datetime.timedelta(days=1)

_MAY_SIGN_CERTIFICATES = x509.KeyUsage(
    key_cert_sign=True,
    crl_sign=True,
    digital_signature=False,
    content_commitment=False,
    key_encipherment=False,
    data_encipherment=False,
    key_agreement=False,
    encipher_only=False,
    decipher_only=False,
)


def _alternative_name(site: str) -> x509.GeneralName:
    """Return how a certificate names a site, which is a host name or an IP address and may have a port."""
    host = urlsplit(f"//{site}").hostname or site
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host)


class Authority:
    """A certificate authority for one host. `certificate` is what that host's tools are told to trust."""

    def __init__(self, host_time: float) -> None:
        """`host_time` is the time on the host. Certificates are dated by it, since that is where they are checked."""
        self._host_time = datetime.datetime.fromtimestamp(host_time, datetime.UTC)
        self._created_at = time.time()
        self._key = ec.generate_private_key(ec.SECP256R1())
        is_authority = x509.BasicConstraints(ca=True, path_length=0)
        self.certificate = self._sign(_AUTHORITY_NAME, self._key, [is_authority, _MAY_SIGN_CERTIFICATES])

    @property
    def is_due_for_renewal(self) -> bool:
        return time.time() - self._created_at > _RENEW_AFTER.total_seconds()

    def issue(self, sites: Iterable[str]) -> str:
        """Return a new private key, followed by its certificate for these sites, both as PEM."""
        key = ec.generate_private_key(ec.SECP256R1())
        names = dict.fromkeys(_alternative_name(site) for site in sites)
        extensions = [
            x509.SubjectAlternativeName(list(names)),
            x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]),
        ]
        key_pem = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()).decode()
        return key_pem + self._sign(_GATEWAY_NAME, key, extensions)

    def _sign(self, subject: x509.Name, key: ec.EllipticCurvePrivateKey, extensions: list[x509.ExtensionType]) -> str:
        """Return a certificate for the public half of `key`, as PEM."""
        builder = x509.CertificateBuilder(
            issuer_name=_AUTHORITY_NAME,
            subject_name=subject,
            public_key=key.public_key(),
            serial_number=x509.random_serial_number(),
            not_valid_before=self._host_time - _VALID_IN_THE_PAST,
            not_valid_after=self._host_time + _VALID_IN_THE_FUTURE,
        )
        key_identifiers = [
            x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key()),
            x509.SubjectKeyIdentifier.from_public_key(key.public_key()),
        ]
        for extension in [*extensions, *key_identifiers]:
            builder = builder.add_extension(extension, critical=isinstance(extension, x509.BasicConstraints))
        certificate = builder.sign(self._key, hashes.SHA256())
        return certificate.public_bytes(Encoding.PEM).decode()
