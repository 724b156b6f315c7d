"""What can be said of a host's plays before any task has run."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

from provision.model.errors import HostError, InputError
from provision.tasks.context import RenderContext
from provision.tasks.one_task import Findings
from provision.tasks.playbook import Playbook
from provision.tasks.results import Result
from provision.tasks.runner import Runner
from provision.tasks.steps import Item, Step
from provision.tasks.walker import DueCheck, Walker


@dataclass(frozen=True)
class Outline:
    """The steps, as far as they depend on no result. The reads of all of them can go in one round trip."""

    playbook: Playbook
    context: RenderContext
    task_items: list[Item]
    handler_items: list[Item]
    handler_names: frozenset[str]
    due_checks: Sequence[DueCheck]
    doubtful_items: list[Item]  # each has an error, which stops only a host on which it turns out to run
    rendered: Mapping[str, list[Item]]  # the tasks that are known in full, by id

    @cached_property
    def steps(self) -> list[Step]:
        """The steps of the tasks on this host, including those of which only the condition is open."""
        return _steps_of(self.task_items)

    @property
    def handler_steps(self) -> list[Step]:
        return _steps_of(self.handler_items)

    @property
    def has_work(self) -> bool:
        return any(item.steps or item.depends_on for item in self.task_items)

    def walker(self, runner: Runner, findings: Findings | None = None) -> Walker:
        """Return a walker for planning or applying, which renders only the tasks that are still open."""
        return Walker(self.playbook, self.context, runner, self.rendered, findings)

    def checks(self, due_checks: Sequence[DueCheck]) -> list[Item]:
        """Return the items of the checks that a walk has passed."""
        return self.walker(Runner()).checks(due_checks)


def _steps_of(items: list[Item]) -> list[Step]:
    steps: list[Step] = []
    for item in items:
        steps += [step for step in item.steps if not step.delegate]
    return steps


class _Collector(Runner):
    def __init__(self) -> None:
        self.task_items: list[Item] = []
        self.handler_items: list[Item] = []

    def run(self, item: Item) -> Result:
        self.may_run(item)
        return super().run(item)

    def may_run(self, item: Item) -> None:
        items = self.handler_items if item.task.is_handler else self.task_items
        items.append(item)

    def may_be_notified(self, item: Item) -> None:
        self.handler_items.append(item)


def outline(playbook: Playbook, context: RenderContext) -> Outline:
    """Walk a host's plays with every result unknown. Raises an InputError with the problems of all their tasks."""
    findings = Findings()
    collector = _Collector()
    walker = Walker(playbook, context, collector, findings=findings)
    with suppress(HostError):  # a task is certain to fail, which the plan will report
        walker.walk()
    walker.checks(walker.due_checks)
    if findings.problems:
        raise InputError(*dict.fromkeys(findings.problems))

    return Outline(
        playbook,
        context,
        collector.task_items,
        collector.handler_items,
        frozenset(walker.handlers.names),
        walker.due_checks,
        findings.doubtful_items,
        walker.tasks.rendered,
    )
