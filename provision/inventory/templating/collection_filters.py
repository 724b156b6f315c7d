"""Ansible's filters for lists and mappings. Their arguments have Ansible's names and order."""

import itertools
import random
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import jinja2
from jinja2.filters import make_attrgetter

from provision.inventory.templating.budget import VALUE_SIZE, check_size, listed, paced
from provision.inventory.templating.evaluation import RUN

# How `combine` joins two lists under one key. With `_rp`, the old items that the new list has are removed first.
_LIST_MERGES = ("replace", "keep", "append", "prepend", "append_rp", "prepend_rp")


def flatten(items: Iterable[Any], levels: int | None = None, skip_nulls: bool = True) -> list[Any]:
    """Return the items of nested lists as one list. `levels` says how deep to go; None has no limit."""
    flat: list[Any] = []
    for item in items:
        if skip_nulls and item in (None, "None", "null"):
            continue
        is_nested = isinstance(item, list | tuple | range)
        if is_nested and levels is None:
            flat += flatten(item, None, skip_nulls)
        elif is_nested and levels is not None and levels >= 1:
            flat += flatten(item, levels - 1, skip_nulls)
        else:
            flat.append(item)
    return flat


def _merged_lists(old: list[Any], new: list[Any], list_merge: str) -> list[Any]:
    if list_merge == "replace":
        return new
    if list_merge == "keep":
        return old
    if list_merge.endswith("_rp"):
        old = [item for item in paced(old) if item not in new]
    if list_merge.startswith("append"):
        return old + new
    return new + old


def _merged(old: Mapping[Any, Any], new: Mapping[Any, Any], recursive: bool, list_merge: str) -> dict[Any, Any]:
    result = dict(old)
    if old == new:  # as in Ansible, a mapping's lists are not added to themselves
        return result
    for key, value in paced(new.items()):
        old_value = result.get(key)
        if recursive and isinstance(old_value, Mapping) and isinstance(value, Mapping):
            value = _merged(old_value, value, recursive, list_merge)
        elif isinstance(old_value, list) and isinstance(value, list):
            value = _merged_lists(old_value, value, list_merge)
            check_size(len(value) * VALUE_SIZE)
        result[key] = value
    return result


def combine(*terms: Any, recursive: bool = False, list_merge: str = "replace") -> dict[Any, Any]:
    """Return the mappings merged into one, in which later ones win. A term may be a list of mappings."""
    if list_merge not in _LIST_MERGES:
        raise ValueError(f"`list_merge` is one of {', '.join(_LIST_MERGES)}")
    result: dict[Any, Any] = {}
    for mapping in reversed(flatten(terms, 1)):
        if not isinstance(mapping, Mapping):
            raise ValueError("`combine` takes mappings")
        result = _merged(mapping, result, recursive, list_merge)
    return result


class _AnySet:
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
        if isinstance(item, list | Mapping):
            return item in self._others
        return item in self._hashable


def _distinct(items: Iterable[Any], key_of: Callable[[Any], Any] = lambda item: item) -> list[Any]:
    """Return the first item with each key, in their order."""
    seen = _AnySet()
    distinct = []
    for item in paced(items):
        key = key_of(item)
        if key not in seen:
            seen.add(key)
            distinct.append(item)
    return distinct


@jinja2.pass_environment
def unique(environment: jinja2.Environment, items: Any, case_sensitive: Any = None, attribute: Any = None) -> Any:
    key_of = make_attrgetter(environment, attribute)

    def lower_case_key_of(item: Any) -> Any:
        key = key_of(item)
        return key.lower() if isinstance(key, str) else key

    # As in Ansible, case counts once any item is a list or mapping.
    if case_sensitive or any(isinstance(key_of(item), list | Mapping) for item in paced(items)):
        return _distinct(items, key_of)
    return _distinct(items, lower_case_key_of)


def union(items: Iterable[Any], other: Iterable[Any]) -> list[Any]:
    return _distinct([*items, *other])


def difference(items: Iterable[Any], other: Iterable[Any]) -> list[Any]:
    unwanted = _AnySet(other)
    return [item for item in paced(_distinct(items)) if item not in unwanted]


def intersect(items: Iterable[Any], other: Iterable[Any]) -> list[Any]:
    wanted = _AnySet(other)
    return [item for item in paced(_distinct(items)) if item in wanted]


