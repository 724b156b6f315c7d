"""The time and memory that templates may use.

A template cannot be stopped from outside, so each loop, call, filter and operator reports here as it goes.
"""

import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

MAX_SECONDS = 3
# The size of a value is the number of its characters, and VALUE_SIZE more for each value in it.
MAX_SIZE = 16 << 20
VALUE_SIZE = 32
MAX_TOTAL_SIZE = 512 << 20
MAX_BITS = 14_000  # about the 4,300 digits that Python prints
# A smaller value that a template makes on its way is not counted against MAX_TOTAL_SIZE.
_LARGE_SIZE = 1 << 20
# This much of each template's time is not counted, so that a long loop of plain templates is never refused.
_FREE_SECONDS = 0.0002
_TEXTS = (str, bytes)
_COLLECTIONS: tuple[Any, ...] = (list, tuple, set, frozenset, type({}.keys()), type({}.values()), type({}.items()))


class OverLimit(Exception):
    """A template went past a limit. The text completes the sentence "the template ..."."""


class Budget:
    """The time and memory that the templates of one role may still use on one host, together."""

    def __init__(self) -> None:
        self.seconds = float(MAX_SECONDS)
        self.size = MAX_TOTAL_SIZE


class _Meter:
    """Counts against one budget at a time.

    Hosts take turns at templates. Python would not run them side by side anyway, and so the first host to meet a
    limit meets it in time, however many others there are.
    """

    def __init__(self) -> None:
        self.turn = threading.RLock()  # held by the thread whose template is running
        self.budget: Budget | None = None  # None while nothing is being counted
        self.has_changed_a_value = False  # the running template has called a method such as `append`
        # This goes up after each such template. A variable that was evaluated before then must be evaluated anew.
        self.epoch = 0
        self._started = 0.0  # in processor time
        self._next_check = 0.0  # in wall time

    def start(self, budget: Budget) -> None:
        """Start counting against this budget."""
        self.budget = budget
        self._started = time.thread_time()
        self._next_check = time.monotonic() + budget.seconds

    def stop(self) -> None:
        """Stop counting, and take the time that was used off the budget."""
        assert self.budget
        seconds_used = time.thread_time() - self._started
        self.budget.seconds -= max(seconds_used - _FREE_SECONDS, 0)
        self.budget = None

    def finish(self) -> None:
        """Stop counting, at the end of the outermost template."""
        self.stop()
        if self.has_changed_a_value:
            self.has_changed_a_value = False
            self.epoch += 1

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Leave our own work on a template's behalf out of its time. The caller must hold `turn`."""
        budget = self.budget
        if budget:
            self.stop()
        try:
            yield
        finally:
            if budget:
                self.start(budget)

    @contextmanager
    def stepping_aside(self) -> Iterator[None]:
        """Give up the turn during slow work that evaluates no template, such as waiting for a command."""
        with self.turn, self.paused():
            has_changed_a_value, self.has_changed_a_value = self.has_changed_a_value, False
            depth = 0
            with suppress(RuntimeError):  # raised once this thread no longer holds the lock
                while True:
                    self.turn.release()
                    depth += 1
            try:
                yield
            finally:
                for _ in range(depth):
                    self.turn.acquire()
                self.has_changed_a_value = has_changed_a_value

    def tick(self) -> None:
        """Raise OverLimit if the template's time is up."""
        # Processor time counts, so that a busy machine refuses nothing. The cheaper clock says when to look at it.
        if time.monotonic() < self._next_check or not self.budget:
            return
        seconds_left = self.budget.seconds - (time.thread_time() - self._started)
        if seconds_left <= 0:
            raise OverLimit(f"runs past the limit of {MAX_SECONDS} s")
        self._next_check = time.monotonic() + seconds_left

    def keep(self, size: int) -> None:
        """Count the size of something that may stay in memory."""
        if self.budget:
            self.budget.size -= size
            if self.budget.size < 0:
                raise OverLimit(f"makes values past the limit of {MAX_TOTAL_SIZE >> 20} MiB in all")


METER = _Meter()
tick = METER.tick


def check_size(size: int, limit: int = MAX_SIZE) -> None:
    if size > limit:
        raise OverLimit(f"makes or uses a value past the limit of {limit >> 20} MiB or {limit // VALUE_SIZE:,} items")


def check_bits(bits: float) -> None:
    if bits > MAX_BITS:
        raise OverLimit("makes a number past the limit of about 4,000 digits")


def measure(value: Any, limit: int = MAX_SIZE) -> int:
    """Return the size of a value written out in full, and raise OverLimit if that is past the limit.

    A part that the value holds twice counts twice.
    """
    if type(value) is str:  # by far the most common case
        check_size(len(value), limit)
        return len(value)
    size = 0
    waiting = [value]
    while waiting and size <= limit:
        part = waiting.pop()
        if isinstance(part, _TEXTS):
            size += len(part)
        elif isinstance(part, int):
            size += part.bit_length() // 32
        elif isinstance(part, dict):
            size += len(part) * VALUE_SIZE
            waiting += part.keys()
            waiting += part.values()
        elif isinstance(part, _COLLECTIONS):
            size += len(part) * VALUE_SIZE
            waiting += part
        elif isinstance(part, range):
            size += len(part) * VALUE_SIZE
    check_size(size, limit)
    tick()
    return size


def checked(value: Any) -> Any:
    """Check the size of a value that has just been made, and return it. Its parts were checked before."""
    tick()
    size = 0
    if isinstance(value, str | bytes):
        size = len(value)
    elif isinstance(value, list | tuple | dict):
        size = len(value) * VALUE_SIZE
    elif isinstance(value, int):
        check_bits(value.bit_length())
    if size > _LARGE_SIZE:
        check_size(size)
        METER.keep(size)
    return value


def paced(items: Iterable[Any]) -> Iterator[Any]:
    """Yield the items, and check the time before each."""
    for item in items:
        tick()
        yield item


def listed(items: Iterable[Any]) -> list[Any]:
    """Return the items as a list, and check the time and the size as it grows."""
    result = []
    size = 0
    for item in paced(items):
        result.append(item)
        size += VALUE_SIZE
        if isinstance(item, str | bytes):
            size += len(item)
        check_size(size)
    return result
