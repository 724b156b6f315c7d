"""The `mirror` variable."""

import os
import re
from dataclasses import replace
from pathlib import Path

from provision.inventory.fields import Field
from provision.inventory.text import read_text
from provision.model.settings import AUTO, CacheWish, MirrorWish
from provision.model.values import parse_bool

_MIRRORED = ("apt", "nvidia", "conda", "pypi", "torch")
_SOURCE_KEYS = ("preset", *_MIRRORED, "channels")
_UNITS = {"M": 10**6, "G": 10**9, "T": 10**12}


def _with_urls(wish: MirrorWish, keys: dict[str, Field]) -> MirrorWish:
    channels = keys["channels"].entries() if "channels" in keys else {}
    for name, entry in channels.items():
        if name != "defaults" and not entry.url().rstrip("/").endswith(f"/{name}"):
            raise entry.error(
                "a channel's address must end in its name", f"write one such as https://HOST/cloud/{name}"
            )
    return replace(
        wish,
        urls=wish.urls | {key: keys[key].url().rstrip("/") for key in _MIRRORED if key in keys},
        channels=wish.channels | {name: entry.url().rstrip("/") for name, entry in channels.items()},
    )


def _listed(item: Field) -> MirrorWish:
    keys = item.long_form("preset", _SOURCE_KEYS)
    hint = "name a preset such as `tuna`, or give URLs, as in `mirror: {pypi: URL}`"
    preset = keys["preset"].matching("[A-Za-z]+", "a mirror", hint).lower() if "preset" in keys else None
    return _with_urls(MirrorWish(preset, cite=item.cite), keys)


def _presets(field: Field) -> MirrorWish:
    is_list = isinstance(field.value, list) or (isinstance(field.value, str) and "://" not in field.value)
    wishes = [_listed(item) for item in (field.words() if is_list else [field])]
    if not wishes or (wishes[1:] and any(wish.preset == AUTO for wish in wishes)):
        raise field.error("a list of mirrors must name them", "write one such as `[tuna, ustc]`, or `auto` alone")
    if wishes[0].preset == AUTO:
        return replace(wishes[0], preset=MirrorWish.preset, measure=True)
    return replace(wishes[0], others=tuple(wishes[1:]))


def _certificates(field: Field, folder: Path) -> str:
    import ssl  # slow to import, and `resolve` must be quick

    path = field.file(folder).path
    try:
        if (data := path.read_bytes()).startswith(b"\x30\x82"):  # as Windows exports them
            text = ssl.DER_cert_to_PEM_cert(data)
        else:
            text = read_text(path, field.place)
        found = "".join(f"{pem}\n" for pem in re.findall(r"(?s)-+BEGIN CERTIFICATE-+.*?-+END CERTIFICATE-+", text))
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(cadata=found)
    except (ssl.SSLError, ValueError, TypeError):
        raise field.error(f"{path.name} holds no certificate", "give the CA's certificate, as PEM or DER") from None
    return found


def _cache(field: Field, folder: Path) -> CacheWish | None:
    if not isinstance(field.value, dict) and parse_bool(field.value) is False:
        return None
    keys = {} if not isinstance(field.value, dict) and field.flag() else field.keys(("path", "size", "allow"))
    usual = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "provision/downloads"
    path, size = folder / os.path.expanduser(keys["path"].text()) if "path" in keys else usual, CacheWish.size
    if "size" in keys:
        text = keys["size"].matching(r"(?i)\d+(\.\d+)? ?[MGT](i?B)?", "a size", "write one such as `50GB`").upper()
        size = int(float(re.sub("[^0-9.]", "", text)) * _UNITS[re.sub("[^MGT]", "", text)])
    allowed = tuple(item.url() for item in keys["allow"].words()) if "allow" in keys else ()
    return CacheWish(str(path.absolute()), size, allowed)


def _digests(field: Field) -> dict[str, str]:
    return {ending.strip("/"): entry.sha256() for ending, entry in field.entries().items()}


def read_mirror(field: Field, folder: Path) -> MirrorWish:
    keys = field.long_form("preset", (*_SOURCE_KEYS, "proxy", "ca", "cache", "sha256"))
    hint = "write one such as http://proxy.example.org:3128; SOCKS is not supported"
    return replace(
        _with_urls(_presets(keys["preset"]) if "preset" in keys else MirrorWish(), keys),
        proxy=keys["proxy"].matching(r"http://[^\s/\"'\\]+/?", "an HTTP proxy", hint) if "proxy" in keys else None,
        ca=_certificates(keys["ca"], folder) if "ca" in keys else None,
        cache=_cache(keys["cache"], folder) if "cache" in keys else None,
        sha256=_digests(keys["sha256"]) if "sha256" in keys else {},
    )
