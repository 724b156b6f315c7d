"""The plan is a promise: the one place that holds each change against it."""

from collections.abc import Iterable
from dataclasses import replace

from provision.engine.guard import HeldBack
from provision.engine.host import Host
from provision.engine.shared_paths import shared_name
from provision.engine.steps import Step
from provision.model.change import Change, abridged
from provision.model.errors import HostError
from provision.resources.state import State

_AGAIN = "which the plan did not show; run it again"


class Promise:
    def __init__(self, host: Host, planned: Iterable[Change], is_saved: bool) -> None:
        """A plan that `is_saved` also promises apt's every version."""
        self.host, self.is_saved = host, is_saved
        self.changes = {change.id: change for change in planned}
        self.may_run = {each.id for each in host.report.outlook.may_run}

    @property
    def has_reboot(self) -> bool:
        return any(change.reboot for change in self.changes.values())

    def _will_act(self, step: Step, state: State) -> bool:
        try:
            return step.id in self.changes or step.resource.change(state) is not None
        except HostError:
            return True

    def check_files(self, state: State) -> None:
        """Before the first change: people may have edited a file while the plan was on the screen."""
        edited = []
        for step in self.host.steps.changes:
            for path in state.edited_since(self.host.planning_state, step.resource.reads()):
                # Another host of this run may just have written a shared file.
                if not shared_name(self.host, path) and self._will_act(step, state):
                    edited.append(path)
        if edited:
            names = abridged(list(dict.fromkeys(edited)))
            raise HeldBack(f"nothing was changed, since {names} changed after the plan was made; run it again")

    def check(self, step: Step, change: Change, is_in_a_begun_env: bool) -> None:
        planned = self.changes.get(step.id)
        if planned is None and step.id not in self.may_run:
            raise HeldBack(f"`{step.title}` would now make a change ({step.label(change).summary}), {_AGAIN}")
        if surprise := sorted(set(change.removals) - set(planned.removals if planned else ())):
            raise HeldBack(f"`{step.title}` would now remove {abridged(surprise)}, {_AGAIN}")
        if change.disruptive and not (planned and planned.disruptive) and not is_in_a_begun_env:
            raise HeldBack(f"`{step.title}` would now disturb the stack, {_AGAIN}")
        if planned and planned.provisional:
            return
        if planned and planned.before is not None and change.before != planned.before and self._was_foreseen(planned):
            raise HeldBack(f"`{step.title}` would now overwrite an edit of {change.path}, {_AGAIN}")
        extra = [str(move) for move in change.packages if not planned or move not in planned.packages]
        if extra and self.is_saved:
            raise HeldBack(f"`{step.title}` would now make the change {abridged(extra)}, {_AGAIN}")

    def _was_foreseen(self, planned: Change) -> bool:
        """Whether the plan knew exactly what this step would find."""
        return planned.id in self.host.foreseen_steps and not shared_name(self.host, planned.path)

    def as_shown(self, step: Step, change: Change) -> Change:
        """Return a change that has been made, for the report. Only the plan has asked who may read its file."""
        planned = self.changes.get(step.id)
        is_private = planned.private if planned and (planned.diff or planned.private) else not self.host.shows_private
        return replace(step.label(change), private=is_private)
