"""The time and memory that templates may use.

A template cannot be stopped from outside, so each loop, call, filter and operator reports here as it goes.
"""

import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

MAX_SECONDS = 3
MAX_SIZE = 16 << 20  # of one value: its characters, and VALUE_SIZE for each value in it
VALUE_SIZE = 32
MAX_TOTAL_SIZE = 512 << 20
MAX_BITS = 14_000  # about the 4,300 digits that Python prints
_LARGE = 1 << 20
# This much of each template's time is not counted, so that a long loop of plain templates is never refused.
_FREE_SECONDS = 0.0002
_TEXTS = (str, bytes)
_COLLECTIONS: tuple[Any, ...] = (list, tuple, set, frozenset, type({}.keys()), type({}.values()), type({}.items()))


class OverLimit(Exception):
    """Its text completes "the template ..."."""


class Budget:
    """What the templates of one role may use on one host, together."""

    def __init__(self) -> None:
        self.seconds = float(MAX_SECONDS)
        self.size = MAX_TOTAL_SIZE


class _Meter:
    """Counts against one budget at a time.

    Hosts take turns at templates. Python would not run them side by side anyway, and so the first host to meet a
    limit meets it in time, however many others there are.
    """

    def __init__(self) -> None:
        self.turn = threading.RLock()
        self.budget: Budget | None = None
        self.has_changed_a_value = False
        self.epoch = 0  # variables that were evaluated in an earlier one may have been changed in place since
        self._started = 0.0
        self._look_at = 0.0

    def start(self, budget: Budget) -> None:
        self.budget = budget
        self._started = time.thread_time()
        self._look_at = time.monotonic() + budget.seconds

    def stop(self) -> None:
        assert self.budget
        self.budget.seconds -= max(time.thread_time() - self._started - _FREE_SECONDS, 0)
        self.budget = None

    def finish(self) -> None:
        """End the outermost template."""
        self.stop()
        if self.has_changed_a_value:
            self.has_changed_a_value = False
            self.epoch += 1

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Our own work on a template's behalf is not the template's. The caller has the turn."""
        budget = self.budget
        if budget:
            self.stop()
        try:
            yield
        finally:
            if budget:
                self.start(budget)

    def tick(self) -> None:
        # Processor time counts, so that a busy machine refuses nothing. The cheaper clock says when to look at it.
        if time.monotonic() >= self._look_at and self.budget:
            left = self.budget.seconds - (time.thread_time() - self._started)
            if left <= 0:
                raise OverLimit(f"runs past the limit of {MAX_SECONDS} s")
            self._look_at = time.monotonic() + left

    def keep(self, size: int) -> None:
        """Count something that may stay in memory."""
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
    """Return the size of a value written out in full, so that a part which it holds twice counts twice."""
    if type(value) is str:
        check_size(len(value), limit)
        return len(value)
    size, waiting = 0, [value]
    while waiting and size <= limit:
        each = waiting.pop()
        if isinstance(each, _TEXTS):
            size += len(each)
        elif isinstance(each, int):
            size += each.bit_length() // 32
        elif isinstance(each, dict):
            size += len(each) * VALUE_SIZE
            waiting += each
            waiting += each.values()
        elif isinstance(each, _COLLECTIONS):
            size += len(each) * VALUE_SIZE
            waiting += each
        elif isinstance(each, range):
            size += len(each) * VALUE_SIZE
    check_size(size, limit)
    tick()
    return size


def checked(value: Any) -> Any:
    """Check a value that has just been made. Its parts were checked when they were made."""
    tick()
    size = 0
    if isinstance(value, str | bytes):
        size = len(value)
    elif isinstance(value, list | tuple | dict):
        size = len(value) * VALUE_SIZE
    elif isinstance(value, int):
        check_bits(value.bit_length())
    if size > _LARGE:
        check_size(size)
        METER.keep(size)
    return value


def paced(items: Iterable[Any]) -> Iterator[Any]:
    for item in items:
        tick()
        yield item


def listed(items: Iterable[Any]) -> list[Any]:
    found, size = [], 0
    for item in paced(items):
        found.append(item)
        size += VALUE_SIZE
        if isinstance(item, str | bytes):
            size += len(item)
        check_size(size)
    return found
