"""Keeps `provision apply lab.yaml` from changing hosts in a new way because of files that merely lie nearby.

Such a command may run unattended, and may have been written when only the inventory's own files were read.
"""

from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path

from provision.cli.outcome import COMMANDS_THAT_CHANGE_HOSTS
from provision.inventory.ansible.tree import Inventory
from provision.inventory.notices import NOTICES
from provision.inventory.settings.own_variables import is_label
from provision.inventory.text import shown
from provision.model.errors import Citation, InputError, Place, Problem

_ASKS_FOR_THE_STACK = {"driver", "cudnn", "conda", "envs", "extra_roles"}


def _nearby_variables(inventory: Inventory, host: str) -> Iterator[Place]:
    """Yield the places of the host's variables that are not beside the inventory, but in the current folder."""
    folder = inventory.project_folder
    if folder is None or any(folder.samefile(other) for other in inventory.source_folders):
        return
    if not (folder / "group_vars").is_dir() and not (folder / "host_vars").is_dir():
        return
    for place in inventory.variables(host).places.values():
        path = Path(place.file).absolute()
        if path.is_relative_to(folder / "group_vars") or path.is_relative_to(folder / "host_vars"):
            yield place


def has_variables_elsewhere(inventory: Inventory) -> bool:
    return any(next(_nearby_variables(inventory, host), None) for host in inventory.hosts)


def _surprises(arguments: Namespace, inventory: Inventory, host: str) -> Iterator[tuple[str, Place]]:
    """Yield each thing that decides what the host gets, and that the command does not name."""
    config = inventory.config
    in_config = Place(shown(config.path) if config.path else "(the ANSIBLE_* variables)")
    variables = inventory.variables(host)
    names_accounts = variables.keys() & {"ansible_user", "ansible_ssh_user", "gpu_users"}
    if config.remote_user and not arguments.user and not names_accounts:
        yield f"`remote_user` makes {config.remote_user} the account that is set up", in_config
    if config.become and not arguments.become and "ansible_become" not in variables:
        yield "`become` makes every task run as root", in_config
    if config.become_user not in (None, "root") and not arguments.become_user:
        yield f"`become_user` makes tasks run as {config.become_user}", in_config
    is_local = "local" in str(config.connection_defaults.get("ansible_connection"))
    if is_local and not arguments.connection and "ansible_connection" not in variables:
        yield "`transport` makes every task run on this machine", in_config
    if config.tags or config.skip_tags:
        yield "tags leave some tasks out", in_config
    if not arguments.playbook_dir and (place := next(_nearby_variables(inventory, host), None)):
        yield "variables that are not beside the inventory apply to its hosts", place
    if is_label(inventory, variables.get("roles")) and not variables.keys() & _ASKS_FOR_THE_STACK:
        yield "`roles` names no role that exists, so the whole GPU stack would be installed", variables.places["roles"]


def check_plain_command(arguments: Namespace, inventory: Inventory, hosts: list[str]) -> None:
    """Stop a command that would change hosts, until the user has agreed by writing `-i`. A plan only warns."""
    if arguments.command not in (*COMMANDS_THAT_CHANGE_HOSTS, "plan"):
        return
    places: dict[str, Place] = {}
    for host in hosts:
        for message, place in _surprises(arguments, inventory, host):
            places.setdefault(message, place)
    hint = f"if that is what you want, write `-i {arguments.inventory}`, which agrees to Ansible's files"
    problems = [Problem(message, (Citation(place),), hint=hint) for message, place in places.items()]
    if problems and not arguments.dry_run:
        raise InputError(*problems)
    for problem in problems:
        NOTICES.warn(problem)
