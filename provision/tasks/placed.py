"""A task at its place in a play, with all that it inherits from there."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from provision.model.values import PlacedDict, parse_bool
from provision.tasks.keywords import may_be_true
from provision.tasks.tree import Play, Role, RoleUse, Task

# How far a walk has come. It only grows, and means the same on every host of a play.
Position = tuple[int, ...]
END = 1 << 30  # as a position's last number, it comes after everything inside that position


@dataclass(frozen=True)
class Surroundings:
    """What a play, and the roles, blocks and includes around a task, hand down to it."""

    play: Play
    role: Role
    id: str  # such as `driver/tasks/4/2`, for the second task in the block that is the role's fourth entry
    position: Position
    play_variables: Mapping[str, Any] = field(default_factory=dict)  # from `vars` and `vars_files`
    role_chain: tuple[RoleUse, ...] = ()  # the roles that depend on or include the task's role, and last that one
    keyword_layers: tuple[PlacedDict, ...] = ()  # the outermost first
    variables: Mapping[str, Any] = field(default_factory=dict)  # the `vars` of blocks and imports
    parameters: Mapping[str, Any] = field(default_factory=dict)  # the `vars` and the loop variables of includes
    tags: frozenset[str] = frozenset()
    depends_on: str = ""  # what decides whether the tasks in here are reached, if that is not known yet
    has_rescue: bool = False
    is_handler: bool = False
    is_end_of_play: bool = False  # for a handler: no task of its play follows it
    only_checks: bool = False  # the run takes only the checks from here, as `verify` does
    include_depth: int = 0

    def at(self, number: int, name: str = "") -> "Surroundings":
        """Return the place of one of the things in here. Its id ends with the name, or else with the number."""
        return replace(self, id=f"{self.id}/{name or number}", position=(*self.position, number))

    def with_variables(self, variables: Mapping[str, Any] | None) -> "Surroundings":
        if not variables:
            return self
        return replace(self, variables={**self.variables, **variables})

    def with_keywords(self, keywords: PlacedDict, tags: frozenset[str]) -> "Surroundings":
        return replace(self, keyword_layers=(*self.keyword_layers, keywords), tags=self.tags | tags)

    def perhaps(self, reason: str) -> "Surroundings":
        """Return the same place as one that may not be reached. With no reason, nothing changes."""
        if self.depends_on or not reason:
            return self
        return replace(self, depends_on=reason)


@dataclass(frozen=True)
class PlayTask:
    written: Task
    around: Surroundings

    @property
    def id(self) -> str:
        return self.around.id

    @property
    def name(self) -> str:
        return self.written.name

    @property
    def role(self) -> Role:
        return self.around.role

    @property
    def is_handler(self) -> bool:
        return self.around.is_handler

    @property
    def tags(self) -> frozenset[str]:
        return self.written.tags | self.around.tags

    @cached_property
    def keyword_layers(self) -> list[PlacedDict]:
        """The keywords of the play and of everything around the task, and last the task's own."""
        return [*self.around.keyword_layers, self.written.keywords]

    def layer_with(self, keyword: str) -> PlacedDict | None:
        """Return the task's keywords if they have this one, or else the innermost ones around it that do."""
        for keywords in reversed(self.keyword_layers):
            if keywords.get(keyword) is not None:
                return keywords
        return None

    def may_have(self, keyword: str) -> bool:
        """Return whether a keyword such as `run_once` is true for the task, or is a template and so may be."""
        keywords = self.layer_with(keyword)
        return keywords is not None and may_be_true(keywords, keyword)

    @property
    def is_probe_command(self) -> bool:
        """A command is run to plan only if its task says in plain words that it reads and changes nothing."""
        keywords = self.layer_with("check_mode")
        if keywords is None or self.written.action not in ("command", "shell"):
            return False
        changed_when = self.written.keywords.get("changed_when")
        return parse_bool(keywords["check_mode"]) is False and parse_bool(changed_when) is False

    @property
    def result_name(self) -> str:
        """The reason why something that uses this task's result is not known yet."""
        return f"the result of `{self.name}`"

    def search_path(self, last: Path) -> tuple[Path, ...]:
        """Return the folders in which the task's files are looked for, in Ansible's order."""
        folders = [use.role.folder for use in reversed(self.around.role_chain)]
        folders.append(self.written.file.parent)
        if self.around.play.own:
            folders.append(self.around.play.own.folder)
        return tuple(dict.fromkeys([*folders, last]))
