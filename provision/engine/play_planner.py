"""Plans a host's plays, with each step examined against what the earlier ones will have done."""

from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

from provision.engine.delegation import on_delegate, refuse_disturbance
from provision.engine.download_sizes import with_download_sizes
from provision.engine.examine import (
    examine,
    examine_and_predict,
    look_only,
    result_without_change,
    run_probe,
    unknown_change,
)
from provision.engine.first_reads import reads_of
from provision.engine.host import Host
from provision.engine.host_runner import HostRunner
from provision.engine.next_boot import for_next_kernel
from provision.engine.private_files import with_privacy
from provision.inventory.ansible.tree import LOCALHOST_NAMES
from provision.inventory.templating.scope import Unknown
from provision.model.change import ANY_PACKAGE, Change
from provision.model.errors import HostError, InputError, Unreachable
from provision.model.summary import MayRun
from provision.resources.apt.index import ScratchAptIndex
from provision.resources.control.base import Control
from provision.resources.state import State
from provision.resources.system.commands import Runs
from provision.tasks.outline import Outline
from provision.tasks.placed import PlayTask, Position
from provision.tasks.results import Result
from provision.tasks.steps import Item, Step


def _expected_result(step: Step, change: Change | None, unknown: Unknown) -> Result:
    """Return what can be said of the result of a step that will run, or may."""
    is_certain = change is not None and not change.provisional and not change.reports_no_change
    if not isinstance(step.resource, Runs):
        return Result(changed=True if is_certain else unknown, values=unknown)
    always_runs = not step.resource.creates and not step.resource.removes
    return Result(changed=True if is_certain or always_runs else unknown, output=unknown)


