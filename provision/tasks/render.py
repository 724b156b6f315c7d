"""Renders one task for one host: tests its conditions, unrolls its loop and fills in its templates."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from provision.inventory.ansible.tree import LOCALHOST_NAMES
from provision.inventory.fields import Field
from provision.inventory.templating.errors import UndefinedVariable
from provision.inventory.templating.scope import NO_FACTS, NotKnownYet, Scope, is_omitted
from provision.inventory.text import read_text, shown
from provision.inventory.yaml_file import expect_mapping
from provision.model.errors import InputError, MissingFile, MissingModule, Place, bad_input
from provision.model.secrets import remember_secrets_in
from provision.model.values import PlacedDict, Template, parse_bool, place_of
from provision.resources.arguments import Origin, check_names, convert, declared
from provision.resources.base import Resource
from provision.resources.control.base import Control
from provision.resources.registry import is_task, own_name
from provision.resources.system.commands import Runs
from provision.tasks.account import account_of, delegate_of, is_set, keyword_of
from provision.tasks.context import RenderContext
from provision.tasks.given_arguments import under_own_names
from provision.tasks.keywords import RESULT_KEYWORDS
from provision.tasks.loops import loop_rounds
from provision.tasks.path_variables import PathVariables, on_delegate
from provision.tasks.placed import PlayTask
from provision.tasks.steps import Item, Step

# Keywords that would change what a task does, and that provision cannot follow. Each has what to write instead.
_REFUSED_KEYWORDS = {
    "delegate_facts": "set the variable on this host, and read it elsewhere through `hostvars`",
    "port": "set `ansible_port` in the inventory",
}


class BadArguments(InputError):
    """A task's arguments are wrong whatever the variables are."""


def all_hold(scope: Scope, layers: list[PlacedDict], name: str) -> bool:
    """Return whether every condition under a keyword is true. One that is false decides, even after an unknown one."""
    unknown = None
    for keywords in layers:
        given = keywords.get(name)
        if given is None:
            continue
        for index, condition in enumerate(given if isinstance(given, list) else [given]):
            try:
                if not scope.holds(condition, place_of(given, index, keywords.places[name])):
                    return False
            except NotKnownYet as error:
                unknown = unknown or error
            except InputError:
                if unknown is None:  # otherwise the unknown condition may be there to guard this one
                    raise
    if unknown:
        raise unknown
    return True


