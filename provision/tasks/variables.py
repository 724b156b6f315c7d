"""The variables that a task sees, in Ansible's precedence, and those that tasks set as a walk goes on."""

from collections import ChainMap
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from provision.inventory.templating.host_scope import host_scope, hostvars, without_facts
from provision.inventory.templating.scope import NO_FACTS, TASK_ID, NotKnownYet, Scope, Unknown
from provision.model.errors import InputError
from provision.model.values import parse_bool
from provision.tasks.context import RenderContext
from provision.tasks.placed import PlayTask, Surroundings
from provision.tasks.playbook import Playbook
from provision.tasks.results import PartlyKnown
from provision.tasks.tree import Play, Role

_OF_UBUNTU = {
    "distribution": "Ubuntu",
    "distribution_file_variety": "Debian",
    "os_family": "Debian",
    "pkg_mgr": "apt",
    "service_mgr": "systemd",
    "system": "Linux",
}
# Roles ask these to learn what Ansible can do. A plan shows what `apply` will do, so it is no check mode.
_ABOUT_ANSIBLE = {
    "ansible_check_mode": False,
    "ansible_diff_mode": False,
    "ansible_verbosity": 0,
    "ansible_version": {"full": "2.19.0", "major": 2, "minor": 19, "revision": 0, "string": "2.19.0"},
}


@dataclass(frozen=True, eq=False)
class TaskVariables:
    """The variables that tasks have set so far."""

    values: Mapping[str, Any] = field(default_factory=dict)  # by `register` and `set_fact`
    included: Mapping[str, Any] = field(default_factory=dict)  # by `include_vars`
    facts: Mapping[str, Any] = field(default_factory=dict)  # by tasks such as `service_facts`
    secret_names: frozenset[str] = frozenset()  # those that a `no_log` task has set, or that were made from such
    public_roles: tuple[Role, ...] = ()  # those that an include has let the rest of the play see

    def since(self, earlier: "TaskVariables") -> "TaskVariables":
        """Return what has been set since an earlier point of the same walk."""
        return TaskVariables(
            _set_since(self.values, earlier.values),
            _set_since(self.included, earlier.included),
            _set_since(self.facts, earlier.facts),
            self.secret_names - earlier.secret_names,
        )

    def updated(self, new: "TaskVariables") -> "TaskVariables":
        return replace(
            self,
            values={**self.values, **new.values},
            included={**self.included, **new.included} if new.included else self.included,
            facts={**self.facts, **new.facts} if new.facts else self.facts,
            secret_names=self.secret_names.difference(new.values, new.included) | new.secret_names,
        )

    def all_unknown(self, reason: str) -> "TaskVariables":
        """Return the same variables, with every value unknown."""
        unknown = Unknown(reason)
        parts = [dict.fromkeys(part, unknown) for part in (self.values, self.included, self.facts)]
        return TaskVariables(parts[0], parts[1], parts[2], self.secret_names)

    def over(self, facts: Mapping[str, Any]) -> dict[str, Any]:
        """Return what `hostvars` adds to the inventory's variables, for a host that began with these facts."""
        return {**with_new_facts(facts, self.facts), **self.included, **self.values}


def _set_since(now: Mapping[str, Any], then: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in now.items() if name not in then or then[name] is not value}


def _are_the_same(earlier: Sequence[object], now: Sequence[object]) -> bool:
    return all(old is new for old, new in zip(earlier, now, strict=True))


def with_new_facts(facts: Mapping[str, Any], new: Mapping[str, Any]) -> Mapping[str, Any]:
    """Return the fact variables after some tasks have returned `ansible_facts`."""
    if not new:
        return facts
    named = {name if name == "ansible_local" else name.removeprefix("ansible_"): value for name, value in new.items()}
    earlier = facts.get("ansible_facts", {})
    if isinstance(earlier, Unknown | PartlyKnown):
        return {**facts, **new}
    return {**facts, **new, "ansible_facts": Scope(ChainMap(named, earlier))}


def _assumed_facts() -> dict[str, Any]:
    facts = without_facts()
    facts.update({f"ansible_{name}": value for name, value in _OF_UBUNTU.items()})
    facts["ansible_facts"] = PartlyKnown(_OF_UBUNTU, NO_FACTS.reason)
    return facts


