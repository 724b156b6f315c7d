"""A host's roles to steps: conditions tested, loops unrolled, templates filled in."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from provision.engine.path_variables import AccountVariables, PathVariables, not_connected
from provision.engine.roles import Role, Task
from provision.inventory.fields import Field
from provision.inventory.host_scope import host_scope
from provision.inventory.size_limits import check_loop_size
from provision.inventory.templating import OMIT, NeedsHost, Scope
from provision.inventory.text import read_text, shown
from provision.inventory.tree import Inventory
from provision.model.change import Change
from provision.model.errors import InputError, Place, Problem, bad_input, suggest
from provision.model.secrets import remember_secrets_in
from provision.model.values import parse_bool, place_of
from provision.resources.arguments import Origin, check_names, convert, declared
from provision.resources.base import Resource
from provision.resources.check import Check

HIDDEN = "(hidden by no_log)"
MARKS_ROLE = "repair"
AFTER_ENVS = "after_envs"  # a tag


@dataclass(frozen=True)
class Step:
    id: str
    role: str
    title: str
    resource: Resource
    notify: tuple[str, ...] = ()
    environment: Mapping[str, str] = field(default_factory=dict)
    secret: bool = False
    handles: str | None = None  # the name that notifies it, if it is a handler
    waits_for_envs: bool = False

    def label(self, change: Change) -> Change:
        """The change as others may see it."""
        reversible = (
            change.reboot
            or self.role == MARKS_ROLE
            or self.handles is not None
            or self.role == "rollback"
            or bool(self.resource.footprint(change))
        )
        change = replace(
            change, reversible=reversible, id=self.id, role=self.role, task=self.title, account=self.resource.account
        )
        return replace(change, summary=HIDDEN, before=None, after=None, details=(), fetch=()) if self.secret else change


@dataclass(frozen=True)
class Selection:
    tags: frozenset[str] = frozenset()
    skip_tags: frozenset[str] = frozenset()
    checks_only: bool = False

    def includes(self, role: Role, task: Task) -> bool:
        """A role's name is a tag of all its tasks."""
        tags = task.tags | {role.name}
        in_general = not self.tags or bool({"all", role.name} & self.tags) or "always" in tags
        asked = bool(task.tags & self.tags) or (in_general and "never" not in tags)
        return asked and not tags & self.skip_tags and (task.resource is Check or not self.checks_only)


@dataclass
class Steps:
    changes: list[Step] = field(default_factory=list)
    handlers: list[Step] = field(default_factory=list)
    checks: list[Step] = field(default_factory=list)
    is_whole: bool = True  # no tag has left a check out


class _Expansion:
    def __init__(
        self, role: Role, task: Task, scope: Scope, login: str, inventory_folder: Path, variables_of: AccountVariables
    ) -> None:
        self.variables_of = variables_of
        self.role, self.task, self.scope, self.login = role, task, scope, login
        self.inventory_folder = inventory_folder

    def keyword(self, scope: Scope, name: str, variable: str = "") -> Field | None:
        """A keyword's value, or else that of the variable that gives its default."""
        if name in self.task.keywords:
            return Field(name, scope.resolve(self.task.keywords[name]), self.task.keywords.places[name])
        return Field(variable, scope.value_of(variable), self.task.place) if variable in scope else None

    def applies(self, scope: Scope) -> bool:
        if "when" not in self.task.keywords:
            return True
        when, place = self.task.keywords["when"], self.task.keywords.places["when"]
        conditions = when if isinstance(when, list) else [when]
        return all(scope.holds(condition, place_of(when, i, place)) for i, condition in enumerate(conditions))

    def scopes(self) -> list[Scope]:
        if "loop" not in self.task.keywords:
            return [self.scope]
        try:
            loop = self.keyword(self.scope, "loop")
        except InputError:
            if "item" not in str(self.task.keywords.get("when")) and not self.applies(self.scope):
                return []  # `when: packages is defined` guards `loop: "{{ packages }}"`
            raise
        if loop is None or not isinstance(loop.value, list):
            raise bad_input(
                "`loop` must be a list",
                self.task.keywords.places["loop"],
                "for a mapping, add `| dict2items`",
            )
        check_loop_size(len(loop.value), loop.place)
        return [self.scope.including({"item": item}) for item in loop.value]

    def account(self, scope: Scope) -> str:
        become, user = (
            self.keyword(scope, "become", "ansible_become"),
            self.keyword(scope, "become_user", "ansible_become_user"),
        )
        if become is None and user and "become_user" in self.task.keywords:
            raise user.error("`become_user` does nothing without `become`", "add `become: true`")
        return (user.text() if user else "root") if become and become.flag() else self.login

    def resource(self, scope: Scope, environment: Mapping[str, str]) -> Resource:
        task, place = self.task, self.task.place

        def render(path: Path) -> str:
            return scope.render_file(path, shown(path))

        def holds(condition: Any) -> bool:
            return scope.holds(condition, place)

        account = self.account(scope)
        expanded = PathVariables(account, environment, self.variables_of).expand
        values = {}
        for argument in declared(task.resource):
            raw = task.arguments.get(argument.name)
            value = raw if argument.kind == "conditions" else scope.resolve_noting_secrets(raw)
            if value is not None and not (isinstance(value, str) and value == OMIT):
                written_at = task.arguments.places[argument.name]
                values[argument.name] = convert(task.action, argument, value, written_at, expanded)
        check_names(task.action, task.resource, dict.fromkeys(values, place), place)
        origin = Origin(place, account, (self.role.folder, self.inventory_folder), read_text, render, holds, expanded)
        return task.resource(origin=origin, **values)

    def steps(self, prefix: str, is_handler: bool) -> Iterator[Step]:
        for number, scope in enumerate(filter(self.applies, self.scopes())):
            environment, no_log = self.keyword(scope, "environment"), self.keyword(scope, "no_log")
            variables = {
                name: str(entry.value) for name, entry in (environment.entries() if environment else {}).items()
            }
            remember_secrets_in(variables)
            secret = bool(no_log and no_log.flag())
            name = None if secret else self.keyword(scope, "name")
            for part, resource in enumerate(self.resource(scope, variables).expand()):
                yield Step(
                    id=f"{prefix}.{number}.{part}",
                    role=self.role.name,
                    title=str(name.value) if name and name.value else self.task.name,
                    resource=resource,
                    notify=tuple(cite.text for cite in self.task.notify),
                    environment=variables,
                    secret=secret,
                    handles=self.task.name if is_handler else None,
                    waits_for_envs=AFTER_ENVS in self.task.tags,
                )


