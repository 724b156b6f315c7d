"""The inventory that `capture` writes."""

import re
from collections.abc import Mapping
from typing import Any

import yaml

from provision.cli.terminal import harmless
from provision.engine.capture import Captured

_LINE_WIDTH = 100


def _inline(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_inline(key)}: {_inline(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_inline, value)) + "]"
    if isinstance(value, str) and re.fullmatch(r"[1-9]\d*(\.\d+)*", value):
        return value  # a version is read as it was typed
    tag = "!unsafe " * bool(isinstance(value, str) and re.search(r"\{[{%#]", value))
    return tag + yaml.safe_dump([value], default_flow_style=True, width=1 << 30, allow_unicode=True).strip()[1:-1]


def _block(key: str, value: Any, indent: str) -> list[str]:
    line = f"{indent}{_inline(key)}: {_inline(value)}"
    if key != "envs" and (len(line) <= _LINE_WIDTH or not isinstance(value, dict | list)):
        return [line]
    if isinstance(value, list):
        return [f"{indent}{key}:", *(f"{indent}  - {_inline(item)}" for item in value)]
    return [
        f"{indent}{_inline(key)}:",
        *(row for name, item in value.items() for row in _block(name, item, indent + "  ")),
    ]


def inventory_text(captured: Mapping[str, Captured], logins: Mapping[str, dict[str, Any]]) -> str:
    """Alike hosts share a group."""
    groups: dict[str, list[str]] = {}
    for name, each in captured.items():
        groups.setdefault(repr(each.variables), []).append(name)
    blocks = []
    for number, names in enumerate(groups.values(), 1):
        lines = [f"captured{f'_{number}' * (len(groups) > 1)}:", "  hosts:"]
        for name in names:
            lines.append(f"    {_inline(name)}: {_inline(logins[name]) if logins[name] else ''}".rstrip())
            lines += [f"      # {' '.join(harmless(note).split())}" for note in captured[name].notes]
        variables = captured[names[0]].variables
        lines += ["  vars:"] * bool(variables) + [
            row for key, value in variables.items() for row in _block(key, value, "    ")
        ]
        blocks.append("\n".join(lines) + "\n")
    return "\n".join(blocks)
