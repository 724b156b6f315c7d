"""The inventory that `capture` writes, and what it says afterwards.

The YAML is laid out by hand, so that it has comments and reads as if a person had written it.
"""

from collections.abc import Iterator, Mapping
from typing import Any

from rich.text import Text

from provision.capture.host import Captured
from provision.cli.render.hosts import remark_lines
from provision.cli.render.losses import loss_comment, loss_lines
from provision.cli.render.text import COLOURS, harmless, styled
from provision.cli.render.wrapping import sentence
from provision.inventory.yaml_text import entry_lines, inline
from provision.lockfile.file import LockFile
from provision.model.change import abridged
from provision.model.events import HostReport


def _host_lines(name: str, host: Captured, login: dict[str, Any]) -> Iterator[str]:
    if login:
        yield f"    {inline(name)}: {inline(login)}"
    else:
        yield f"    {inline(name)}:"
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
            lines += entry_lines(key, value, "    ")
        blocks.append("\n".join(lines) + "\n")
    blocks += [loss_comment(name, host.losses) for name, host in captured.items()]
    return "\n".join(blocks)


def captured_lines(reports: list[HostReport], inventory_name: str, lock: LockFile, verbose: bool) -> Iterator[Text]:
    """Yield what could not be captured of each host, and which files were written."""
    for report in reports:
        yield styled((report.name, "bold"), "  ", report.system)
        yield from remark_lines(report, verbose)
        if report.losses:
            yield from loss_lines(report.losses, verbose)
    written = f"{inventory_name} and {lock.name}" if lock.hosts else inventory_name
    yield styled((f"Wrote {written}. Next: provision plan {inventory_name}", "bold"))


def _diff_lines(diff: str) -> Iterator[Text]:
    for line in diff.splitlines():
        is_heading = line.startswith(("---", "+++", "@@"))
        yield styled((line, "dim" if is_heading else COLOURS.get(line[:1], "")))


def update_lines(reports: list[HostReport], diffs: list[str], verbose: bool) -> Iterator[Text]:
    """Yield what moves in each host's lock, what the user should know, and then the edits of the inventory's files."""
    for report in reports:
        if report.error:
            continue
        yield styled((report.name, "bold"), "  ", report.system)
        moves = [f"{name} {after or 'is gone'}" for name, (_before, after) in report.locked.items()]
        if moves:
            yield sentence(["  In the lock: "], ", ".join(moves) if verbose else abridged(moves))
        yield from remark_lines(report, verbose)
        if report.losses:
            yield from loss_lines(report.losses, verbose)
    for diff in diffs:
        yield Text()
        yield from _diff_lines(diff)
