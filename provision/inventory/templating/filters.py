"""The Ansible filters that convert values, and the table of all filters.

Their arguments have Ansible's names and order.
"""

import base64
import hashlib
import itertools
import json
import os
import shlex
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from datetime import date
from typing import Any

import jinja2
import yaml
from jinja2.filters import _GroupTuple as Group  # what `groupby` gives

from provision.inventory.templating import collection_filters, regex_filters
from provision.inventory.templating.address_filters import ADDRESS_FILTERS
from provision.inventory.templating.budget import VALUE_SIZE, check_size, measure, paced, tick
from provision.inventory.templating.password_hashes import password_hash
from provision.inventory.templating.text_filters import TEXT_FILTERS
from provision.inventory.templating.versions import version_sort
from provision.model.secrets import mask, remember
from provision.model.values import Vault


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
    encoded = base64.b64encode(text.encode(encoding, errors="surrogateescape")).decode()
    if mask(text) != text:  # as in docker's `auth`, which is a login and its password
        remember(encoded)
    return encoded


def _bool(value: Any) -> bool:
    if isinstance(value, str):
        return value.lower() in ("yes", "on", "true", "1")
    return bool(value == 1)


def _b64decode(value: Any, encoding: str = "utf-8") -> str:
    return base64.b64decode(value).decode(encoding, errors="surrogateescape")


def _quote(value: Any) -> str:
    return shlex.quote("" if value is None else str(value))


def _split(value: Any, *arguments: Any, **keywords: Any) -> list[str]:
    return str(value).split(*arguments, **keywords)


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


def _from_yaml_all(text: Any) -> Any:
    if not isinstance(text, str):
        return [] if text is None else text
    documents = list(yaml.load_all(text, _YamlLoader))
    measure(documents)
    return documents


def _json_query(value: Any, expression: str) -> Any:
    import jmespath  # slow to import

    return jmespath.search(expression, plain(value))


def _type_debug(value: Any) -> str:
    """Name the built-in type, since ours only add the place where a value was written."""
    for kind in (bool, str, int, float, list):
        if isinstance(value, kind):
            return kind.__name__
    return "dict" if isinstance(value, Mapping) else type(value).__name__


def _to_yaml(value: Any, *, default_flow_style: bool | None = None, **options: Any) -> str:
    dumper = getattr(yaml, "CSafeDumper", yaml.SafeDumper)
    options |= {"allow_unicode": True, "default_flow_style": default_flow_style}
    return str(yaml.dump(plain(value), Dumper=dumper, **options))


def _to_nice_yaml(value: Any, indent: int = 4, default_flow_style: bool = False, **options: Any) -> str:
    return _to_yaml(value, default_flow_style=default_flow_style, indent=indent, **options)


def _as_json(value: Any) -> str:
    if isinstance(value, date):
        return value.isoformat()
    raise ValueError(f"JSON cannot hold a {type(value).__name__}")


def _to_json(value: Any, **options: Any) -> str:
    for only_for_ansibles_types in ("vault_to_text", "preprocess_unsafe"):
        options.pop(only_for_ansibles_types, None)
    return json.dumps(plain(value), default=_as_json, **options)


def _to_nice_json(value: Any, indent: int = 4, sort_keys: bool = True, **options: Any) -> str:
    return _to_json(value, indent=indent, sort_keys=sort_keys, **options)


def _hash(value: Any, hashtype: str = "sha1") -> str:
    return hashlib.new(hashtype, str(value).encode()).hexdigest()


FILTERS: dict[str, Callable[..., Any]] = {
    "b64decode": _b64decode,
    "b64encode": _b64encode,
    "basename": os.path.basename,
    "bool": _bool,
    "combinations": collection_filters.combinations,
    "combine": collection_filters.combine,
    "dict2items": collection_filters.dict2items,
    "difference": collection_filters.difference,
    "dirname": os.path.dirname,
    "extract": collection_filters.extract,
    "flatten": collection_filters.flatten,
    "from_json": json.loads,
    "from_yaml": _from_yaml,
    "from_yaml_all": _from_yaml_all,
    "hash": _hash,
    "intersect": collection_filters.intersect,
    "items2dict": collection_filters.items2dict,
    "mandatory": _mandatory,
    "password_hash": password_hash,
    "permutations": collection_filters.permutations,
    "product": collection_filters.product,
    "quote": _quote,
    "random": collection_filters.random_item,
    "regex_escape": regex_filters.regex_escape,
    "regex_findall": regex_filters.regex_findall,
    "regex_replace": regex_filters.regex_replace,
    "regex_search": regex_filters.regex_search,
    "rekey_on_member": collection_filters.rekey_on_member,
    "shuffle": collection_filters.shuffle,
    "split": _split,
    "subelements": collection_filters.subelements,
    "symmetric_difference": collection_filters.symmetric_difference,
    "ternary": _ternary,
    "to_json": _to_json,
    "to_nice_json": _to_nice_json,
    "to_nice_yaml": _to_nice_yaml,
    "to_yaml": _to_yaml,
    "type_debug": _type_debug,
    "union": collection_filters.union,
    "unique": collection_filters.unique,
    "zip": zip,
    "zip_longest": itertools.zip_longest,
    **TEXT_FILTERS,
}

# Those that Ansible has in a collection, by the collection. Old playbooks name them without it.
FILTERS_OF_COLLECTIONS: dict[str, dict[str, Callable[..., Any]]] = {
    "community.general": {
        "counter": lambda items: dict(Counter(items)),
        "dict": dict,
        "dict_kv": lambda value, key: {key: value},
        "groupby_as_dict": collection_filters.rekey_on_member,
        "json_query": _json_query,
        "lists_mergeby": collection_filters.lists_mergeby,
        "version_sort": version_sort,
    },
    "ansible.utils": ADDRESS_FILTERS,
    "ansible.netcommon": ADDRESS_FILTERS,
}
