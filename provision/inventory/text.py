"""Users' files as text, whatever editor saved them."""

import codecs
import os
from pathlib import Path

from provision.model.errors import Place, bad_input

MAX_FILE_BYTES = 16 * 1024 * 1024


def shown(path: Path) -> str:
    """The path as short as the user would type it."""
    relative = os.path.relpath(path)
    return str(path) if relative.startswith("..") else relative


def _encoding(data: bytes) -> str:
    if data.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        return "utf-32"
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    even, odd = data[0:4096:2].count(0), data[1:4096:2].count(0)
    if max(even, odd) * 10 > len(data[:4096]):  # UTF-16 with no byte order mark
        return "utf-16-le" if odd > even else "utf-16-be"
    return "utf-8"


def read_text(path: Path, named_at: Place | None = None) -> str:
    name = shown(path)
    try:
        with path.open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise bad_input(f"cannot read {name}: {error.strerror}", named_at, "check the path") from None
    if len(data) > MAX_FILE_BYTES:
        hint = "split it, for example into group_vars/ and host_vars/"
        raise bad_input(f"the file is larger than the limit of {MAX_FILE_BYTES >> 20} MiB", Place(name), hint)
    try:
        text = data.decode(_encoding(data))
    except UnicodeDecodeError as error:
        place = Place(name, data.count(b"\n", 0, error.start) + 1)
        hint = "it may be GBK or Windows-1252; save it as UTF-8"
        raise bad_input("the file is not UTF-8 or UTF-16 text", place, hint) from None
    if "\0" in text:
        place = Place(name, text.count("\n", 0, text.index("\0")) + 1)
        raise bad_input("the file holds NUL bytes, so it is not text", place, "save it as plain UTF-8 text")
    return text.lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
