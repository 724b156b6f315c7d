"""Ansible's tests for values and for the controller's files, as in `when: path is file`."""

import math
import os
from collections.abc import Callable
from typing import Any
from urllib.parse import urlparse

from provision.inventory.templating import regex_filters, versions
from provision.model.values import Decrypted, Vault, parse_bool


def _truthy(value: Any, convert_bool: bool = False) -> bool:
    if convert_bool and (answer := parse_bool(value)) is not None:
        return answer
    return bool(value)


def _falsy(value: Any, convert_bool: bool = False) -> bool:
    return not _truthy(value, convert_bool)


def _is_nan(value: Any) -> bool:
    return isinstance(value, float) and math.isnan(value)


def _is_uri(value: str, schemes: list[str] | None = None) -> bool:
    try:
        parts = urlparse(value)
    except ValueError:
        return False
    return bool(parts.scheme) and (not schemes or parts.scheme in schemes)


def _is_url(value: str, schemes: list[str] | None = None) -> bool:
    return _is_uri(value, schemes) and bool(urlparse(value).netloc or urlparse(value).scheme == "file")


def _regex(
    value: Any, pattern: str = "", ignorecase: bool = False, multiline: bool = False, match_type: str = "search"
) -> bool:
    if match_type == "fullmatch":
        return regex_filters.match(value, rf"(?:{pattern})\Z", ignorecase, multiline)
    if match_type not in ("search", "match"):
        raise ValueError("`match_type` is search, match or fullmatch")
    test = regex_filters.search if match_type == "search" else regex_filters.match
    return test(value, pattern, ignorecase, multiline)


TESTS: dict[str, Callable[..., Any]] = {
    "all": all,
    "any": any,
    "contains": lambda items, item: item in items,
    "falsy": _falsy,
    "match": regex_filters.match,
    "regex": _regex,
    "search": regex_filters.search,
    "truthy": _truthy,
    "uri": _is_uri,
    "url": _is_url,
    "urn": lambda value: _is_uri(value, ["urn"]),
    "vault_encrypted": lambda value: isinstance(value, Decrypted | Vault),
    **dict.fromkeys(("nan", "isnan"), _is_nan),
    **dict.fromkeys(("subset", "issubset"), lambda items, other: set(items) <= set(other)),
    **dict.fromkeys(("superset", "issuperset"), lambda items, other: set(items) >= set(other)),
    **dict.fromkeys(("version", "version_compare"), versions.compare),
    **dict.fromkeys(("abs", "is_abs"), os.path.isabs),
    **dict.fromkeys(("directory", "is_dir"), os.path.isdir),
    **dict.fromkeys(("file", "is_file"), os.path.isfile),
    **dict.fromkeys(("link", "is_link"), os.path.islink),
    **dict.fromkeys(("mount", "is_mount"), os.path.ismount),
    **dict.fromkeys(("same_file", "is_same_file"), os.path.samefile),
    "exists": os.path.exists,
    "link_exists": os.path.lexists,
}
