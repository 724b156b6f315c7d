"""What one solve works from, and how it narrows its choices or explains that none is left."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import TypeVar

from provision.model.errors import Citation, InputError, Problem
from provision.model.facts import Facts
from provision.model.settings import Settings
from provision.model.versions import at_least
from provision.stack.cards import Card
from provision.stack.tables import driver_floor

T = TypeVar("T")


def problem(message: str, cites: Iterable[Citation | None], *causes: str, hint: str) -> Problem:
    return Problem(message, tuple(dict.fromkeys(filter(None, cites))), causes, hint)


def span(versions: list[str]) -> str:
    return ", ".join(versions) if len(versions) <= 4 else f"{versions[0]} to {versions[-1]}"


@dataclass
class Situation:
    settings: Settings
    facts: Facts
    cards: list[Card]
    on_gpu: bool
    # The newest driver that the host could have, and why no newer.
    ceiling: str | None = None
    ceiling_reason: str = ""
    warnings: list[str] = field(default_factory=list)

    def refuse(self, conflict: Problem) -> None:
        """Raises, unless the inventory says `compatibility: warn`."""
        if self.settings.compatibility != "warn":
            raise InputError(conflict)
        self.warnings.append("; ".join([conflict.message, *conflict.causes]))

    def narrow(self, options: list[T], keep: Callable[[T], object], conflict: Callable[[], Problem]) -> list[T]:
        kept = list(filter(keep, options))
        if not kept:
            self.refuse(conflict())
        return kept or options

    def driver_runs(self, cuda: str | None, native: bool = False) -> bool:
        return cuda is None or self.ceiling is None or at_least(self.ceiling, driver_floor(cuda, native))

    def driver_conflict(self, what: str, cuda: str, cite: Citation | None) -> Problem:
        return problem(
            f"{what} needs driver {driver_floor(cuda)} or later",
            [cite, self.settings.driver.cite],
            self.ceiling_reason,
            hint="choose an older version"
            + (", or set `driver: auto`" if self.settings.driver.version != "auto" else ""),
        )


def prefer(options: list[T], *tests: Callable[[T], object]) -> list[T]:
    """Those that pass each test in turn, skipping a test that none passes."""
    for test in tests:
        options = list(filter(test, options)) or options
    return options
