"""Looks at the host again before a rollback's first step, since people go on working while a plan is on the screen."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from provision.engine.consent import HeldBack
from provision.engine.hooks.base import Hook, Postponed
from provision.engine.host import Host
from provision.facts.parsers import dpkg_packages
from provision.model.change import abridged
from provision.resources.state import PACKAGES, NotYet, State
from provision.rollback.records import History, Record
from provision.tasks.steps import Step
from provision.transport.calls import Call


@dataclass(frozen=True)
class Observation:
    """What the plan found of a file or an env, and the call that found it."""

    path: str
    call: Call[Any]
    answer: Any
    only_key: str | None = None  # set if the rest of the answer may change freely

    def differs_from(self, answer: Any) -> bool:
        if self.only_key:
            return bool(answer[self.only_key] != self.answer[self.only_key])
        return bool(answer != self.answer)


class Recheck(Hook):
    """Holds a rollback back if anything that it undoes has changed, and otherwise records that it has begun."""

    def __init__(self, host: Host, record: Record, observations: Sequence[Observation]) -> None:
        self.host = host
        self.record = record
        self.observations = observations
        self.history = History(host.journal)

    def _changed_paths(self) -> list[str]:
        answers = self.host.agent.ask_all([observation.call for observation in self.observations])
        paths = []
        for observation, answer in zip(self.observations, answers, strict=True):
            if observation.differs_from(answer):
                paths.append(observation.path)
        return paths

    def _changed_packages(self) -> list[str]:
        now = dpkg_packages(self.host.agent.ask(PACKAGES)["stdout"])
        return [name for name in self.record.packages if now.get(name) != self.host.facts.packages.get(name)]

    def _changed_since_plan(self) -> list[str]:
        is_still_latest = self.history.paths()[-1:] == [self.record.path]
        if not is_still_latest or self.history.read(self.record.path) != self.record:
            return ["the record of the last apply"]
        return list(dict.fromkeys(self._changed_paths() + self._changed_packages()))

    @contextmanager
    def around_step(self, step: Step, state: State) -> Iterator[None]:
        """A handler may be for something that the rollback has just taken away, such as a new service."""
        try:
            yield
        except NotYet as missing:
            if not step.is_handler:
                raise
            self.host.report.notes.append(f"the handler `{step.title}` was not run: {missing.problem.message}")
            raise Postponed from None

    def before_first_step(self, state: State) -> None:
        changed = self._changed_since_plan()
        if changed:
            reason = f"nothing is undone, since {abridged(changed)} changed after the plan was made; run it again"
            raise HeldBack(reason)
        # If this is cut off, an apply adds to the same record, so that a rollback still leads to a host that worked.
        self.history.append(self.record, {"rollback_began": True})
        self.host.journal.open_record = self.record.path
        self.host.journal.save()
