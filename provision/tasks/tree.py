"""Roles as they are written: a tree of blocks and tasks, with no template filled in."""

import re
from dataclasses import dataclass
from pathlib import Path

from provision.model.errors import Citation, Place
from provision.model.values import PlacedDict
from provision.resources.base import Resource


@dataclass(frozen=True)
class Task:
    action: str
    resource: type[Resource]
    arguments: PlacedDict  # under their own names, not aliases
    keywords: PlacedDict
    place: Place
    tags: frozenset[str]
    notify: tuple[Citation, ...]

    @property
    def name(self) -> str:
        return str(self.keywords.get("name") or self.action)

    @property
    def register(self) -> str | None:
        """The variable that gets the task's result."""
        return self.keywords.get("register")

    @property
    def is_probe(self) -> bool:
        """Whether this is a command that only reads, and so may be run to plan. The loader has checked that."""
        return self.resource.only_reads or "check_mode" in self.keywords


@dataclass(frozen=True)
class Block:
    """A `block`, or the file that an `import_tasks` names. Its keywords apply to every task inside."""

    children: tuple["Task | Block", ...]
    keywords: PlacedDict
    tags: frozenset[str]


Node = Task | Block


def tasks_in(nodes: tuple[Node, ...]) -> list[Task]:
    """Return the tasks at every depth, in the order written."""
    tasks = []
    for node in nodes:
        if isinstance(node, Block):
            tasks += tasks_in(node.children)
        else:
            tasks.append(node)
    return tasks


@dataclass(frozen=True)
class Role:
    name: str
    folder: Path
    tasks: tuple[Node, ...]
    handlers: tuple[Node, ...]
    defaults: PlacedDict
    vars: PlacedDict
    checks_only: bool = False  # this run takes only its checks, as `verify` does

    def mentions(self, pattern: re.Pattern[str]) -> bool:
        """Return whether the pattern is in the text of any of the role's tasks, variables or templates."""
        for part in ("tasks", "handlers", "defaults", "vars", "templates"):
            for path in (self.folder / part).rglob("*"):
                if path.is_file() and pattern.search(path.read_text("utf-8", "replace")):
                    return True
        return False
