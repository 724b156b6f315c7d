"""What comes before a command's work on its hosts: the passwords, the first logins, and the check of the input."""

import os
from argparse import Namespace
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from provision.cli.outcome import show_notices
from provision.cli.scope import Scope
from provision.cli.terminal import Terminal
from provision.engine.early_logins import EarlyLogins
from provision.inventory.ansible.login import read_login
from provision.inventory.ansible.programs import password_from
from provision.inventory.ansible.tree import Inventory
from provision.inventory.notices import NOTICES
from provision.inventory.templating.evaluation import RUN, Stage
from provision.model.errors import Citation, InputError, Place, Problem, bad_input, suggest
from provision.model.secrets import remember, remember_secrets_in
from provision.model.settings import Login
from provision.transport.connector import Connector

if TYPE_CHECKING:
    from provision.engine.targets import Target

_DEFAULT_FORKS = 20


@dataclass(frozen=True)
class PreparedHosts:
    """Hosts whose input has been checked, and all that it takes to log in to them."""

    inventory: Inventory
    targets: list["Target"]
    forks: int
    connector: Connector
    early_logins: EarlyLogins
    login_of: Callable[[str], Login] | None  # for any host of the inventory; with --local, no other is logged in to


def prepare_hosts(
    arguments: Namespace, terminal: Terminal, scope: Scope, checks_only: bool = False, logs_in_early: bool = False
) -> PreparedHosts:
    """Ask for the passwords, and read each host's settings and roles. With `logs_in_early`, log in meanwhile."""
    connector = _connector(arguments, terminal, scope)
    config = scope.inventory.config
    password = _password(terminal, "SSH", arguments.ask_pass or config.ask_pass, config.password_file)
    asks_for_sudo = arguments.ask_become_pass or config.ask_become_pass
    become_password = _password(terminal, "sudo", asks_for_sudo, config.become_password_file)
    forks = arguments.forks or config.forks or _DEFAULT_FORKS
    RUN.stage = Stage.PLANNING

    login_of = None
    if not arguments.local:
        login_of = partial(read_login, scope.inventory, password=password, become_password=become_password)
    early_logins = EarlyLogins(connector)
    # Only a playbook's plays tell which hosts it is for, and as whom it logs in.
    if logs_in_early and login_of and not scope.inventory.playbook:
        with suppress(InputError):  # it is reported below, along with all the others
            early_logins.start([login_of(host) for host in scope.hosts[:forks]])

    # These load most of provision, which goes on while the hosts answer.
    from provision.engine.prepare import Request, prepare
    from provision.tasks.playbook import Selection

    selection = Selection(_split_tags(arguments.tags), _split_tags(arguments.skip_tags))
    request = Request(selection, checks_only, password, become_password, arguments.local, arguments.diff)
    targets = prepare(scope.inventory, scope.hosts, request)
    for target in targets:
        for env in target.settings.envs:  # an environment file's secrets are in none of the inventory's variables
            remember_secrets_in([env.variables, env.pip, env.pip_options, env.channels])
    if config.skips_host_keys_at:
        hint = "to accept new hosts without a question, put `StrictHostKeyChecking accept-new` in your SSH config"
        cites = tuple(Citation(place) for place in config.skips_host_keys_at)
        NOTICES.warn(Problem("host keys are checked, although Ansible is told not to", cites, hint=hint))
    show_notices(terminal)
    return PreparedHosts(scope.inventory, targets, forks, connector, early_logins, login_of)


def _connector(arguments: Namespace, terminal: Terminal, scope: Scope) -> Connector:
    ssh_config = _ssh_config_path(arguments)
    for given in arguments.new_host_key:
        if _without_user(given) not in scope.hosts:
            raise bad_input(f"{given} is not among the hosts", Place("--new-host-key"), suggest(given, scope.hosts))
    hosts_with_new_keys = [_without_user(given) for given in arguments.new_host_key]
    confirm = terminal.confirm if terminal.interactive else None
    ask_secret = terminal.ask_secret if terminal.interactive else None
    return Connector(ssh_config, confirm, ask_secret, hosts_with_new_keys, len(scope.hosts) > 1)


def _password(terminal: Terminal, kind: str, is_asked_for: bool, file: Path | None) -> str | None:
    if is_asked_for:
        return terminal.ask_secret(f"{kind} password: ")
    if file is None:
        return None
    password = password_from(file).decode(errors="surrogateescape")
    remember(password)
    return password


def _ssh_config_path(arguments: Namespace) -> str | None:
    """Return the file that -F names. As for ssh, `none` means that no config is read."""
    given: str | None = arguments.ssh_config
    if not given:
        return given
    path = os.path.expanduser(given)
    if path != "none" and not os.path.exists(path):
        raise bad_input(f"{path} does not exist", Place("-F"), "give the path of an SSH config file")
    return path


def _without_user(host: str) -> str:
    """Return `workstation` for `me@workstation`."""
    _user, _at, name = host.rpartition("@")
    return name


def _split_tags(values: list[str]) -> frozenset[str]:
    """Return the tags of a flag that may repeat, and whose value may list several with commas."""
    tags = {tag.strip() for tag in ",".join(values).split(",")}
    return frozenset(tags - {""})
