"""Work that several threads may ask for, and that only the first of them does."""

import threading
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

T = TypeVar("T")


class Once(Generic[T]):
    """Remembers a result for each key. A failure is not remembered, so the next thread tries for itself."""

    def __init__(self) -> None:
        self._results: dict[Hashable, T] = {}
        self._locks: dict[Hashable, threading.Lock] = {}

    def get(self, key: Hashable, work: Callable[[], T]) -> T:
        with self._locks.setdefault(key, threading.Lock()):
            if key not in self._results:
                self._results[key] = work()
            return self._results[key]

    def forget(self, key: Hashable) -> None:
        with self._locks[key]:
            self._results.pop(key, None)
