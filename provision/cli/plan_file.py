"""What `plan --out` saves of the command line, and how `apply FILE` takes it up again."""

import json
import os
from argparse import Namespace
from pathlib import Path
from typing import Any

from provision.inventory.load import load_inventory
from provision.inventory.settings import SETTING_NAMES
from provision.inventory.text import read_text, shown
from provision.inventory.tree import Inventory
from provision.model.errors import Place, bad_input
from provision.model.secrets import masked_variables
from provision.model.values import TypedFloat, TypedInt, as_typed
from provision.records.saved_plan import SavedPlan, is_saved_plan, parse_saved_plan


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {as_typed(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_plain, value))
    return as_typed(value) if isinstance(value, TypedFloat | TypedInt) else value


def new_plan(arguments: Namespace, inventory: Inventory) -> SavedPlan:
    path = Path(arguments.out).absolute()
    if not path.parent.is_dir() or path.is_dir():
        raise bad_input(f"{shown(path)} cannot be written", Place("--out"), "name a file in a folder that exists")
    if path.exists() and path.stat().st_size and not is_saved_plan(path.read_text("utf-8", "replace")):
        raise bad_input(f"{shown(path)} exists, and is not a saved plan", Place("--out"), "name another file")
    settings = {name: _plain(value) for name, value in inventory.extra_vars.items() if name in SETTING_NAMES}
    overrides = {name: value for name, value in settings.items() if masked_variables(value) == value}
    withheld = [str(name) for name in inventory.extra_vars if name not in overrides]
    return SavedPlan(
        os.path.relpath(inventory.path, path.parent),
        arguments.tags,
        arguments.skip_tags,
        overrides,
        withheld,
        arguments.lock and os.path.relpath(os.path.expanduser(arguments.lock), path.parent),
    )


def saved_plan_in(path: Path) -> SavedPlan | None:
    text = read_text(path) if path.is_file() else ""
    return parse_saved_plan(text, shown(path)) if is_saved_plan(text) else None


def inventory_of(saved: SavedPlan, arguments: Namespace) -> tuple[Inventory, list[str]]:
    """Also sets the plan's own tags in `arguments`."""
    path = Path(arguments.inventory)
    place = Place(shown(path))
    if arguments.command not in ("apply", "plan") or arguments.tags or arguments.skip_tags:
        raise bad_input("this is a saved plan", place, "give it to `apply` or `plan`, with no tags")
    arguments.tags, arguments.skip_tags = saved.tags, saved.skip_tags
    arguments.lock = arguments.lock or (saved.lock and os.path.normpath(path.parent / saved.lock))
    source = Path(os.path.normpath(path.parent / saved.inventory))
    if not source.exists():
        raise bad_input(
            f"the plan's inventory, {shown(source)}, is gone", place, "keep the two where they were, or plan again"
        )
    inventory = load_inventory(source, [json.dumps(saved.overrides), *arguments.extra_vars])
    if missing := [name for name in saved.withheld if name not in inventory.extra_vars]:
        hint = "such values may be secret, so they are not saved; give them again with -e"
        raise bad_input(f"the plan was made with -e {', '.join(missing)}", place, hint)
    if gone := [name for name in saved.hosts if name not in inventory.hosts]:
        raise bad_input(f"{', '.join(gone)} is no longer in the inventory", place, "plan again")
    return inventory, list(saved.hosts)
