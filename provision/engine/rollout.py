"""The order in which a fleet is changed, and when to stop. It knows nothing of connections."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass

from provision.model.change import abridged


@dataclass(frozen=True)
class Candidate:
    name: str
    kind: Hashable | None = None  # what it is alike in, if its plan is disruptive
    goes_out_of_service: bool = False  # its plan drains it, stops its GPU or reboots it
    is_busy: bool = False
    follows: frozenset[str] = frozenset()  # the hosts whose changes a playbook puts before its own


@dataclass(frozen=True)
class Outcome:
    has_failed: bool = False
    was_disturbed: bool = False  # a disruptive change was made
    is_proven: bool = False  # it has verified, or only waits for a reboot that is left to the user
    is_out_of_service: bool = False


def _in_order_of_plays(batch: list[Candidate], waiting: Sequence[Candidate]) -> list[Candidate]:
    """Take out the hosts that follow one which has to wait. If they all follow each other, no order helps."""
    ready = batch
    while True:
        left_waiting = {host.name for host in waiting} - {host.name for host in ready}
        still_ready = [host for host in ready if not host.follows & left_waiting]
        if len(still_ready) == len(ready):
            return ready or batch
        ready = still_ready


class Rollout:
    """A disruptive plan goes to one host of each kind first, and `serial` bounds the hosts that are out of service."""

    def __init__(self, serial: int | None, out_of_service: Iterable[str]) -> None:
        self.serial = serial
        self.out_of_service = dict.fromkeys(out_of_service)
        self.failed: list[str] = []  # the failures that stop other hosts
        self.blocked: set[str] = set()  # the hosts that cannot be started now
        self.proven: set[Hashable] = set()
        self.in_doubt: dict[Hashable, str] = {}  # by kind, the first host that was changed and has not verified

    def _obstacle(self, host: Candidate) -> str | None:
        """Return why the host must not be started now."""
        if self.failed and (self.serial or host.kind is not None):
            return f"{abridged(self.failed)} failed"
        if host.kind in self.in_doubt:
            return f"{self.in_doubt[host.kind]}, which was changed first, has not verified"
        if self._needs_room(host) and self.serial and len(self.out_of_service) >= self.serial:
            return f"--serial {self.serial} allows no more hosts out of service than {abridged([*self.out_of_service])}"
        if blocked := sorted(host.follows & self.blocked):
            return f"the playbook has {abridged(blocked)} go first"
        return None

    def _needs_room(self, host: Candidate) -> bool:
        return host.goes_out_of_service and host.name not in self.out_of_service

    def _next_batch(self, waiting: Sequence[Candidate]) -> list[Candidate]:
        """Return the hosts that may be changed side by side. It has one of each kind that is not proven yet."""
        self.blocked = set()
        for host in waiting:  # those that others follow come first
            if self._obstacle(host):
                self.blocked.add(host.name)
        batch: list[Candidate] = []
        on_trial: set[Hashable] = set()
        going_out = len(self.out_of_service)
        for host in waiting:
            if len(batch) == self.serial:
                break
            if self._obstacle(host) or host.kind in on_trial:
                continue
            if self._needs_room(host):
                if self.serial and going_out >= self.serial:
                    continue
                going_out += 1
            if host.kind is not None and host.kind not in self.proven:
                on_trial.add(host.kind)
            batch.append(host)
        return _in_order_of_plays(batch, waiting)

    def _note_outcome(self, host: Candidate, outcome: Outcome) -> None:
        if outcome.has_failed and (self.serial or host.kind is not None):
            self.failed.append(host.name)
        elif host.kind is not None and outcome.was_disturbed:
            if outcome.is_proven:
                self.proven.add(host.kind)
            elif host.kind not in self.proven:
                self.in_doubt[host.kind] = host.name

        if outcome.is_out_of_service:
            self.out_of_service[host.name] = None
        else:
            self.out_of_service.pop(host.name, None)

    def run(self, hosts: Iterable[Candidate], change: Callable[[list[str]], Mapping[str, Outcome]]) -> dict[str, str]:
        """Change the hosts batch by batch. Return those that were not started, each with the reason."""
        # Bringing a host back makes room, and an idle host proves more than one that holds its changes back.
        waiting = sorted(
            hosts, key=lambda host: (len(host.follows), host.name not in self.out_of_service, host.is_busy)
        )
        while batch := self._next_batch(waiting):
            outcomes = change([host.name for host in batch])
            for host in batch:
                self._note_outcome(host, outcomes[host.name])
            waiting = [host for host in waiting if host.name not in outcomes]
        return {host.name: str(self._obstacle(host)) for host in waiting}