class Variables:
    """One walk's variables. `current` is replaced whenever a task sets one."""

    def __init__(self, playbook: Playbook, context: RenderContext, is_applying: bool) -> None:
        self.is_applying = is_applying
        self.playbook = playbook
        self.context = context
        self.current = TaskVariables()
        # Gives what another host's tasks have set. Without it, all that they could set is unknown.
        self.set_by: Callable[[str], TaskVariables] | None = None
        self._bases: dict[Hashable, tuple[Sequence[object], Scope]] = {}
        self._facts_by_play: dict[Play, Mapping[str, Any]] = {}
        self._latest: tuple[list[object], Scope] | None = None

    def add(self, new: TaskVariables) -> None:
        self.current = self.current.updated(new)

    def set(self, values: Mapping[str, Any], are_secret: bool = False) -> None:
        if values:
            self.add(TaskVariables(values, secret_names=frozenset(values if are_secret else ())))

    def set_unknown(self, names: Iterable[str], reason: str) -> None:
        self.set(dict.fromkeys(names, Unknown(reason)))

    def scope_of(self, task: PlayTask) -> Scope:
        """Return the variables that a task sees now. A scope remembers its values, so it is kept while it holds."""
        search_path = [str(folder) for folder in task.search_path(self.context.inventory.folder)]
        scope = self.scope_at(task.around, task.written.keywords.get("vars"), search_path)
        if self.is_applying:  # only then are there random values, and each task gets its own
            return scope.overlaid_with({TASK_ID: task.id})
        return scope

    def scope_at(self, around: Surroundings, task_vars: Mapping[str, Any] | None, search_path: list[str]) -> Scope:
        base = self._base(around, search_path)
        sources: list[object] = [base, self.current, around.variables, around.parameters, task_vars]
        reads_hostvars = self.playbook.fleetwide.reads_hostvars
        if self._latest and not reads_hostvars and _are_the_same(self._latest[0], sources):
            return self._latest[1]

        above = {**around.variables, **(task_vars or {}), **self.current.included, **self.current.values}
        for use in around.role_chain:
            above.update(use.parameters)
        above.update(around.parameters)
        for name in self.context.inventory.extra_vars:  # as in Ansible, what was given with `-e` stays
            above.pop(name, None)
        if reads_hostvars:
            above["hostvars"] = hostvars(self.context.inventory, self._beyond_inventory)
        scope = base.overlaid_with(above) if above else base
        self._latest = (sources, scope)
        return scope

    def _own_facts(self, play: Play | None = None) -> Mapping[str, Any]:
        context = self.context
        if context.facts is None:
            return _assumed_facts() if context.assumes_ubuntu else without_facts()
        if play is None or play.own is None or context.facts_as is None:
            return context.facts
        if play not in self._facts_by_play:
            account = self._account_of(play, context.facts)
            self._facts_by_play[play] = context.facts_as(account) if account else context.facts
        return self._facts_by_play[play]

    def _account_of(self, play: Play, facts: Mapping[str, Any]) -> str | None:
        """Return the account that a play becomes, if it has `become`."""
        inventory = self.context.inventory
        scope = host_scope(inventory, self.context.host, None, facts, play_and_role_vars=play.variables)
        scope = scope.overlaid_with(self.current.values)

        def setting(name: str, default: object) -> Any:
            if f"ansible_{name}" in scope:
                return scope.value_of(f"ansible_{name}")
            return scope.resolve(play.keywords.get(name, default))

        try:
            if not parse_bool(setting("become", inventory.config.become)):
                return None
            return str(setting("become_user", inventory.config.become_user or "root"))
        except (InputError, NotKnownYet):  # each task works it out again, from all its variables
            return "root"

    def _beyond_inventory(self, host: str) -> Mapping[str, Any]:
        """Return a host's facts and what its tasks have set, for `hostvars`."""
        fleetwide = self.playbook.fleetwide
        is_own = host == self.context.host
        if is_own:
            facts = self._own_facts()
        else:
            facts = self.context.facts_of(host) if self.context.facts_of else without_facts()
        if is_own and fleetwide.reads_hostvars:
            return self.current.over(facts)
        if self.set_by and fleetwide.reads_hostvars:
            return self.set_by(host).over(facts)
        # What is unknown of this host's facts is unknown of the others', since they go through the same tasks.
        facts = with_new_facts(
            facts, {name: new for name, new in self.current.facts.items() if isinstance(new, Unknown)}
        )
        return {**facts, **dict.fromkeys(fleetwide.variables_set, Unknown(f"the tasks of {host}"))}

    def _base(self, around: Surroundings, search_path: list[str]) -> Scope:
        """Return the variables from the roles' defaults up to their `vars`, with those that always win."""
        current = self.current
        key = (around.play, around.role_chain, current.public_roles, *search_path)
        sources = [current.facts, around.play_variables]
        if key in self._bases and _are_the_same(self._bases[key][0], sources):
            return self._bases[key][1]

        # As in Ansible, every role sees the others' defaults and vars, and its own win.
        public_roles = [use.role for use in around.play.roles]
        public_roles += [*self.playbook.survey.imported_roles.get(around.play, ()), *current.public_roles]
        defaults = self._about_connection(around.play)
        stronger = dict(around.play_variables)
        for public_role in public_roles:
            for role in public_role.with_dependencies():
                defaults.update(role.defaults)
                stronger.update(role.vars)
        if around.role_chain:
            _add_those_of_own_role(around, defaults, stronger)
        stronger.update(self._magic(around, public_roles), ansible_search_path=search_path)

        context = self.context
        facts = with_new_facts(self._own_facts(around.play), current.facts)
        scope = host_scope(
            context.inventory, context.host, defaults, facts, play_and_role_vars=stronger, others=self._beyond_inventory
        )
        self._bases[key] = (sources, scope)
        return scope

    def _about_connection(self, play: Play) -> dict[str, Any]:
        """Ansible gives tasks these even where the inventory does not set them."""
        context = self.context
        variables: dict[str, Any] = {"ansible_host": context.host}
        if play.own:
            variables["ansible_user"] = NO_FACTS if context.facts is None else context.login
            variables["ansible_connection"] = "local" if context.is_local else "ssh"
        return variables

    def _role_names(self, around: Surroundings, public_roles: list[Role]) -> list[str]:
        if around.role.is_bundled and around.play.own:  # ours work together, whichever plays they are in
            return [role.name for role in self.playbook.roles if role.is_bundled]
        return [role.name for public_role in public_roles for role in public_role.with_dependencies()]

    def _magic(self, around: Surroundings, public_roles: list[Role]) -> dict[str, Any]:
        play = around.play
        fleetwide = self.playbook.fleetwide
        _, batch = fleetwide.batch_of(play, self.context.host)
        play_hosts = [host for each_batch in fleetwide.batches.get(play.number, [batch]) for host in each_batch]
        batch = [host for host in batch if self.context.is_reachable(host)]
        role_names = self._role_names(around, public_roles)
        selection = self.playbook.selection
        magic = {
            **_ABOUT_ANSIBLE,
            "ansible_inventory_sources": [str(self.context.inventory.path)],
            "ansible_play_batch": list(batch),
            "play_hosts": list(batch),
            "ansible_play_hosts": [host for host in play_hosts if self.context.is_reachable(host)],
            "ansible_play_hosts_all": play_hosts,
            "ansible_play_name": play.name,
            "ansible_role_names": role_names,
            "role_names": role_names,
            "ansible_play_role_names": [use.role.name for use in play.roles],
            "ansible_run_tags": sorted(selection.tags) or ["all"],
            "ansible_skip_tags": sorted(selection.skip_tags),
            "playbook_dir": str(play.own.folder if play.own else self.context.inventory.folder),
        }
        if self.context.inventory.limit:
            magic["ansible_limit"] = self.context.inventory.limit
        if not around.role.is_playbook:
            magic.update(role_name=around.role.name, ansible_role_name=around.role.name)
            magic.update(role_path=str(around.role.folder))
        outer_roles = [use.role for use in reversed(around.role_chain[:-1])]
        if outer_roles:
            magic["ansible_parent_role_names"] = [role.name for role in outer_roles]
            magic["ansible_parent_role_paths"] = [str(role.folder) for role in outer_roles]
        return magic


def _add_those_of_own_role(around: Surroundings, defaults: dict[str, Any], stronger: dict[str, Any]) -> None:
    """Add the variables of a task's role, of the roles that it needs, and of those that led to it."""
    *outer_uses, own_use = around.role_chain
    *dependencies, own_role = own_use.role.with_dependencies()
    for role in (*dependencies, *(use.role for use in outer_uses), own_role):
        defaults.update(role.defaults)
    for use in outer_uses:
        stronger.update(use.keywords.get("vars", {}))
        stronger.update(use.role.vars)
    for role in (*dependencies, own_role):
        stronger.update(role.vars)
    stronger.update(own_use.keywords.get("vars", {}))
