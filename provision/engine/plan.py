"""What applying would do to one host."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from provision.engine.host import Host
from provision.model.change import Change, itemised
from provision.model.summary import MayRun
from provision.resources.state import State
from provision.tasks.steps import Step
from provision.tasks.walker import DueCheck

# The id of a reboot that no task of this run asks for.
OWED_REBOOT = ""


@dataclass(frozen=True)
class Plan:
    changes: tuple[Change, ...]
    may_run: tuple[MayRun, ...]  # the steps that have nothing to do, unless an earlier one makes them necessary
    steps: tuple[Step, ...]  # those of the tasks, in order, whether or not they have a change
    foreseen: frozenset[str]  # the ids of the steps for which the plan knows exactly what they will find
    from_results: Mapping[str, Step]  # by id, the steps that were rendered from results that the plan took as known
    unrendered: tuple[str, ...]  # the names of the tasks and handlers whose arguments depend on an unknown result
    state: State  # what was read
    due_checks: Sequence[DueCheck]  # these hold if there is nothing to change
    left_undone: tuple[str, ...]  # updates that cannot be made, each with its reason
    boot_warnings: tuple[str, ...]
    # The rest comes from a saved plan.
    is_saved: bool = False
    package_pins: Mapping[str, str] = field(default_factory=dict)
    unproven: tuple[str, ...] = ()  # the tasks that it cannot prove to be unchanged

    @cached_property
    def by_id(self) -> dict[str, Change]:
        return {change.id: change for change in self.changes}

    @cached_property
    def itemised_changes(self) -> list[Change]:
        """The changes as they are shown and counted. A step that copies a folder has one for each file here."""
        return itemised(self.changes)

    @property
    def has_reboot(self) -> bool:
        return any(change.reboot for change in self.changes)

    def change_for(self, step: Step) -> Change | None:
        """Return the step's planned change. A task or include that could not be rendered has one for all in it."""
        for id in step.ids_outwards():
            if id in self.by_id:
                return self.by_id[id]
        return None

    def add_to_report(self, host: Host) -> None:
        report = host.report
        report.changes = list(self.itemised_changes)
        report.reboot = self.has_reboot
        report.summary.may_run = list(self.may_run)
        note_left_undone(host, list(self.left_undone))
        report.warnings += self.boot_warnings


def note_left_undone(host: Host, reasons: list[str]) -> None:
    """An update that cannot be made is work that remains for `update`, and only worth a warning to `apply`."""
    notes = host.report.pending if host.target.is_update else host.report.warnings
    for reason in reasons:
        if reason not in notes:
            notes.append(reason)
