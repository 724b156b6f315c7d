"""The sandbox's certificate authority (ca.pem), and the server's key and certificate (server.pem)."""

import datetime
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import rsa
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from ..cache import cached
from ..sources import data, write

AUTHORITY = x509.Name.from_rfc4514_string("CN=Sandbox CA")


def build() -> Path:
    return cached("certificates", _issue, [], data("sites")["names"])


def _issue(folder: Path) -> None:
    # The authority's key is never stored, so it can sign nothing else.
    ca_key, server_key = (rsa.generate_private_key(65537, 2048) for _ in range(2))
    signs_certificates = x509.KeyUsage(False, False, False, False, False, True, True, False, False)
    authority = (
        _certificate(AUTHORITY, ca_key, ca_key)
        .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
        .add_extension(signs_certificates, critical=True)
        .sign(ca_key, hashes.SHA256())
    )
    names = x509.SubjectAlternativeName([x509.DNSName(name) for name in data("sites")["names"]])
    server = (
        _certificate(x509.Name.from_rfc4514_string("CN=Sandbox server"), server_key, ca_key)
        .add_extension(names, critical=False)
        .add_extension(x509.ExtendedKeyUsage([x509.ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
        .sign(ca_key, hashes.SHA256())
    )
    private = server_key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
    write(folder / "ca.pem", authority.public_bytes(Encoding.PEM))
    write(folder / "server.pem", private + server.public_bytes(Encoding.PEM), 0o600)


def _certificate(subject: x509.Name, key: rsa.RSAPrivateKey, issuer: rsa.RSAPrivateKey) -> x509.CertificateBuilder:
    now = datetime.datetime.now(datetime.UTC)
    return (
        x509.CertificateBuilder(AUTHORITY, subject, key.public_key(), x509.random_serial_number())
        .not_valid_before(now - datetime.timedelta(days=1))
        .not_valid_after(now + datetime.timedelta(days=3650))
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
        .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(issuer.public_key()), critical=False)
    )
