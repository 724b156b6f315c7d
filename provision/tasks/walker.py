"""The one walk through a play, which `validate`, `plan` and `apply` all make.

The walker renders each task when it reaches it, and hands its items to the caller. The caller says what became of each,
and `register` makes that a variable for the tasks that follow. Where the caller says nothing, the result is unknown,
and so is everything that depends on it.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from typing import Any

from provision.inventory.templating.errors import UndefinedVariable
from provision.inventory.templating.host_scope import host_scope
from provision.inventory.templating.scope import NotKnownYet, Scope, Unknown
from provision.model.change import CommandOutput
from provision.model.errors import InputError, Problem, bad_input
from provision.model.secrets import remember_secrets_in
from provision.tasks.parse import may_be_secret
from provision.tasks.play import Play, PlayTask
from provision.tasks.render import RenderContext, TaskRenderer, all_hold
from provision.tasks.results import SKIPPED, Result, as_variable, loop_as_variable
from provision.tasks.steps import HIDDEN, Item
from provision.tasks.tree import Role


@dataclass(frozen=True)
class TaskVariables:
    """The variables that `register` and `set_fact` have set so far."""

    values: Mapping[str, Any] = field(default_factory=dict)
    secret_names: frozenset[str] = frozenset()  # those that a `no_log` task has set, or that were made from such


def result_of(task: PlayTask) -> str:
    """Return the reason why something that uses this task's result is not known yet."""
    return f"the result of `{task.name}`"


def _remember_as_secret(value: Any) -> None:
    # Under this name, every text in the value counts as a secret.
    remember_secrets_in(value, "secret")


