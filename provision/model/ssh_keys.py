"""Reads the lines of an authorized_keys file."""

import re

HOME_MODE = r"0?7[0145][0145]"  # sshd refuses the keys in a home that others can write to
# Matches the type and the key in `from="10.0.0.1" ssh-ed25519 AAAAC3Nz... ann@laptop`.
_PUBLIC_KEY = re.compile(r"(?:^|\s)(?P<key>(?:ssh|ecdsa|sk)-[\w@.-]+ +AAAA[A-Za-z0-9+/]{20,}={0,2})(?=\s|$)")


def key_in(line: str) -> str | None:
    """Return a line's type and key, without its options and its comment. Return None if it has none."""
    found = None if line.lstrip().startswith("#") else _PUBLIC_KEY.search(line)
    return " ".join(found["key"].split()) if found else None


def has_whole_key(line: str) -> bool:
    """Return whether the line has a key that sshd could read. One that was cut short in pasting would match nobody."""
    # These are slow to import, and only an inventory with keys needs them.
    from cryptography.exceptions import UnsupportedAlgorithm
    from cryptography.hazmat.primitives.serialization import load_ssh_public_key

    key = key_in(line)
    if key is None:
        return False
    if key.startswith("ssh-dss"):
        return True  # the library prints a warning for each key of this old type
    try:
        load_ssh_public_key(key.encode())
    except UnsupportedAlgorithm:
        return True
    except ValueError:
        return False
    return True


def options_in(line: str) -> str:
    """Return what stands before a line's key, such as `from="10.0.0.1"`."""
    found = _PUBLIC_KEY.search(line)
    return line[: found.start()].strip() if found else ""


def with_options_and_comment(line: str, options: str | None, comment: str | None) -> str:
    """Return a key's line with other options before the key and another comment after it. None keeps its own."""
    found = _PUBLIC_KEY.search(line)
    if found is None or (options is None and comment is None):
        return line
    before = options_in(line) if options is None else options
    after = line[found.end() :] if comment is None else comment
    return " ".join(part.strip() for part in (before, found["key"], after) if part.strip())


def key_lines(text: str) -> list[str]:
    """Return the lines that are neither blank nor comments."""
    lines = [line.strip() for line in text.splitlines()]
    return [line for line in lines if line and not line.startswith("#")]
