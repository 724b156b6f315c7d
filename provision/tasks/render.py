"""Renders one task for one host: tests its conditions, unrolls its loop and fills in its templates."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from provision.inventory.ansible.tree import Inventory
from provision.inventory.fields import Field
from provision.inventory.size_limits import check_loop_size
from provision.inventory.templating.scope import OMIT, NotKnownYet, Scope
from provision.inventory.text import read_text, shown
from provision.model.errors import InputError, bad_input
from provision.model.secrets import remember_secrets_in
from provision.model.values import PlacedDict, place_of
from provision.resources.arguments import Origin, check_names, convert, declared
from provision.resources.base import Resource
from provision.tasks.keywords import RESULT_KEYWORDS
from provision.tasks.path_variables import AccountVariables, PathVariables, not_connected
from provision.tasks.play import PlayTask
from provision.tasks.steps import Item, Step


@dataclass(frozen=True)
class RenderContext:
    """The host that tasks are rendered for. `validate` has no facts, and passes over the tasks that need them."""

    inventory: Inventory
    host: str
    facts: Mapping[str, Any] | None = None
    login: str = ""
    variables_of: AccountVariables = not_connected


def all_hold(scope: Scope, keywords: PlacedDict, name: str) -> bool:
    """Return whether a keyword's condition is true, or every one in its list."""
    given = keywords[name]
    conditions = given if isinstance(given, list) else [given]
    for index, condition in enumerate(conditions):
        if not scope.holds(condition, place_of(given, index, keywords.places[name])):
            return False
    return True


