"""What lookups and filters know of the template that calls them, and of the run that it belongs to.

A plan changes nothing, so a value that takes a command or a new file on the controller is not known while planning.
Neither is one that comes out differently each time, since the plan could not promise it.
"""

import enum
import hashlib
import os
import threading
from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol, Self, TypeVar

from provision.inventory.ansible.tree import Inventory
from provision.inventory.templating.budget import METER
from provision.model.errors import Place

T = TypeVar("T")


class NotKnownYet(Exception):
    """A template has used a value that is not known yet. It is no Jinja error, so `default()` does not swallow it."""

    def __init__(self, reason: str) -> None:
        super().__init__(reason)
        self.reason = reason


class Unsupported(Exception):
    """A template uses something that we lack. The arguments are a message and a hint; the caller adds the place."""


class LookupFailed(Unsupported):
    """A lookup has found nothing, or could not be done. `errors='ignore'` swallows this."""


class LookupLacksFile(LookupFailed):
    """The file that a lookup is to read is not on the controller."""


class Variables(Protocol):
    """A scope, as the lookups that it runs see it."""

    def __contains__(self, name: object) -> bool: ...
    def __iter__(self) -> Iterator[str]: ...
    def __getitem__(self, name: str) -> Any: ...
    def get(self, name: str, /) -> Any: ...
    def resolve(self, value: Any) -> Any: ...
    def overlaid_with(self, variables: Mapping[str, Any]) -> Self: ...
    def render_file(self, path: Path, name: str, options: Mapping[str, Any] | None = None) -> str: ...
    def search_path(self) -> list[Path]: ...
    def occasion(self) -> str: ...
    def look_up(self, name: str, terms: list[Any], options: dict[str, Any]) -> list[Any]: ...


@dataclass
class Evaluation:
    """One template that is being evaluated."""

    scope: Variables
    place: Place
    call_count: int = 0

    def next_call(self) -> tuple[str, Place, int]:
        """Return what tells this call from all others of the run, and is the same when its task is rendered again."""
        self.call_count += 1
        return self.scope.occasion(), self.place, self.call_count


class _ThisThread(threading.local):
    def __init__(self) -> None:
        self.evaluations: list[Evaluation] = []
        self.is_logging_in = False


_thread = _ThisThread()


def current() -> Evaluation:
    return _thread.evaluations[-1]


class evaluating:  # named as a function, since it is used as one; a generator would be slower
    def __init__(self, scope: Variables, place: Place) -> None:
        self._evaluation = Evaluation(scope, place)

    def __enter__(self) -> None:
        _thread.evaluations.append(self._evaluation)

    def __exit__(self, *_: object) -> None:
        _thread.evaluations.pop()


@contextmanager
def logging_in() -> Iterator[None]:
    """Let the connection variables inside run commands, such as a password manager. No plan can do without them."""
    _thread.is_logging_in = True
    try:
        yield
    finally:
        _thread.is_logging_in = False


class Stage(enum.IntEnum):
    CHECKING = 0  # nothing is connected to
    PLANNING = 1  # nothing is changed
    APPLYING = 2


class _Run:
    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self.stage = Stage.CHECKING
        self.inventory: Inventory | None = None
        # The salts of password hashes come from this. A saved plan has its own, so that its apply gets the same ones.
        self.seed = os.urandom(16).hex()
        self._values: dict[Hashable, Any] = {}
        self._locks: dict[Hashable, threading.Lock] = {}

    def need(self, stage: Stage, reason: str, even_to_log_in: bool = False) -> None:
        """Raise NotKnownYet before this stage. `reason` completes "it depends on ..."."""
        is_needed_now = _thread.is_logging_in and self.stage >= Stage.PLANNING and not even_to_log_in
        if self.stage < stage and not is_needed_now:
            raise NotKnownYet(reason)

    def once(self, key: Hashable, compute: Callable[[], T]) -> T:
        """Return the value for this key, which is computed once in a run. Other hosts' templates go on meanwhile."""
        if key not in self._values:
            with METER.stepping_aside(), self._locks.setdefault(key, threading.Lock()):
                if key not in self._values:
                    self._values[key] = compute()
        value: T = self._values[key]
        return value

    def when_applying(self, reason: str, compute: Callable[[], T], arguments: object = None) -> T:
        """Return a value that only `apply` computes, and that stays the same however often its task is rendered."""
        self.need(Stage.APPLYING, reason)
        return self.once((reason, repr(arguments), current().next_call()), compute)

    def salt_bytes(self) -> bytes:
        """Return bytes for a salt, which differ for each run, host, place and item."""
        occasion, place, number = current().next_call()
        # Without the file's path, which depends on the folder from which a saved plan is applied.
        return hashlib.sha256(repr((self.seed, occasion, place.line, number)).encode()).digest()


RUN = _Run()
