"""Telling the mirrors that provision wrote into a file from those that a person wrote.

A file's mark is a comment on its last line, which lists the addresses and settings that provision wrote.
"""

import re
from collections.abc import Iterable

from provision.model.secrets import without_credentials
from provision.stack.tables import BUILT_IN

_MARK_PREFIX = "# set by provision's `mirror`: "
_MARK = re.compile(rf"(?m)^{_MARK_PREFIX}(.*)\n")


def bare_address(url: str) -> str:
    """Return the address in the form in which addresses are compared: with no credentials and no closing slash."""
    return without_credentials(url).rstrip("/")


def listed_in_mark(text: str) -> set[str]:
    """Return the addresses and settings that the file's mark lists."""
    words = set()
    for listing in _MARK.findall(text):
        words.update(listing.split())
    return words


def without_mark(text: str) -> str:
    return _MARK.sub("", text)


def with_mark(text: str, words: Iterable[str]) -> str:
    """Return the text with a mark that lists these words, in place of any that it had. With no words it has none."""
    text = without_mark(text)
    listing = " ".join(dict.fromkeys(words))
    if not listing:
        return text
    if text and not text.endswith("\n"):
        text += "\n"
    return f"{text}{_MARK_PREFIX}{listing}\n"


def preset_addresses(source: str) -> set[str]:
    """Return the addresses that the built-in mirrors have for `apt`, `pypi` or `channels`."""
    addresses = set()
    for preset in BUILT_IN.get("sources", "mirrors").values():
        if source == "channels":
            for name, url in preset.get("channels", {}).items():
                addresses.add(url)
                addresses.add(url.removesuffix(f"/{name}"))  # as `custom_channels` has it
        elif source in preset:
            addresses.add(preset[source])
    return addresses
