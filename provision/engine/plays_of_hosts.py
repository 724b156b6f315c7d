"""Gives each host its share of a playbook, and tells it what it needs to know of the others."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import Any

from provision.inventory.ansible.login import LOCAL_CONNECTIONS
from provision.inventory.ansible.tree import LOCALHOST_NAMES, Inventory
from provision.inventory.fields import ACCOUNT_NAME, Field
from provision.inventory.notices import NOTICES
from provision.inventory.settings.read import SETTING_NAMES
from provision.inventory.templating.host_scope import host_scope
from provision.inventory.templating.scope import NotKnownYet
from provision.model.errors import Citation, InputError, Problem, bad_input
from provision.model.settings import Login
from provision.model.values import NOWHERE, PlacedDict, place_of
from provision.tasks.load import Library
from provision.tasks.outline import Outline
from provision.tasks.placed import PlayTask
from provision.tasks.playbook import Fleetwide, Playbook
from provision.tasks.playbook_file import batches_of, hosts_of, read_playbook
from provision.tasks.survey import Survey
from provision.tasks.tree import Play, Role

_HOSTVARS = re.compile(r"\bhostvars\b")


class PlaysOfHosts:
    def __init__(self, inventory: Inventory, library: Library, selected: Sequence[str]) -> None:
        assert inventory.playbook
        self.inventory = inventory
        self.plays = read_playbook(inventory, library, inventory.playbook)
        inventory.add_implicit_localhost()  # `hostvars` has it, and the hosts' threads must not be the ones to add it
        self._playbook_of = cache(lambda plays: Playbook.of_plays(library, plays))

        # Without --limit, a play for the controller itself runs too, though the inventory does not list that.
        has_no_limit = set(selected) >= set(inventory.listed_hosts)
        self.batches: dict[int, list[list[str]]] = {}
        self._plays_by_host: dict[str, list[Play]] = {}
        for play in self.plays:
            named = hosts_of(inventory, play)
            if not named:
                cite = Field("hosts", play.keywords["hosts"], play.keywords.places["hosts"]).cite
                NOTICES.warn(Problem("this play is for no host of the inventory", (cite,), hint="check the names"))
            hosts = named if has_no_limit else [host for host in named if host in selected]
            if hosts:
                self.batches[play.number] = batches_of(inventory, play, hosts)
            for host in hosts:
                self._plays_by_host.setdefault(host, []).append(play)
        self.hosts = [host for host in inventory.hosts if host in self._plays_by_host]
        if not self.hosts:
            cites = tuple(Citation(play.keywords.places["hosts"]) for play in self.plays[:3])
            raise InputError(Problem("no play is for any of these hosts", cites, hint="check `hosts:` and --limit"))

    def playbook_of(self, host: str) -> Playbook:
        """Return a host's plays. Hosts that have the same ones share the value."""
        return self._playbook_of(tuple(self._plays_by_host[host]))

    def fleetwide(self) -> Fleetwide:
        surveys = {self.playbook_of(host).survey for host in self.hosts}
        limits = {play.number: play.max_fail_percentage for play in self.plays if play.max_fail_percentage is not None}
        has_play_here = any(host in LOCALHOST_NAMES for host in self.hosts)
        return Fleetwide(
            self.batches,
            limits,
            waits_for_others=len(self.hosts) > 1,
            reads_hostvars=reads_hostvars(self.inventory, self.hosts, surveys),
            variables_set=frozenset().union(*(survey.variables_set for survey in surveys)),
            makes_local_files=has_play_here or any(map(makes_local_files, surveys)),
        )


def reads_hostvars(inventory: Inventory, hosts: Iterable[str], surveys: Iterable[Survey]) -> bool:
    if any(not survey.is_complete or survey.mentions(_HOSTVARS, with_ours=False) for survey in surveys):
        return True
    layers = {id(layer): layer for host in hosts for layer in inventory.layers(host)}
    return any(_HOSTVARS.search(repr(layer)) for layer in (*layers.values(), inventory.extra_vars))


def makes_local_files(survey: Survey) -> bool:
    """Return whether a task may write a file on the controller."""
    for task, _, _ in survey.tasks:
        if task.action == "fetch" or task.keywords.get("delegate_to") in LOCALHOST_NAMES:
            return True
    return False


def _login_setting(inventory: Inventory, host: str, play: Play, variable: str, keyword: str) -> str | None:
    """Return what a play says of the connection. Its variable wins over the inventory's, and its keyword does not."""
    scope = host_scope(inventory, host, play_and_role_vars=play.variables)
    if variable in play.variables:
        name, value, place = variable, play.variables[variable], play.variables.places[variable]
    elif keyword in play.keywords and variable not in inventory.variables(host):
        name, value, place = keyword, play.keywords[keyword], play.keywords.places[keyword]
    else:
        return None
    try:
        return Field(name, scope.resolve(inventory.extra_vars.get(variable, value)), place).text()
    except NotKnownYet:
        raise bad_input(f"`{name}` cannot depend on a host's facts", place, "set it per group or host") from None


def with_login_of_plays(login: Login, inventory: Inventory, playbook: Playbook) -> Login:
    """A host has one login for the whole run. Its first play may name the account."""
    if login.local:
        return login
    connections = [
        _login_setting(inventory, login.name, play, "ansible_connection", "connection") for play in playbook.plays
    ]
    if all(connection in LOCAL_CONNECTIONS for connection in connections):
        return replace(login, local=True, user=None)
    user = _login_setting(inventory, login.name, playbook.plays[0], "ansible_user", "remote_user")
    if user and not re.fullmatch(ACCOUNT_NAME, user):
        raise bad_input(f"`{user}` is not an account name", playbook.plays[0].keywords.place, "give the login name")
    return replace(login, user=user or login.user)


def _variables_given_to(task: PlayTask) -> list[Mapping[str, Any]]:
    around = task.around
    layers = [around.play_variables]
    layers += [use.keywords.get("vars", {}) for use in around.role_chain]
    layers += [around.variables, *(use.parameters for use in around.role_chain), around.parameters]
    return layers


def our_roles_in(outline: Outline) -> tuple[list[Role], PlacedDict]:
    """Return the bundled roles that a host's plays may run, and the variables that those plays give them.

    The stack is chosen once for a host, so two places may not give it different settings.
    """
    first_tasks: dict[Role, PlayTask] = {}
    for task in (*(item.task for item in outline.task_items), *(check.task for check in outline.due_checks)):
        if task.role.is_bundled:
            first_tasks.setdefault(task.role, task)

    variables = PlacedDict()
    for task in first_tasks.values():
        given = PlacedDict()
        fallback = task.around.play.keywords.place if task.around.play.own else NOWHERE
        for layer in _variables_given_to(task):
            for name, value in layer.items():
                given.put(name, value, place_of(layer, name, fallback))
        for name in SETTING_NAMES:
            if name in given and name in variables and given[name] != variables[name]:
                cites = (Citation(variables.places[name]), Citation(given.places[name]))
                hint = "a host has one stack; set it once, in the inventory"
                raise InputError(Problem(f"the bundled roles are given two values of `{name}`", cites, hint=hint))
        variables.absorb(given)
    return list(first_tasks), variables
