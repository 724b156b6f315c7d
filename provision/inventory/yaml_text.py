"""Writes values as the YAML that a person would have typed: on one line where that fits, and with versions bare."""

import re
from typing import Any

import yaml

from provision.model.values import Template, TypedFloat, TypedInt, Vault, as_typed

LINE_WIDTH = 100
_NEVER_WRAP = 1 << 30
_VERSION = re.compile(r"[1-9]\d*(\.\d+)*")  # such as 580 or 3.10
_TEMPLATE_START = re.compile(r"\{[{%#]")  # Jinja's {{, {% or {#


def _dumped(value: Any) -> str:
    # It is dumped inside a list, so that it is quoted wherever it needs to be between brackets.
    style = '"' if isinstance(value, str) and not value.isprintable() else None  # only this one keeps it on one line
    text = yaml.safe_dump([value], default_flow_style=True, default_style=style, width=_NEVER_WRAP, allow_unicode=True)
    return text.strip().removeprefix("[").removesuffix("]")


def _scalar(value: Any) -> str:
    if isinstance(value, Vault):
        return f"!vault {_dumped(str(value.ciphertext))}"
    if isinstance(value, TypedFloat | TypedInt):
        return as_typed(value)
    if not isinstance(value, str):
        return _dumped(value)
    if _VERSION.fullmatch(value):
        return value  # it needs no quotes, since a version is read as it was typed
    if _TEMPLATE_START.search(value) and not isinstance(value, Template):
        return f"!unsafe {_dumped(str(value))}"  # what a host says must never be rendered as a template
    return _dumped(str(value))


def inline(value: Any) -> str:
    """Return the value as YAML on one line."""
    if isinstance(value, dict):
        pairs = [f"{inline(key)}: {inline(item)}" for key, item in value.items()]
        return "{" + ", ".join(pairs) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(inline, value)) + "]"
    return _scalar(value)


def item_lines(item: Any, indent: str) -> list[str]:
    """Return an item of a block list, on one line if it fits."""
    one_line = f"{indent}- {inline(item)}"
    if len(one_line) <= LINE_WIDTH or not isinstance(item, dict):
        return [one_line]
    lines = []
    for name, value in item.items():
        lines += entry_lines(name, value, indent + "  ")
    lines[0] = f"{indent}- {lines[0].lstrip()}"
    return lines


def entry_lines(key: Any, value: Any, indent: str) -> list[str]:
    """Return `key: value` on one line if it fits, and otherwise as a block. Each env always starts a line."""
    one_line = f"{indent}{inline(key)}: {inline(value)}"
    if not isinstance(value, dict | list) or not value:
        return [one_line]
    if len(one_line) <= LINE_WIDTH and key != "envs":
        return [one_line]

    lines = [f"{indent}{inline(key)}:"]
    if isinstance(value, list):
        for item in value:
            lines += item_lines(item, indent + "  ")
    else:
        for name, item in value.items():
            lines += entry_lines(name, item, indent + "  ")
    return lines
