"""Plans one play, with each step examined against what the earlier ones will have done."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace

from provision.engine.download_sizes import with_download_sizes
from provision.engine.examine import (
    examine,
    examine_and_predict,
    raise_if_failed,
    result_without_change,
    run_probe,
    unknown_change,
)
from provision.engine.first_reads import reads_of
from provision.engine.host import Host
from provision.engine.next_boot import for_next_kernel
from provision.engine.private_files import with_privacy
from provision.inventory.templating.scope import Unknown
from provision.model.change import Change
from provision.model.errors import HostError, InputError, Unreachable
from provision.model.summary import MayRun
from provision.resources.files.attributes import WithAttributes
from provision.resources.state import State
from provision.resources.system.commands import Runs
from provision.tasks.outline import Outline
from provision.tasks.play import PlayTask
from provision.tasks.results import Result
from provision.tasks.steps import Item, Step
from provision.tasks.walker import result_of


def _expected_result(step: Step, change: Change | None, unknown: Unknown) -> Result:
    """Return what can be said of the result of a step that will run, or may."""
    is_certain = change is not None and not change.provisional
    if not isinstance(step.resource, Runs):
        return Result(changed=True if is_certain else unknown, values=unknown)
    always_runs = not step.resource.creates and not step.resource.removes
    return Result(changed=True if is_certain or always_runs else unknown, output=unknown)


class PlayPlanner:
    """Call `plan` once. The public attributes then hold the parts of a `Plan`, which describes them."""

    def __init__(self, host: Host, outline: Outline, state: State, foreign_envs: Mapping[str, InputError]) -> None:
        self.host = host
        self.outline = outline
        self.state = state
        self.foreign_envs = foreign_envs
        self.walker = outline.walker()
        self.changes: list[Change] = []
        self.may_run: list[MayRun] = []
        self.steps: list[Step] = []
        self.foreseen: set[str] = set()
        self.from_results: dict[str, Step] = {}
        self.unrendered: list[str] = []
        self._notified: set[str] = set()
        self._perhaps_notified: dict[str, str] = {}  # by handler, the task that may notify it
        self._first_unforeseeable: str | None = None  # the first task whose effects are not known exactly

    def plan(self, own_steps: Iterable[Step] = (), due_handlers: Iterable[str] = ()) -> None:
        self._notified.update(due_handlers)
        try:
            self._read_ahead(self.outline.task_items)
            for item in self.walker.tasks(self._read_ahead):
                self.steps += item.steps
                self._plan_item(item)
            for step in own_steps:
                self.steps.append(step)
                self._plan_step(step)
            for handler in self.outline.play.handlers:
                self._plan_handler(handler)
        finally:
            with suppress(Unreachable):
                self.state.apt.close(self.host.session())
        self.changes = with_privacy(self.host, self.state, self.changes)

    def _read_ahead(self, items: list[Item]) -> None:
        self.state.load(reads_of(self.host, items))

    def _plan_handler(self, handler: PlayTask) -> None:
        name = handler.name
        if name in self._notified:
            for item in self.walker.items(handler):
                self._plan_item(item)
            return

        cause = self._first_unforeseeable or self._perhaps_notified.get(name)
        if cause is None:
            return
        self.walker.leave_unknown(handler)
        for item in self.outline.handler_items:
            if item.task is handler and (item.steps or item.depends_on):
                self.may_run.append(MayRun(handler.id, handler.role.name, item.title, cause))
                self._perhaps_notified.update(dict.fromkeys(item.notify, cause))
                if not item.is_rendered:
                    self.unrendered.append(item.title)
                return

    def _plan_item(self, item: Item) -> None:
        if item.depends_on:
            self._plan_open_item(item)
            return

        first_change = len(self.changes)
        result = Result()
        for step in item.steps:
            result = result.followed_by(self._plan_step(step, result_of(item.task)))
        result = self.walker.record(item, result)
        raise_if_failed(self.host, item, result)

        own_changes = self.changes[first_change:]
        self._note_notifications(item, result, own_changes)
        if item.reports_no_change:
            self.changes[first_change:] = [replace(change, reports_no_change=True) for change in own_changes]

        # A task that the outline could not render has used a result. The promise holds it to what that gave.
        if item.task.id not in self.outline.rendered:
            for step in item.steps:
                self.from_results[step.id] = step

    def _note_notifications(self, item: Item, result: Result, changes: list[Change]) -> None:
        """Note the handlers that the item will notify, or may."""
        if result.changed is False:
            return
        # A provisional change counts as one that will be made, unless `changed_when` has the last word.
        will_act = any(not change.may_run for change in changes) and not item.has_changed_when
        if result.changed is True or will_act:
            self._notified.update(item.notify)
        else:
            self._perhaps_notified.update(dict.fromkeys(item.notify, item.title))

    def _plan_probe(self, step: Step, reason: str) -> Result:
        will_host_change = any(not change.reboot for change in self.changes)  # the reboot comes after all tasks
        if will_host_change and (self._first_unforeseeable or not step.resource.answer_holds(self.state)):
            return Result(output=Unknown(reason))
        with self.host.blaming(step):
            return run_probe(self.host, self.state, step)

    def _plan_step(self, step: Step, reason: str = "") -> Result:
        """Add the step's change to the plan, and return its result. `reason` is for what is unknown about that."""
        if step.is_probe:
            return self._plan_probe(step, reason)

        with self.host.blaming(step):
            adjusted = for_next_kernel(self.host, self.state, step)
            change = examine_and_predict(self.host, self.state, adjusted, self.foreign_envs)
            if change:
                change = with_download_sizes(self.host, step, change)
        if self._first_unforeseeable is None:
            self.foreseen.add(step.id)

        if change:
            self._add(step, change)
        elif self._first_unforeseeable:
            self._add_as_possible(step, self._first_unforeseeable)
        else:
            return result_without_change(self.state, step)
        return _expected_result(step, change, Unknown(reason))

    def _add(self, step: Step, change: Change) -> None:
        self.changes.append(step.label(change))
        is_exact = change.reboot or (isinstance(step.resource, WithAttributes) and not self.state.uncertain)
        if not is_exact and self._first_unforeseeable is None:
            self._first_unforeseeable = step.title

    def _add_as_possible(self, step: Step, after: str) -> None:
        """A command is shown with its text. Other steps are only listed, since what they would do is not known."""
        change = None if step.is_handler else step.resource.possible_change()
        if change:
            self._add(step, change)
        else:
            self.may_run.append(MayRun(step.id, step.role, step.title, after))

    def _plan_open_item(self, item: Item) -> None:
        """Plan an item that depends on a result which only applying will give."""
        self._perhaps_notified.update(dict.fromkeys(item.notify, item.title))
        if item.task.written.is_probe:
            return
        if not item.is_rendered:
            self._add_unrendered(item)
            return
        for step in item.steps:
            change = self._change_if_it_runs(step)
            if change:
                self.state.opaque = self.state.opaque or not change.reboot
                self._add(step, replace(change, may_run=True, provisional=True, depends_on=item.depends_on))
            elif self._first_unforeseeable:
                self._add_as_possible(step, self._first_unforeseeable)

    def _change_if_it_runs(self, step: Step) -> Change | None:
        try:
            change = examine(self.host, self.state, step, self.foreign_envs)
            if change is None:
                return None
            return with_download_sizes(self.host, step, change)
        except Unreachable:
            raise
        except HostError:  # its condition may be there to keep it from running on a host like this one
            return unknown_change(step)

    def _add_unrendered(self, item: Item) -> None:
        """Add one change for a task of which not even the arguments are known."""
        task = item.task
        if any(change.id == task.id for change in self.changes):  # an earlier round of its loop has added it
            return
        change = Change(
            "~",
            item.title,
            actions=("unrendered", task.written.action, repr(dict(task.written.arguments))),
            provisional=True,
            may_run=True,
            depends_on=item.depends_on,
            id=task.id,
            role=task.role.name,
            task=item.title,
        )
        self.changes.append(change)
        self.unrendered.append(item.title)
        self.state.opaque = True
        self._first_unforeseeable = self._first_unforeseeable or item.title
