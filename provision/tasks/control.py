"""Carries out the tasks that steer a play: includes, `include_vars`, `meta`, `debug` and `pause`."""

import json
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Protocol, cast

from provision.inventory.templating.errors import UndefinedVariable
from provision.inventory.templating.filters import plain
from provision.inventory.templating.scope import NotKnownYet, Scope, Unknown
from provision.inventory.text import shown
from provision.inventory.yaml_file import expect_mapping
from provision.model.errors import Citation, InputError, MissingFile, bad_input
from provision.model.secrets import mask
from provision.model.values import PlacedDict, Template
from provision.tasks.keywords import BLOCK_KEYWORDS, check_keys, check_variables_keyword, tags_of
from provision.tasks.load import RoleFiles
from provision.tasks.one_task import TaskWalker
from provision.tasks.parse import find_task_file
from provision.tasks.placed import PlayTask, Surroundings
from provision.tasks.results import Result
from provision.tasks.steps import HIDDEN, Item
from provision.tasks.survey import Survey, task_folders
from provision.tasks.tree import INCLUDES_OF_ROLES, INCLUDES_OF_TASKS, Node, RoleUse
from provision.tasks.variable_files import from_include, names_in_any_file
from provision.tasks.variables import TaskVariables

if TYPE_CHECKING:  # each is imported only when a role uses it
    from provision.resources.control.debug_task import Debug
    from provision.resources.control.import_role_task import ImportRole
    from provision.resources.control.include_tasks_task import IncludeTasks
    from provision.resources.control.include_vars_task import IncludeVars
    from provision.resources.control.meta_task import Meta
    from provision.resources.control.pause_task import Pause

_MAX_INCLUDE_DEPTH = 50


class Structure(Protocol):
    """The walker, which these tasks lead into other parts of the tree."""

    def walk_nodes(self, nodes: tuple[Node, ...], around: Surroundings) -> None: ...
    def walk_included_role(self, use: RoleUse, around: Surroundings) -> None: ...
    def flush_handlers(self, around: Surroundings) -> None: ...
    def end(self, what: str, depends_on: str) -> None: ...


def _masked(value: Any) -> Any:
    """Mask the secrets in a value while they are still whole. A command's words may each hold a part of one."""
    if isinstance(value, dict):
        return {key: _masked(item) for key, item in value.items()}
    if not isinstance(value, list):
        return mask(value) if isinstance(value, str) else value
    items = [_masked(item) for item in value]
    for separator in (" ", "\n"):
        joined = separator.join(map(str, items))
        if mask(joined) != joined:
            return mask(joined).split(separator)
    return items


