"""Runs the handlers that are due, at a `meta: flush_handlers` and at the end of each part of a play."""

from collections.abc import Callable
from dataclasses import replace

from provision.inventory.templating.scope import Unknown
from provision.model.errors import bad_input, suggest
from provision.model.values import PlacedDict
from provision.resources.control.base import Control
from provision.tasks.handlers import Handler, Handlers
from provision.tasks.one_task import TaskWalker
from provision.tasks.placed import PlayTask, Surroundings
from provision.tasks.results import Result
from provision.tasks.runner import HandlerWaits
from provision.tasks.steps import Item
from provision.tasks.tree import Play


class HandlerRunner:
    def __init__(
        self, tasks: TaskWalker, walk_task: Callable[[PlayTask], None], run_task: Callable[[PlayTask], None]
    ) -> None:
        """`walk_task` takes a task in step with the other hosts, and `run_task` without regard to them."""
        self.tasks = tasks
        self.runner = tasks.runner
        self.of_play = Handlers(is_as_in_ansible=False)
        self.names: set[str] = set()  # all that any handler of any play answers to
        self._notified_before: set[str] = set()  # between the last flush and the current one
        self._walk_task = walk_task
        self._run_task = run_task

    def start_play(self, play: Play) -> None:
        self.of_play = Handlers(is_as_in_ansible=play.own is not None)
        self.tasks.notified = {}

    def flush(self, around: Surroundings) -> None:
        """Run the handlers that are due, each at most once."""
        handlers = self.of_play.in_order(self.tasks.variables.scope_of)
        for handler in handlers:
            self.names.update(handler.names)
        self._notified_before = set(self.tasks.recently_notified)
        if not around.depends_on:
            self.tasks.recently_notified.clear()
        waiting = list(enumerate(handlers))
        for round_number in range(len(handlers)):  # a handler may notify one that is written before it
            have_run = self._run_due_handlers(waiting, around.at(round_number))
            waiting = [(number, handler) for number, handler in waiting if number not in have_run]
            if not have_run:
                break

    def _run_due_handlers(self, waiting: list[tuple[int, Handler]], around: Surroundings) -> set[int]:
        have_run = set()
        still_owed: set[str] = set()
        for index, (number, handler) in enumerate(waiting):
            # What an earlier run has left owed waits for the tasks that notify it, or else for the end of the play.
            names = handler.names if around.is_end_of_play else handler.names.intersection(self.tasks.notified)
            is_due = self.runner.is_notified(names) if names else False
            if is_due is False:
                continue
            have_run.add(number)
            task_id = handler.task.id if around.is_end_of_play else f"{handler.task.id}@{around.id}"
            place = replace(
                handler.task.around,
                id=task_id,
                position=(*around.position, number),
                is_end_of_play=around.is_end_of_play,
            )
            task = replace(handler.task, around=place.perhaps(around.depends_on))
            if isinstance(is_due, Unknown):
                self._pass_handler(task, names, is_due.reason)
                continue
            try:
                self._walk_task(task)
            except HandlerWaits:
                still_owed.update(names)
            if not around.depends_on:
                later_names = [later.names for _, later in waiting[index + 1 :]]
                self.runner.handled(names.difference(still_owed, *later_names))
        return have_run

    def _pass_handler(self, task: PlayTask, names: frozenset[str], reason: str) -> None:
        """Go over a handler that may be due. It is rendered, so that its errors show before any change."""
        if task.around.only_checks:
            return
        is_first_walk = self.tasks.findings is not None
        notifying = [self.tasks.notified[name] for name in names if name in self.tasks.notified]
        is_recent = not names.isdisjoint(self._notified_before | self.tasks.recently_notified)
        if not is_recent and not self.tasks.unseen and not is_first_walk:
            return
        if not is_first_walk or all(item.depends_on for item in notifying):
            task = replace(task, around=task.around.perhaps(reason))

        def note(item: Item) -> Result:
            self.runner.may_be_notified(item)
            return Result.unknown(task.result_name)

        if issubclass(task.written.resource, Control):
            self._run_task(replace(task, around=task.around.perhaps(reason)))
        else:
            self.tasks.run(task, note)

    def report_unknown_names(self) -> None:
        findings = self.tasks.findings
        if self.tasks.unseen and not self.runner.is_applying:
            return
        known = set().union(*(handler.names for handler in self.of_play.in_order(self.tasks.variables.scope_of)))
        for name, item in self.tasks.notified.items():
            keywords: PlacedDict | None = item.task.layer_with("notify")
            if name in known or keywords is None:
                continue
            suffix = item.task.around.play.handler_suffix
            written_name = name.removesuffix(suffix)
            others = [other.removesuffix(suffix) for other in known if " : " not in other]
            hint = suggest(written_name, others) if others else "define it in handlers/main.yaml"
            error = bad_input(f"there is no handler `{written_name}`", keywords.places["notify"], hint)
            if findings is None:
                if self.runner.is_notified([name]) is True:
                    self.runner.handled([name])  # or it would be owed for ever
                    raise error
            elif item.depends_on:
                findings.doubtful_items.append(replace(item, error=error))
            else:
                findings.problems += error.problems
