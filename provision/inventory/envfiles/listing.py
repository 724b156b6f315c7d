"""What an environment file lists, before the frameworks are picked out of it."""

from dataclasses import dataclass, field
from typing import NamedTuple

from provision.inventory.lookalikes import lookalike_hint
from provision.model.errors import Citation, Place, Problem
from provision.model.projects import LocalProject
from provision.model.wheels import Wheel

_LONGEST_QUOTED_LINE = 100


@dataclass(frozen=True)
class Line:
    """One conda spec or pip requirement, and where it was written."""

    text: str
    place: Place

    @property
    def cite(self) -> Citation:
        return Citation(self.place, self.text[:_LONGEST_QUOTED_LINE])


class ListedWheel(NamedTuple):
    wheel: Wheel
    line: Line  # its text is `NAME @ FILE`, with any marker


@dataclass
class Listing:
    """The readers fill one in line by line. They collect its problems, so that all can be shown at once."""

    conda: list[Line] = field(default_factory=list)
    pip: list[Line] = field(default_factory=list)
    constraints: list[Line] = field(default_factory=list)
    wheels: list[ListedWheel] = field(default_factory=list)
    channels: list[str] = field(default_factory=list)
    pip_options: list[tuple[str, ...]] = field(default_factory=list)  # each is a flag, or an option and its value
    editable: list[str] = field(default_factory=list)  # the packages of `pip` with `-e`, by name or else by URL
    projects: list[LocalProject] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)  # see EnvSpec
    overrides: list[str] = field(default_factory=list)
    python_limits: list[Line] = field(default_factory=list)  # each is a specifier such as `>=3.10`
    likely_python: str = ""
    locked_versions: dict[str, list[str]] = field(default_factory=dict)  # see EnvSpec
    locked_digests: dict[str, list[str]] = field(default_factory=dict)
    variables: dict[str, str] = field(default_factory=dict)
    from_other_system: bool = False  # it was exported on Windows or macOS
    notes: list[str] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)

    def reject(self, line: Line, message: str, hint: str) -> None:
        """Record a problem with a line. If the line has a stray character, the hint is about that instead."""
        self.problems.append(Problem(message, (line.cite,), hint=lookalike_hint(line.text) or hint))

    def note_once(self, line: Line, text: str) -> None:
        """Record a note unless an earlier line had the same one. A frozen list may have hundreds of such lines."""
        if not any(note.endswith(text) for note in self.notes):
            self.notes.append(f"{line.place}: {text}")
