"""What one solve works from, and how it narrows its choices or explains that none is left."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import TypeVar

from provision.model.errors import Citation, InputError, Problem
from provision.model.facts import Facts
from provision.model.settings import AUTO, UNMANAGED, Settings
from provision.model.versions import at_least
from provision.stack.cards import Card
from provision.stack.tables import Row, Tables

T = TypeVar("T")


class Conflict(InputError):
    """Versions that do not go together. The hint is left to the search for fixes; one given here is added to it."""


def problem(message: str, cites: Iterable[Citation | None], *causes: str, hint: str = "") -> Problem:
    return Problem(message, tuple(dict.fromkeys(filter(None, cites))), tuple(filter(None, causes)), hint)


@dataclass
class Situation:
    settings: Settings
    facts: Facts
    tables: Tables
    cards: list[Card]
    on_gpu: bool
    # The newest driver that the host could have, and why no newer.
    ceiling: str | None = None
    ceiling_reason: str = ""
    warnings: list[str] = field(default_factory=list)
    unverified: list[str] = field(default_factory=list)

    @property
    def windows(self) -> bool:
        return self.facts.distribution == "windows"

    @property
    def declared_toolkits(self) -> list[str]:
        return [wish.version for wish in self.settings.toolkits if wish.version not in (AUTO, UNMANAGED)]

    def waives(self, message: str) -> bool:
        """Whether the inventory's `compatibility` lets the conflict with this message pass."""
        compatibility = self.settings.compatibility
        return compatibility == "warn" if isinstance(compatibility, str) else message in compatibility

    def refuse(self, conflict: Problem) -> None:
        """Raise the conflict, or make it a warning if it is waived."""
        if not self.waives(conflict.message):
            raise Conflict(conflict)
        self.warnings.append("; ".join([conflict.message, *conflict.causes]))

    def narrow(self, options: list[T], keep: Callable[[T], object], conflict: Callable[[], Problem]) -> list[T]:
        kept = list(filter(keep, options))
        if not kept:
            self.refuse(conflict())
        return kept or options

    def relies_on(self, row: Row | None, subject: str) -> None:
        if row and row.get("unverified"):
            self.unverified.append(subject)

    def driver_floor(self, cuda: str, native: bool = False) -> str:
        return self.tables.driver_floor(cuda, native, self.windows)

    def driver_runs(self, cuda: str | None, native: bool = False) -> bool:
        return cuda is None or self.ceiling is None or at_least(self.ceiling, self.driver_floor(cuda, native))

    def runs(self, cuda: str) -> bool:
        return self.driver_runs(cuda) and all(card.runs_cuda(cuda) for card in self.cards)

    def offers(self, cuda: str) -> bool:
        """Whether NVIDIA publishes this toolkit for the host's system."""
        row = self.tables.toolkit(cuda)
        return (
            row is not None
            and cuda not in self.settings.absent_toolkits
            and self.facts.release in (None, *row["ubuntu"])
        )

    def driver_conflict(self, what: str, cuda: str, cite: Citation | None) -> Problem:
        return problem(
            f"{what} needs driver {self.driver_floor(cuda)} or later",
            [cite, self.settings.driver.cite],
            f"it is built for CUDA {cuda}" * (not what.startswith("CUDA")),
            self.ceiling_reason,
        )


def prefer(options: list[T], *tests: Callable[[T], object]) -> list[T]:
    """Those that pass each test in turn, skipping a test that none passes."""
    for test in tests:
        options = list(filter(test, options)) or options
    return options
