"""The Ansible filters and tests that inventories and roles most often use."""

import base64
import hashlib
import json
import operator
import os
import re
import shlex
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import jinja2
import yaml
from jinja2.filters import _GroupTuple as Group  # what `groupby` gives
from jinja2.filters import make_attrgetter

from provision.inventory.template_budget import VALUE_SIZE, check_size, listed, measure, paced, tick
from provision.model.patterns import Pattern, expand
from provision.model.secrets import mask, remember
from provision.model.values import Vault, as_typed

_COMPARISONS = {"==": "eq", "=": "eq", "!=": "ne", "<>": "ne", "<": "lt", "<=": "le", ">": "gt", ">=": "ge"}
_LIST_MERGES = ("replace", "keep", "append", "prepend", "append_rp", "prepend_rp")


def plain(value: Any) -> Any:
    """The value in built-in types alone."""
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


def _regex_search(value: Any, regex: str, *groups: str, ignorecase: bool = False, multiline: bool = False) -> Any:
    keys: list[Any] = []
    for group in groups:
        if not (reference := re.match(r"\\g<(\S+)>|\\(\d+)", group)):
            raise ValueError(f"`{group}` is not a group; write \\1 or \\g<name>")
        keys.append(reference[1] or int(reference[2]))
    found = Pattern(regex, ignorecase, multiline).search(str(value))
    if found is None:
        return None
    return [found[key] for key in keys] if keys else found[0]


def _regex_findall(value: Any, regex: str, multiline: bool = False, ignorecase: bool = False) -> list[Any]:
    results: list[Any] = []
    size = 0
    for found in Pattern(regex, ignorecase, multiline).matches(str(value)):
        groups = found.groups("") or (found[0],)
        results.append(groups[0] if len(groups) == 1 else list(groups))
        size += measure(groups)
        check_size(size)
    return results


def _regex_replace(
    value: Any,
    pattern: str = "",
    replacement: str = "",
    ignorecase: bool = False,
    multiline: bool = False,
    count: int = 0,
    mandatory_count: int = 0,
) -> str:
    text, pieces = str(value), []
    position = size = made = 0
    for found in paced(Pattern(pattern, ignorecase, multiline).matches(text)):
        check_size(replacement.count("\\") * len(found[0]))
        pieces += [text[position : found.start()], expand(found, replacement)]
        position = found.end()
        size += len(pieces[-1])
        check_size(size)
        made += 1
        if made == count:
            break
    if mandatory_count and made != mandatory_count:
        raise ValueError(f"`{pattern}` matches {made} times, not {mandatory_count}")
    return "".join(pieces) + text[position:]


def _flatten(items: Iterable[Any], levels: int | None = None, skip_nulls: bool = True) -> list[Any]:
    flat: list[Any] = []
    for item in items:
        if skip_nulls and item in (None, "None", "null"):
            continue
        if isinstance(item, list | tuple | range) and (levels is None or levels >= 1):
            flat += _flatten(item, None if levels is None else levels - 1, skip_nulls)
        else:
            flat.append(item)
    return flat


def _merged_lists(old: list[Any], new: list[Any], how: str) -> list[Any]:
    if how.endswith("_rp"):
        old = [item for item in paced(old) if item not in new]
    if how.startswith("append"):
        return old + new
    if how.startswith("prepend"):
        return new + old
    return old if how == "keep" else new


def _merged(low: Mapping[Any, Any], high: Mapping[Any, Any], recursive: bool, list_merge: str) -> dict[Any, Any]:
    result = dict(low)
    if low == high:  # as in Ansible, a mapping's lists are not added to themselves
        return result
    for key, value in paced(high.items()):
        old = result.get(key)
        if recursive and isinstance(old, Mapping) and isinstance(value, Mapping):
            value = _merged(old, value, recursive, list_merge)
        elif isinstance(old, list) and isinstance(value, list):
            value = _merged_lists(old, value, list_merge)
            check_size(len(value) * VALUE_SIZE)
        result[key] = value
    return result


def _combine(*terms: Any, recursive: bool = False, list_merge: str = "replace") -> dict[Any, Any]:
    if list_merge not in _LIST_MERGES:
        raise ValueError(f"`list_merge` is one of {', '.join(_LIST_MERGES)}")
    result: dict[Any, Any] = {}
    for mapping in reversed(_flatten(terms, 1)):
        if not isinstance(mapping, Mapping):
            raise ValueError("`combine` takes mappings")
        result = _merged(mapping, result, recursive, list_merge)
    return result


class _Members:
    """A set that can also hold lists and mappings."""

    def __init__(self, items: Iterable[Any] = ()) -> None:
        self._hashable: set[Any] = set()
        self._others: list[Any] = []
        for item in items:
            self.add(item)

    def add(self, item: Any) -> None:
        if isinstance(item, list | Mapping):
            self._others.append(item)
        else:
            self._hashable.add(item)

    def __contains__(self, item: Any) -> bool:
        return item in (self._others if isinstance(item, list | Mapping) else self._hashable)


def _distinct(items: Iterable[Any], key: Callable[[Any], Any] = lambda item: item) -> list[Any]:
    seen, distinct = _Members(), []
    for item in paced(items):
        if key(item) not in seen:
            seen.add(key(item))
            distinct.append(item)
    return distinct