class TaskRenderer:
    def __init__(self, task: PlayTask, context: RenderContext, always_secret: bool = False) -> None:
        self.always_secret = always_secret
        self.play_task = task
        self.task = task.written
        self.layers = task.keyword_layers
        self.context = context

    def items(self, scope: Scope) -> list[Item]:
        """Return the task's items. What depends on something unknown is marked so, and raises no error."""
        try:
            rounds = self.loop_rounds(scope)
        except NotKnownYet as unknown:
            return [self._unrendered({}, unknown.reason)]
        return [self._item(number, scope, loop_variables) for number, loop_variables in enumerate(rounds)]

    def loop_rounds(self, scope: Scope) -> list[dict[str, Any]]:
        """Return the variables that each round of the loop adds. A task with no loop has one round, which adds none."""
        if "loop" not in self.task.keywords:
            return [{}]
        place = self.task.keywords.places["loop"]
        try:
            values = scope.resolve(self.task.keywords["loop"])
        except InputError:
            # `when: packages is defined` guards `loop: "{{ packages }}"`.
            if "item" not in str(self.task.keywords.get("when")) and not self.applies(scope):
                return []
            raise
        loop = Field("loop", values, place)
        if not isinstance(loop.value, list):
            hint = "for a mapping, add `| dict2items`"
            if isinstance(loop.value, str):
                hint = "for a command's output, use `stdout_lines`; for other text, add `| split`"
            raise bad_input("`loop` must be a list", place, hint)
        check_loop_size(len(loop.value), loop.place)
        return [{"item": value} for value in loop.value]

    def applies(self, scope: Scope) -> bool:
        """Return whether the `when` of the task holds, and that of each block around it."""
        return all(all_hold(scope, keywords, "when") for keywords in self.layers if "when" in keywords)

    def is_secret(self, scope: Scope) -> bool:
        no_log = self._keyword(scope, "no_log")
        return self.always_secret or (no_log is not None and no_log.flag())

    def _unrendered(self, loop_variables: Mapping[str, Any], reason: str) -> Item:
        return Item(self.play_task, self.task.name, (), loop_variables, depends_on=reason, is_rendered=False)

    def _item(self, number: int, scope: Scope, loop_variables: Mapping[str, Any]) -> Item:
        if loop_variables:
            scope = scope.for_loop_item(loop_variables)

        depends_on = ""
        try:
            if not self.applies(scope):
                return Item(self.play_task, self.task.name, (), loop_variables, is_skipped=True)
        except NotKnownYet as unknown:
            depends_on = unknown.reason

        try:
            secret = self.is_secret(scope)
            title = self._title(scope, secret)
            steps = self._steps(number, scope, title, secret)
        except NotKnownYet as unknown:
            return self._unrendered(loop_variables, depends_on or unknown.reason)
        except InputError:
            if not depends_on:
                raise
            # The condition may be there to guard these very arguments.
            return self._unrendered(loop_variables, depends_on)
        return Item(self.play_task, title, steps, loop_variables, secret, depends_on=depends_on)

    def _keyword(self, scope: Scope, name: str) -> Field | None:
        """Return a keyword of the task, or else of the innermost block that has it."""
        for keywords in reversed(self.layers):
            if name in keywords:
                return Field(name, scope.resolve(keywords[name]), keywords.places[name])
        return None

    def _variable(self, scope: Scope, name: str) -> Field | None:
        if name not in scope:
            return None
        return Field(name, scope.value_of(name), self.task.place)

    def _title(self, scope: Scope, secret: bool) -> str:
        if secret or "name" not in self.task.keywords:  # a template in the name could show the secret
            return self.task.name
        name = self._keyword(scope, "name")
        return str(name.value) if name and name.value else self.task.name

    def _environment(self, scope: Scope) -> dict[str, str]:
        environment = {}
        for keywords in self.layers:
            if "environment" in keywords:
                field = Field("environment", scope.resolve(keywords["environment"]), keywords.places["environment"])
                for name, entry in field.entries().items():
                    environment[name] = str(entry.value)
        remember_secrets_in(environment)
        return environment

    def _account(self, scope: Scope) -> str:
        become = self._keyword(scope, "become") or self._variable(scope, "ansible_become")
        user_keyword = self._keyword(scope, "become_user")
        if become is None and user_keyword:
            raise user_keyword.error("`become_user` does nothing without `become`", "add `become: true`")
        user = user_keyword or self._variable(scope, "ansible_become_user")
        if become is None or not become.flag():
            return self.context.login
        return user.text() if user else "root"

    def _resource(self, scope: Scope, environment: Mapping[str, str]) -> Resource:
        task = self.task
        account = self._account(scope)
        expand_path = PathVariables(account, environment, self.context.variables_of).expand

        values = {}
        for argument in declared(task.resource):
            value = task.arguments.get(argument.name)
            if value is not None and argument.kind != "conditions":
                value = scope.resolve_noting_secrets(value)
            is_omitted = value is None or (isinstance(value, str) and value == OMIT)
            if not is_omitted:
                place = task.arguments.places[argument.name]
                values[argument.name] = convert(task.action, argument, value, place, expand_path)
        # `omit` may have taken away an argument that is required.
        check_names(task.action, task.resource, dict.fromkeys(values, task.place), task.place)

        def render_file(path: Path, options: Mapping[str, Any]) -> str:
            return scope.render_file(path, shown(path), options)

        def holds(condition: Any) -> bool:
            return scope.holds(condition, task.place)

        folders = (self.play_task.role.folder, self.context.inventory.folder)
        origin = Origin(task.place, account, folders, read_text, render_file, holds, expand_path)
        return task.resource(origin=origin, **values)

    def _steps(self, number: int, scope: Scope, title: str, secret: bool) -> tuple[Step, ...]:
        environment = self._environment(scope)
        steps = []
        for part, resource in enumerate(self._resource(scope, environment).expand()):
            step = Step(
                id=f"{self.play_task.id}.{number}.{part}",
                role=self.play_task.role.name,
                title=title,
                resource=resource,
                task_id=self.play_task.id,
                notify=tuple(cite.text for cite in self.task.notify),
                environment=environment,
                secret=secret,
                is_handler=self.play_task.is_handler,
                is_probe=self.task.is_probe,
                has_changed_when="changed_when" in self.task.keywords,
                keeps_output=any(keyword in self.task.keywords for keyword in RESULT_KEYWORDS),
            )
            steps.append(step)
        return tuple(steps)