class TaskRenderer:
    def __init__(
        self, task: PlayTask, context: RenderContext, always_secret: bool, unseen: str, may_get_files: bool
    ) -> None:
        """`unseen` is what may have set variables that nobody knows of yet, if anything may have.

        With `may_get_files`, a file that the controller lacks may be one that an earlier task fetches or writes.
        """
        self.may_get_files = may_get_files
        self.task = task
        self.written = task.written
        self.context = context
        self.always_secret = always_secret
        self.unseen = unseen

    def items(self, scope: Scope) -> list[Item]:
        """Return the task's items. What depends on something unknown is marked so, and raises no error."""
        try:
            rounds = self.loop_rounds(scope)
        except NotKnownYet as unknown:
            return [self._unrendered(scope, {}, unknown.reason)]
        except InputError as error:
            return [self._after_error(scope, {}, error, self.task.around.depends_on)]
        return [self._item(number, scope, loop_variables) for number, loop_variables in enumerate(rounds)]

    def loop_rounds(self, scope: Scope) -> list[dict[str, Any]]:
        try:
            return loop_rounds(self.written, scope)
        except (InputError, NotKnownYet) as error:
            # `when: packages is defined` guards `loop: "{{ packages }}"`.
            control = self.written.keywords.get("loop_control") or {}
            if str(control.get("loop_var", "item")) in str(self.written.keywords.get("when")):
                conditions = list(self.task.around.keyword_layers)
            else:
                conditions = self.task.keyword_layers
            if not all_hold(scope, conditions, "when"):
                return []
            raise error

    def applies(self, scope: Scope) -> bool:
        """Return whether the `when` of the task holds, and that of everything around it."""
        if not all_hold(scope, self.task.keyword_layers, "when"):
            return False
        if self.task.around.depends_on:
            raise NotKnownYet(self.task.around.depends_on)
        return True

    def is_secret(self, scope: Scope) -> bool:
        return self.always_secret or is_set(self.task, scope, "no_log")

    def why_undecided(self, error: InputError) -> str:
        """Return what may yet take an error away. That is empty if it is certain."""
        if self.unseen and isinstance(error, UndefinedVariable | MissingFile):
            return self.unseen
        is_include = self.written.action.startswith(("include", "import"))
        if self.may_get_files and isinstance(error, MissingFile) and not is_include:
            return "a file that is not on the controller yet"
        # Some facts have names that only the host can tell, such as `ansible_eth0`.
        is_like_a_fact = isinstance(error, UndefinedVariable) and str(error.name).startswith("ansible_")
        if is_like_a_fact and self.context.facts is None:
            return NO_FACTS.reason
        return ""

    def _unrendered(self, scope: Scope, loop_variables: Mapping[str, Any], reason: str) -> Item:
        item = Item(self.task, self.task.name, (), loop_variables, depends_on=reason, is_rendered=False)
        try:
            return replace(item, notify=self._notify(scope))
        except (InputError, NotKnownYet):
            return item

    def _after_error(self, scope: Scope, loop_variables: Mapping[str, Any], error: InputError, depends_on: str) -> Item:
        """Return the item of a task that could not be rendered, or raise the error if it stops the run."""
        # A condition that is not known yet may be there to guard these very arguments.
        reason = depends_on or self.why_undecided(error)
        if reason:
            is_doubtful = not self.unseen and isinstance(error, BadArguments | MissingFile | MissingModule)
            return replace(self._unrendered(scope, loop_variables, reason), error=error if is_doubtful else None)
        is_tolerated = self.task.around.has_rescue or self.task.may_have("ignore_errors")
        if is_tolerated and isinstance(error, UndefinedVariable | MissingFile):
            ignores_errors = is_set(self.task, scope, "ignore_errors")
            return Item(self.task, self.task.name, (), loop_variables, error=error, ignores_errors=ignores_errors)
        raise error

    def _item(self, number: int, scope: Scope, loop_variables: Mapping[str, Any]) -> Item:
        if loop_variables:
            scope = scope.for_loop_item(loop_variables)

        depends_on = ""
        try:
            if not self.applies(scope):
                return Item(self.task, self.task.name, (), loop_variables, is_skipped=True)
        except NotKnownYet as unknown:
            depends_on = unknown.reason
        except InputError as error:
            return self._after_error(scope, loop_variables, error, self.task.around.depends_on)

        try:
            secret = self.is_secret(scope)
            item = Item(
                self.task,
                self._title(scope, secret),
                loop_variables=loop_variables,
                secret=secret,
                notify=self._notify(scope),
                ignores_errors=is_set(self.task, scope, "ignore_errors"),
                depends_on=depends_on,
            )
            return replace(item, steps=self._steps(number, scope, item))
        except NotKnownYet as unknown:
            return self._unrendered(scope, loop_variables, depends_on or unknown.reason)
        except InputError as error:
            return self._after_error(scope, loop_variables, error, depends_on)

    def _title(self, scope: Scope, secret: bool) -> str:
        name = self.written.keywords.get("name")
        if secret or not isinstance(name, Template):  # a template in the name could show the secret
            return self.task.name
        try:
            return str(scope.resolve(name) or self.task.name)
        except UndefinedVariable:  # as in Ansible, that is no reason to fail
            return self.task.name

    def _notify(self, scope: Scope) -> tuple[str, ...]:
        notify = keyword_of(self.task, scope, "notify")
        return tuple(item.text() + self.task.around.play.handler_suffix for item in notify.items()) if notify else ()

    def _environment(self, scope: Scope) -> dict[str, str]:
        environment = {}
        for keywords in self.task.keyword_layers:
            if keywords.get("environment") is None:
                continue
            field = Field("environment", scope.resolve(keywords["environment"]), keywords.places["environment"])
            for part in field.items() if isinstance(field.value, list) else [field]:
                for name, entry in part.entries().items():
                    if not is_omitted(entry.value):
                        environment[name] = str(entry.value)
        remember_secrets_in(environment)
        return environment

    def _refuse_keywords(self, scope: Scope) -> None:
        for name, hint in _REFUSED_KEYWORDS.items():
            if name == "delegate_facts" and self.written.action == "setup":
                continue  # a host's facts are in `hostvars` once it has been connected to
            keyword = keyword_of(self.task, scope, name)
            if keyword and parse_bool(keyword.value) is not False:
                raise BadArguments(*keyword.error(f"`{name}` is not supported", hint).problems)
        poll = keyword_of(self.task, scope, "poll")
        if poll and poll.text() == "0":
            hint = "to reboot, use the `reboot` task; to leave a program running, start it with `systemd-run`"
            raise BadArguments(*poll.error("a task cannot be left running in the background", hint).problems)

    def _with_time_limit(self, resource: Resource, scope: Scope) -> Resource:
        """Only a command can be stopped. Another task, such as apt's, would be left half done."""
        for name in ("timeout", "async"):
            keyword = keyword_of(self.task, scope, name)
            if keyword and isinstance(resource, Runs):
                seconds = keyword.matching(r"\d+", "a number of seconds", "write one such as 600")
                return replace(resource, time_limit=int(seconds))
        return resource

    def _further_arguments(self, scope: Scope) -> PlacedDict:
        """Return the arguments from `module_defaults`, and from a template that stands for a mapping of them."""
        further = PlacedDict(self.written.arguments.place)
        for keywords in self.task.keyword_layers:
            defaults = keywords.get("module_defaults")
            for mapping in defaults if isinstance(defaults, list) else [defaults]:
                if mapping is None:
                    continue
                by_module = expect_mapping(mapping, "`module_defaults`", keywords.places["module_defaults"])
                for module, given in by_module.items():
                    if module.startswith("group/") and not is_task(self.written.action):
                        hint = "give the defaults under each module's name"
                        raise bad_input(f"`{module}` is not supported", mapping.places[module], hint)
                    if own_name(module) == own_name(self.written.action):
                        further = self._mapping(scope, given, mapping.places[module])
        if template := self.written.more_arguments:
            further.absorb(self._mapping(scope, template, template.place))
        return further

    def _mapping(self, scope: Scope, given: Any, place: Place) -> PlacedDict:
        field = Field("args", scope.resolve(given) if isinstance(given, Template) else given, place)
        return PlacedDict(place).with_values({name: entry.value for name, entry in field.entries().items()})

    def _own_resource(self, scope: Scope, origin: Origin) -> Resource:
        task = self.written
        arguments = task.arguments
        if further := self._further_arguments(scope):
            arguments = under_own_names(task.action, task.resource, further, is_whole=False)
            arguments.absorb(task.arguments)
        try:
            check_names(task.action, task.resource, arguments.places, task.arguments.place)
        except InputError as error:
            raise BadArguments(*error.problems) from None

        values = {}
        for argument in declared(task.resource):
            value = arguments.get(argument.name)
            if value is not None and argument.kind != "conditions" and argument.name != "apply":
                value = scope.resolve_noting_secrets(value)
            if value is not None and not is_omitted(value):
                place = arguments.places[argument.name]
                values[argument.name] = convert(task.action, argument, value, place, origin.expanded)
        # `omit` may have taken away an argument that is required.
        check_names(task.action, task.resource, dict.fromkeys(values, task.place), task.place)
        return task.resource(origin=origin, **values)

    def _foreign_resource(self, scope: Scope, origin: Origin) -> Resource:
        from provision.tasks.foreign import foreign_module  # slow to import

        arguments = scope.resolve_noting_secrets({**self._further_arguments(scope), **self.written.arguments})
        free_text = scope.resolve_noting_secrets(self.written.free_text)
        return foreign_module(self.task, self.context.inventory, origin, arguments, free_text)

    def _origin(self, scope: Scope, environment: Mapping[str, str], delegate: str | None) -> Origin:
        context = self.context
        place = self.written.place
        account = ""
        if not issubclass(self.written.resource, Control):
            login = context.login_on(delegate) if delegate else context.login
            account = account_of(self.task, scope, context, delegate) or login
        playbook_folder = Path(str(scope.value_of("playbook_dir")))
        variables_of = context.variables_of
        if delegate in LOCALHOST_NAMES:
            variables_of = on_delegate(str(playbook_folder))
        elif delegate:
            variables_of = on_delegate(f"~{context.login_on(delegate)}")
        expand_path = PathVariables(account, environment, variables_of).expand

        def render_file(path: Path, options: Mapping[str, Any]) -> str:
            return scope.render_file(path, shown(path), options)

        def holds(condition: Any) -> bool:
            return scope.holds(condition, place)

        folders = self.task.search_path(context.inventory.folder)
        origin = Origin(
            place, account, folders, read_text, render_file, holds, expand_path, playbook_folder=playbook_folder
        )
        if delegate or "ansible_python_interpreter" not in scope or self.task.role.is_bundled:
            return origin
        python = str(scope.value_of("ansible_python_interpreter"))
        return origin if python.startswith("auto") else replace(origin, python=python)

    def _steps(self, number: int, scope: Scope, item: Item) -> tuple[Step, ...]:
        task = self.task
        keywords = self.written.keywords
        if self.written.problems:
            raise BadArguments(*self.written.problems)
        self._refuse_keywords(scope)

        is_control = issubclass(self.written.resource, Control)
        works_on_a_host = not is_control and self.written.action not in ("assert", "fail")
        delegate = delegate_of(task, scope, self.context) if works_on_a_host else None
        environment = self._environment(scope) if works_on_a_host else {}
        origin = self._origin(scope, environment, delegate)
        is_through_sudo = not delegate and origin.account != self.context.login
        if is_through_sudo and issubclass(self.written.resource, Runs) and not task.role.is_bundled:
            environment = {"SUDO_USER": self.context.login, **environment}
        if is_task(self.written.action):
            resource = self._with_time_limit(self._own_resource(scope, origin), scope)
        else:
            resource = self._foreign_resource(scope, origin)

        diff = keyword_of(task, scope, "diff")
        first = Step(
            id="",
            role=task.role.name,
            title=item.title,
            resource=resource,
            task_id=task.id,
            notify=item.notify,
            environment=environment,
            secret=item.secret,
            is_handler=task.is_handler,
            is_probe=self.written.resource.only_reads or task.is_probe_command,
            has_changed_when="changed_when" in keywords,
            keeps_output=task.around.has_rescue or any(keyword in keywords for keyword in RESULT_KEYWORDS),
            delegate=delegate,
            only_looks=is_set(task, scope, "check_mode"),
            hides_diff=diff is not None and not diff.flag(),
        )
        steps = []
        for part, each in enumerate(resource.expand()):
            steps.append(replace(first, id=f"{task.id}.{number}.{part}", resource=each))
        return tuple(steps)
