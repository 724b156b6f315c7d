"""Changes no env under a running program, and keeps a rebuilt env only if it verifies."""

import posixpath
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial

from provision import remote
from provision.engine.consent import Consent
from provision.engine.env_use import env_users, hosts_not_asked
from provision.engine.guard import LATER, in_the_way
from provision.engine.hooks.base import Hook, Postponed
from provision.engine.host import Host
from provision.engine.plan import Plan
from provision.engine.shared_paths import shared_name, turn_at
from provision.model.change import Change
from provision.model.paths import is_within
from provision.resources.state import State
from provision.tasks.steps import Step


class EnvGuard(Hook):
    def __init__(self, host: Host, plan: Plan, consent: Consent) -> None:
        self.host = host
        self.consent = consent
        self.held: list[str] = []  # the folders of the envs that are in use, and so stay as they are
        self.begun: set[str] = set()  # the folders and files that this run has begun to change
        # If one of these is there after all, another host that shares its folder has just made it.
        self._to_be_made = {change.path for change in plan.changes if change.kind == "+" and not change.env}
        self._unsettled: list[tuple[Step, Change]] = []

    def is_held(self, step: Step) -> bool:
        return any(step.resource.concerns(folder) for folder in self.held)

    @contextmanager
    def around_step(self, step: Step, state: State) -> Iterator[None]:
        if self.is_held(step):
            raise Postponed
        yield

    @contextmanager
    def around_change(self, step: Step, change: Change, state: State) -> Iterator[None]:
        if change.env and change.env not in self.begun:
            obstacle = self._obstacle(change.env, step.resource.account)
            if obstacle:
                self.held.append(change.env)
                self.host.report.pending.append(obstacle)
                raise Postponed

        path = change.env or change.path
        if path:
            self.begun.add(path)
        name_on_server = shared_name(self.host, path)
        if name_on_server:
            self.host.neighbours.begun.add(name_on_server)
        if step.resource.makes_env:
            self._unsettled.append((step, change))
        yield

    def _obstacle(self, folder: str, account: str) -> str | None:
        """Return why the env must not be changed now, with what to do about it."""
        is_new = folder in self._to_be_made
        find_users = partial(env_users, self.host, folder, account, on_other_hosts=not is_new)
        users = in_the_way(self.host, self.consent, find_users)
        if users:
            return f"{users}, so it was not changed; {LATER}"
        if self.consent.force or is_new:
            return None
        doubt = hosts_not_asked(self.host, folder, account)
        if doubt:
            return f"{doubt}, so it was not changed; if nothing runs from it there, run this again with --force"
        return None

    def complete(self, state: State) -> None:
        """Let each new env do what had to wait until all other steps had changed it."""
        for step, change in self._unsettled:
            with turn_at(self.host, step.resource.account, change.path), self.host.blaming(step):
                step.resource.complete(self.host.session(step), state, change)

    def settle(self, state: State, unfinished: Iterable[Step], is_checked: bool) -> list[str]:
        """Put back each old env that the `unfinished` steps and checks concern, and return what to say of that.

        The other old envs are dropped once the checks have run, and wait beside their successors until then.
        """
        unfinished = list(unfinished)
        notes = []
        while self._unsettled:
            step, change = self._unsettled.pop(0)
            folder = str(change.path)
            succeeded = not any(other.resource.concerns(folder) for other in unfinished)
            if succeeded and not is_checked:
                self._note_waiting_predecessor(step, folder, state)
                continue
            with turn_at(self.host, step.resource.account, folder):
                note = step.resource.settle(self.host.session(step), state, change, succeeded)
            if note:
                notes.append(note)
                report = self.host.report
                report.changes = [made for made in report.changes if not is_within(made.path, folder)]
        return notes

    def _note_waiting_predecessor(self, step: Step, folder: str, state: State) -> None:
        status = self.host.session(step).call(remote.env_moves.env_status, prefix=folder)
        if status["predecessor"]:
            state.notes.append(f"the old env {posixpath.basename(folder)} is kept until the new one has verified")
