"""Reads users' files as text, whatever editor saved them."""

import json
import os
from pathlib import Path

from provision.model import vault
from provision.model.errors import Place, bad_input

MAX_FILE_BYTES = 16 * 1024 * 1024
_BYTE_ORDER_MARK = "\ufeff"


def shown(path: Path) -> str:
    """Return a path for a message: relative if it is inside the current folder, and otherwise as it is."""
    relative = os.path.relpath(path)
    return str(path) if relative.startswith("..") else relative


def read_bytes(path: Path, named_at: Place | None = None) -> bytes:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise bad_input(f"cannot read {shown(path)}: {error.strerror}", named_at, "check the path") from None
    if len(data) > MAX_FILE_BYTES:
        message = f"the file is larger than the limit of {MAX_FILE_BYTES >> 20} MiB"
        raise bad_input(message, Place(shown(path)), "split it, for example into group_vars/ and host_vars/")
    return data


def read_text(path: Path, named_at: Place | None = None) -> str:
    """Return the text of a file, with `\\n` for every line ending.

    `named_at` is where the user wrote the path. It is cited if the file cannot be opened.
    """
    return _decode(read_bytes(path, named_at), path)


def read_decrypted(path: Path, named_at: Place | None = None) -> str:
    """Return the text of a file that may be encrypted. If it is, all of its text counts as a secret."""
    data = read_bytes(path, named_at)
    if vault.is_encrypted(data):
        data = vault.decrypt_file(data, shown(path))
    return _decode(data, path)


def read_variables_text(path: Path, named_at: Place | None = None) -> str:
    """Return the text of a YAML or INI file that may be encrypted. Its parser marks the values as secrets."""
    text = read_text(path, named_at)
    if text.startswith(vault.HEADER.decode()):
        return _decode(vault.decrypt_file(text.encode(), shown(path), masks_whole=False), path)
    return text


def _decode(data: bytes, path: Path) -> str:
    try:
        text = data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        message = f"this line is not valid {error.encoding.upper()} text"
        hint = "the file may be damaged, or in an encoding such as GBK or Windows-1252; save it as UTF-8"
        raise bad_input(message, Place(shown(path), line), hint) from None
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        message = "the file holds NUL bytes, so it is not text"
        raise bad_input(message, Place(shown(path), line), "save it as plain UTF-8 text")
    # A file that was converted from one encoding to another may keep its old mark behind the new one.
    text = text.lstrip(_BYTE_ORDER_MARK)
    return text.replace("\r\n", "\n").replace("\r", "\n")
