"""What an environment file lists, before the frameworks are picked out of it."""

from dataclasses import dataclass, field

from provision.inventory.yaml_file import lookalike_hint
from provision.model.errors import Citation, Place, Problem
from provision.model.wheels import Wheel


@dataclass(frozen=True)
class Line:
    text: str
    place: Place

    @property
    def cite(self) -> Citation:
        return Citation(self.place, self.text[:100])


@dataclass
class Listing:
    conda: list[Line] = field(default_factory=list)
    pip: list[Line] = field(default_factory=list)
    constraints: list[Line] = field(default_factory=list)
    wheels: list[tuple[Wheel, Line]] = field(default_factory=list)
    channels: list[str] = field(default_factory=list)
    pip_options: list[tuple[str, ...]] = field(default_factory=list)
    variables: dict[str, str] = field(default_factory=dict)
    from_other_system: bool = False
    notes: list[str] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)

    def reject(self, line: Line, message: str, hint: str) -> None:
        self.problems.append(Problem(message, (line.cite,), hint=lookalike_hint(line.text) or hint))

    def note(self, line: Line, text: str) -> None:
        """Once for each kind, since a frozen list may have hundreds of such lines."""
        if not any(note.endswith(text) for note in self.notes):
            self.notes.append(f"{line.place}: {text}")
