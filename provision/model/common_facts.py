"""Ansible's facts about a host. Those that are slow to find are fetched when they are first used."""

from collections.abc import Callable, Iterator, Mapping
from copy import deepcopy
from typing import Any


class CommonFacts(Mapping[str, Any]):
    """Facts by name. Do not copy them into a dict, since that fetches all the slow ones."""

    def __init__(self, known: Mapping[str, Any], slow: Mapping[str, Callable[[], Any]]) -> None:
        self.known = dict(known)
        self.slow = {name: fetch for name, fetch in slow.items() if name not in known}

    def __getitem__(self, name: str) -> Any:
        value = self.known[name] if name in self.known else self.slow[name]()
        return deepcopy(value)  # a template may change its own copy

    def __contains__(self, name: object) -> bool:
        return name in self.known or name in self.slow

    def __iter__(self) -> Iterator[str]:
        return iter([*self.known, *self.slow])

    def __len__(self) -> int:
        return len(self.known) + len(self.slow)

    def __repr__(self) -> str:
        return repr(dict(self))
