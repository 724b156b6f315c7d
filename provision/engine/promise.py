"""The plan is a promise. This is the one place that holds each change against it."""

from provision.engine.consent import HeldBack
from provision.engine.host import Host
from provision.engine.plan import Plan
from provision.engine.shared_paths import shared_name
from provision.model.change import ANY_PACKAGE, Change, abridged
from provision.model.errors import HostError
from provision.resources.state import State
from provision.tasks.steps import Step

_AGAIN = "which the plan did not show; run it again"
# Planning again would not help here, since the plan would know no more.
_NEEDS_A_PROBE = (
    "which no plan can show while it depends on {}; if that command only reads, give it `check_mode: false` and"
    " `changed_when: false`"
)
_RESULT_HAS_CHANGED = (
    "uses a result that has changed since the plan; run it again, and if that command's output differs every time,"
    " take out its `check_mode`"
)


def _finds_other_contents(change: Change, planned: Change) -> bool:
    """Return whether the file is no longer what the plan's diff started from."""
    return planned.before is not None and change.before != planned.before


def _surprise_among_parts(change: Change, planned: Change) -> str | None:
    planned_parts = {part.path: part for part in planned.parts}
    for part in change.parts:
        planned_part = planned_parts.get(part.path)
        if planned_part is None:
            return f"make a change ({part.summary})"
        if _finds_other_contents(part, planned_part):
            return f"overwrite an edit of {part.path}"
    return None


class Promise:
    def __init__(self, host: Host, plan: Plan, begun_envs: set[str], has_consent: bool) -> None:
        """`begun_envs` grows as the run goes on. A second disturbance of one of those needs no second consent."""
        self.host = host
        self.plan = plan
        self.begun_envs = begun_envs
        self.has_consent = has_consent
        self._may_run = {entry.id for entry in plan.may_run}

    def _will_act(self, step: Step, state: State) -> bool:
        if step.id in self.plan.by_id:
            return True
        try:
            return step.resource.change(state) is not None
        except HostError:
            return True

    def check_files(self, state: State) -> None:
        """Stop before the first change if somebody has edited a file while the plan was on the screen."""
        edited = []
        for step in self.plan.steps:
            for path in state.edited_since(self.plan.state, step.resource.reads()):
                # Another host of this run may just have written a shared file.
                if not shared_name(self.host, path) and self._will_act(step, state):
                    edited.append(path)
        if edited:
            names = abridged(list(dict.fromkeys(edited)))
            raise HeldBack(f"nothing was changed, since {names} changed after the plan was made; run it again")

    def check(self, step: Step, change: Change) -> None:
        """Raise HeldBack if the change goes beyond what the plan showed for this step."""
        if change.reboot:
            return  # it is only noted now, and checked when its time comes
        as_planned = self.plan.from_results.get(step.id, step)
        if as_planned.resource != step.resource or as_planned.environment != step.environment:
            raise HeldBack(f"`{step.title}` {_RESULT_HAS_CHANGED}")
        planned = self.plan.change_for(step)
        surprise = self._surprise(step, change, planned)
        if surprise is None:
            return
        was_unrendered = planned is not None and planned.id != step.id
        advice = _NEEDS_A_PROBE.format(planned.depends_on) if planned and was_unrendered else _AGAIN
        if planned and ANY_PACKAGE in planned.removals and not self.has_consent:
            advice = "which the plan could not name; run it again with --yes"
        raise HeldBack(f"`{step.title}` would now {surprise}, {advice}")

    def _surprise(self, step: Step, change: Change, planned: Change | None) -> str | None:
        """Return what the change would do that was not planned, in words that follow "would now"."""
        if planned is None:
            if self._may_run.isdisjoint(step.ids_outwards()):
                return f"make a change ({step.label(change).summary})"
            planned = Change("~", "nothing in particular")

        removals = sorted(set(change.removals) - set(planned.removals))
        if removals and not (ANY_PACKAGE in planned.removals and self.has_consent):
            return f"remove {abridged(removals)}"
        if change.disruptive and not planned.disruptive and change.env not in self.begun_envs:
            return "disturb the stack"
        if planned.provisional:
            return None

        if _finds_other_contents(change, planned) and self._was_foreseen(planned):
            return f"overwrite an edit of {change.path}"
        if change.parts and self._was_foreseen(planned):
            return _surprise_among_parts(step.label(change), planned)
        # A saved plan also promises every version.
        moves = [str(move) for move in change.packages if move not in planned.packages]
        if moves and self.plan.is_saved:
            return f"make the change {abridged(moves)}"
        return None

    def _was_foreseen(self, planned: Change) -> bool:
        """Return whether the plan knew exactly what this step would find."""
        return planned.id in self.plan.foreseen and not shared_name(self.host, planned.path)
