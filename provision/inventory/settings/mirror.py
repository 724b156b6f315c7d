"""Reads the `mirror` variable: where downloads come from, and through which proxy and cache."""

import os
import re
from dataclasses import replace
from pathlib import Path

from provision.inventory.fields import Field
from provision.inventory.text import read_text
from provision.model.controller_files import controller_cache
from provision.model.secrets import without_credentials
from provision.model.settings import AUTO, CacheSpec, MirrorSpec

_URL_KEYS = ("apt", "nvidia", "conda", "pypi", "torch")
# The keys of each mirror in a list, and those of the whole setting.
_MIRROR_KEYS = ("preset", *_URL_KEYS, "channels")
_SETTING_KEYS = (*_MIRROR_KEYS, "proxy", "ca", "cache", "sha256", "huggingface")
_HTTP_PROXY = r"http://[^\s/\"'\\]+/?"
# 50GB, 1.5 T or 500MiB
_SIZE = re.compile(r"(?P<number>\d+(\.\d+)?) ?(?P<unit>[MGT])(i?B)?", re.IGNORECASE)
_UNITS = {"M": 10**6, "G": 10**9, "T": 10**12}
_START_OF_DER = b"\x30\x82"
_PEM_CERTIFICATE = re.compile(r"(?s)-+BEGIN CERTIFICATE-+.*?-+END CERTIFICATE-+")


def _channel_urls(field: Field) -> dict[str, str]:
    urls = {}
    for name, entry in field.entries().items():
        url = entry.url().rstrip("/")
        if name != "defaults" and not url.endswith(f"/{name}"):
            hint = f"write one such as https://HOST/cloud/{name}"
            raise entry.error("a channel's address must end in its name", hint)
        urls[name] = url
    return urls


def _with_urls(mirror: MirrorSpec, keys: dict[str, Field]) -> MirrorSpec:
    """Return the mirror with the URLs that these keys give. They replace those that it has."""
    channels = _channel_urls(keys["channels"]) if "channels" in keys else {}
    urls = {key: keys[key].url().rstrip("/") for key in _URL_KEYS if key in keys}
    return replace(mirror, urls=mirror.urls | urls, channels=mirror.channels | channels)


def _one_mirror(field: Field) -> MirrorSpec:
    """Read one mirror: the name of a preset, or a mapping of URLs."""
    keys = field.long_form("preset", _MIRROR_KEYS)
    preset = None
    if "preset" in keys:
        hint = "name a preset such as `tuna`, or give URLs, as in `mirror: {pypi: URL}`"
        preset = keys["preset"].matching("[A-Za-z]+", "a mirror", hint).lower()
    return _with_urls(MirrorSpec(preset, cite=field.cite), keys)


def _mirrors_in_order(field: Field) -> MirrorSpec:
    """Read one mirror, a list of them or `auto`. Returns the first, which holds the others."""
    is_text_with_names = isinstance(field.value, str) and "://" not in field.value
    items = field.words() if is_text_with_names or isinstance(field.value, list) else [field]
    mirrors = [_one_mirror(item) for item in items]
    has_auto = any(mirror.preset == AUTO for mirror in mirrors)
    if not mirrors or (has_auto and len(mirrors) > 1):
        raise field.error("a list of mirrors must name them", "write one such as `[tuna, ustc]`, or `auto` alone")
    first, *others = mirrors
    if has_auto:
        return replace(first, preset=MirrorSpec.preset, measure=True)
    return replace(first, others=tuple(others))


def _proxy(field: Field) -> str:
    hint = "write one such as http://proxy.example.org:3128; SOCKS is not supported"
    return field.matching(_HTTP_PROXY, "an HTTP proxy", hint)


def _certificates(field: Field, folder: Path) -> str:
    """Return the certificates in the file that the field names, as PEM and without anything else that it holds."""
    import ssl  # slow to import, and `resolve` must be quick

    path = field.file(folder).path
    try:
        data = path.read_bytes()
        is_der = data.startswith(_START_OF_DER)  # as Windows exports them
        text = ssl.DER_cert_to_PEM_cert(data) if is_der else read_text(path, field.place)
        certificates = "".join(f"{pem}\n" for pem in _PEM_CERTIFICATE.findall(text))
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(cadata=certificates)
    except (ssl.SSLError, ValueError, TypeError):
        raise field.error(f"{path.name} holds no certificate", "give the CA's certificate, as PEM or DER") from None
    return certificates


def _size_in_bytes(field: Field) -> int:
    size = _SIZE.fullmatch(field.text())
    if not size:
        raise field.error(f"`{field.text()}` is not a size", "write one such as `50GB`")
    return int(float(size["number"]) * _UNITS[size["unit"].upper()])


def _cache(field: Field, folder: Path) -> CacheSpec | None:
    """Read the controller's cache of downloads: `false`, `true` for the defaults, or a mapping."""
    keys: dict[str, Field] = {}
    if isinstance(field.value, dict):
        keys = field.keys(("path", "size", "allow"))
    elif not field.flag():
        return None

    path = controller_cache() / "downloads"
    if "path" in keys:
        path = folder / os.path.expanduser(keys["path"].text())
    cache = CacheSpec(str(path.absolute()))
    if "size" in keys:
        cache = replace(cache, size=_size_in_bytes(keys["size"]))
    if "allow" in keys:
        cache = replace(cache, allow=tuple(item.url() for item in keys["allow"].words()))
    return cache


def _digests(field: Field) -> dict[str, str]:
    return {ending.strip("/"): entry.sha256() for ending, entry in field.entries().items()}


def _huggingface(field: Field) -> str:
    url = field.url().rstrip("/")
    if without_credentials(url) != url:
        hint = "take the login out, and let each account keep its own in ~/.netrc"
        raise field.error("every account on the host can read this address", hint)
    return url


def read_mirror(field: Field, folder: Path) -> MirrorSpec:
    keys = field.long_form("preset", _SETTING_KEYS)
    mirror = _mirrors_in_order(keys["preset"]) if "preset" in keys else MirrorSpec()
    return replace(
        _with_urls(mirror, keys),
        proxy=_proxy(keys["proxy"]) if "proxy" in keys else None,
        ca=_certificates(keys["ca"], folder) if "ca" in keys else None,
        cache=_cache(keys["cache"], folder) if "cache" in keys else None,
        sha256=_digests(keys["sha256"]) if "sha256" in keys else {},
        huggingface=_huggingface(keys["huggingface"]) if "huggingface" in keys else None,
    )
