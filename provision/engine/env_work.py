"""One run's changes to envs: none under a running program, and a rebuild kept only if it verifies."""

import posixpath
from collections.abc import Iterable
from functools import partial

from provision.engine.env_use import env_users, hosts_not_asked
from provision.engine.guard import LATER, Consent, in_the_way
from provision.engine.host import Host
from provision.engine.shared_paths import shared_name, turn_at
from provision.engine.steps import Step
from provision.model.change import Change
from provision.resources.state import State


class EnvWork:
    def __init__(self, host: Host, consent: Consent, planned: Iterable[Change]) -> None:
        self.host, self.consent = host, consent
        self.held: list[str] = []
        self._begun: set[str] = set()
        # If one of these is there after all, another host that shares its folder has just made it.
        self._to_be_made = {change.path for change in planned if change.kind == "+" and not change.env}
        self._unsettled: list[tuple[Step, Change]] = []

    def is_held(self, step: Step) -> bool:
        return any(map(step.resource.concerns, self.held))

    def has_begun(self, change: Change) -> bool:
        return change.env in self._begun

    def _obstacle(self, folder: str, account: str) -> str | None:
        host, is_new = self.host, folder in self._to_be_made
        if users := in_the_way(host, self.consent, partial(env_users, host, folder, account, not is_new)):
            return f"{users}, so it was not changed; {LATER}"
        if not self.consent.force and not is_new and (reason := hosts_not_asked(host, folder, account)):
            return f"{reason}, so it was not changed; if nothing runs from it there, run this again with --force"
        return None

    def may_begin(self, step: Step, change: Change) -> bool:
        folder = change.env
        if folder and folder not in self._begun and (obstacle := self._obstacle(folder, step.resource.account)):
            self.held.append(folder)
            self.host.report.pending.append(obstacle)
            return False
        self._begun.add(folder or str(change.path))
        if name := shared_name(self.host, folder or change.path):
            self.host.neighbours.begun.add(name)
        if step.resource.makes_env:
            self._unsettled.append((step, change))
        return True

    def complete(self, state: State) -> None:
        for step, change in self._unsettled:
            with turn_at(self.host, step, change), self.host.blaming(step):
                step.resource.complete(self.host.session(step), state, change)

    def settle(self, state: State, unfinished: Iterable[Step], is_checked: bool) -> list[str]:
        """Put back each old env that the `unfinished` steps and checks concern, and return what to say of that.

        The others are dropped once the checks have run, and wait beside their successors until then.
        """
        notes, report, resources = [], self.host.report, [step.resource for step in unfinished]
        while self._unsettled:
            step, change = self._unsettled.pop(0)
            folder = str(change.path)
            succeeded = not any(resource.concerns(folder) for resource in resources)
            if succeeded and not is_checked:
                if self.host.session(step).do("env_situation", prefix=folder)["predecessor"]:
                    name = posixpath.basename(folder)
                    state.notes.append(f"the old env {name} is kept until the new one has verified")
                continue
            with turn_at(self.host, step, change):
                note = step.resource.settle(self.host.session(step), state, change, succeeded)
            if note:
                notes.append(note)
                report.changes = [each for each in report.changes if not f"{each.path}/".startswith(f"{folder}/")]
        return notes
