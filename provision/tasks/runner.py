"""What a walk hands its items to. The outline, the planner and the applier are each a kind of runner."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Protocol

from provision.inventory.templating.scope import Unknown
from provision.model.errors import HostError
from provision.model.fact_names import CHANGEABLE_FACT_VARIABLES
from provision.tasks.placed import PlayTask, Position
from provision.tasks.results import Result
from provision.tasks.steps import Item
from provision.tasks.tree import Play
from provision.tasks.variables import TaskVariables


class HandlerWaits(Exception):
    """A handler needs a result that this run does not have. It stays owed."""


class Peers(Protocol):
    """The other hosts of a run, as one host's walk sees them."""

    def start_play(self, play: Play, position: Position) -> None:
        """Wait until the earlier plays and batches have ended. Raise if their failures stop this one."""

    def meet(self, task: PlayTask, is_after: bool = False) -> None:
        """Wait until every host has come to this task, or past it. Raise if too many have failed."""

    def leader(self, task: PlayTask) -> str:
        """Meet, and return the host that runs a `run_once` task."""

    def share(self, task: PlayTask, variables: TaskVariables | None) -> None:
        """Give the other hosts what a `run_once` task has set. None says that it has failed."""

    def shared_by(self, leader: str, task: PlayTask) -> TaskVariables:
        """Wait until the leader has run a `run_once` task, and return what that has set."""

    def publish(self, position: Position, variables: TaskVariables) -> None:
        """Let the other hosts see this one's variables in `hostvars`, once they are past the position."""

    def variables_of(self, host: str) -> TaskVariables:
        """Return what another host's tasks had set by the last meeting."""


class Runner:
    """This one runs nothing and knows nothing. A subclass overrides what it knows better."""

    peers: Peers | None = None
    is_applying = False

    def may_write_local_files(self, task: PlayTask) -> bool:
        """Return whether a task before this one, which has not run yet, may put a file on the controller."""
        return not self.is_applying

    def facts_for_later_play(self) -> Mapping[str, Any]:
        """Return the fact variables that the earlier plays may have changed, as they are now."""
        return dict.fromkeys(CHANGEABLE_FACT_VARIABLES, Unknown("the facts after the earlier plays"))

    def look_ahead(self, items: list[Item]) -> None:
        """Get ready for all the items of one task."""

    @contextmanager
    def throttled(self, task: PlayTask) -> Iterator[None]:
        """Surround a task that only one host at a time may run."""
        yield

    def run(self, item: Item) -> Result:
        """Run an item, and return its result before `changed_when` and `failed_when` have had their say."""
        return Result.unknown(item.task.result_name)

    def may_run(self, item: Item) -> None:
        """Take an item that depends on something unknown."""

    def may_notify(self, item: Item) -> None:
        """Take an item that does nothing on the host, and of which it is not known whether it notifies."""

    def may_take_over(self, task: PlayTask, leader: str) -> None:
        """Take a `run_once` task that another host runs. This one would, if that failed before it."""

    def try_again(self, item: Item, delay: float) -> bool:
        """Get ready to run an item once more, for its `until`. Return False if that has to be left to `apply`."""
        return False

    def conclude(self, item: Item, result: Result) -> None:
        """Take an item's final result."""

    def failure(self, item: Item, result: Result) -> HostError:
        """Return the error of an item that has failed."""
        return result.error or HostError("the task has failed")

    def is_notified(self, names: Collection[str]) -> bool | Unknown:
        """Return whether a handler that answers to these names is due."""
        return Unknown("a notification")

    def may_be_notified(self, item: Item) -> None:
        """Take an item of a handler of which it is not known whether it is due."""

    def handled(self, names: Collection[str]) -> None:
        """The handlers for these names have run."""

    def before_last_handlers(self) -> None:
        """All the tasks of all the plays have had their turn."""

    def reboot_here(self, for_any_reason: bool) -> None:
        """If a `reboot` task has asked for a reboot, it comes now. So does any other, `for_any_reason`."""

    def show(self, text: str, is_detail: bool = False) -> None:
        """Tell the user something, as `debug` does. A detail is for -v."""

    def pause(self, seconds: float) -> None:
        """Wait, as `pause` does."""