class ControlTasks:
    def __init__(self, structure: Structure, tasks: TaskWalker) -> None:
        self.structure = structure
        self.tasks = tasks
        self.variables = tasks.variables
        self.runner = tasks.runner
        self.library = tasks.variables.playbook.library

    def run(self, task: PlayTask) -> None:
        if task.written.action.startswith("import"):
            self._run_import(task)
        else:
            self.tasks.run(task, self._carry_out)

    def _run_import(self, task: PlayTask) -> None:
        """An import's condition is for each task inside. Only if it cannot be loaded is that tested here."""
        written = task.written
        keywords = written.keywords.with_values({"vars": written.keywords.get("vars")})
        layers = tuple(layer.with_values({}) for layer in task.around.keyword_layers)
        bare = PlayTask(replace(written, keywords=keywords), replace(task.around, keyword_layers=layers, depends_on=""))
        try:
            [item] = self.tasks.renderer(bare).items(self.variables.scope_of(bare))
            if item.is_rendered and not item.error:
                item = replace(item, task=task)
                self._load(item)
        except InputError:
            item = Item(task, task.name, is_rendered=False)
        if item.is_rendered and not item.error:
            self._include(item)
        else:
            self.tasks.run(task, self._carry_out)

    def _carry_out(self, item: Item) -> Result:
        action = item.task.written.action
        unknown = Result.unknown(item.depends_on)
        if item.depends_on and item.notify:
            self.runner.may_notify(item)
        if not item.is_rendered:
            self._leave_open(item)
            return unknown

        values: dict[str, Any] = {}
        if action in (*INCLUDES_OF_TASKS, *INCLUDES_OF_ROLES):
            self._include(item)
        elif action == "include_vars":
            values = self._include_vars(item)
        elif action == "meta":
            self._meta(item)
        elif action == "debug" and not item.depends_on:
            values = self._debug(item)
        elif action == "pause" and not item.depends_on:
            pause = cast("Pause", item.steps[0].resource)
            if pause.prompt:
                self.runner.show(pause.prompt)
            self.runner.pause(pause.duration)
        return unknown if item.depends_on else Result(values=values)

    def _leave_open(self, item: Item) -> None:
        """Pass over an include of which not even the file is known. All that it could set becomes unknown."""
        task = item.task
        action = task.written.action
        reason = item.depends_on
        if action not in (*INCLUDES_OF_TASKS, *INCLUDES_OF_ROLES, "include_vars"):
            return
        folders = [task.role.folder]
        if action != "include_vars":
            self.runner.may_run(item)
            if task.around.has_rescue:
                self.tasks.possible_failures.append(reason)
            survey = Survey(self.library)
            survey.add_included(task.written, task.role, task.around.play)
            self.variables.set_unknown(survey.variables_set, reason)
            folders = [role.folder for inner, role, _ in survey.tasks if inner.action == "include_vars"]
        names = names_in_any_file(set(folders))
        if action == "include_vars" and task.written.literal("name"):
            names = {str(task.written.literal("name"))}
        self.variables.add(TaskVariables(included=dict.fromkeys(names, Unknown(reason))))
        self.tasks.unseen = self.tasks.unseen or reason

    def _tolerating(self, item: Item, error: InputError) -> None:
        """Go on after an include that cannot be loaded, if it may never be reached. Otherwise raise the error."""
        reason = item.depends_on or self.tasks.renderer(item.task).why_undecided(error)
        if not reason:
            self.tasks.unseen = self.tasks.unseen or "a task that has an error"
            raise error
        open_item = replace(item, steps=(), is_rendered=False, depends_on=reason, error=error)
        if self.tasks.findings and item.depends_on:
            self.tasks.findings.doubtful_items.append(open_item)
        self._leave_open(open_item)

    def _load(self, item: Item) -> tuple[Node, ...] | RoleUse:
        task = item.task
        written = task.written
        play = task.around.play
        if task.around.include_depth >= _MAX_INCLUDE_DEPTH:
            message = f"includes nest past the limit of {_MAX_INCLUDE_DEPTH} levels"
            raise bad_input(message, written.place, "look for a file or a role that includes itself")

        if written.action in INCLUDES_OF_ROLES:
            wanted = cast("ImportRole", item.steps[0].resource)
            files = RoleFiles(wanted.tasks_from, wanted.handlers_from, wanted.defaults_from, wanted.vars_from)
            named = Citation(written.place, wanted.name)
            role = self.library.role(named, task.role, play.own.folder if play.own else None, files)
            keywords = written.keywords.with_values({"vars": written.keywords.get("vars") or PlacedDict()})
            return RoleUse(role, keywords, may_repeat=wanted.allow_duplicates)

        name = cast("IncludeTasks", item.steps[0].resource).file
        folders = task_folders(task.role, play)
        path = find_task_file(name, written.file, folders)
        if path is None:
            missing = bad_input(
                f"the file `{name}` does not exist", written.place, f"put it at {shown(folders[0] / name)}"
            )
            raise MissingFile(*missing.problems)
        return self.library.tasks(path, folders, self.tasks.is_secret(task))

    def _inside(self, item: Item) -> Surroundings:
        """Return what an include hands down. That is its variables, and for an import all its keywords too."""
        task = item.task
        written = task.written
        own_variables = written.keywords.get("vars") or {}
        # The id names the file, since another host or a later walk may choose another.
        step = item.steps[0]
        round_number = int(step.id.split(".")[-2])
        name = getattr(step.resource, "file", None) or cast("ImportRole", step.resource).name
        around = task.around.at(round_number, f"{round_number}:{name.rpartition('/')[2]}")
        around = replace(around, include_depth=around.include_depth + 1).with_variables(own_variables)
        if written.action.startswith("import"):
            return around.with_keywords(written.keywords, written.tags).perhaps(item.depends_on)

        parameters = {**around.parameters, **own_variables}
        if written.action == "include_role" and around.role_chain:  # as in Ansible, the including role's own win
            parameters.update(around.role_chain[-1].parameters)
        around = replace(around, parameters={**parameters, **item.loop_variables})
        # What decided the include is not tested again for each task inside, but `no_log` still hides them.
        if item.secret:
            around = around.with_keywords(PlacedDict(written.place).with_values({"no_log": True}), frozenset())
        applied = expect_mapping(written.arguments.get("apply"), "`apply`", written.place)
        check_keys(applied, BLOCK_KEYWORDS, "in `apply`")
        check_variables_keyword(applied)
        around = around.with_keywords(applied, tags_of(applied)).with_variables(applied.get("vars"))
        return around.perhaps(item.depends_on)

    def _include(self, item: Item) -> None:
        try:
            loaded = self._load(item)
        except InputError as error:
            self._tolerating(item, error)
            return
        around = self._inside(item)
        if not isinstance(loaded, RoleUse):
            self.structure.walk_nodes(loaded, around)
            return

        current = self.variables.current
        if cast("ImportRole", item.steps[0].resource).public and loaded.role not in current.public_roles:
            self.variables.current = replace(current, public_roles=(*current.public_roles, loaded.role))
            if item.depends_on:  # whether later tasks see its variables is open
                self.tasks.unseen = self.tasks.unseen or item.depends_on
        self.structure.walk_included_role(loaded, around)

    def _include_vars(self, item: Item) -> dict[str, Any]:
        try:
            included = from_include(cast("IncludeVars", item.steps[0].resource))
        except InputError as error:
            if not item.ignores_errors:
                self._tolerating(item, error)
            return {}
        new = TaskVariables(included=included, secret_names=frozenset(included if item.secret else ()))
        self.variables.add(new.all_unknown(item.depends_on) if item.depends_on else new)
        return {"ansible_facts": included}

    def _meta(self, item: Item) -> None:
        action = cast("Meta", item.steps[0].resource).action
        if action == "flush_handlers":
            if item.task.is_handler:
                raise bad_input("a handler cannot flush the handlers", item.task.written.place, "remove this handler")
            self.structure.flush_handlers(item.task.around.perhaps(item.depends_on))
        elif action.startswith("end_"):
            self.structure.end("role" if action == "end_role" else "play", item.depends_on)

    def _value_to_show(self, item: Item, debug: "Debug", scope: Scope) -> Any:
        if not debug.var:
            return "Hello world!" if debug.msg is None else plain(debug.msg)
        scope = scope.overlaid_with(item.loop_variables)
        written = item.task.written
        if isinstance(written.arguments.get("var"), Template):  # it may be a host's text, which is never evaluated
            return plain(scope.value_of(debug.var)) if debug.var in scope else debug.var
        try:
            return plain(scope.resolve(Template.of("{{ " + debug.var + " }}", written.place)))
        except UndefinedVariable:
            return "is not defined"

    def _debug(self, item: Item) -> dict[str, Any]:
        debug = cast("Debug", item.steps[0].resource)
        try:
            value = self._value_to_show(item, debug, self.variables.scope_of(item.task))
        except NotKnownYet:
            return {}
        text = value if isinstance(value, str) else json.dumps(_masked(value), ensure_ascii=False, default=str)
        if debug.var:
            text = f"{debug.var}: {text}"
        try:
            self._value_to_show(item, debug, self.tasks.without_secrets(item.task))
        except NotKnownYet:
            text = HIDDEN

        if item.secret:
            text = HIDDEN
        is_named = "name" in item.task.written.keywords
        self.runner.show(f"{item.title}: {text}" if is_named else text, is_detail=debug.verbosity > 0)
        return {debug.var or "msg": value}
