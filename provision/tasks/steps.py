"""What a task becomes on one host: an item for each round of its loop, and a step for each thing that an item does."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from provision.model.change import Change
from provision.model.errors import InputError
from provision.model.values import ControllerFile, parse_bool
from provision.resources.base import Resource
from provision.resources.system.commands import Runs
from provision.tasks.placed import PlayTask

HIDDEN = "(hidden by no_log)"
_FILE_LOOKUP = re.compile(r"\b(lookup|query|q)\(\W*(ansible\.builtin\.)?file\b")


@dataclass(frozen=True)
class Step:
    """One resource, with the keywords of the task that it came from."""

    id: str
    role: str
    title: str
    resource: Resource
    task_id: str = ""  # empty for a step that provision itself has made, as for a rollback
    notify: tuple[str, ...] = ()
    environment: Mapping[str, str] = field(default_factory=dict)
    secret: bool = False
    is_handler: bool = False
    is_probe: bool = False  # a command that only reads
    has_changed_when: bool = False  # so a change may notify nothing after all
    keeps_output: bool = False  # a keyword of the task uses the command's output
    delegate: str | None = None  # the host that it runs on, if that is not its own
    only_looks: bool = False  # with `check_mode: true`, it tells whether it would change anything, and does not
    hides_diff: bool = False

    def ids_outwards(self) -> list[str]:
        """Return the step's id, that of its task, and those of all that the task is inside."""
        ids = [self.id]
        place = self.task_id
        while place:
            ids.append(place)
            place = place.rpartition("/")[0]
        return ids

    def label(self, change: Change) -> Change:
        """Return the change as others may see it: with its task's names, and without what `no_log` hides."""
        needs_no_undoing = change.reboot or self.is_handler or not self.task_id
        change = replace(
            change,
            reversible=needs_no_undoing or self.resource.footprint(change) is not None,
            id=self.id,
            role=self.role,
            task=self.title,
            account=self.resource.account,
            private=change.private or self.hides_diff,
        )
        if self.delegate:  # only a host's own changes are recorded for its rollback
            change = replace(change, reversible=False, space={})
        if not self.delegate and not self.secret:
            return change
        return replace(self._reworded(change), parts=tuple(map(self._reworded, change.parts)))

    def _reworded(self, change: Change) -> Change:
        if self.secret:
            return replace(change, summary=HIDDEN, before=None, after=None, details=(), fetch=(), actions=("hidden",))
        return replace(change, summary=f"on {self.delegate}: {change.summary}")


@dataclass(frozen=True)
class Item:
    """One round of a task's loop, or the whole task if it has no loop."""

    task: PlayTask
    title: str
    steps: tuple[Step, ...] = ()
    loop_variables: Mapping[str, Any] = field(default_factory=dict)
    secret: bool = False
    notify: tuple[str, ...] = ()
    ignores_errors: bool = False
    is_skipped: bool = False  # its condition is false
    # What the item depends on, if that is not known yet. It may still have steps, when only its condition is open.
    depends_on: str = ""
    is_rendered: bool = True  # false if its arguments are open too
    error: InputError | None = None  # what it fails with, if it runs

    @property
    def has_changed_when(self) -> bool:
        return "changed_when" in self.task.written.keywords

    @property
    def reports_no_change(self) -> bool:
        """Whether this is a command with `changed_when: false`."""
        written = self.task.written
        return issubclass(written.resource, Runs) and parse_bool(written.keywords.get("changed_when")) is False

    @property
    def reads_loose_file(self) -> bool:
        """Whether it reads a file on the controller that is no part of its role, and so may be an earlier task's."""
        if _FILE_LOOKUP.search(repr(self.task.written.arguments)):
            return True
        role = self.task.role
        own_folder = (role.folder / "templates" if role.is_playbook else role.folder).resolve()
        for step in self.steps:
            source = getattr(step.resource, "src", None)
            if self.task.written.action == "template" and source:
                source = step.resource.origin.find(source, "templates")
            if isinstance(source, ControllerFile) and not source.path.resolve().is_relative_to(own_folder):
                return True
        return False

    @property
    def may_fail(self) -> bool:
        """Whether the run goes on if the item fails."""
        return self.ignores_errors or self.task.around.has_rescue
