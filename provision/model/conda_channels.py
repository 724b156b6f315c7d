"""Tells which conda channel a name or an address stands for, so that two spellings of one channel compare equal."""

import re

# A channel's name or URL. It cannot start with `-`, which conda would take for an option.
CHANNEL = r"\w[^\s\"']*"
# https://repo.anaconda.com/pkgs/main, or a mirror of it.
_DEFAULTS_URL = re.compile(r"/pkgs/(main|r|free)$")
# https://conda.anaconda.org/t/TOKEN/pytorch, or https://mirror.example.org/anaconda/cloud/pytorch.
_NAMED_CHANNEL_URL = re.compile(r"(?://conda\.anaconda\.org|/cloud)/(?:t/[^/]+/)?(?P<name>.+)")
_PLATFORM_FOLDER = re.compile(r"/(linux-\w+|noarch)$")


def _without_aliases(name: str) -> str:
    if name in ("main", "r", "free") or name.startswith("pkgs/"):
        return "defaults"
    return name.removesuffix("/label/main")


def _channel_at(url: str) -> str | None:
    if _DEFAULTS_URL.search(url):
        return "defaults"
    if found := _NAMED_CHANNEL_URL.search(url):
        return _without_aliases(found["name"])
    if url.endswith("/conda-forge"):
        return "conda-forge"
    return None


def usual_channel_name(channel: str) -> str | None:
    """Return the usual name of a channel that a spec gives by name or by address.

    Returns None for a private mirror, whose folders may have any name.
    """
    channel = _PLATFORM_FOLDER.sub("", channel.rstrip("/"))
    return _channel_at(channel) if "://" in channel else _without_aliases(channel)


def channel_of_package(url: str) -> str | None:
    """Return the channel of a package file at CHANNEL/PLATFORM/FILE, or None for a private mirror."""
    return _channel_at(url.rsplit("/", 2)[0])
