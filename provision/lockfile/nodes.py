"""Reads the values of a lock's YAML, with errors that cite the damaged line."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from provision.model.errors import InputError, Place, bad_input
from provision.model.values import as_typed, place_of

REMEDY = "restore it from version control, or delete it and run `provision lock`"


@dataclass(frozen=True, eq=False)
class Node:
    """A value with its line and its key. The value is None if it is missing, which counts as an empty collection."""

    value: Any
    place: Place
    name: str

    def damaged(self, cause: str) -> InputError:
        """Return an error about this value, for the caller to raise."""
        return bad_input(f"the lock is damaged: {cause}", self.place, REMEDY)

    def _child(self, key: Any) -> "Node":
        return Node(self.value[key], place_of(self.value, key, self.place), as_typed(key))

    def elements(self) -> list["Node"]:
        """Return the elements of a list."""
        if self.value is None:
            return []
        if not isinstance(self.value, list):
            raise self.damaged(f"`{self.name}` must be a list")
        return [self._child(index) for index in range(len(self.value))]

    def members(self) -> list["Node"]:
        """Return the values of a mapping, whatever their keys."""
        if self.value is None:
            return []
        if not isinstance(self.value, dict):
            raise self.damaged(f"`{self.name}` must be a mapping")
        return [self._child(key) for key in self.value]

    def fields(self, required: Sequence[str], optional: Sequence[str] = ()) -> dict[str, "Node"]:
        """Return the values of a mapping that has just these keys. Each optional key is in the result too."""
        found = {member.name: member for member in self.members()}
        for name, member in found.items():
            if name not in required and name not in optional:
                raise member.damaged(f"`{name}` is not one of its keys")
        for name in required:
            if name not in found:
                raise self.damaged(f"`{name}` is missing")
        for name in optional:
            found.setdefault(name, Node(None, self.place, name))
        return found

    def text(self, pattern: str = ".+") -> str:
        """Return a plain value as it was written. All of it must match the pattern."""
        if isinstance(self.value, dict | list | None) or not re.fullmatch(pattern, as_typed(self.value)):
            raise self.damaged(f"this cannot be the value of `{self.name}`")
        # Joining makes a plain str of a Template, since nothing in a lock may be rendered.
        return "".join(as_typed(self.value))

    def texts(self) -> tuple[str, ...]:
        return tuple(element.text() for element in self.elements())

    def number(self) -> int:
        return int(self.text(r"\d{1,9}"))
