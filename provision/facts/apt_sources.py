"""The parser of apt's sources, in both of their formats.

A `.list` file has one entry on each line:

    deb [signed-by=/usr/share/keyrings/ubuntu.gpg] http://archive.ubuntu.com/ubuntu noble main

A `.sources` file has one in each stanza, with blank lines between the stanzas:

    Types: deb
    URIs: http://archive.ubuntu.com/ubuntu
    Suites: noble noble-updates
    Components: main
    Signed-By: /usr/share/keyrings/ubuntu.gpg
"""

import re
from collections.abc import Callable
from typing import NamedTuple

# The folder in which apt finds the logins for its sources.
APT_LOGINS = "/etc/apt/auth.conf.d"
# Stands for the keyring of a stanza that contains the key itself.
INLINE_KEY = "its own"

_LINE = re.compile(r"[^\n]*\n|[^\n]+")
_ONE_LINE_ENTRY = re.compile(r"[ \t]*deb(?:-src)?[ \t]+(?:\[(?P<options>[^\]]*)\][ \t]*)?(?P<url>\S+)\s*(?P<suite>\S*)")
_SIGNED_BY_OPTION = re.compile(r"signed-by=(\S+)")
_FIELD = re.compile(r"(?P<name>[\w-]+):(?P<value>.*)")
_WEB_URL = re.compile(r"https?://\S+")
# All the ways of saying no that apt accepts in `Enabled`.
_NO = ("no", "false", "without", "off", "disable", "0")


class Entry(NamedTuple):
    """A line or a stanza. One that is blank, or only a comment, has no URLs."""

    text: str  # exactly as in the file, so that the texts of all entries add up to the file
    urls: tuple[str, ...] = ()  # without a last slash
    suites: tuple[str, ...] = ()
    keyring: str | None = None
    is_enabled: bool = True

    @property
    def web_urls(self) -> list[str]:
        """The HTTP and HTTPS addresses among `urls`. Those of `tor+https://` and the like lose their prefix."""
        return _WEB_URL.findall(" ".join(self.urls))


def has_password(url: str) -> bool:
    """Return whether a repository's address has a password in it, so that its file must be private."""
    return bool(re.match(r"[^/]*//[^/]*:[^/]*@", url))


def has_stanzas(path: str) -> bool:
    return path.endswith(".sources")


def parse_sources(path: str, text: str) -> list[Entry]:
    """Return the entries of a file of either format, including the disabled ones and the comments."""
    if has_stanzas(path):
        return [_parse_stanza(stanza) for stanza in _split_stanzas(text)]
    return [_parse_line(line) for line in _LINE.findall(text)]


def _parse_line(line: str) -> Entry:
    without_comment = line.partition("#")[0]
    found = _ONE_LINE_ENTRY.match(without_comment)
    if not found:
        return Entry(line)
    signed_by = _SIGNED_BY_OPTION.search(found["options"] or "")
    keyring = signed_by[1] if signed_by else None
    return Entry(line, urls=(found["url"].rstrip("/"),), suites=(found["suite"],), keyring=keyring)


def _split_stanzas(text: str) -> list[str]:
    """Return the stanzas, each with the blank line that ends it."""
    stanzas = []
    current = ""
    for line in _LINE.findall(text):
        current += line
        if not line.strip():
            stanzas.append(current)
            current = ""
    if current:
        stanzas.append(current)
    return stanzas


def _stanza_fields(stanza: str) -> dict[str, str]:
    """Return the values by their names in lower case. An indented line continues the value above it."""
    fields: dict[str, str] = {}
    name = None
    for line in stanza.split("\n"):
        found = _FIELD.match(line)
        if found:
            name = found["name"].lower()
            fields[name] = found["value"].strip()
        elif name and line.startswith((" ", "\t")):
            fields[name] = f"{fields[name]} {line.strip()}".strip()
    return fields


def _parse_stanza(stanza: str) -> Entry:
    fields = _stanza_fields(stanza)
    keyring = fields.get("signed-by")
    if keyring is not None and (not keyring or "BEGIN PGP" in keyring):
        keyring = INLINE_KEY
    return Entry(
        stanza,
        urls=tuple(url.rstrip("/") for url in fields.get("uris", "").split()),
        suites=tuple(fields.get("suites", "").split()),
        keyring=keyring,
        is_enabled=fields.get("enabled", "yes").lower() not in _NO,
    )


class UrlInLine(NamedTuple):
    url: str  # as it is written
    rest_of_line: str  # without the URL, and without any comment


def urls_in_lines(text: str) -> list[UrlInLine]:
    """Return each HTTP or HTTPS address that is not in a comment. This works alike for both formats."""
    found = []
    for line in _LINE.findall(text):
        without_comment = line.partition("#")[0]
        for url in _WEB_URL.findall(without_comment):
            found.append(UrlInLine(url, without_comment.replace(url, "")))
    return found


def replace_urls(text: str, replacement_for: Callable[[str], str]) -> str:
    """Return the text with each address that `urls_in_lines` finds replaced, and all else as it was."""
    lines = []
    for line in _LINE.findall(text):
        without_comment, hash_sign, comment = line.partition("#")
        edited = _WEB_URL.sub(lambda found: replacement_for(found[0]), without_comment)
        lines.append(edited + hash_sign + comment)
    return "".join(lines)