def _unknown_handlers(roles: list[Role]) -> Iterator[Problem]:
    names = {handler.name for role in roles for handler in role.handlers}
    for cite in (cite for role in roles for task in (*role.tasks, *role.handlers) for cite in task.notify):
        if cite.text not in names:
            hint = suggest(cite.text, names) if names else "define it in handlers/main.yaml"
            yield from bad_input(f"there is no handler `{cite.text}`", cite.place, hint).problems


def _hidden(error: InputError, task: Task) -> list[Problem]:
    """The message may quote an argument of a `no_log` task, so only its place is given."""
    places = [cite.place for problem in error.problems for cite in problem.cites] or [task.place]
    hint = "take out `no_log` for a moment, and run `provision validate` to see why"
    return list(bad_input(f"`{task.action}` cannot take this argument {HIDDEN}", places[0], hint).problems)


def _in_running_order(steps: list[Step]) -> list[Step]:
    """Move the steps that are tagged `after_envs` behind the last step that builds an env.

    Without a lock, nobody knows what conda and pip will download until they run. So removals wait for them.
    """
    end = 0
    for index, step in enumerate(steps):
        if step.role in ("conda", "frameworks"):
            end = index + 1
    first = [step for step in steps[:end] if not step.waits_for_envs]
    waiting = [step for step in steps[:end] if step.waits_for_envs]
    return [*first, *waiting, *steps[end:]]


def expand_roles(
    inventory: Inventory,
    host: str,
    roles: list[Role],
    selection: Selection,
    facts: Mapping[str, Any] | None = None,
    login: str = "",
    variables_of: AccountVariables = not_connected,
) -> Steps:
    """Without `facts`, tasks that use them are passed over, and the rest are checked."""
    steps, problems = Steps(), list(_unknown_handlers(roles))
    # As in Ansible, every role sees the others' defaults and vars, and its own win.
    defaults = {name: value for role in roles for name, value in role.defaults.items()}
    role_vars = {name: value for role in roles for name, value in role.vars.items()}
    times_seen = Counter[str]()
    for role in roles:
        own = {**role_vars, **role.vars, "role_name": role.name, "role_path": str(role.folder)}
        scope = host_scope(inventory, host, defaults | role.defaults, facts, role_vars=own)
        tasks = [(task, False) for task in role.tasks if selection.includes(role, task)]
        tasks += [] if selection.checks_only else [(handler, True) for handler in role.handlers]
        left_out = [task for task in role.tasks if task.resource is Check and not selection.includes(role, task)]
        steps.is_whole &= all("never" in task.tags for task in left_out)
        for task, is_handler in tasks:
            target = steps.handlers if is_handler else steps.checks if task.resource is Check else steps.changes
            prefix = f"{role.name}/{'handlers' if is_handler else 'tasks'}:{task.place.line}"
            # Tasks may share a line, and a role may be listed twice.
            times_seen[prefix] += 1
            if times_seen[prefix] > 1:
                prefix += f"+{times_seen[prefix] - 1}"
            try:
                target += _Expansion(role, task, scope, login, inventory.folder, variables_of).steps(prefix, is_handler)
            except NeedsHost:
                if facts is not None:  # a task must never vanish from a real run
                    raise
            except InputError as error:
                may_be_secret = parse_bool(task.keywords.get("no_log", False)) is not False
                problems += _hidden(error, task) if may_be_secret else error.problems
    if problems:
        raise InputError(*dict.fromkeys(problems))
    steps.changes = _in_running_order(steps.changes)
    return steps


def check_tags(roles: list[Role], selection: Selection) -> None:
    known = {"all", "always", "never"} | {
        tag for role in roles for task in role.tasks for tag in (role.name, *task.tags)
    }
    for flag, tags in (("--tags", selection.tags), ("--skip-tags", selection.skip_tags)):
        if unknown := sorted(tags - known):
            raise bad_input(f"no task has the tag `{unknown[0]}`", Place(flag), suggest(unknown[0], known))
