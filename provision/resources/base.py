"""What every kind of task provides."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import ClassVar

from provision.model.change import Change
from provision.resources.arguments import Origin
from provision.resources.state import State
from provision.transport.agent import Call
from provision.transport.session import Session


@dataclass(frozen=True)
class Footprint:
    """What a change replaces, so that it can be kept for a rollback."""

    paths: tuple[str, ...] = ()
    patterns: tuple[str, ...] = ()  # for files whose names are not known ahead
    env: str | None = None
    packages: bool = False
    outgoing: Mapping[str, str] = field(default_factory=dict)  # packages whose files are to be kept
    only_installed: frozenset[str] = frozenset()  # those of them that no repository has any more
    link: Mapping[str, str | None] | None = None  # an alternative: name, link, before, after
    again: tuple[str, ...] = ()  # a command to repeat after a rollback


@dataclass(frozen=True)
class Download:
    """A file that a change needs, as the change itself will ask for it."""

    sources: tuple[str, ...]  # the first that has it serves
    checksum: tuple[str, str] | None = None  # algorithm, digest
    headers: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Resource:
    """One thing on a host. Planning and applying make the same calls, up to `predict` or `apply`."""

    origin: Origin
    free_form: ClassVar[bool] = False  # whether a task's bare text is its `cmd`
    fetches_with: ClassVar[str] = ""  # the tool that downloads a change's `files`
    fetches_ahead: ClassVar[bool] = False  # whether a change's `fetch` may be staged before its step
    makes_env: ClassVar[bool] = False  # whether a change waits for `settle`

    @property
    def account(self) -> str:
        return self.origin.account

    @property
    def subject(self) -> str:
        """What it is about, for a plan that cannot say more yet."""
        values = (getattr(self, name, None) for name in ("dest", "path", "prefix", "name", "source"))
        value = next(filter(None, values), "")
        return ", ".join(value) if isinstance(value, tuple) else str(value)

    def expand(self) -> Iterable["Resource"]:
        """Check how the arguments go together; give the resources that they stand for."""
        return [self]

    def reads(self) -> list[Call]:
        return []

    def change(self, state: State) -> Change | None:
        """What differs. Pure: it looks only at what `reads` declared."""
        raise NotImplementedError

    def possible_change(self) -> Change | None:
        """What it would do if an earlier step made that necessary, where that can be said ahead."""
        return None

    def preview(self, session: Session, state: State, change: Change) -> Change | None:
        """Find out more about a difference, changing nothing. None if there turns out to be none."""
        return change

    def footprint(self, change: Change) -> Footprint | None:
        """None if the change cannot be undone."""
        return None

    def downloads(self, change: Change) -> list[Download]:
        """Return the change's own downloads, which are fetched and checked before the run removes anything."""
        return [Download((source,)) for source in change.fetch]

    def lands_in(self, change: Change) -> tuple[str, float] | None:
        """Where what it fetches ends up, and about how many times its size it takes there."""
        return (change.path, 1) if change.path else None

    def predict(self, state: State, change: Change) -> None:
        """Tell later tasks what the change will have done. By default that is unknown."""
        state.opaque = True

    def apply(self, session: Session, state: State, change: Change) -> None:
        raise NotImplementedError

    def remaining(self, session: Session, state: State) -> Change | None:
        """After applying and reading again: what did not take."""
        return self.change(state)

    def complete(self, session: Session, state: State, change: Change) -> None:
        """Do what had to wait until all other steps had changed the env. The checks come next."""

    def settle(self, session: Session, state: State, change: Change, succeeded: bool) -> str | None:
        """Once the run's outcome for its env is known. Says so if it took the change back."""
        return None

    def concerns(self, folder: str) -> bool:
        """Whether any argument is this folder, or a path in it."""
        values = [x for value in vars(self).values() for x in (value if isinstance(value, tuple) else [value])]
        return any(isinstance(value, str) and f"{value}/".startswith(f"{folder}/") for value in values)

    def exclusive(self, *names: str, required: bool = False) -> None:
        given = [name for name in names if getattr(self, name) not in (None, ())]
        listed = " or ".join(f"`{name}`" for name in names)
        if len(given) > 1:
            raise self.origin.error(f"`{given[0]}` and `{given[1]}` do not go together", f"give {listed}")
        if required and not given:
            raise self.origin.error(f"the task needs {listed}", "add it")
