"""The lookups that only rearrange values. Most of them are used as loops, as in `with_nested`."""

import itertools
import re
from collections.abc import Mapping
from typing import Any

import jinja2

from provision.inventory.ansible.limit import hosts_matching
from provision.inventory.templating.budget import listed
from provision.inventory.templating.costs import check_format
from provision.inventory.templating.evaluation import RUN, LookupFailed, Unsupported, current
from provision.inventory.templating.lookup_call import LookupCall, is_on
from provision.model.ansible_config import AnsibleConfig
from provision.model.errors import suggest
from provision.model.patterns import Pattern

_NUMBER = r"(?:0x[0-9a-f]+|\d+)"
# `5`, `2-10/2` or `4:host%02d`
_SHORT_SEQUENCE = re.compile(
    rf"(?i)(?:(?P<start>{_NUMBER})-)?(?P<end>{_NUMBER})(?:/(?P<stride>{_NUMBER}))?(?::(?P<format>.+))?"
)
SEQUENCE_OPTIONS = {"start": 1, "end": None, "count": None, "stride": 1, "format": "%d"}


def _as_list(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]


def _flattened_once(values: Any) -> list[Any]:
    return [item for value in values for item in _as_list(value)]


def as_given(call: LookupCall) -> list[Any]:
    return call.terms


def items(call: LookupCall) -> list[Any]:
    return _flattened_once(call.terms)


def indexed_items(call: LookupCall) -> list[Any]:
    return [[index, item] for index, item in enumerate(items(call))]


def flattened(call: LookupCall) -> list[Any]:
    def flatten(values: list[Any]) -> list[Any]:
        flat = []
        for value in values:
            if value in (None, "None", "null"):
                continue
            flat += flatten(list(value)) if isinstance(value, list | tuple) else [value]
        return flat

    return flatten(call.terms)


def dict_items(call: LookupCall) -> list[Any]:
    pairs = []
    for term in call.terms:
        if not isinstance(term, Mapping):
            raise LookupFailed("the `dict` lookup takes a mapping", "for a list, use `loop`")
        pairs += [{"key": key, "value": value} for key, value in term.items()]
    return pairs


def _lists_of(call: LookupCall) -> list[list[Any]]:
    if not call.terms:
        raise LookupFailed(f"the `{call.name}` lookup was given no lists", "give it one or more")
    return [_as_list(term) for term in call.terms]


def nested(call: LookupCall) -> list[Any]:
    return listed(_flattened_once(combination) for combination in itertools.product(*_lists_of(call)))


def together(call: LookupCall) -> list[Any]:
    return [_flattened_once(row) for row in itertools.zip_longest(*_lists_of(call))]


def subelements(call: LookupCall) -> list[Any]:
    if len(call.terms) not in (2, 3) or not isinstance(call.terms[0], list | Mapping):
        hint = "give a list of mappings, a key, and optionally `{skip_missing: true}`"
        raise LookupFailed("the `subelements` lookup was given something else than it takes", hint)
    elements, key, *flags = call.terms
    options = call.options | (flags[0] if flags else {})
    call.check_options(options, ["skip_missing"])
    if isinstance(elements, Mapping):
        elements = [] if elements.get("skipped") else list(elements.values())

    pairs = []
    for element in elements:
        if not isinstance(element, Mapping):
            raise LookupFailed("the `subelements` lookup takes mappings", "check the items of its list")
        if not element.get("skipped"):
            rest, children = _split_off(element, str(key).split("."), is_on(options.get("skip_missing")))
            pairs += [[rest, child] for child in children]
    return pairs


def _split_off(element: Any, keys: list[str], skips_missing: bool) -> tuple[Any, list[Any]]:
    """Return a copy of the mapping without the list that the keys lead to, and that list."""
    key, *deeper_keys = keys
    if not isinstance(element, Mapping) or key not in element:
        if skips_missing:
            return element, []
        raise LookupFailed(f"an item has no `{key}`", "give it one, or add `{skip_missing: true}` as a third term")
    rest = dict(element)
    if deeper_keys:
        rest[key], children = _split_off(element[key], deeper_keys, skips_missing)
        return rest, children
    if not isinstance(element[key], list):
        raise LookupFailed(f"an item's `{key}` is not a list", "write it as one")
    return rest, rest.pop(key)


