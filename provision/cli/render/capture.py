"""The inventory that `capture` writes, and what it says afterwards.

The YAML is laid out by hand, so that it has comments and reads as if a person had written it.
"""

import re
from collections.abc import Iterator, Mapping
from typing import Any

import yaml
from rich.text import Text

from provision.capture.host import Captured
from provision.cli.render.hosts import remark_lines
from provision.cli.render.text import harmless, styled
from provision.lockfile.file import LockFile
from provision.model.events import HostReport

_LINE_WIDTH = 100
_NEVER_WRAP = 1 << 30
_VERSION = re.compile(r"[1-9]\d*(\.\d+)*")  # such as 580 or 3.10
_TEMPLATE_START = re.compile(r"\{[{%#]")  # Jinja's {{, {% or {#


def _scalar(value: Any) -> str:
    if isinstance(value, str) and _VERSION.fullmatch(value):
        return value  # it needs no quotes, since a version is read as it was typed
    # It is dumped inside a list, so that it is quoted wherever it needs to be between brackets.
    in_list = yaml.safe_dump([value], default_flow_style=True, width=_NEVER_WRAP, allow_unicode=True)
    text = in_list.strip().removeprefix("[").removesuffix("]")
    if isinstance(value, str) and _TEMPLATE_START.search(value):
        return f"!unsafe {text}"  # what a host says must never be rendered as a template
    return text


def _inline(value: Any) -> str:
    """Return the value as YAML on one line."""
    if isinstance(value, dict):
        pairs = [f"{_inline(key)}: {_inline(item)}" for key, item in value.items()]
        return "{" + ", ".join(pairs) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_inline, value)) + "]"
    return _scalar(value)


def _entry_lines(key: str, value: Any, indent: str) -> list[str]:
    """Return `key: value` on one line if it fits, and otherwise as a block. Each env always starts a line."""
    one_line = f"{indent}{_inline(key)}: {_inline(value)}"
    if not isinstance(value, dict | list):
        return [one_line]
    if len(one_line) <= _LINE_WIDTH and key != "envs":
        return [one_line]

    lines = [f"{indent}{_inline(key)}:"]
    if isinstance(value, list):
        for item in value:
            lines.append(f"{indent}  - {_inline(item)}")
    else:
        for name, item in value.items():
            lines += _entry_lines(name, item, indent + "  ")
    return lines


def _host_lines(name: str, host: Captured, login: dict[str, Any]) -> Iterator[str]:
    if login:
        yield f"    {_inline(name)}: {_inline(login)}"
    else:
        yield f"    {_inline(name)}:"
    for note in host.notes:
        one_line = " ".join(harmless(note).split())
        yield f"      # {one_line}"


def inventory_text(captured: Mapping[str, Captured], logins: Mapping[str, dict[str, Any]]) -> str:
    """Return the hosts as an inventory. Hosts with the same variables share a group."""
    groups: dict[str, list[str]] = {}
    for name, host in captured.items():
        groups.setdefault(repr(host.variables), []).append(name)

    blocks = []
    for number, names in enumerate(groups.values(), start=1):
        group_name = "captured" if len(groups) == 1 else f"captured_{number}"
        lines = [f"{group_name}:", "  hosts:"]
        for name in names:
            lines += _host_lines(name, captured[name], logins[name])
        variables = captured[names[0]].variables
        if variables:
            lines.append("  vars:")
        for key, value in variables.items():
            lines += _entry_lines(key, value, "    ")
        blocks.append("\n".join(lines) + "\n")
    return "\n".join(blocks)


def captured_lines(reports: list[HostReport], inventory_name: str, lock: LockFile, verbose: bool) -> Iterator[Text]:
    """Yield what could not be captured of each host, and which files were written."""
    for report in reports:
        yield styled((report.name, "bold"), "  ", report.system)
        yield from remark_lines(report, verbose)
    written = f"{inventory_name} and {lock.name}" if lock.hosts else inventory_name
    yield styled((f"Wrote {written}. Next: provision plan {inventory_name}", "bold"))
