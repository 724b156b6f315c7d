"""Reads the files on the controller that tasks send to hosts."""

from pathlib import Path

from provision.model import vault


def content_of(source: Path, decrypt: bool) -> bytes:
    """Return a file's contents. With `decrypt`, a file that ansible-vault has encrypted is opened."""
    if decrypt and vault.is_encrypted_file(source):
        return vault.decrypt_file(source.read_bytes(), str(source))
    return source.read_bytes()
