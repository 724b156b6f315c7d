"""One published build of a framework, with what it needs of a host."""

from collections.abc import Callable
from dataclasses import dataclass

from provision.model.stack import Framework
from provision.stack.nvidia.cards import Card

OLDEST_REAL_GLIBC = "2.17"  # what wheels tagged manylinux1 need in practice


def on_any_card(_: Card) -> bool:
    return True


@dataclass(frozen=True)
class Build:
    framework: Framework  # what an env gets if this build is chosen
    pythons: tuple[str, ...]
    runs_on: Callable[[Card], bool] = on_any_card
    glibc: str = OLDEST_REAL_GLIBC  # the oldest that it runs on
    last_glibc: str | None = None  # the newest, where later ones refuse it
    default: bool = True  # whether a plain `pip install` gives this build
    own_cudnn: tuple[str, str] | None = None  # the oldest and the newest cuDNN that it may bring
    takes_newest_cudnn: bool = False  # whether pip gives it the newest cuDNN, which may have dropped an old card
    pins: tuple[str, ...] = ()  # requirements that it has and does not declare
    lacks_companions: tuple[tuple[str, str], ...] = ()  # each is a companion, and a Python that it has no build for
    unverified: bool = False  # whether its row has a figure that no source confirmed

    @property
    def version(self) -> str:
        return self.framework.version