@jinja2.pass_environment
def extract(environment: jinja2.Environment, key: Any, container: Any, morekeys: Any = None) -> Any:
    """Return `container[key]`, and go on from there with one more key or a list of them."""
    keys = [key]
    if isinstance(morekeys, list):
        keys += morekeys
    elif morekeys is not None:
        keys.append(morekeys)
    value = container
    for next_key in keys:
        value = environment.getitem(value, next_key)
    return value


def dict2items(mapping: Mapping[Any, Any], key_name: str = "key", value_name: str = "value") -> list[Any]:
    return listed({key_name: key, value_name: value} for key, value in mapping.items())


def items2dict(items: Any, key_name: str = "key", value_name: str = "value") -> dict[Any, Any]:
    if not isinstance(items, list | tuple):
        raise ValueError("`items2dict` takes a list")
    return {item[key_name]: item[value_name] for item in items}


def symmetric_difference(items: Iterable[Any], other: Iterable[Any]) -> list[Any]:
    return [*difference(items, other), *difference(other, items)]


def subelements(elements: Any, keys: Any, skip_missing: bool = False) -> list[Any]:
    """Return a pair for each item of the list that `keys` leads to in each element: the element, and the item."""
    if isinstance(elements, Mapping):
        elements = list(elements.values())
    if not isinstance(elements, list):
        raise ValueError("`subelements` takes a list of mappings")
    pairs = []
    for element in elements:
        children = element
        for key in keys.split(".") if isinstance(keys, str) else keys:
            if isinstance(children, Mapping) and key not in children:
                if not skip_missing:
                    raise ValueError(f"an item has no `{key}`; give it one, or pass skip_missing=true")
                children = []
                break
            children = children[key]
        if not isinstance(children, list):
            raise ValueError(f"an item's `{keys}` is not a list")
        pairs += listed([element, child] for child in children)
    return pairs


def rekey_on_member(elements: Any, key: Any, duplicates: str = "error") -> dict[Any, Any]:
    if duplicates not in ("error", "overwrite"):
        raise ValueError("`duplicates` is error or overwrite")
    result = {}
    for element in elements.values() if isinstance(elements, Mapping) else elements:
        if not isinstance(element, Mapping) or key not in element:
            raise ValueError(f"an item has no `{key}`")
        if element[key] in result and duplicates == "error":
            raise ValueError(f"two items have `{element[key]}` as their `{key}`")
        result[element[key]] = element
    return result


def lists_mergeby(*terms: Any, recursive: bool = False, list_merge: str = "replace") -> list[Any]:
    """Merge the mappings in some lists that have the same value under a key, which is the last term."""
    *lists, key = terms
    merged: dict[Any, Any] = {}
    for element in flatten(lists):
        if key in element:
            old = merged.get(element[key], {})
            merged[element[key]] = combine(old, element, recursive=recursive, list_merge=list_merge)
    return [merged[value] for value in sorted(merged)]


def product(*lists: Any, repeat: int = 1) -> Iterable[Any]:
    check_size(len(lists) * repeat * VALUE_SIZE)
    return _sized(itertools.product(*lists, repeat=repeat))


def permutations(items: Any, length: int | None = None) -> Iterable[Any]:
    check_size((length or 0) * VALUE_SIZE)
    return _sized(itertools.permutations(items, length))


def combinations(items: Any, length: int) -> Iterable[Any]:
    check_size(length * VALUE_SIZE)
    return _sized(itertools.combinations(items, length))


def _sized(rows: Iterable[tuple[Any, ...]]) -> Iterator[tuple[Any, ...]]:
    size = 0
    for row in rows:
        size += len(row) * VALUE_SIZE
        check_size(size)
        yield row


def random_item(end: Any, start: Any = None, step: Any = None, seed: Any = None) -> Any:
    """Return an item of a list, or a number below `end`. With a seed, it is the one that Ansible gives."""

    def choose(chance: random.Random) -> Any:
        if isinstance(end, int):
            return chance.randrange(start or 0, end, step or 1)
        if start or step:
            raise ValueError("`start` and `step` go only with a number")
        return chance.choice(end)

    if seed is not None:
        return choose(random.Random(seed))
    return RUN.when_applying("a random choice", lambda: choose(random.SystemRandom()), (end, start, step))


def shuffle(items: Any, seed: Any = None) -> list[Any]:
    def shuffled(chance: random.Random) -> list[Any]:
        result = list(items)
        chance.shuffle(result)
        return result

    if seed:
        return shuffled(random.Random(seed))
    return list(RUN.when_applying("a random order", lambda: shuffled(random.SystemRandom()), items))
