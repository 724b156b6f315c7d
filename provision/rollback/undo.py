"""One host's rollback: whether its last record is undone, what the user is told, and what becomes of the record."""

import time
from dataclasses import replace

from provision import remote
from provision.engine.desired_state import DesiredState, desired_state, desired_state_without_stack
from provision.engine.host import Host
from provision.model.change import abridged
from provision.resources.state import notes_on_saved
from provision.rollback.former_stack import checks_of_former_stack, resolve_without_lock, stack_differences
from provision.rollback.recheck import Recheck
from provision.rollback.records import History, Record
from provision.rollback.restoration import Restoration
from provision.rollback.steps import title_of
from provision.tasks.outline import outline
from provision.tasks.steps import Item, Step
from provision.transport.calls import Call

ROLE = "rollback"


class Rollback:
    """The undoing of a host's last apply."""

    def __init__(self, host: Host, edits: str | None, is_partial: bool) -> None:
        """`edits` is `keep` or `discard`, and says what becomes of things that were changed after the apply."""
        self.host = host
        self._edits = edits
        self._is_partial = is_partial
        # A rollback takes its handlers, and the drain and resume roles, from the inventory.
        self._of_inventory = desired_state_without_stack(host) or desired_state(host, resolve_without_lock(host))
        self._history = History(host.journal)
        self._restoration: Restoration | None = None

        self.record: Record | None = None  # the host's last
        self.written_at = 0.0  # when that was last written, by this machine's monotonic clock
        paths = self._history.paths()
        if paths:
            self.record = self._history.read(paths[-1])
            asked_at = time.monotonic()
            self.written_at = asked_at - host.agent.ask(Call(remote.space.seconds_since_written, path=paths[-1]))

    @property
    def undoes_something(self) -> bool:
        """Whether `desired_state` has found that the record is to be undone."""
        return self._restoration is not None

    def desired_state(self, runs: list[float], doubt: str | None) -> DesiredState:
        """Return the steps that undo the host's last record, if that is from one of these runs.

        A `doubt` is the reason why it is not known which run was the latest.
        """
        without_steps = self._without_tasks()
        record = self._record_to_undo(runs, doubt)
        if record is None:
            return without_steps

        restoration = Restoration(self.host, record, self._edits == "discard", self._is_partial)
        resources = restoration.find_resources()
        if restoration.edited and not self._edits:
            choice = "`--edits keep` rolls back the rest, and `--edits discard` these too"
            edited = abridged(restoration.edited)
            self.host.report.pending.append(
                f"nothing is undone, since these were changed after that apply: {edited}; {choice}"
            )
            return without_steps

        self._restoration = restoration
        self._add_to_report(restoration)
        steps = [
            Step(f"{ROLE}:{index}", ROLE, title_of(resource), resource) for index, resource in enumerate(resources)
        ]
        return replace(without_steps, own_steps=tuple(steps), due_handlers=self._handlers_to_run(record))

    def _without_tasks(self) -> DesiredState:
        """Return the inventory's desired state, in which the roles' tasks do not run but their handlers may."""
        main = self._of_inventory.main
        without_tasks = outline(main.playbook.only_checks(), main.context)
        return replace(self._of_inventory, main=without_tasks, resolution=None)

    def _record_to_undo(self, runs: list[float], doubt: str | None) -> Record | None:
        """Return the last record if it is of the latest apply. Otherwise say in the report why nothing is undone."""
        report = self.host.report
        if self.record is None:
            report.warnings.append("there is no apply to roll back")
            return None
        if doubt:
            report.pending.append(f"nothing is undone, since {doubt}; name the hosts to roll back with --limit")
            return None
        if runs and set(runs).isdisjoint(self.record.runs):
            report.warnings.append("the latest apply did not change it; to undo its own last, name it with --limit")
            return None
        return self.record

    def _fate_of_edited(self, label: str, restoration: Restoration) -> str:
        if self._edits == "keep":
            return "is left as it is"
        if label in restoration.restored_envs:
            return "is undone all the same, with its files kept as listed"
        return "loses those changes"

    def _add_to_report(self, restoration: Restoration) -> None:
        report = self.host.report
        facts = self.host.facts
        record = restoration.record
        for label in restoration.edited:
            report.warnings.append(f"{label} has been changed since, and {self._fate_of_edited(label, restoration)}")
        if record.start:
            report.undoing = f"the apply of {record.start['time']} by {record.start['by']}"
            report.summary.stack = stack_differences(facts, record, restoration.driver_afterwards(facts))
        for summary in record.lasting:
            report.warnings.append(f"cannot be undone: {summary}")
        if restoration.staying:
            report.warnings.append(f"these cannot be restored, and stay as they are: {abridged(restoration.staying)}")

    def _handlers_to_run(self, record: Record) -> tuple[str, ...]:
        """Return the handlers that the apply notified, and warn of those that are gone."""
        names = self._of_inventory.main.handler_names
        due = []
        for name in record.handlers:
            if name in names:
                due.append(name)
            else:
                self.host.report.warnings.append(f"the handler `{name}` is no longer there to run")
        return tuple(due)

    def recheck(self) -> Recheck:
        """Return the hook that looks at the host again before the first step."""
        assert self._restoration
        return Recheck(self.host, self._restoration.record, self._restoration.observations)

    def checks(self, host: Host) -> list[Item]:
        """Return checks for what was there before the apply. `host` has the facts as they are after the steps."""
        assert self._restoration
        record = self._restoration.record
        if not record.start:
            return []
        return checks_of_former_stack(host, record, self._restoration.driver_afterwards(host.facts))

    def finish(self) -> None:
        """Delete the record that has been undone."""
        assert self._restoration
        saved = self._history.discard(self._restoration.record)
        self.host.report.warnings += notes_on_saved(saved)

    def give_up(self) -> str:
        """Delete the record of an apply that is undone, though the host does not verify. Return a note for the error.

        The record would otherwise stand in the way of the earlier ones.
        """
        host = self.host
        host.lock_for_changes()
        host.journal.open_record = None
        host.journal.save()
        self.finish()
        return "that apply has been undone in full; the next `provision rollback` undoes the one before it"
