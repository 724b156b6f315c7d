"""What `plan --out` saves of the command line, and how `apply FILE` takes it up again."""

import json
import os
from argparse import Namespace
from collections.abc import Callable
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from provision.cli.ansible_options import PROMPT, AnsibleOptions, flags_given, open_inventory, split_vault_id
from provision.cli.plain_command import has_variables_elsewhere
from provision.cli.terminal import Terminal
from provision.inventory.ansible.sources import is_host_list
from provision.inventory.ansible.tree import Inventory
from provision.inventory.settings.read import SETTING_NAMES
from provision.inventory.templating.evaluation import RUN
from provision.inventory.text import read_text, shown
from provision.model.errors import Place, bad_input
from provision.model.secrets import mask, masked_variables
from provision.model.values import TypedFloat, TypedInt, as_typed
from provision.model.vault import was_encrypted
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


def _with_paths(options: AnsibleOptions, convert: Callable[[str], str]) -> AnsibleOptions:
    """Return the options with each of their paths converted."""

    def convert_vault_id(vault_id: str) -> str:
        label, source = split_vault_id(vault_id)
        return vault_id if source == PROMPT else f"{label}@{convert(source)}"

    return replace(
        options,
        sources=[source if is_host_list(source) else convert(source) for source in options.sources],
        playbook=options.playbook and convert(options.playbook),
        playbook_dir=options.playbook_dir and convert(options.playbook_dir),
        private_key=options.private_key and convert(options.private_key),
        vault_ids=[convert_vault_id(vault_id) for vault_id in options.vault_ids],
        current_folder=convert(options.current_folder),
    )


def _options_to_save(options: AnsibleOptions, inventory: Inventory, plan_folder: Path) -> dict[str, Any] | None:
    """Return the options with paths that start from the plan's folder, or None if the inventory's name says it all."""
    has_no_flags = options == AnsibleOptions(options.sources, is_plain=True)
    if has_no_flags and not inventory.config.path and not has_variables_elsewhere(inventory):
        return None
    environment = {name: value for name, value in options.environment.items() if mask(value) == value}
    options = replace(options, environment=environment)
    return asdict(_with_paths(options, lambda path: os.path.relpath(os.path.expanduser(path), plan_folder)))


def _restored_options(saved: SavedPlan, plan_path: Path, given: AnsibleOptions) -> AnsibleOptions:
    """Return the options that the plan was made with. Only where keys and passwords come from may be given anew."""
    try:
        options = AnsibleOptions(**saved.options or {"sources": [saved.inventory], "is_plain": True})
        options = _with_paths(options, lambda path: os.path.normpath(plan_path.parent / path))
    except (TypeError, AttributeError):
        hint = "save it again with `provision plan --out`"
        raise bad_input("the saved plan is damaged", Place(shown(plan_path)), hint) from None

    for name in ("sources", "playbook_dir", "user", "connection", "become", "become_user", "force_handlers"):
        if getattr(given, name) and getattr(given, name) != getattr(options, name):
            hint = "leave out -i, -u, -c, -b, --become-user, --force-handlers and --playbook-dir, or plan again"
            raise bad_input("a saved plan keeps the flags that it was made with", Place(shown(plan_path)), hint)
    environment = {name: value for name, value in given.environment.items() if "VAULT" in name or mask(value) != value}
    options = replace(
        options,
        private_key=given.private_key or options.private_key,
        vault_ids=given.vault_ids or options.vault_ids,
        environment=options.environment | environment,
    )
    if saved.options is None:  # no file but the inventory's own had a say then, so none has now
        options.environment["ANSIBLE_CONFIG"] = os.devnull
        return replace(options, playbook_dir=os.path.dirname(options.sources[0]) or os.curdir)
    return options


def new_saved_plan(arguments: Namespace, inventory: Inventory, options: AnsibleOptions | None) -> SavedPlan:
    """Return a saved plan that has the command line's choices, and no hosts yet."""
    path = Path(arguments.out).absolute()
    _check_can_hold_plan(path)

    # Of -e, only our own settings are saved, and only if they hold no secret. The rest must be given again.
    overrides = {}
    withheld = []
    for name, given in inventory.extra_vars.items():
        value = _with_numbers_as_typed(given)
        is_secret = masked_variables(value) != value or was_encrypted(inventory.extra_vars.places[name])
        if name in SETTING_NAMES and not is_secret:
            overrides[name] = value
        else:
            withheld.append(str(name))

    lock = None
    if arguments.lock:
        lock = os.path.relpath(os.path.expanduser(arguments.lock), path.parent)
    inventory_path = os.path.relpath(inventory.path, path.parent)
    saved_options = _options_to_save(options, inventory, path.parent) if options else None
    return SavedPlan(
        inventory_path, arguments.tags, arguments.skip_tags, overrides, withheld, lock, RUN.seed, options=saved_options
    )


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
    RUN.seed = saved.salt
    arguments.tags = saved.tags
    arguments.skip_tags = saved.skip_tags
    if saved.lock and not arguments.lock:
        arguments.lock = os.path.normpath(plan_path.parent / saved.lock)


def inventory_of_saved_plan(
    saved: SavedPlan, plan_path: Path, arguments: Namespace, terminal: Terminal
) -> tuple[Inventory, AnsibleOptions]:
    """Load the inventory that the plan was made from, with the plan's overrides and then those given now."""
    place = Place(shown(plan_path))
    options = _restored_options(saved, plan_path, flags_given(arguments))
    needed = [("inventory", source) for source in options.sources if not is_host_list(source)]
    needed += [("playbook", options.playbook or os.curdir), ("working folder", options.current_folder)]
    for what, path in needed:
        if not os.path.exists(path):
            message = f"the plan's {what}, {shown(Path(path))}, is gone"
            raise bad_input(message, place, "keep the two where they were, or plan again")
    inventory, options = open_inventory(options, [json.dumps(saved.overrides), *arguments.extra_vars], terminal)

    missing_variables = [name for name in saved.withheld if name not in inventory.extra_vars]
    if missing_variables:
        hint = "such values may be secret, so they are not saved; give them again with -e"
        raise bad_input(f"the plan was made with -e {', '.join(missing_variables)}", place, hint)
    if inventory.playbook and "localhost" in saved.hosts:
        inventory.add_implicit_localhost()
    missing_hosts = [name for name in saved.hosts if name not in inventory.hosts]
    if missing_hosts:
        raise bad_input(f"{', '.join(missing_hosts)} is no longer in the inventory", place, "plan again")
    return inventory, options
