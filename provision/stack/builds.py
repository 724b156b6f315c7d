"""One published build of a framework, with what it needs."""

from collections.abc import Callable
from dataclasses import dataclass

from provision.model.stack import Framework
from provision.stack.cards import Card

OLDEST_REAL_GLIBC = "2.17"  # what wheels tagged manylinux1 need in practice


@dataclass(frozen=True)
class Build:
    framework: Framework
    pythons: tuple[str, ...]
    runs_on: Callable[[Card], bool]
    glibc: str = OLDEST_REAL_GLIBC
    last_glibc: str | None = None
    default: bool = True  # what a plain `pip install` gives
    own_cudnn: tuple[str, str] | None = None  # the oldest and newest that it may bring
    takes_newest_cudnn: bool = False
    pins: tuple[str, ...] = ()  # what it needs and does not declare
    lacks_companions: tuple[tuple[str, str], ...] = ()  # package, Python
    unverified: bool = False

    @property
    def version(self) -> str:
        return self.framework.version


def on_any_card(_: Card) -> bool:
    return True
