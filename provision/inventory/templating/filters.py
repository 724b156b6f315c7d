"""The Ansible filters and tests that inventories and roles most often use.

The tables at the end list them all. Their arguments have Ansible's names and order.
"""

import base64
import hashlib
import json
import operator
import os
import re
import shlex
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

import jinja2
import yaml
from jinja2.filters import _GroupTuple as Group  # what `groupby` gives

from provision.inventory.templating import collection_filters, regex_filters
from provision.inventory.templating.budget import VALUE_SIZE, check_size, measure, paced, tick
from provision.model.secrets import mask, remember
from provision.model.values import Vault, as_typed

_COMPARISONS: dict[str, Callable[[Any, Any], bool]] = {
    **dict.fromkeys(("==", "=", "eq"), operator.eq),
    **dict.fromkeys(("!=", "<>", "ne"), operator.ne),
    **dict.fromkeys(("<", "lt"), operator.lt),
    **dict.fromkeys(("<=", "le"), operator.le),
    **dict.fromkeys((">", "gt"), operator.gt),
    **dict.fromkeys((">=", "ge"), operator.ge),
}
# Splitting at this keeps the numbers and words of a version, and drops its dots.
_VERSION_PART = re.compile(r"(\d+|[a-z]+)|\.")


def plain(value: Any) -> Any:
    """Return a copy of the value that is made of built-in types alone, as JSON and YAML need."""
    for kind in (str, bool, int, float):
        if isinstance(value, kind):
            return kind(value)
    if isinstance(value, Vault | jinja2.Undefined):
        return str(value)  # raises, with the cause
    if isinstance(value, Mapping):
        return {plain(key): plain(item) for key, item in paced(value.items())}
    if isinstance(value, Group):
        return Group(plain(value.grouper), plain(value.list))
    if isinstance(value, Iterable) and not isinstance(value, bytes):
        return [plain(item) for item in value]
    return value


def _mandatory(value: Any, msg: str = "") -> Any:
    if isinstance(value, jinja2.Undefined):
        raise ValueError(msg or str(value))
    return value


def _ternary(value: Any, true_val: Any, false_val: Any, none_val: Any = None) -> Any:
    """Return one of two values by a condition, or a third if the condition is None."""
    if value is None and none_val is not None:
        return none_val
    return true_val if value else false_val


def _b64encode(value: Any, encoding: str = "utf-8") -> str:
    text = str(value)
    encoded = base64.b64encode(text.encode(encoding)).decode()
    if mask(text) != text:  # as in docker's `auth`, which is a login and its password
        remember(encoded)
    return encoded


def _bool(value: Any) -> bool:
    if isinstance(value, str):
        return value.lower() in ("yes", "on", "true", "1")
    return bool(value == 1)


def _b64decode(value: Any, encoding: str = "utf-8") -> str:
    return base64.b64decode(value).decode(encoding)


def _quote(value: Any) -> str:
    return shlex.quote("" if value is None else str(value))


def _split(value: Any, *arguments: Any, **keywords: Any) -> list[str]:
    return str(value).split(*arguments, **keywords)


class _VersionPart(NamedTuple):
    """A number or a word in a version. Any word sorts before any number."""

    is_number: bool
    number: int = 0
    word: str = ""


def _version_parts(version: Any) -> list[_VersionPart]:
    if version is None or not as_typed(version):
        raise ValueError("a version to compare is empty")
    parts = []
    for text in _VERSION_PART.split(as_typed(version)):
        if not text:
            continue
        if text.isdecimal():
            parts.append(_VersionPart(is_number=True, number=int(text)))
        else:
            parts.append(_VersionPart(is_number=False, word=text))
    return parts


def _version(value: Any, version: Any, operator: str = "eq") -> bool:
    left = _version_parts(value)
    right = _version_parts(version)
    if operator not in _COMPARISONS:
        raise ValueError(f"`{operator}` is not a comparison")
    return _COMPARISONS[operator](left, right)


class _YamlLoader(yaml.SafeLoader):
    """A loader that stays within the limits on time and size."""

    def get_event(self) -> Any:
        tick()
        return super().get_event()  # type: ignore[no-untyped-call]

    def flatten_mapping(self, node: yaml.MappingNode) -> None:
        super().flatten_mapping(node)
        check_size(len(node.value) * VALUE_SIZE)  # `<<` copies what it merges


def _from_yaml(text: Any) -> Any:
    if not isinstance(text, str):
        return text
    value = yaml.load(text, _YamlLoader)
    measure(value)  # aliases repeat what they name
    return value


def _to_yaml(value: Any, *, default_flow_style: bool | None = None, **options: Any) -> str:
    dumper = getattr(yaml, "CSafeDumper", yaml.SafeDumper)
    options |= {"allow_unicode": True, "default_flow_style": default_flow_style}
    return str(yaml.dump(plain(value), Dumper=dumper, **options))


def _to_nice_yaml(value: Any, indent: int = 4, default_flow_style: bool = False, **options: Any) -> str:
    return _to_yaml(value, default_flow_style=default_flow_style, indent=indent, **options)


def _to_json(value: Any, **options: Any) -> str:
    return json.dumps(plain(value), **options)


def _to_nice_json(value: Any, indent: int = 4, sort_keys: bool = True, **options: Any) -> str:
    return _to_json(value, indent=indent, sort_keys=sort_keys, **options)


def _hash(value: Any, hashtype: str = "sha1") -> str:
    return hashlib.new(hashtype, str(value).encode()).hexdigest()


FILTERS: dict[str, Callable[..., Any]] = {
    "b64decode": _b64decode,
    "b64encode": _b64encode,
    "basename": os.path.basename,
    "bool": _bool,
    "combine": collection_filters.combine,
    "dict2items": collection_filters.dict2items,
    "difference": collection_filters.difference,
    "dirname": os.path.dirname,
    "extract": collection_filters.extract,
    "flatten": collection_filters.flatten,
    "from_json": json.loads,
    "from_yaml": _from_yaml,
    "hash": _hash,
    "intersect": collection_filters.intersect,
    "items2dict": collection_filters.items2dict,
    "mandatory": _mandatory,
    "quote": _quote,
    "regex_escape": regex_filters.regex_escape,
    "regex_findall": regex_filters.regex_findall,
    "regex_replace": regex_filters.regex_replace,
    "regex_search": regex_filters.regex_search,
    "split": _split,
    "ternary": _ternary,
    "to_json": _to_json,
    "to_nice_json": _to_nice_json,
    "to_nice_yaml": _to_nice_yaml,
    "to_yaml": _to_yaml,
    "union": collection_filters.union,
    "unique": collection_filters.unique,
}

TESTS: dict[str, Callable[..., Any]] = {
    "contains": lambda items, item: item in items,
    "match": regex_filters.match,
    "search": regex_filters.search,
    "subset": lambda items, other: set(items) <= set(other),
    "superset": lambda items, other: set(items) >= set(other),
    "version": _version,
}