def _whole_number(value: Any) -> int:
    text = str(value).strip().lower()
    return int(text, 16) if text.startswith("0x") else int(text)


def _numbers_of_sequence(options: dict[str, Any]) -> range:
    if (options["count"] is None) == (options["end"] is None):
        raise LookupFailed("a sequence needs either `end` or `count`", "give one of the two")
    start = _whole_number(options["start"])
    stride = _whole_number(options["stride"])
    if stride == 0:
        return range(0)
    if options["count"] is not None:
        return range(start, start + _whole_number(options["count"]) * stride, stride)
    end = _whole_number(options["end"])
    if (end - start) * stride < 0:
        raise LookupFailed("the sequence's `stride` leads away from its `end`", "to count down, make it negative")
    return range(start, end + (1 if stride > 0 else -1), stride)


def sequence(call: LookupCall) -> list[Any]:
    texts = []
    for term in call.texts() or [""]:
        if short := _SHORT_SEQUENCE.fullmatch(term):
            given = {name: value for name, value in short.groupdict().items() if value}
            options = SEQUENCE_OPTIONS | call.options | given
        else:
            rest, options = call.with_inline_options(term, SEQUENCE_OPTIONS)
            if rest:
                raise LookupFailed(f"`{rest}` is not part of a sequence", "write one such as `start=1 end=4`")
        pattern = str(options["format"])
        check_format(pattern, 0)
        texts += listed(pattern % number for number in _numbers_of_sequence(options))
    return texts


def variables(call: LookupCall) -> list[Any]:
    values = []
    for name in call.texts():
        if name in call.scope:
            values.append(call.scope[name])
        elif "default" in call.options:
            values.append(call.options["default"])
        else:
            raise jinja2.UndefinedError(f"'{name}' is undefined")
    return values


def variable_names(call: LookupCall) -> list[Any]:
    names = []
    for term in call.texts():
        pattern = Pattern(term)
        names += [name for name in call.scope if pattern.search(str(name))]
    return names


def inventory_hostnames(call: LookupCall) -> list[Any]:
    if RUN.inventory is None:
        return []
    return hosts_matching(RUN.inventory, [str(term) for term in items(call)], current().place)


def config(call: LookupCall) -> list[Any]:
    settings = RUN.inventory.config if RUN.inventory else AnsibleConfig()
    known = {
        "ANY_ERRORS_FATAL": settings.any_errors_fatal,
        "COLLECTIONS_PATHS": [str(path) for path in settings.collections_path],
        "CONFIG_FILE": str(settings.path) if settings.path else None,
        "DEFAULT_BECOME": settings.become,
        "DEFAULT_BECOME_METHOD": "sudo",
        "DEFAULT_BECOME_USER": settings.become_user or "root",
        "DEFAULT_FORCE_HANDLERS": settings.force_handlers,
        "DEFAULT_HASH_BEHAVIOUR": "replace",
        "DEFAULT_HOST_LIST": list(settings.inventory),
        "DEFAULT_MANAGED_STR": settings.ansible_managed,
        "DEFAULT_MODULE_PATH": [str(path) for path in settings.library],
        "DEFAULT_PRIVATE_KEY_FILE": settings.connection_defaults.get("ansible_private_key_file"),
        "DEFAULT_REMOTE_PORT": settings.connection_defaults.get("ansible_port"),
        "DEFAULT_REMOTE_USER": settings.remote_user,
        "DEFAULT_ROLES_PATH": [str(path) for path in settings.roles_path],
    }
    values = []
    for name in call.texts():
        if name in known:
            values.append(known[name])
        elif call.options.get("on_missing", "error") == "error":
            raise Unsupported(f"the `config` lookup does not have `{name}`", suggest(name, known))
    return values