@jinja2.pass_environment
def _unique(environment: jinja2.Environment, items: Any, case_sensitive: Any = None, attribute: Any = None) -> Any:
    read = make_attrgetter(environment, attribute)
    # As in Ansible, case counts once any item is a list or mapping.
    if case_sensitive or any(isinstance(read(item), list | Mapping) for item in paced(items)):
        return _distinct(items, read)
    return _distinct(items, lambda item: read(item).lower() if isinstance(read(item), str) else read(item))


def _difference(items: Iterable[Any], other: Iterable[Any]) -> list[Any]:
    unwanted = _Members(other)
    return [item for item in paced(_distinct(items)) if item not in unwanted]


def _intersect(items: Iterable[Any], other: Iterable[Any]) -> list[Any]:
    wanted = _Members(other)
    return [item for item in paced(_distinct(items)) if item in wanted]


@jinja2.pass_environment
def _extract(environment: jinja2.Environment, key: Any, container: Any, morekeys: Any = None) -> Any:
    value = environment.getitem(container, key)
    if morekeys is not None:
        for each in morekeys if isinstance(morekeys, list) else [morekeys]:
            value = environment.getitem(value, each)
    return value


def _dict2items(mapping: Mapping[Any, Any], key_name: str = "key", value_name: str = "value") -> list[Any]:
    return listed({key_name: key, value_name: value} for key, value in mapping.items())


def _items2dict(items: Any, key_name: str = "key", value_name: str = "value") -> dict[Any, Any]:
    if not isinstance(items, list | tuple):
        raise ValueError("`items2dict` takes a list")
    return {item[key_name]: item[value_name] for item in items}


def _mandatory(value: Any, msg: str = "") -> Any:
    if isinstance(value, jinja2.Undefined):
        raise ValueError(msg or str(value))
    return value


def _ternary(value: Any, true_val: Any, false_val: Any, none_val: Any = None) -> Any:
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


def _version_parts(version: Any) -> list[tuple[int, int, str]]:
    if not as_typed(version) or version is None:
        raise ValueError("a version to compare is empty")
    parts = [part for part in re.split(r"(\d+|[a-z]+)|\.", as_typed(version)) if part]
    return [(1, int(part), "") if part.isdecimal() else (0, 0, part) for part in parts]


def _version(value: Any, version: Any, operator: str = "eq") -> bool:
    return _compare(_version_parts(value), _version_parts(version), _COMPARISONS.get(operator, operator))


def _compare(left: Any, right: Any, name: str) -> bool:
    if name not in _COMPARISONS.values():
        raise ValueError(f"`{name}` is not a comparison")
    return bool(getattr(operator, name)(left, right))


class _YamlLoader(yaml.SafeLoader):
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


def _to_yaml(value: Any, default_flow_style: bool | None = None, **options: Any) -> str:
    dumper = getattr(yaml, "CSafeDumper", yaml.SafeDumper)
    options |= {"allow_unicode": True, "default_flow_style": default_flow_style}
    return str(yaml.dump(plain(value), Dumper=dumper, **options))


def _to_nice_yaml(value: Any, indent: int = 4, default_flow_style: bool = False, **options: Any) -> str:
    return _to_yaml(value, default_flow_style, indent=indent, **options)


def _to_nice_json(value: Any, indent: int = 4, sort_keys: bool = True, **options: Any) -> str:
    return json.dumps(plain(value), indent=indent, sort_keys=sort_keys, **options)


def _hash(value: Any, hashtype: str = "sha1") -> str:
    return hashlib.new(hashtype, str(value).encode()).hexdigest()


def _search(value: Any, pattern: str, ignorecase: bool = False, multiline: bool = False) -> bool:
    return bool(Pattern(pattern, ignorecase, multiline).search(str(value)))


def _match(value: Any, pattern: str, ignorecase: bool = False, multiline: bool = False) -> bool:
    return bool(Pattern(pattern, ignorecase, multiline).match(str(value)))


FILTERS: dict[str, Callable[..., Any]] = {
    "b64decode": lambda value, encoding="utf-8": base64.b64decode(value).decode(encoding),
    "b64encode": _b64encode,
    "basename": os.path.basename,
    "bool": _bool,
    "combine": _combine,
    "dict2items": _dict2items,
    "difference": _difference,
    "dirname": os.path.dirname,
    "extract": _extract,
    "flatten": _flatten,
    "from_json": json.loads,
    "from_yaml": _from_yaml,
    "hash": _hash,
    "intersect": _intersect,
    "items2dict": _items2dict,
    "mandatory": _mandatory,
    "quote": lambda value: shlex.quote("" if value is None else str(value)),
    "regex_escape": lambda value: re.escape(str(value)),
    "regex_findall": _regex_findall,
    "regex_replace": _regex_replace,
    "regex_search": _regex_search,
    "split": lambda value, *arguments, **keywords: str(value).split(*arguments, **keywords),
    "ternary": _ternary,
    "to_json": lambda value, **options: json.dumps(plain(value), **options),
    "to_nice_json": _to_nice_json,
    "to_nice_yaml": _to_nice_yaml,
    "to_yaml": lambda value, **options: _to_yaml(value, **options),
    "union": lambda items, other: _distinct([*items, *other]),
    "unique": _unique,
}

TESTS: dict[str, Callable[..., Any]] = {
    "contains": lambda items, item: item in items,
    "match": _match,
    "search": _search,
    "subset": lambda items, other: set(items) <= set(other),
    "superset": lambda items, other: set(items) >= set(other),
    "version": _version,
}
