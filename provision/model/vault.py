"""Opens what ansible-vault has encrypted, in its formats 1.1 and 1.2. Nothing decrypted is ever written here."""

import hashlib
import hmac
import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from provision.model.errors import InputError, Place, bad_input
from provision.model.secrets import remember

HEADER = b"$ANSIBLE_VAULT"
_VERSIONS = (b"1.1", b"1.2")
_CIPHER = b"AES256"
_ITERATIONS = 10_000
_KEY_LENGTH = 32
_NONCE_LENGTH = 16
_BLOCK_BITS = 128


@dataclass(frozen=True)
class PasswordSource:
    label: str  # the vault id, or "" if it has none
    name: str  # for messages
    fetch: Callable[[], bytes]  # called once at most, and only if something is encrypted


@dataclass(frozen=True)
class _Envelope:
    label: str
    salt: bytes
    signature: bytes
    ciphertext: bytes


def _parse(encrypted: bytes, place: Place) -> _Envelope:
    header, *lines = encrypted.split() or [b""]
    fields = header.split(b";")
    if len(fields) < 3 or fields[0] != HEADER or fields[1] not in _VERSIONS or fields[2] != _CIPHER:
        hint = "encrypt it again with a current ansible-vault"
        raise bad_input("this is not in ansible-vault's format 1.1 or 1.2", place, hint)
    label = b";".join(fields[3:]).decode(errors="replace")
    try:
        parts = bytes.fromhex(b"".join(lines).decode()).decode().split()
        salt, signature, ciphertext = (bytes.fromhex(part) for part in parts)
    except ValueError:
        raise bad_input("the encrypted text is damaged", place, "restore a complete copy") from None
    return _Envelope(label, salt, signature, ciphertext)


def _open(envelope: _Envelope, password: bytes) -> bytes | None:
    """Return the plain text, or None if the password is not the right one."""
    # Slow to import, and most runs have nothing encrypted.
    from cryptography.hazmat.primitives import padding
    from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

    keys = hashlib.pbkdf2_hmac("sha256", password, envelope.salt, _ITERATIONS, 2 * _KEY_LENGTH + _NONCE_LENGTH)
    cipher_key = keys[:_KEY_LENGTH]
    signing_key = keys[_KEY_LENGTH : 2 * _KEY_LENGTH]
    nonce = keys[2 * _KEY_LENGTH :]
    if not hmac.compare_digest(hmac.digest(signing_key, envelope.ciphertext, "sha256"), envelope.signature):
        return None
    decryptor = Cipher(algorithms.AES(cipher_key), modes.CTR(nonce)).decryptor()
    padded = decryptor.update(envelope.ciphertext) + decryptor.finalize()
    unpadder = padding.PKCS7(_BLOCK_BITS).unpadder()
    return unpadder.update(padded) + unpadder.finalize()


class _Keyring:
    """This run's passwords, and what they have opened. Every host's thread uses it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self.reset(())

    def reset(self, sources: Sequence[PasswordSource]) -> None:
        self._sources = list(sources)
        self._passwords: dict[PasswordSource, bytes | InputError] = {}
        self._opened: dict[bytes, bytes] = {}
        self.opened_files: set[str] = set()  # by the name that their places have

    def _password_of(self, source: PasswordSource) -> bytes | InputError:
        if source not in self._passwords:
            try:
                password = source.fetch()
                remember(password.decode(errors="replace"))
                self._passwords[source] = password
            except InputError as error:
                self._passwords[source] = error
        return self._passwords[source]

    def _likeliest_first(self, label: str) -> Iterator[PasswordSource]:
        yield from (source for source in self._sources if source.label == label)
        yield from (source for source in self._sources if source.label != label)

    def decrypt(self, encrypted: bytes, place: Place, what: str) -> bytes:
        with self._lock:
            if encrypted not in self._opened:
                self._opened[encrypted] = self._try_passwords(encrypted, place, what)
            return self._opened[encrypted]

    def _try_passwords(self, encrypted: bytes, place: Place, what: str) -> bytes:
        if not self._sources:
            hint = "give the password with --vault-password-file FILE or --ask-vault-pass"
            raise bad_input(f"this {what} is encrypted with ansible-vault, and no password was given", place, hint)
        envelope = _parse(encrypted, place)
        failure = None
        for source in self._likeliest_first(envelope.label):
            password = self._password_of(source)
            if isinstance(password, InputError):
                failure = failure or password
            elif (plain := _open(envelope, password)) is not None:
                return plain
        if failure:
            raise failure
        hint = f"check the password from {' and '.join(source.name for source in self._sources)}"
        if envelope.label:
            hint += f"; it was encrypted under the vault id `{envelope.label}`"
        raise bad_input(f"the vault password does not open this {what}", place, hint)


_keyring = _Keyring()
use_passwords = _keyring.reset


def is_encrypted(content: bytes) -> bool:
    return content.startswith(HEADER)


def is_encrypted_file(path: Path | str) -> bool:
    with open(path, "rb", buffering=0) as file:
        return is_encrypted(file.read(len(HEADER)))


def decrypt_value(encrypted: str, place: Place) -> str:
    """Return the text of a `!vault` value, which is masked in all output from then on."""
    text = _keyring.decrypt(encrypted.encode(), place, "value").decode(errors="surrogateescape")
    remember(text)
    return text


def decrypt_with(password: str, encrypted: str, place: Place) -> str:
    """Return the text that this very password opens, which is masked from then on."""
    plain = _open(_parse(encrypted.encode(), place), password.encode())
    if plain is None:
        raise bad_input("the password does not open this value", place, "check the password")
    text = plain.decode(errors="surrogateescape")
    remember(text)
    return text


def decrypt_file(encrypted: bytes, name: str, masks_whole: bool = True) -> bytes:
    """Return what an encrypted file holds. `name` is the file that errors cite.

    Its text is masked in all output from then on, unless the caller is going to pick the secrets out itself.
    """
    content = _keyring.decrypt(encrypted, Place(name, 1), "file")
    _keyring.opened_files.add(name)
    if masks_whole and b"\0" not in content:
        remember(content.decode(errors="replace"))
    return content


def was_encrypted(place: Place) -> bool:
    """Return whether a place is inside a file that this run has decrypted."""
    return place.file in _keyring.opened_files
