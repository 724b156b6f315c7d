"""Takes one task through a walk: renders it, hands its items to the runner, and stores what it sets."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass, field, replace
from typing import Any

from provision.inventory.templating.errors import UndefinedVariable
from provision.inventory.templating.scope import NotKnownYet, Scope, Unknown
from provision.model.errors import HostError, InputError, MissingModule, Problem, bad_input
from provision.model.fact_names import CHANGEABLE_FACT_VARIABLES
from provision.tasks.keywords import loop_keyword, may_be_true
from provision.tasks.loops import loop_control
from provision.tasks.placed import PlayTask
from provision.tasks.render import TaskRenderer
from provision.tasks.results import SKIPPED, Result, as_variable, is_partly_known, loop_as_variable
from provision.tasks.runner import Runner
from provision.tasks.steps import HIDDEN, Item
from provision.tasks.variables import TaskVariables, Variables
from provision.tasks.verdict import result_of

_FACTS_OF_TASKS: dict[str, Sequence[str]] = {
    "service_facts": ["services"],
    "package_facts": ["packages"],
    "getent": [f"getent_{database}" for database in ("passwd", "group", "shadow", "hosts", "services")],
    "setup": CHANGEABLE_FACT_VARIABLES,
}


@dataclass
class Findings:
    """The errors of a walk that goes on after them."""

    problems: list[Problem] = field(default_factory=list)
    doubtful_items: list[Item] = field(default_factory=list)  # each has an error, but may never run


@dataclass(frozen=True)
class Failure:
    """What `rescue` is told of the task that has failed."""

    task: PlayTask
    result: Mapping[str, Any] | Unknown


def _may_be_secret(task: PlayTask) -> bool:
    return any(may_be_true(keywords, "no_log") for keywords in task.keyword_layers)


def _is_final(item: Item) -> bool:
    """Return whether a later walk, which knows more, would render the same item."""
    if item.depends_on or item.error:
        return False
    # A result can pass through a loop or a message whole, without any of its unknown parts being used.
    messages = [getattr(step.resource, "msg", None) for step in item.steps]
    return not is_partly_known([item.loop_variables, messages])


def is_judged(task: PlayTask) -> bool:
    """Return whether a task that does nothing on the host may still count as changed or failed."""
    if task.written.action not in ("debug", "set_fact"):
        return False
    return "changed_when" in task.written.keywords or "failed_when" in task.written.keywords


class TaskWalker:
    def __init__(
        self, variables: Variables, runner: Runner, rendered: Mapping[str, list[Item]], findings: Findings | None
    ) -> None:
        self.variables = variables
        self.runner = runner
        self.findings = findings
        self.rendered = dict(rendered)  # the items of the tasks that are known in full, by id
        self.unseen = ""  # what may have set variables that nobody knows of yet
        self.notified: dict[str, Item] = {}  # for each name that a task of this play could notify, that task's item
        self.recently_notified: set[str] = set()  # those of them since the handlers last ran
        self.last_failure: Failure | None = None
        # Blocks and roles compare these before and after their tasks.
        self.certain_runs = 0
        self.possible_runs: list[str] = []  # what each depends on
        self.possible_failures: list[str] = []
        self.using_secrets: set[str] = set()  # the ids of the tasks that use what a `no_log` task has set

    def run(self, task: PlayTask, carry_out: Callable[[Item], Result] | None = None) -> None:
        """Run a task's items, and register their results. `carry_out` takes the runner's place for a `Control`."""
        items = self.render(task)
        if carry_out is None:
            self.runner.look_ahead(items)
        results: list[Result] = []
        failure = None
        with self.runner.throttled(task) if carry_out is None and task.layer_with("throttle") else nullcontext():
            for item in items:
                if results and not item.is_skipped:
                    self._pause_between_rounds(task)
                result = self._run_item(item, carry_out)
                results.append(result)
                if result.failed is True:
                    failure = self._failure(item, result) or failure
                    if not item.may_fail:  # unlike Ansible, we do not go on with the loop of a host that has failed
                        break
        self._store(task, items[: len(results)], results)
        if failure:
            self.last_failure = Failure(task, self._variable(task, items[: len(results)], results))
            raise failure

    def _pause_between_rounds(self, task: PlayTask) -> None:
        with suppress(NotKnownYet):
            if pause := loop_control(task.written, self.variables.scope_of(task), "pause"):
                self.runner.pause(float(pause.matching(r"\d+(\.\d+)?", "a number of seconds", "write one such as 3")))

    def _run_item(self, item: Item, carry_out: Callable[[Item], Result] | None) -> Result:
        if item.is_skipped:
            return SKIPPED
        self.recently_notified.update(item.notify)
        for name in item.notify:
            if name not in self.notified or not item.depends_on:
                self.notified[name] = item
        if item.depends_on:
            self.possible_runs.append(item.depends_on)
            if item.error and self.findings:
                self.findings.doubtful_items.append(item)
        else:
            self.certain_runs += 1

        result = Result.unknown(item.task.result_name)
        if item.depends_on:
            if carry_out:
                with self.reporting_errors_of(item.task):
                    carry_out(item)
            else:
                self.runner.may_run(item)
            can_fail = carry_out is None or "failed_when" in item.task.written.keywords
            if can_fail and (item.may_fail or item.task.may_have("ignore_errors")):
                result = replace(result, failed=Unknown(item.task.result_name))
        elif carry_out and not item.error and not is_judged(item.task):
            with self.reporting_errors_of(item.task):
                result = carry_out(item)
        else:
            with self.reporting_errors_of(item.task):
                scope = self.variables.scope_of(item.task)
                result = result_of(self.runner, item, scope, carry_out or self.runner.run)
            self.runner.conclude(item, result)
        if isinstance(result.failed, Unknown) and not item.ignores_errors:
            self.possible_failures.append(f"whether `{item.title}` fails")
        return result

    def _failure(self, item: Item, result: Result) -> HostError | None:
        """Return the error of an item that has failed, unless the task says to ignore it."""
        error = self.runner.failure(item, result)
        if item.may_fail:
            outcome = "which is ignored" if item.ignores_errors else "so the `rescue` tasks run"
            self.runner.show(f"`{item.title}` fails, {outcome}: {error.problem.message}")
        if item.ignores_errors:
            return None
        return error

    def _variable(
        self, task: PlayTask, items: Sequence[Item], results: Sequence[Result]
    ) -> Mapping[str, Any] | Unknown:
        if not loop_keyword(task.written.keywords):
            return as_variable(results[0], {})
        if items and not items[0].loop_variables and not items[0].is_rendered:  # the loop itself is not known
            return Unknown(task.result_name)
        return loop_as_variable(results, [item.loop_variables for item in items])

    def _store(self, task: PlayTask, items: Sequence[Item], results: Sequence[Result]) -> None:
        has_own_facts = task.written.action != "include_vars" and not task.may_have("delegate_facts")
        for result in results if has_own_facts else ():
            if not result.is_known:
                self._leave_facts_unknown(task)
            elif isinstance(result.values, Mapping) and result.values.get("ansible_facts"):
                self.variables.add(TaskVariables(facts=result.values["ansible_facts"]))
        if task.written.register:
            variable = self._variable(task, items, results)
            self.variables.set({task.written.register: variable}, are_secret=self.is_secret(task, items))

    def _leave_facts_unknown(self, task: PlayTask) -> None:
        action = task.written.action
        if action in _FACTS_OF_TASKS:
            self.variables.add(TaskVariables(facts=dict.fromkeys(_FACTS_OF_TASKS[action], Unknown(task.result_name))))
        elif action.endswith("_facts"):  # a module of Ansible's, whose facts may have any name
            self.unseen = self.unseen or task.result_name

    def leave_unknown(self, task: PlayTask) -> None:
        """Pass over a task of which it is not known what it does."""
        self.variables.set_unknown(task.written.variables_set, task.result_name)
        self._leave_facts_unknown(task)

    def renderer(self, task: PlayTask) -> TaskRenderer:
        always_secret = task.id in self.using_secrets
        may_get_files = self.variables.playbook.fleetwide.makes_local_files and self.runner.may_write_local_files(task)
        return TaskRenderer(task, self.variables.context, always_secret, self.unseen, may_get_files)

    def render(self, task: PlayTask) -> list[Item]:
        if task.id in self.rendered and not task.around.depends_on:
            return self.rendered[task.id]
        items = [Item(task, task.name, depends_on="a task that has an error", is_rendered=False)]
        with self.reporting_errors_of(task):
            # Masking a secret's text would not hide a part of it, or what a filter makes of it.
            if self._uses_a_secret(task):
                self.using_secrets.add(task.id)
            items = self.renderer(task).items(self.variables.scope_of(task))
        if self.is_secret(task):
            items = [replace(item, error=_without_text(item.error, task)) if item.error else item for item in items]
        may_get_files = self.variables.playbook.fleetwide.makes_local_files
        if may_get_files and any(item.reads_loose_file for item in items):
            return items
        if not self.unseen and not task.around.depends_on and all(map(_is_final, items)):
            self.rendered[task.id] = items
        return items

    def without_secrets(self, task: PlayTask) -> Scope:
        """Return a scope in which the secret variables are unknown. What cannot be rendered there uses one."""
        hidden = dict.fromkeys(self.variables.current.secret_names, Unknown("a secret"))
        return self.variables.scope_of(task).overlaid_with(hidden)

    def _uses_a_secret(self, task: PlayTask) -> bool:
        if not self.variables.current.secret_names:
            return False
        return not all(item.is_rendered for item in self.renderer(task).items(self.without_secrets(task)))

    def is_secret(self, task: PlayTask, items: Sequence[Item] = ()) -> bool:
        return task.id in self.using_secrets or any(item.secret for item in items) or _may_be_secret(task)

    def as_shown(self, error: InputError, task: PlayTask) -> InputError:
        if self.is_secret(task):
            return _without_text(error, task)
        if isinstance(error, UndefinedVariable):
            return self._with_hint_about_tags(error)
        return error

    @contextmanager
    def reporting_errors_of(self, task: PlayTask) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            shown = self.as_shown(error, task)
            if self.findings is None:
                raise shown from None
            self.findings.problems += shown.problems

    def _with_hint_about_tags(self, error: UndefinedVariable) -> InputError:
        playbook = self.variables.playbook
        for task, role, tags in playbook.survey.tasks:
            if error.name in task.variables_set and not playbook.selects(tags, role):
                hint = f"`{task.name}` sets it, and the tags leave that task out; give it the tag `always`"
                return InputError(replace(error.problems[0], hint=hint))
        return error


def _without_text(error: InputError, task: PlayTask) -> InputError:
    """Return an error that gives only the place, if the message may quote an argument of a `no_log` task."""
    names_a_variable = isinstance(error, UndefinedVariable) and error.name is not None
    if names_a_variable or isinstance(error, MissingModule) or error.problems == task.written.problems:
        return error
    place = task.written.place
    for problem in error.problems:
        if problem.cites:
            place = problem.cites[0].place
            break
    hint = "take out `no_log` for a moment, and run `provision validate` to see why"
    if not _may_be_secret(task):
        hint = "it uses what a `no_log` task has set; take that out for a moment to see why"
    return bad_input(f"`{task.written.action}` cannot take this argument {HIDDEN}", place, hint)
