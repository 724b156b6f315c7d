"""Tells a misspelt setting from a variable of the user's own."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from provision.model.errors import Citation, Problem
from provision.model.spelling import edit_distance
from provision.model.values import PlacedDict, Vault, as_typed


@dataclass(frozen=True)
class _Shape:
    """What a setting's value can look like."""

    text: str = ""  # the pattern of its plain values, if it has any
    containers: tuple[type, ...] = ()


_VERSION = r"\d+(\.\d+)*|auto|unmanaged"
# Near these names lie ordinary words (env, role, gpus, drivers), so the value must look like the setting's too.
_SHAPES = {
    "cuda": _Shape(_VERSION, containers=(dict, list)),
    "cudnn": _Shape(_VERSION, containers=(dict,)),
    "driver": _Shape(r"\d{3}(\.\d+)*|auto|unmanaged", containers=(dict,)),
    "conda": _Shape(r"\w*(forge|conda)\w*|unmanaged", containers=(dict,)),
    "envs": _Shape(containers=(dict,)),
    "gpu": _Shape("auto|none"),
    "roles": _Shape(containers=(list,)),
    "extra_roles": _Shape(containers=(list,)),
}
# These are near a setting's name, and are the user's own whatever their value.
_ORDINARY_WORDS = {"rules", "extra_rules", "ansible_hosts", "ansible_users", "ansible_ports", "cpu", "cpu_users", "tpu"}
# A name up to this length, without `ansible_`, may have one slip. A longer one may have two.
_LONGEST_WITH_ONE_SLIP = 10


def _is_near(word: str, setting: str) -> bool:
    # Two slips change the length by two at most, and the set of letters by four. That is far quicker to check.
    if abs(len(setting) - len(word)) > 2 or len(set(setting) ^ set(word)) > 4:
        return False
    is_long = len(setting.removeprefix("ansible_")) > _LONGEST_WITH_ONE_SLIP
    allowed_slips = 2 if is_long else 1
    return edit_distance(word, setting) <= allowed_slips


@lru_cache(maxsize=4096)
def _settings_near(name: str, known: tuple[str, ...]) -> list[str]:
    word = name.lower().replace("-", "_")
    return [setting for setting in known if _is_near(word, setting)]


def _could_be_value_of(setting: str, value: Any) -> bool:
    shape = _SHAPES.get(setting)
    if shape is None:
        return True
    if setting == "envs" and isinstance(value, dict):  # a mapping of plain values is more likely the shell's `env`
        return any(isinstance(entry, dict) for entry in value.values())
    if isinstance(value, dict | list):
        return isinstance(value, shape.containers)
    return bool(shape.text and re.fullmatch(shape.text, as_typed(value)))


def likely_setting(name: str, value: Any, known: Collection[str]) -> str | None:
    """Return the known name that this variable is probably a misspelling of, or None if it seems to be meant."""
    if name in known or name.lower() in _ORDINARY_WORDS or isinstance(value, Vault):
        return None
    for setting in _settings_near(name, tuple(known)):
        if _could_be_value_of(setting, value):
            return setting
    return None


def misspelt_settings(variables: PlacedDict, known: Collection[str]) -> list[Problem]:
    """Return a problem for each variable whose name is probably a misspelling of a known one."""
    problems = []
    for name, value in variables.items():
        if meant := likely_setting(str(name), value, known):
            hint = f"did you mean `{meant}`? If the variable is your own, give it a more distinct name"
            problems.append(Problem(f"unknown setting `{name}`", (Citation(variables.places[name]),), hint=hint))
    return problems
