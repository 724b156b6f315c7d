"""Notes in the host's journal, before a change, what an interruption would leave owed."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from provision.engine.hooks.base import Hook
from provision.engine.journal import Journal
from provision.model.change import Change
from provision.resources.state import State
from provision.tasks.steps import Step


class WriteAhead(Hook):
    def __init__(self, journal: Journal) -> None:
        self.journal = journal

    @contextmanager
    def around_change(self, step: Step, change: Change, state: State) -> Iterator[None]:
        journal = self.journal
        journal.notify(step.notify)
        owed_already = journal.marks or {"held": [], "automatic": []}

        def owe_marks(held: Sequence[str], automatic: Sequence[str]) -> None:
            if step.role == "driver":  # it holds its own packages, and may mean to let some of them go
                held = []
            marks = {"held": [*owed_already["held"], *held], "automatic": [*owed_already["automatic"], *automatic]}
            owed = marks if marks["held"] or marks["automatic"] else None
            if owed != journal.marks:
                journal.marks = owed
                journal.save()

        state.owe_marks = owe_marks
        yield
