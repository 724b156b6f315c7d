"""Tells a misspelt setting from a variable of the user's own."""

import re
from collections.abc import Collection
from functools import lru_cache
from typing import Any

from provision.model.values import Vault, as_typed

_VERSION = r"\d+(\.\d+)*|auto|unmanaged"
# Near these names lie ordinary words (env, role, gpus, drivers), so the value must look like the setting's too.
_LOOKS_LIKE = {
    "cuda": (_VERSION, dict | list),
    "cudnn": (_VERSION, dict),
    "driver": (r"\d{3}(\.\d+)*|auto|unmanaged", dict),
    "conda": (r"\w*(forge|conda)\w*|unmanaged", dict),
    "envs": ("", dict),
    "gpu": ("auto|none", None),
    "roles": ("", list),
    "extra_roles": ("", list),
}
_ORDINARY_WORDS = {"rules", "extra_rules", "ansible_hosts", "ansible_users", "ansible_ports", "cpu", "cpu_users", "tpu"}


def _distance(left: str, right: str) -> int:
    """Edits between two words, with a swap of neighbours as one."""
    rows = [list(range(len(right) + 1))]
    for i, a in enumerate(left, 1):
        row = [i]
        for j, b in enumerate(right, 1):
            best = min(rows[-1][j] + 1, row[-1] + 1, rows[-1][j - 1] + (a != b))
            swapped = i > 1 and j > 1 and a == right[j - 2] and left[i - 2] == b
            row.append(min(best, rows[-2][j - 2] + 1) if swapped else best)
        rows.append(row)
    return rows[-1][-1]


@lru_cache(maxsize=4096)
def _near(name: str, known: tuple[str, ...]) -> list[str]:
    word = name.lower().replace("-", "_")
    close = [x for x in known if abs(len(x) - len(word)) <= 2 and len(set(x) ^ set(word)) <= 4]
    return [x for x in close if _distance(word, x) <= (2 if len(x.removeprefix("ansible_")) > 10 else 1)]


def _has_shape_of(setting: str, value: Any) -> bool:
    pattern, container = _LOOKS_LIKE[setting]
    if not isinstance(value, dict | list):
        return bool(pattern and re.fullmatch(pattern, as_typed(value)))
    if setting == "envs" and isinstance(value, dict):
        return any(isinstance(entry, dict) for entry in value.values())
    return container is not None and isinstance(value, container)


def likely_setting(name: str, value: Any, known: Collection[str]) -> str | None:
    if name in known or name.lower() in _ORDINARY_WORDS or isinstance(value, Vault):
        return None
    near = _near(name, tuple(known))
    return next((x for x in near if x not in _LOOKS_LIKE or _has_shape_of(x, value)), None)
