"""Reads the lines of an authorized_keys file."""

import re

# Matches the type and the key in `from="10.0.0.1" ssh-ed25519 AAAAC3Nz... ann@laptop`.
_PUBLIC_KEY = re.compile(r"(?:^|\s)(?P<key>(?:ssh|ecdsa|sk)-[\w@.-]+ +AAAA[A-Za-z0-9+/]{20,}={0,2})(?=\s|$)")


def key_in(line: str) -> str | None:
    """Return a line's type and key, without its options and its comment. Return None if it has none."""
    found = None if line.lstrip().startswith("#") else _PUBLIC_KEY.search(line)
    return " ".join(found["key"].split()) if found else None


def options_in(line: str) -> str:
    """Return what stands before a line's key, such as `from="10.0.0.1"`."""
    found = _PUBLIC_KEY.search(line)
    return line[: found.start()].strip() if found else ""


def key_lines(text: str) -> list[str]:
    """Return the lines that are neither blank nor comments."""
    lines = [line.strip() for line in text.splitlines()]
    return [line for line in lines if line and not line.startswith("#")]