class Walker:
    def __init__(
        self,
        play: Play,
        context: RenderContext,
        rendered: Mapping[str, list[Item]] | None = None,
        problems: list[Problem] | None = None,
    ) -> None:
        """`rendered` has the items of the tasks that are known in full, by id, which saves rendering them again.

        Given a list of `problems`, the walk adds each task's errors to it and goes on. Otherwise it raises the first.
        """
        self.play = play
        self.context = context
        self.variables = TaskVariables()
        self.variables_at_checks: dict[str, TaskVariables] = {}  # by the check's id
        self.rendered = dict(rendered or {})
        self._problems = problems
        self._results: dict[int, Result] = {}  # of the current task's items, by their identity
        self._tasks_using_secrets: set[str] = set()  # by id
        self._role_scopes: dict[int, Scope] = {}  # by the role's identity
        self._latest_scope: tuple[Role, TaskVariables, Scope] | None = None

    def tasks(self, look_ahead: Callable[[list[Item]], None] | None = None) -> Iterator[Item]:
        """Yield the items of the tasks that change the host. `look_ahead` is given all of a task's items first."""
        for task in self.play.tasks:
            if not self.play.selection.includes(task):
                continue
            if task.is_passed_over:
                self.leave_unknown(task)
            elif task.is_check:
                self.variables_at_checks[task.id] = self.variables
            elif task.sets_facts:
                with self._reporting_errors_of(task):
                    self._set_facts(task)
            else:
                yield from self.items(task, look_ahead)

        # Tags never leave a handler out, and it is rendered even if nothing notifies it.
        for task in self.play.tasks:
            if not self.play.selection.includes(task):
                missing = [name for name in task.variables_set if name not in self._scope(task)]
                self._set(dict.fromkeys(missing, Unknown(f"`{task.name}`, which the tags leave out")))

    def items(self, task: PlayTask, look_ahead: Callable[[list[Item]], None] | None = None) -> Iterator[Item]:
        """Yield the items of one task or handler, and then register their results."""
        items = self._render(task)
        if look_ahead:
            look_ahead(items)
        self._results = {}
        for item in items:
            if not item.is_skipped:
                yield item
        if task.written.register:
            self._register(task, items)

    def checks(self, variables_at_checks: Mapping[str, TaskVariables]) -> list[Item]:
        """Return the items of the checks. They run last, but see the variables as they were where they are written."""
        items = []
        for task in self.play.tasks:
            if task.id in variables_at_checks:
                self.variables = variables_at_checks[task.id]
                items += [item for item in self._render(task) if not item.is_skipped]
        return items

    def record(self, item: Item, result: Result) -> Result:
        """Take an item's result, and return it as the task's `changed_when` and `failed_when` see it."""
        keywords = item.task.written.keywords
        if item.secret and isinstance(result.output, CommandOutput):
            _remember_as_secret([result.output.stdout.strip(), *result.output.stdout.splitlines()])
        if isinstance(result.output, CommandOutput):
            result = replace(result, failed=result.output.status != 0)
        if result.skipped is False:
            with self._reporting_errors_of(item.task):
                if "changed_when" in keywords:
                    result = replace(result, changed=self._test(item, result, "changed_when"))
                if "failed_when" in keywords:
                    has_failed = self._test(item, result, "failed_when")
                    if not isinstance(has_failed, Unknown):
                        result = replace(result, failed=has_failed)
        self._results[id(item)] = result
        return result

    def leave_unknown(self, task: PlayTask) -> None:
        """Pass over a task of which it is not known whether it runs."""
        self._set(dict.fromkeys(task.variables_set, Unknown(result_of(task))))

    def _test(self, item: Item, result: Result, keyword: str) -> bool | Unknown:
        variables = dict(item.loop_variables)
        if item.task.written.register:
            variables[item.task.written.register] = as_variable(result, item.loop_variables)
        try:
            return all_hold(self._scope(item.task).overlaid_with(variables), item.task.written.keywords, keyword)
        except NotKnownYet as unknown:
            return Unknown(unknown.reason)

    def _role_scope(self, role: Role) -> Scope:
        if id(role) not in self._role_scopes:
            # As in Ansible, every role sees the others' defaults and vars, and its own win.
            defaults: dict[str, Any] = {}
            role_vars: dict[str, Any] = {}
            for each_role in (*self.play.roles, role):
                defaults.update(each_role.defaults)
                role_vars.update(each_role.vars)
            role_vars.update(role_name=role.name, role_path=str(role.folder))
            context = self.context
            scope = host_scope(context.inventory, context.host, defaults, context.facts, role_vars=role_vars)
            self._role_scopes[id(role)] = scope
        return self._role_scopes[id(role)]

    def _scope(self, task: PlayTask) -> Scope:
        """Return the variables that a task sees now. A scope remembers its values, so it is kept while it holds."""
        if not self.variables.values:
            return self._role_scope(task.role)
        if self._latest_scope:
            role, variables, scope = self._latest_scope
            if role is task.role and variables is self.variables:
                return scope
        scope = self._role_scope(task.role).overlaid_with(self.variables.values)
        self._latest_scope = (task.role, self.variables, scope)
        return scope

    def _set(self, variables: Mapping[str, Any], are_secret: bool = False) -> None:
        """Set variables for the tasks that follow. As in Ansible, one that was given with `-e` stays."""
        given = self.context.inventory.extra_vars
        new = {name: value for name, value in variables.items() if name not in given}
        if not new:
            return
        secret_names = self.variables.secret_names.difference(new)
        if are_secret:
            secret_names = secret_names.union(new)
        self.variables = TaskVariables({**self.variables.values, **new}, secret_names)

    def _without_secrets(self, scope: Scope) -> Scope:
        """Return a scope in which the secret variables are unknown. What cannot be rendered there uses one."""
        return scope.overlaid_with(dict.fromkeys(self.variables.secret_names, Unknown("a secret")))

    def _uses_a_secret(self, task: PlayTask) -> bool:
        if not self.variables.secret_names:
            return False
        items = TaskRenderer(task, self.context).items(self._without_secrets(self._scope(task)))
        return not all(item.is_rendered for item in items)

    def _render(self, task: PlayTask) -> list[Item]:
        if task.id in self.rendered:
            return self.rendered[task.id]
        items = [Item(task, task.name, depends_on="a task that has an error", is_rendered=False)]
        with self._reporting_errors_of(task):
            # Masking a secret's text would not hide a part of it, or what a filter makes of it.
            if self._uses_a_secret(task):
                self._tasks_using_secrets.add(task.id)
            renderer = TaskRenderer(task, self.context, always_secret=task.id in self._tasks_using_secrets)
            items = renderer.items(self._scope(task))
        if not any(item.depends_on for item in items):
            self.rendered[task.id] = items
        return items

    def _register(self, task: PlayTask, items: Sequence[Item]) -> None:
        results = []
        for item in items:
            default = SKIPPED if item.is_skipped else Result.unknown(result_of(task))
            results.append(self._results.get(id(item), default))

        variable: Mapping[str, Any] | Unknown
        if "loop" not in task.written.keywords:
            variable = as_variable(results[0], {})
        elif items and not items[0].loop_variables:  # the loop itself is not known
            variable = Unknown(result_of(task))
        else:
            variable = loop_as_variable(results, [item.loop_variables for item in items])
        self._set({str(task.written.register): variable}, are_secret=self._is_secret(task, items))

    def _is_secret(self, task: PlayTask, items: Sequence[Item] = ()) -> bool:
        if task.id in self._tasks_using_secrets or any(item.secret for item in items):
            return True
        return any(may_be_secret(keywords) for keywords in task.keyword_layers)

    def _set_facts(self, task: PlayTask) -> None:
        """Carry out a `set_fact`. Each round of its loop sees what the earlier rounds have set."""
        renderer = TaskRenderer(task, self.context)
        if self._facts_use_a_secret(task):
            self._tasks_using_secrets.add(task.id)
        has_run = False
        try:
            for loop_variables in renderer.loop_rounds(self._scope(task)):
                scope = self._scope(task).overlaid_with(loop_variables)
                if not renderer.applies(scope):
                    continue
                has_run = True
                facts = {name: self._fact(scope, name, value) for name, value in task.written.arguments.items()}
                if renderer.is_secret(scope):
                    _remember_as_secret(facts)
                self._set(facts, are_secret=self._is_secret(task))
        except NotKnownYet as unknown:
            self._set(dict.fromkeys(task.variables_set, Unknown(unknown.reason)))
            return
        except InputError:
            self.leave_unknown(task)  # so that the tasks that use its variables add no errors of their own
            raise
        if task.written.register:
            self._set({task.written.register: as_variable(Result() if has_run else SKIPPED, {})})

    def _facts_use_a_secret(self, task: PlayTask) -> bool:
        if not self.variables.secret_names:
            return False
        scope = self._without_secrets(self._scope(task))
        try:
            for loop_variables in TaskRenderer(task, self.context).loop_rounds(scope):
                with suppress(InputError):  # the task's condition may keep this round from running
                    scope.overlaid_with(loop_variables).resolve(task.written.arguments)
        except NotKnownYet:
            return True
        return False

    def _fact(self, scope: Scope, name: str, value: Any) -> Any:
        try:
            return scope.resolve_noting_secrets(value, name)
        except NotKnownYet as unknown:
            return Unknown(unknown.reason)

    @contextmanager
    def _reporting_errors_of(self, task: PlayTask) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            problems = error.problems
            if self._is_secret(task):
                problems = _without_text(error, task).problems
            elif isinstance(error, UndefinedVariable):
                problems = self._with_hint_about_tags(error).problems
            if self._problems is None:
                raise InputError(*problems) from None
            self._problems += problems

    def _with_hint_about_tags(self, error: UndefinedVariable) -> InputError:
        for task in self.play.tasks:
            if error.name in task.variables_set and not self.play.selection.includes(task):
                hint = f"`{task.name}` sets it, and the tags leave that task out; give it the tag `always`"
                return InputError(replace(error.problems[0], hint=hint))
        return error


def _without_text(error: InputError, task: PlayTask) -> InputError:
    """Return an error that gives only the place, since the message may quote an argument of a `no_log` task."""
    place = task.written.place
    for problem in error.problems:
        if problem.cites:
            place = problem.cites[0].place
            break
    hint = "take out `no_log` for a moment, and run `provision validate` to see why"
    if not any(may_be_secret(keywords) for keywords in task.keyword_layers):
        hint = "it uses what a `no_log` task has set; take that out for a moment to see why"
    return bad_input(f"`{task.written.action}` cannot take this argument {HIDDEN}", place, hint)
