"""Ansible's filters for text, paths, sizes and times. Their arguments have Ansible's names and order."""

import glob
import hashlib
import math
import ntpath
import os
import re
import time
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any
from urllib.parse import unquote_plus, urlsplit

from provision.inventory.templating.budget import check_size
from provision.inventory.templating.evaluation import RUN, current
from provision.model import vault

_COMMENT_STYLES = {
    "plain": {"decoration": "# "},
    "erlang": {"decoration": "% "},
    "c": {"decoration": "// "},
    "cblock": {"beginning": "/*", "decoration": " * ", "end": " */"},
    "xml": {"beginning": "<!--", "decoration": " - ", "end": "-->"},
}
_SIZE_PREFIXES = "BKMGTPEZY"  # each is 1024 times the one before
_SIZE = re.compile(r"\s*(?P<number>\d+\.?\d*|\.\d+)\s*(?P<unit>[A-Za-z]*)\s*")
_UNIT_WORDS = r"(kilo|mega|giga|tera|peta|exa|zetta|yotta)?"
_ANSIBLES_UUID_NAMESPACE = "361e6d51-faec-444a-9079-341386da8e2e"
_PARTS_OF_A_URL = ("fragment", "hostname", "netloc", "password", "path", "port", "query", "scheme", "username")


def _comment(text: str, style: str = "plain", **given: Any) -> str:
    if style not in _COMMENT_STYLES:
        raise ValueError(f"a comment's style is one of {', '.join(_COMMENT_STYLES)}")
    options: dict[str, Any] = _COMMENT_STYLES[style] | given
    newline = options.get("newline", "\n")
    decoration = options["decoration"]
    prefix = options.get("prefix", decoration.rstrip())
    prefix_count = int(options.get("prefix_count", 1))
    postfix = options.get("postfix", decoration.rstrip())
    postfix_count = int(options.get("postfix_count", 1))
    body = text.split(newline)
    check_size((len(prefix) + 1) * prefix_count + (len(postfix) + 1) * postfix_count + len(decoration) * len(body))

    lines = [options["beginning"]] if options.get("beginning") else []
    if prefix:
        lines += ["" if prefix == newline else prefix] * prefix_count
    for line in body[:-1]:
        lines.append(decoration + line if line else decoration.rstrip())
    lines.append(decoration + body[-1])
    lines += [postfix] * postfix_count
    if options.get("end"):
        lines.append(options["end"])
    return str(newline.join(lines))


def _human_readable(size: Any, isbits: bool = False, unit: str | None = None) -> str:
    size = float(size)
    if unit:
        power = max(_SIZE_PREFIXES.find(unit.upper()), 0)
    else:
        power = max((power for power in range(len(_SIZE_PREFIXES)) if size >= 1024**power), default=0)
    word = "bits" if isbits else "Bytes"
    suffix = _SIZE_PREFIXES[power] + word[0] if power else word
    return f"{size / 1024**power:.2f} {suffix}"


def _human_to_bytes(size: Any, default_unit: str | None = None, isbits: bool = False) -> int:
    parts = _SIZE.fullmatch(str(size))
    unit = (parts["unit"] or default_unit or "B") if parts else ""
    letter, word = ("b", "bit") if isbits else ("B", "byte")
    if not parts or not re.fullmatch(rf"(?i:[{_SIZE_PREFIXES}])|[KMGTPEZY]{letter}|(?i:{_UNIT_WORDS}{word})", unit):
        raise ValueError(f"`{size}` is not a size such as 10 M{letter}")
    factor: int = 1024 ** _SIZE_PREFIXES.index(unit[0].upper())
    return round(float(parts["number"]) * factor)


def _digest_with(algorithm: str) -> Callable[[Any], str]:
    return lambda value: hashlib.new(algorithm, str(value).encode(errors="surrogateescape")).hexdigest()


def _to_uuid(value: Any, namespace: str = _ANSIBLES_UUID_NAMESPACE) -> str:
    import uuid

    return str(uuid.uuid5(uuid.UUID(namespace), str(value)))


def _urlsplit(url: str, query: str = "") -> Any:
    split = urlsplit(url)
    parts = {name: getattr(split, name) for name in _PARTS_OF_A_URL}
    if query and query not in parts:
        raise ValueError(f"a URL's parts are {', '.join(parts)}")
    return parts[query] if query else parts


def _path_join(paths: Any) -> str:
    return paths if isinstance(paths, str) else str(os.path.join(*paths))


def _fileglob(pattern: str) -> list[str]:
    return sorted(filter(os.path.isfile, glob.glob(pattern)))


def _to_datetime(text: str, format: str = "%Y-%m-%d %H:%M:%S") -> datetime:
    return datetime.strptime(text, format)


def _present_moment() -> float:
    return RUN.when_applying("the time at which it runs", time.time)


def _strftime(pattern: str, second: Any = None, utc: bool = False) -> str:
    moment = _present_moment() if second is None else float(second)
    return time.strftime(pattern, time.gmtime(moment) if utc else time.localtime(moment))


def now(utc: bool = False, fmt: str | None = None) -> datetime | str:
    moment = datetime.fromtimestamp(_present_moment(), UTC if utc else None).replace(tzinfo=None)
    return moment.strftime(fmt) if fmt else moment


def _log(value: Any, base: Any = math.e) -> float:
    return math.log10(value) if base == 10 else math.log(value, base)


def _root(value: Any, base: Any = 2) -> float:
    return math.sqrt(value) if base == 2 else math.pow(value, 1 / float(base))


def _unvault(encrypted: Any, secret: str, vault_id: str = "") -> str:
    if not vault.is_encrypted(str(encrypted).encode()):
        return str(encrypted)
    return vault.decrypt_with(secret, str(encrypted), current().place)


TEXT_FILTERS: dict[str, Callable[..., Any]] = {
    "checksum": _digest_with("sha1"),
    "comment": _comment,
    "commonpath": os.path.commonpath,
    "expanduser": os.path.expanduser,
    "expandvars": os.path.expandvars,
    "fileglob": _fileglob,
    "human_readable": _human_readable,
    "human_to_bytes": _human_to_bytes,
    "log": _log,
    "md5": _digest_with("md5"),
    "normpath": os.path.normpath,
    "path_join": _path_join,
    "pow": math.pow,
    "realpath": os.path.realpath,
    "relpath": os.path.relpath,
    "root": _root,
    "sha1": _digest_with("sha1"),
    "splitext": os.path.splitext,
    "strftime": _strftime,
    "to_datetime": _to_datetime,
    "to_uuid": _to_uuid,
    "unvault": _unvault,
    "urldecode": unquote_plus,
    "urlsplit": _urlsplit,
    "win_basename": ntpath.basename,
    "win_dirname": ntpath.dirname,
    "win_splitdrive": ntpath.splitdrive,
}
