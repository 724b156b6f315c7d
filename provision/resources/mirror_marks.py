"""Telling the mirrors that we wrote into a file from those that a person did."""

import re
from collections.abc import Iterable

from provision.model.secrets import without_credentials
from provision.stack.tables import BUILT_IN

_MARK = re.compile(r"(?m)^# set by provision's `mirror`: (.*)\n")


def plain(url: str) -> str:
    return without_credentials(url).rstrip("/")


def marked(text: str) -> set[str]:
    """Return the addresses and settings that the file's mark names as ours."""
    return {word for line in _MARK.findall(text) for word in line.split()}


def with_mark(text: str, words: Iterable[str]) -> str:
    """Return the text with its mark naming these, as its last line. With none, it has no mark."""
    text, listed = _MARK.sub("", text), " ".join(dict.fromkeys(words))
    if not listed:
        return text
    ending = "\n" if text and not text.endswith("\n") else ""
    return f"{text}{ending}# set by provision's `mirror`: {listed}\n"


def preset_addresses(source: str) -> set[str]:
    """Return every preset's address for `apt`, `pypi` or `channels`."""
    addresses = set()
    for preset in BUILT_IN.get("sources", "mirrors").values():
        if source != "channels":
            addresses.update([preset[source]] if source in preset else [])
            continue
        for name, url in preset.get("channels", {}).items():
            addresses.update([url, url.removesuffix(f"/{name}")])
    return addresses
