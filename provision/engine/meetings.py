"""The points at which the hosts of a run wait for each other, and what they tell each other there.

Every host's walk has a position that only grows. To meet is to wait until all the others are at least as far, so the
host that is furthest behind can always go on. A host that waits gives its turn to another, so `--forks` blocks nobody.
"""

import threading
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from provision.tasks.placed import END, Position
from provision.tasks.variables import TaskVariables

_ENDED = (END, END, END)


class Earliest:
    """Where the plans have their first change of some kind.

    A task asks only for those before its own position, so its plan does not depend on which host was quicker.
    """

    def __init__(self) -> None:
        self._positions: list[Position] = []

    @property
    def exists(self) -> bool:
        return bool(self._positions)

    def note(self, position: Position) -> None:
        if not self.is_before(position):
            self._positions.append(position)

    def is_before(self, position: Position) -> bool:
        return any(noted < position for noted in self._positions)


@dataclass
class Progress:
    """How far one host has come in planning, or in applying."""

    moved: threading.Condition = field(default_factory=threading.Condition)
    position: Position = _ENDED  # also for a host that has not been started
    stopped_at: Position | None = None  # where it failed, or was held back
    has_walked: bool = False
    own_changes: Earliest = field(default_factory=Earliest)
    changes_by_others: Earliest = field(default_factory=Earliest)  # through `delegate_to`
    reached: set[str] = field(default_factory=set)  # the ids of `run_once` tasks
    leaders: dict[str, str] = field(default_factory=dict)  # who runs each of those for this host
    shared: dict[str, TaskVariables | None] = field(default_factory=dict)  # what those that it ran have set
    history: list[tuple[Position, TaskVariables]] = field(default_factory=list)

    @property
    def has_changes(self) -> bool:
        return self.own_changes.exists

    def move_to(self, position: Position) -> None:
        with self.moved:
            self.position = max(self.position, position)
            self.moved.notify_all()


class Meetings:
    def __init__(self, names: Iterable[str], forks: int) -> None:
        self.names = list(names)
        self.planning = {name: Progress() for name in self.names}
        self.applying: dict[str, Progress] | None = None
        self.facts: dict[str, Callable[[], Mapping[str, Any]]] = {}  # of the hosts that have been read
        self.local_changes = Earliest()  # those that may put a file on the controller
        self._workers = threading.Semaphore(forks)
        self._turns: dict[Hashable, threading.RLock] = defaultdict(threading.RLock)

    @property
    def current(self) -> dict[str, Progress]:
        return self.planning if self.applying is None else self.applying

    def start_applying(self, unplanned: Iterable[str]) -> None:
        self.applying = {name: Progress() for name in self.names}
        for name in unplanned:
            self.applying[name].stopped_at = ()

    def expect(self, names: Sequence[str]) -> None:
        """These hosts are about to be worked on, so from now on the others wait for them."""
        for name in names:
            self.current[name] = Progress(position=())

    @contextmanager
    def working_on(self, name: str) -> Iterator[None]:
        try:
            with self._workers:
                yield
        finally:
            self.current[name].move_to(_ENDED)

    def note_stopped(self, name: str) -> None:
        progress = self.current[name]
        progress.stopped_at = progress.position

    def note_facts(self, name: str, facts: Callable[[], Mapping[str, Any]]) -> None:
        self.facts[name] = facts
        self.current[name].move_to((0,))

    def wait_for(self, names: Iterable[str], position: Position) -> None:
        """Wait until these hosts have come this far, or have ended."""
        behind = [self.current[name] for name in names if self.current[name].position < position]
        if not behind:
            return
        self._workers.release()
        try:
            for progress in behind:
                with progress.moved:
                    while progress.position < position:
                        progress.moved.wait()
        finally:
            self._workers.acquire()

    def wait_for_facts(self, names: Iterable[str]) -> None:
        self.wait_for([name for name in names if name in self.current and name not in self.facts], (0,))

    def turn_at(self, thing: Hashable) -> threading.RLock:
        """Return a lock that lets one host at a time do something. Nobody may meet while holding it."""
        return self._turns[thing]
