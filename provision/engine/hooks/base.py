"""The points at which a hook takes part in an apply."""

from contextlib import AbstractContextManager, nullcontext

from provision.model.change import Change
from provision.resources.state import State
from provision.tasks.steps import Step


class Postponed(Exception):
    """A hook raises this to leave one step for later. The run goes on with the next."""


class Hook:
    """Does nothing. A subclass overrides the methods that it needs, which are listed here in the order of a run.

    A hook stops the host's run by raising HeldBack.
    """

    def after_lock(self, state: State) -> None:
        """The run has taken the host's lock: before its first step, and again after the reboot."""

    def before_first_step(self, state: State) -> None:
        """The host has been read again, and nothing has been changed yet."""

    def around_step(self, step: Step, state: State) -> AbstractContextManager[None]:
        """Surround a step, from before it is examined. It may turn out to have nothing to do."""
        return nullcontext()

    def before_change(self, step: Step, change: Change, state: State) -> bool:
        """Prepare for a change that the plan allows. Return True after a wait, to have the step examined again."""
        return False

    def around_change(self, step: Step, change: Change, state: State) -> AbstractContextManager[None]:
        """Surround the change itself."""
        return nullcontext()

    def after_changed_when(self, handlers: tuple[str, ...]) -> None:
        """A task's `changed_when` has turned out to be true, which notifies these handlers."""

    def after_envs_settled(self) -> None:
        """The run changes its envs no further."""

    def after_verified(self) -> None:
        """The host has verified, and its journal names no unfinished run."""

    def notes_on_failure(self) -> list[str]:
        """Return what to add to the error of a run that has failed."""
        return []
