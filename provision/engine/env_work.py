"""One run's changes to envs: none under a running program, and a rebuild kept only if it works."""

from collections.abc import Iterable
from functools import partial

from provision.engine.guard import LATER, Consent, env_users, in_the_way
from provision.engine.host import Host
from provision.engine.steps import Step
from provision.model.change import Change


class EnvWork:
    def __init__(self, host: Host, consent: Consent) -> None:
        self.host, self.consent = host, consent
        self.held: list[str] = []
        self._begun: set[str] = set()
        self._unsettled: list[tuple[Step, Change]] = []

    def is_held(self, step: Step) -> bool:
        return any(map(step.resource.concerns, self.held))

    def has_begun(self, change: Change) -> bool:
        return change.env in self._begun

    def may_begin(self, step: Step, change: Change) -> bool:
        folder = change.env
        is_new = folder and folder not in self._begun
        if folder and is_new and (users := in_the_way(self.host, self.consent, partial(env_users, self.host, folder))):
            self.held.append(folder)
            self.host.report.pending.append(f"{users}, so it was not changed; {LATER}")
            return False
        self._begun.add(folder or str(change.path))
        if step.resource.makes_env:
            self._unsettled.append((step, change))
        return True

    def settle(self, unfinished: Iterable[Step]) -> list[str]:
        """`unfinished` are the steps and checks that failed, and the steps that were not reached."""
        notes, report, resources = [], self.host.report, [step.resource for step in unfinished]
        for step, change in self._unsettled:
            folder = str(change.path)
            succeeded = not any(resource.concerns(folder) for resource in resources)
            if note := step.resource.settle(self.host.session(step), change, succeeded):
                notes.append(note)
                report.changes = [each for each in report.changes if not f"{each.path}/".startswith(f"{folder}/")]
        return notes
