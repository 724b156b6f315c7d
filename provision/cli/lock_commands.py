"""What `lock` and `capture` do once they are connected."""

import sys
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from rich.text import Text

from provision.cli.capture_text import inventory_text
from provision.cli.render import COLOURS, count, notes
from provision.cli.terminal import styled
from provision.engine.capture import Captured
from provision.engine.fleet import Fleet
from provision.engine.lock_file import LockFile
from provision.engine.locker import parts_of
from provision.engine.prepare import Target
from provision.inventory.text import shown
from provision.inventory.tree import Inventory
from provision.model.errors import Place, bad_input, suggest
from provision.model.events import HostReport
from provision.model.secrets import mask
from provision.model.values import as_typed
from provision.records.user_files import replace_file

MOVES_SHOWN = 20
_SAVED_FROM_EXTRA_VARS = ("host", "port", "user", "connection", "python_interpreter")


def lock_lines(reports: list[HostReport], lock: LockFile, verbose: bool) -> Iterator[Text]:
    for report in (report for report in reports if not report.error):
        moves = [(name, *move) for name, move in report.locked.items() if verbose or move[0]]
        added = len(report.locked) - len(moves)
        yield styled((report.name, "bold"), "" if report.locked else "  no package has moved")
        for name, before, after in moves if verbose else moves[:MOVES_SHOWN]:
            mark = "~" if before and after else "+" if after else "-"
            yield styled((f"  {mark} ", COLOURS[mark]), f"{name} {' -> '.join(filter(None, (before, after)))}")
        if not verbose and moves[MOVES_SHOWN:]:
            yield styled((f"    ... {len(moves) - MOVES_SHOWN} more with -v", "dim"))
        if added:
            yield styled(("  + ", COLOURS["+"]), count(added, "package"))
        yield from notes(report)
    yield styled((f"{lock.name} has {count(len(lock.hosts), 'host')}.", "bold"))


def check_parts(arguments: Namespace, targets: list[Target]) -> None:
    parts = {part for target in targets for part in parts_of(target.settings)}
    if arguments.only and not arguments.update:
        raise bad_input("this goes with --update", Place("--only"), "add --update")
    for part in (part for part in arguments.only if part not in parts):
        raise bad_input(f"`{part}` is not a part of the stack", Place("--only"), suggest(part, parts))


def check_capture_output(arguments: Namespace) -> LockFile | None:
    if not arguments.output:
        if arguments.json or arguments.lock:
            raise bad_input(
                "this needs an inventory file", Place("--lock" if arguments.lock else "--json"), "add -o FILE"
            )
        return None
    path = Path(arguments.output).expanduser()
    if not path.absolute().parent.is_dir() or path.suffix not in (".yaml", ".yml"):
        raise bad_input(f"{shown(path)} cannot be written", Place("-o"), "name a .yaml file in a folder that exists")
    lock = LockFile(path, arguments.lock)
    for there in (each for each in (path, lock.path) if each.exists()):
        raise bad_input(f"{shown(there)} exists", Place("-o"), "name another file, or remove that one")
    return lock


def _login(inventory: Inventory, host: str) -> dict[str, Any]:
    variables = inventory.variables(host)
    given = {
        name: as_typed(variables[name]) for end in _SAVED_FROM_EXTRA_VARS if (name := f"ansible_{end}") in variables
    }
    return {name: value for name, value in given.items() if mask(value) == value}


def write_capture(
    arguments: Namespace, fleet: Fleet, inventory: Inventory, captured: dict[str, Captured]
) -> Iterator[Text]:
    lock = fleet.lock
    if len(captured) < len(fleet.reports):
        yield styled("Nothing was written, since not every host could be read.")
        return
    text = inventory_text(captured, {name: _login(inventory, name) for name in captured})
    if lock is None:
        sys.stdout.write(text)
        return
    replace_file(Path(arguments.output).expanduser(), text.encode())
    lock.save({name: each.lock for name, each in captured.items() if each.lock})
    for name in captured:
        yield styled((name, "bold"), "  ", fleet.reports[name].system)
        yield from notes(fleet.reports[name])
    written = arguments.output + f" and {lock.name}" * bool(lock.hosts)
    yield styled((f"Wrote {written}. Next: provision plan {arguments.output}", "bold"))
