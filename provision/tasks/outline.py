"""What can be said of a play on one host before any task has run."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from provision.model.errors import InputError
from provision.tasks.play import Play
from provision.tasks.render import RenderContext
from provision.tasks.steps import Item, Step
from provision.tasks.walker import TaskVariables, Walker


@dataclass(frozen=True)
class Outline:
    """A play's steps, as far as they depend on no result. The reads of all of them can go in one round trip."""

    play: Play
    context: RenderContext
    task_items: list[Item]
    handler_items: list[Item]
    variables_at_checks: Mapping[str, TaskVariables]
    rendered: Mapping[str, list[Item]]  # the tasks that are known in full, by id

    @cached_property
    def steps(self) -> list[Step]:
        """The steps of the tasks, including those of which only the condition is open."""
        return _steps_of(self.task_items)

    @property
    def handler_steps(self) -> list[Step]:
        return _steps_of(self.handler_items)

    @property
    def has_work(self) -> bool:
        return any(item.steps or item.depends_on for item in self.task_items)

    def walker(self) -> Walker:
        """Return a walker for planning or applying, which renders only the tasks that are still open."""
        return Walker(self.play, self.context, self.rendered)

    def checks(self, variables_at_checks: Mapping[str, TaskVariables]) -> list[Item]:
        """Return the items of the checks, given the variables that a walk has left for them."""
        return self.walker().checks(variables_at_checks)


def _steps_of(items: list[Item]) -> list[Step]:
    steps: list[Step] = []
    for item in items:
        steps += item.steps
    return steps


def outline(play: Play, context: RenderContext) -> Outline:
    """Walk a play with every result unknown. Raises an InputError with the problems of all its tasks."""
    problems = play.unknown_handlers()
    walker = Walker(play, context, problems=problems)

    task_items = list(walker.tasks())
    handler_items: list[Item] = []
    for handler in play.handlers:
        if not handler.is_passed_over:
            handler_items += walker.items(handler)
            walker.leave_unknown(handler)  # it may not run, and then it registers nothing
    walker.checks(walker.variables_at_checks)
    if problems:
        raise InputError(*dict.fromkeys(problems))

    return Outline(play, context, task_items, handler_items, walker.variables_at_checks, walker.rendered)
