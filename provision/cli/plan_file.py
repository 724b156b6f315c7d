"""What `plan --out` saves of the command line, and how `apply FILE` takes it up again."""

import json
import os
from argparse import Namespace
from pathlib import Path
from typing import Any

from provision.inventory.ansible.load import load_inventory
from provision.inventory.ansible.tree import Inventory
from provision.inventory.settings.read import SETTING_NAMES
from provision.inventory.text import read_text, shown
from provision.model.errors import Place, bad_input
from provision.model.secrets import masked_variables
from provision.model.values import TypedFloat, TypedInt, as_typed
from provision.saved_plan.format import SavedPlan, is_saved_plan, line_where_plan_starts, parse_saved_plan


def _with_numbers_as_typed(value: Any) -> Any:
    """Return the value with its numbers as text, so that `3.10` is not saved as 3.1."""
    if isinstance(value, dict):
        return {as_typed(key): _with_numbers_as_typed(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_with_numbers_as_typed(item) for item in value]
    if isinstance(value, TypedFloat | TypedInt):
        return as_typed(value)
    return value


def _check_can_hold_plan(path: Path) -> None:
    if not path.parent.is_dir() or path.is_dir():
        raise bad_input(f"{shown(path)} cannot be written", Place("--out"), "name a file in a folder that exists")
    has_contents = path.exists() and path.stat().st_size > 0
    if has_contents and not is_saved_plan(path.read_text("utf-8", "replace")):
        raise bad_input(f"{shown(path)} exists, and is not a saved plan", Place("--out"), "name another file")


def new_saved_plan(arguments: Namespace, inventory: Inventory) -> SavedPlan:
    """Return a saved plan that has the command line's choices, and no hosts yet."""
    path = Path(arguments.out).absolute()
    _check_can_hold_plan(path)

    # Of -e, only our own settings are saved, and only if they hold no secret. The rest must be given again.
    overrides = {}
    withheld = []
    for name, given in inventory.extra_vars.items():
        value = _with_numbers_as_typed(given)
        if name in SETTING_NAMES and masked_variables(value) == value:
            overrides[name] = value
        else:
            withheld.append(str(name))

    lock = None
    if arguments.lock:
        lock = os.path.relpath(os.path.expanduser(arguments.lock), path.parent)
    inventory_path = os.path.relpath(inventory.path, path.parent)
    return SavedPlan(inventory_path, arguments.tags, arguments.skip_tags, overrides, withheld, lock)


def read_saved_plan(path: Path) -> SavedPlan | None:
    """Return the saved plan in the file, or None if the path is something else, such as an inventory."""
    if not path.is_file():
        return None
    text = read_text(path)
    if is_saved_plan(text):
        return parse_saved_plan(text, shown(path))
    if line := line_where_plan_starts(text):
        hint = f"delete what comes before line {line}, or save the plan again with `provision plan --out`"
        raise bad_input("the saved plan has other text before it", Place(shown(path), 1), hint)
    return None


def restore_saved_flags(saved: SavedPlan, plan_path: Path, arguments: Namespace) -> None:
    """Put the tags and the --lock that the plan was made with into `arguments`."""
    arguments.tags = saved.tags
    arguments.skip_tags = saved.skip_tags
    if saved.lock and not arguments.lock:
        arguments.lock = os.path.normpath(plan_path.parent / saved.lock)


def inventory_of_saved_plan(saved: SavedPlan, plan_path: Path, extra_vars: list[str]) -> Inventory:
    """Load the inventory that the plan was made from, with the plan's overrides and then those given now."""
    place = Place(shown(plan_path))
    inventory_path = Path(os.path.normpath(plan_path.parent / saved.inventory))
    if not inventory_path.exists():
        message = f"the plan's inventory, {shown(inventory_path)}, is gone"
        raise bad_input(message, place, "keep the two where they were, or plan again")
    inventory = load_inventory(inventory_path, [json.dumps(saved.overrides), *extra_vars])

    missing_variables = [name for name in saved.withheld if name not in inventory.extra_vars]
    if missing_variables:
        hint = "such values may be secret, so they are not saved; give them again with -e"
        raise bad_input(f"the plan was made with -e {', '.join(missing_variables)}", place, hint)
    missing_hosts = [name for name in saved.hosts if name not in inventory.hosts]
    if missing_hosts:
        raise bad_input(f"{', '.join(missing_hosts)} is no longer in the inventory", place, "plan again")
    return inventory