class PlayPlanner(HostRunner):
    """Call `plan` once. The public attributes then hold the parts of a `Plan`, which describes them."""

    def __init__(self, host: Host, outline: Outline, state: State, foreign_envs: Mapping[str, InputError]) -> None:
        super().__init__(host, outline.playbook)
        self.outline = outline
        self.state = state
        self.foreign_envs = foreign_envs
        self.walker = outline.walker(self)
        self.changes: list[Change] = []
        self.possible: list[MayRun] = []
        self.steps: list[Step] = []
        self.foreseen: set[str] = set()
        self.from_results: dict[str, Step] = {}
        self.unrendered: list[str] = []
        self._progress = host.meetings.planning[host.name]
        self._own_steps: Iterable[Step] = ()
        self._notified: set[str] = set()
        self._perhaps_notified: dict[str, str] = {}  # by handler, the task that may notify it
        self._first_unforeseeable: str | None = None  # the first task whose effects are not known exactly
        self._will_change = False  # by the time of the current task; a reboot that waits for the end does not count
        self._waiting_reboots: list[Change] = []
        self._position: Position = ()  # of the current task
        self._first_change_of_item = 0
        self._cause_of_handler = ""  # the task that may notify the current handler
        self._states_of_delegates: dict[str, State] = {}

    def plan(self, own_steps: Iterable[Step] = (), due_handlers: Iterable[str] = ()) -> None:
        self._own_steps = own_steps
        self._notified.update(due_handlers)
        try:
            self.look_ahead(self.outline.task_items)
            self.walker.walk()
        finally:
            with suppress(Unreachable):
                self.state.apt.close(self.host.session())
                for name, state in self._states_of_delegates.items():
                    state.apt.close(self.host.other_host(name).session())
        self.changes = with_privacy(self.host, self.state, self.changes)

    def facts_for_later_play(self) -> Mapping[str, Any]:
        """Most facts are taken to stay as they are. If one does not, the promise stops the task that uses it."""
        if not self._will_change:
            return {}
        names = ["local", "mounts", "devices", "device_links"]
        if any(change.reboot for change in self.changes):
            names += ["kernel", "kernel_version", "cmdline", "proc_cmdline"]
        if any(task.action.endswith("hostname") for task, _, _ in self.outline.playbook.survey.tasks):
            names += ["hostname", "nodename", "fqdn", "domain"]
        return dict.fromkeys((f"ansible_{name}" for name in names), Unknown("the facts after the earlier plays"))

    def may_write_local_files(self, task: PlayTask) -> bool:
        return self.host.meetings.local_changes.is_before(task.around.position)

    def look_ahead(self, items: list[Item]) -> None:
        self.state.load(reads_of(self.host, items))

    def before_last_handlers(self) -> None:
        for step in self._own_steps:
            self.steps.append(step)
            self._plan_step(step)

    def is_notified(self, names: Collection[str]) -> bool | Unknown:
        if not self._notified.isdisjoint(names):
            return True
        causes = [self._perhaps_notified[name] for name in sorted(names) if name in self._perhaps_notified]
        cause = self._first_unforeseeable or next(iter(causes), None)
        if cause is None:
            return False
        self._cause_of_handler = cause
        return Unknown(f"whether `{cause}` notifies it")

    def may_be_notified(self, item: Item) -> None:
        task = item.task
        if task.written.action == "reboot":  # no reboot is made that the plan has not shown
            self.may_run(item)
            return
        if any(entry.id == task.id for entry in self.possible) or (item.is_rendered and not item.steps):
            return
        self.possible.append(MayRun(task.id, task.role.name, item.title, self._cause_of_handler))
        self._perhaps_notified.update(dict.fromkeys(item.notify, self._cause_of_handler))
        if not item.is_rendered:
            self.unrendered.append(item.title)
        if not task.around.is_end_of_play:
            self._after_something_unforeseeable(item.title)

    def handled(self, names: Collection[str]) -> None:
        self._notified.difference_update(names)

    def reboot_here(self, for_any_reason: bool) -> None:
        is_owed = self.host.journal.reboot_asked_in == self.host.boot_id
        is_asked_for = any(change.actions == ("reboot",) for change in self._waiting_reboots)
        if is_owed or is_asked_for or (for_any_reason and self._waiting_reboots):
            self._waiting_reboots = []
            self._after_something_unforeseeable("the reboot")

    def _after_something_unforeseeable(self, title: str) -> None:
        self.state.opaque = True
        self._will_change = True
        self._first_unforeseeable = self._first_unforeseeable or title

    def run(self, item: Item) -> Result:
        self._position = item.task.around.position
        self._first_change_of_item = len(self.changes)
        if self.may_write_local_files(item.task) and item.reads_loose_file:
            self._add_unrendered(replace(item, depends_on="a file that an earlier task may write on the controller"))
            return Result.unknown(item.task.result_name)
        self._list_steps(item)
        result = Result()
        for step in item.steps:
            try:
                result = result.followed_by(self._plan_step(step, item.task.result_name))
            except Unreachable:
                raise
            except HostError:
                # Where a failure is provided for, one that an earlier step may yet take away is not counted on.
                is_provided_for = item.may_fail or "failed_when" in item.task.written.keywords
                if not is_provided_for or not self._will_change or item.task.written.action in ("assert", "fail"):
                    raise
                self._add(step, replace(unknown_change(step), may_run=True))
                self.state.opaque = True
                result = Result.unknown(item.task.result_name)

        # A task that the outline could not render has used a result. The promise holds it to what that gave.
        if item.task.id not in self.outline.rendered:
            for step in item.steps:
                self.from_results[step.id] = step
        return result

    def _note_if_local(self, item: Item) -> None:
        """Take note of an item that has a change, if that may put a file on the controller."""
        is_delegated_here = any(step.delegate in LOCALHOST_NAMES for step in item.steps)
        is_for_others = self.host.name in LOCALHOST_NAMES and self.peers is not None
        if item.task.written.action == "fetch" or is_delegated_here or is_for_others:
            self.host.meetings.local_changes.note(self._position)

    def _list_steps(self, item: Item) -> None:
        if not item.task.is_handler:
            self.steps += [step for step in item.steps if not step.delegate]

    def may_take_over(self, task: PlayTask, leader: str) -> None:
        if not self.host.meetings.planning[leader].has_changes or task.written.action in ("set_fact", "debug"):
            return
        reason = f"whether {leader} gets that far"
        if task.around.has_rescue:  # there, its failure would not end the run
            self._add_unrendered(Item(task, task.name, depends_on=reason, is_rendered=False))
        else:
            self.possible.append(MayRun(task.id, task.role.name, task.name, f"the tasks of {leader}"))

    def try_again(self, item: Item, delay: float) -> bool:
        self._add_unrendered(replace(item, depends_on="its `until` or `retries`"))
        return False

    def conclude(self, item: Item, result: Result) -> None:
        has_run_here = not item.error and not issubclass(item.task.written.resource, Control)
        first_change = self._first_change_of_item if has_run_here else len(self.changes)
        own_changes = self.changes[first_change:]
        if result.failed is not True:
            self._note_notifications(item, result, own_changes)
        if own_changes:
            self._note_if_local(item)
        if isinstance(result.failed, Unknown):  # what the plan has predicted of it may not come about
            self._first_unforeseeable = self._first_unforeseeable or item.title
        if item.reports_no_change:
            self.changes[first_change:] = [replace(change, reports_no_change=True) for change in own_changes]

    def _note_notifications(self, item: Item, result: Result, changes: list[Change]) -> None:
        """Note the handlers that the item will notify, or may."""
        if result.changed is False:
            return
        # A provisional change counts as one that will be made, unless `changed_when` has the last word.
        will_act = any(not change.may_run for change in changes) and not item.has_changed_when
        if result.failed is False and (result.changed is True or will_act):
            self._notified.update(item.notify)
        else:
            self._perhaps_notified.update(dict.fromkeys(item.notify, item.title))

    def _is_answer_in_doubt(self, step: Step) -> bool:
        """Return whether a change that comes before a probe might alter its answer."""
        if isinstance(step.resource, Runs) and self.peers and self.peers.others_will_have_changed():
            self._make_sure_of_apply(step, "the changes on the hosts of an earlier play")
            return True
        if not self._will_change:
            return False
        return self._first_unforeseeable is not None or not step.resource.answer_holds(self.state)

    def _make_sure_of_apply(self, step: Step, reason: str) -> None:
        """List a step that only `apply` can decide. That goes through a host's tasks only if its plan has something."""
        if not self.changes:
            self.changes.append(step.label(replace(unknown_change(step), may_run=True, depends_on=reason)))
            self._progress.own_changes.note(self._position)

    def _plan_probe(self, step: Step, reason: str) -> Result:
        unknown = Unknown(reason)
        if self._is_answer_in_doubt(step):
            return Result(output=unknown) if step.is_probe else Result(changed=unknown, values=unknown)
        with self.host.blaming(step):
            if step.is_probe:
                return run_probe(self.host, self.state, step)
            return look_only(self.host, self.state, step)

    def _plan_delegated(self, step: Step, reason: str) -> Result:
        name = str(step.delegate)
        unknown = Unknown(reason)
        progress = self.host.meetings.planning.get(name)
        # Nothing here predicts what that host's own run, or this one's tasks so far, will have done to it.
        changes_there = [progress.own_changes, progress.changes_by_others] if progress else []
        has_earlier_change = any(changes.is_before(self._position) for changes in changes_there)
        is_in_doubt = has_earlier_change or self._first_unforeseeable is not None
        with on_delegate(self.host, step) as delegate:
            state = self._states_of_delegates.setdefault(name, State(delegate.agent, ScratchAptIndex({})))
            state.opaque = state.opaque or is_in_doubt
            if step.is_probe or step.only_looks:
                if state.uncertain or state.files:
                    self._make_sure_of_apply(step, f"the changes on {name}")
                    return Result(changed=unknown if step.only_looks else False, output=unknown)
                return run_probe(delegate, state, step) if step.is_probe else look_only(delegate, state, step)

            change = examine_and_predict(delegate, state, step, {})
            if change is None and not is_in_doubt:
                return result_without_change(state, step)
            if change is None:
                change = replace(unknown_change(step), may_run=True)
            refuse_disturbance(step, change)
            [change] = with_privacy(delegate, state, [replace(change, account=step.resource.account)])
        self._add(step, change)
        # Other hosts may delegate the same change, and only the first to come makes it.
        return _expected_result(step, replace(change, provisional=True), unknown)

    def _plan_step(self, step: Step, reason: str = "") -> Result:
        """Add the step's change to the plan, and return its result. `reason` is for what is unknown about that."""
        if step.delegate:
            return self._plan_delegated(step, reason)
        if self._progress.changes_by_others.is_before(self._position):
            self._after_something_unforeseeable("a task of another host")
            self._make_sure_of_apply(step, "what other hosts' tasks do here")
        if step.is_probe or step.only_looks:
            return self._plan_probe(step, reason)

        with self.host.blaming(step):
            adjusted = for_next_kernel(self.host, self.state, step)
            change = examine_and_predict(self.host, self.state, adjusted, self.foreign_envs)
            if change:
                change = with_download_sizes(self.host, step, change)
        if self._first_unforeseeable is None:
            self.foreseen.add(step.id)

        if change:
            # An earlier command may change files of the folder that need no copying now, so more may be copied.
            if change.parts and self._first_unforeseeable:
                self._add_as_possible(step, self._first_unforeseeable)
            self._add(step, change)
        elif self._first_unforeseeable:
            self._add_as_possible(step, self._first_unforeseeable)
        else:
            return result_without_change(self.state, step)
        return _expected_result(step, change, Unknown(reason))

    def _add(self, step: Step, change: Change) -> None:
        self.changes.append(step.label(change))
        if step.delegate in self.host.meetings.planning:
            self.host.meetings.planning[str(step.delegate)].changes_by_others.note(self._position)
        if change.reboot:
            self._waiting_reboots.append(change)
        else:
            self._will_change = True
        self._progress.own_changes.note(self._position)
        is_exact = change.reboot or (step.resource.predicts_exactly and not self.state.uncertain)
        if not is_exact and self._first_unforeseeable is None:
            self._first_unforeseeable = step.title

    def _add_as_possible(self, step: Step, after: str) -> None:
        """A command is shown with its text. Other steps are only listed, since what they would do is not known."""
        change = None if step.is_handler else step.resource.possible_change()
        if change:
            self._add(step, change)
        else:
            self.possible.append(MayRun(step.id, step.role, step.title, after))

    def may_notify(self, item: Item) -> None:
        self._perhaps_notified.update(dict.fromkeys(item.notify, item.title))
        if not self.changes:  # `apply` goes through the tasks only of a host that has something in its plan
            self._add_unrendered(item)

    def may_run(self, item: Item) -> None:
        """Plan an item that depends on a result which only applying will give."""
        self._position = item.task.around.position
        self._perhaps_notified.update(dict.fromkeys(item.notify, item.title))
        self._list_steps(item)
        written = item.task.written
        changes_nothing = (
            written.resource.only_reads or written.action in ("fail", "assert") or item.task.is_probe_command
        )
        if changes_nothing or any(step.only_looks for step in item.steps):
            if item.steps or not item.is_rendered:
                self.may_notify(item)
            return
        self._note_if_local(item)
        if not item.is_rendered:
            self._add_unrendered(item)
            return
        for step in item.steps:
            change = unknown_change(step) if step.delegate else self._change_if_it_runs(step)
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
            f"{item.title}: may remove packages" if task.written.removes_packages else item.title,
            actions=("unrendered", task.written.action, repr(dict(task.written.arguments))),
            provisional=True,
            may_run=True,
            depends_on=item.depends_on,
            reboot=task.written.action == "reboot",
            removals=(ANY_PACKAGE,) if task.written.removes_packages else (),
            id=task.id,
            role=task.role.name,
            task=item.title,
        )
        self.changes.append(change)
        self.unrendered.append(item.title)
        self._progress.own_changes.note(self._position)
        self._after_something_unforeseeable(item.title)
