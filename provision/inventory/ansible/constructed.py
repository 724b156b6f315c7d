"""Ansible's `constructed` inventory plugin, which makes variables and groups from those of the earlier sources."""

import re
from collections.abc import Mapping
from typing import Any

from provision.inventory.ansible.tree import Inventory
from provision.inventory.fields import Field
from provision.inventory.templating.evaluation import NotKnownYet
from provision.inventory.templating.host_scope import host_scope
from provision.model.errors import InputError
from provision.model.values import PlacedDict, Template

_KEYS = ("plugin", "strict", "compose", "groups", "keyed_groups", "leading_separator")
_KEYS_OF_A_KEYED_GROUP = ("key", "prefix", "separator", "parent_group", "default_value", "trailing_separator")
_NOT_IN_A_GROUP_NAME = re.compile(r"^[\d\W]|\W")
_NO_VALUE = object()


def _group_name(text: Any) -> str:
    return _NOT_IN_A_GROUP_NAME.sub("_", str(text))


def _option(keys: dict[str, Field], name: str, default: Any) -> Any:
    return keys[name].value if name in keys else default


class _Constructor:
    def __init__(self, inventory: Inventory, settings: dict[str, Field]) -> None:
        self._inventory = inventory
        self._settings = settings
        self._is_strict = "strict" in settings and settings["strict"].flag()
        self._has_leading_separator = "leading_separator" not in settings or settings["leading_separator"].flag()

    def _entries(self, name: str) -> dict[str, Field]:
        return self._settings[name].entries() if name in self._settings else {}

    def _evaluate(self, host: str, field: Field, template: str) -> Any:
        """Return a template's value for the host, or _NO_VALUE if it fails and the file is not strict."""
        try:
            return host_scope(self._inventory, host).resolve(Template.of(template, field.place))
        except NotKnownYet as unknown:
            # Ansible could find this in its cache of facts, so passing over it might give other groups.
            raise field.error(f"an inventory cannot depend on {unknown.reason}", "use the hosts' variables") from None
        except InputError:
            if self._is_strict:
                raise
            return _NO_VALUE

    def _join(self, host: str, group: str, field: Field) -> None:
        self._inventory.add_hosts(group, host, PlacedDict(field.place), field.place)

    def compose(self, host: str) -> None:
        for name, field in self._entries("compose").items():
            value = self._evaluate(host, field, "{{ " + str(field.value) + " }}")
            if value is not _NO_VALUE:
                self._inventory.hosts[host].vars.put(name, value, field.place)

    def add_to_groups(self, host: str) -> None:
        for name, field in self._entries("groups").items():
            if self._evaluate(host, field, "{{ true if (" + str(field.value) + ") else false }}") is True:
                self._join(host, _group_name(name), field)

    def _suffixes(self, value: Any, keys: dict[str, Field]) -> list[str]:
        default = _option(keys, "default_value", None)
        separator = _option(keys, "separator", "_")
        if isinstance(value, Mapping):
            has_trailing_separator = "trailing_separator" not in keys or keys["trailing_separator"].flag()
            suffixes = []
            for name, item in value.items():
                if item in ("", None) and default is not None:
                    item = default
                is_bare = item in ("", None) and not has_trailing_separator
                suffixes.append(str(name) if is_bare else f"{name}{separator}{item}")
            return suffixes
        if value in ("", None):
            return [] if default is None else [str(default)]
        if isinstance(value, list):
            return [str(default if item in ("", None) and default is not None else item) for item in value]
        if not isinstance(value, str):
            raise keys["key"].error("a group's key must give text, a list or a mapping", "end it with `| string`")
        return [value]

    def add_to_keyed_group(self, host: str, field: Field) -> None:
        keys = field.keys(_KEYS_OF_A_KEYED_GROUP)
        if "key" not in keys:
            raise field.error("a keyed group needs `key`", "name the variable that gives the group's name")
        value = self._evaluate(host, keys["key"], "{{ " + keys["key"].text() + " }}")
        parent = None
        if "parent_group" in keys:
            parent = self._evaluate(host, keys["parent_group"], keys["parent_group"].text())
        if value is _NO_VALUE or parent is _NO_VALUE:
            return
        prefix = _option(keys, "prefix", "")
        separator = _option(keys, "separator", "_") if prefix or self._has_leading_separator else ""
        for suffix in self._suffixes(value, keys):
            group = _group_name(f"{prefix}{separator}{suffix}")
            self._join(host, group, field)
            if parent:
                self._inventory.add_child(_group_name(parent), group, field.place)


def construct(inventory: Inventory, document: PlacedDict) -> None:
    settings = Field("constructed", document, document.place).keys(_KEYS)
    constructor = _Constructor(inventory, settings)
    keyed_groups = settings["keyed_groups"].items() if "keyed_groups" in settings else []
    for host in inventory.listed_hosts:
        constructor.compose(host)
        constructor.add_to_groups(host)
        for field in keyed_groups:
            constructor.add_to_keyed_group(host, field)
