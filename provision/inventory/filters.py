"""The Ansible filters and tests that inventories and roles most often use."""

import base64
import hashlib
import json
import operator
import os
import re
import shlex
from collections.abc import Callable, Iterable
from typing import Any

import yaml
from jinja2 import Undefined

from provision.model.values import Vault, as_typed, parse_bool


def plain(value: Any) -> Any:
    """The value in built-in types alone."""
    if isinstance(value, dict):
        return {plain(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, Vault | Undefined):
        return str(value)  # raises, with the cause
    kinds = [kind for kind in (bool, int, float, str) if isinstance(value, kind)]
    return kinds[0](value) if kinds else value


def _regex(pattern: str, ignorecase: bool = False, multiline: bool = False) -> re.Pattern[str]:
    return re.compile(pattern, (re.I if ignorecase else 0) | (re.M if multiline else 0))


def _regex_search(value: Any, pattern: str, *groups: str, **flags: bool) -> Any:
    found = _regex(pattern, **flags).search(str(value))
    return found and ([found.expand(group) for group in groups] if groups else found[0])


def _regex_replace(value: Any, pattern: str, replacement: str = "", count: int = 0, **flags: bool) -> str:
    return _regex(pattern, **flags).sub(replacement, str(value), count)


def _flatten(items: Iterable[Any], levels: int = -1) -> list[Any]:
    flat: list[Any] = []
    for item in items:
        if isinstance(item, list | tuple) and levels:
            flat += _flatten(item, levels - 1)
        elif item is not None:
            flat.append(item)
    return flat


def _combine(*mappings: Any, recursive: bool = False) -> dict[Any, Any]:
    result: dict[Any, Any] = {}
    for mapping in _flatten(mappings, 1):
        for key, value in mapping.items():
            nested = recursive and isinstance(value, dict) and isinstance(result.get(key), dict)
            result[key] = _combine(result[key], value, recursive=True) if nested else value
    return result


def _unique(items: Iterable[Any]) -> list[Any]:
    values = list(items)
    return [item for index, item in enumerate(values) if item not in values[:index]]


def _mandatory(value: Any, msg: str = "") -> Any:
    if isinstance(value, Undefined):
        raise ValueError(msg or str(value))
    return value


def _version(value: Any, other: Any, comparison: str = "eq") -> bool:
    symbols = {"==": "eq", "=": "eq", "!=": "ne", "<>": "ne", "<": "lt", "<=": "le", ">": "gt", ">=": "ge"}
    name = symbols.get(comparison, comparison)
    if name not in symbols.values():
        raise ValueError(f"`{comparison}` is not a comparison")
    left, right = (
        [(1, int(x), "") if x.isdigit() else (0, 0, x) for x in re.findall(r"\d+|[a-z]+", as_typed(side))]
        for side in (value, other)
    )
    return bool(getattr(operator, name)(left, right))


def _to_yaml(value: Any, **options: Any) -> str:
    return str(yaml.dump(plain(value), Dumper=getattr(yaml, "CSafeDumper", yaml.SafeDumper), **options))


FILTERS: dict[str, Callable[..., Any]] = {
    "b64decode": lambda value: base64.b64decode(value).decode(),
    "b64encode": lambda value: base64.b64encode(str(value).encode()).decode(),
    "basename": os.path.basename,
    "bool": lambda value: bool(parse_bool(value)),
    "combine": _combine,
    "dict2items": lambda mapping: [{"key": key, "value": value} for key, value in mapping.items()],
    "difference": lambda items, other: [item for item in _unique(items) if item not in other],
    "dirname": os.path.dirname,
    "flatten": _flatten,
    "from_json": json.loads,
    "from_yaml": yaml.safe_load,
    "hash": lambda value, kind="sha1": hashlib.new(str(kind), str(value).encode()).hexdigest(),
    "intersect": lambda items, other: [item for item in _unique(items) if item in other],
    "items2dict": lambda items: {item["key"]: item["value"] for item in items},
    "mandatory": _mandatory,
    "quote": lambda value: shlex.quote(str(value)),
    "regex_escape": lambda value: re.escape(str(value)),
    "regex_findall": lambda value, pattern, **flags: _regex(pattern, **flags).findall(str(value)),
    "regex_replace": _regex_replace,
    "regex_search": _regex_search,
    "split": lambda value, *arguments: str(value).split(*arguments),
    "ternary": lambda value, if_true, if_false: if_true if value else if_false,
    "to_json": lambda value, **options: json.dumps(plain(value), **options),
    "to_nice_json": lambda value, indent=4: json.dumps(plain(value), indent=indent, sort_keys=True),
    "to_nice_yaml": lambda value, indent=4: _to_yaml(value, indent=indent, allow_unicode=True),
    "to_yaml": lambda value: _to_yaml(value, default_flow_style=None, allow_unicode=True),
    "union": lambda items, other: _unique([*items, *other]),
}

TESTS: dict[str, Callable[..., Any]] = {
    "contains": lambda items, item: item in items,
    "match": lambda value, pattern, **flags: bool(_regex(pattern, **flags).match(str(value))),
    "search": lambda value, pattern, **flags: bool(_regex(pattern, **flags).search(str(value))),
    "subset": lambda items, other: set(items) <= set(other),
    "superset": lambda items, other: set(items) >= set(other),
    "version": _version,
}
