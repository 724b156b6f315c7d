"""What every kind of task provides."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

from provision.downloads.session import Session
from provision.model.change import Change, Outcome
from provision.model.paths import is_within
from provision.resources.arguments import Origin, declared
from provision.resources.state import State
from provision.transport.calls import Call


@dataclass(frozen=True)
class Reversal:
    """A command that undoes a change which has no file to put back."""

    summary: str
    argv: Sequence[str]
    is_done: Sequence[str]  # a command that only reads, and succeeds if there is nothing left to undo
    comes_first: bool = False  # it runs before packages and files are put back, and not after
    account: str | None = None  # by default, root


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
    reversals: tuple[Reversal, ...] = ()
    is_secret: bool = False  # a rollback must not show the files' contents


@dataclass(frozen=True)
class Download:
    """A file that a change needs, as the change itself will ask for it."""

    sources: tuple[str, ...]  # the first that has it serves
    checksum: tuple[str, str] | None = None  # algorithm, digest
    headers: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Resource:
    """One thing on a host. A task is a subclass that declares its arguments with `arg()`.

    Planning calls `reads`, `change`, `preview` and `predict`. Applying calls the first three, and then `apply` and
    `remaining`. No resource knows which of the two is going on. Only `change` and `apply` must be written.
    """

    origin: Origin
    is_in_ansible: ClassVar[bool] = False  # whether Ansible has a task of the same name
    # Its further names in Ansible, such as `ansible.posix.mount`. The registry lists those with another last part.
    ansible_names: ClassVar[tuple[str, ...]] = ()
    free_form: ClassVar[bool] = False  # whether a task's bare text is its `cmd`
    fetches_with: ClassVar[str] = ""  # the tool that downloads a change's `files`
    fetches_ahead: ClassVar[bool] = False  # whether a change's `fetch` may be staged before its step
    makes_env: ClassVar[bool] = False  # whether a change waits for `settle`
    only_reads: ClassVar[bool] = False  # a probe such as `stat`: it has `reads` and `returned`, and never a change
    predicts_exactly: ClassVar[bool] = False  # whether `predict` tells later steps all that the change does

    @property
    def account(self) -> str:
        """The account that the task runs as."""
        return self.origin.account

    @property
    def target_path(self) -> str | None:
        """The file, folder or env on the host that the task works on, if there is one."""
        return None

    @property
    def target_paths(self) -> list[str]:
        """Every path that the task works on. That is its `target_path`, unless it copies a folder."""
        return [self.target_path] if self.target_path else []

    @property
    def subject(self) -> str:
        """What the task is about. A plan shows this where it cannot say yet what the task will do."""
        return self.target_path or ""

    @property
    def only_tidies_up(self) -> bool:
        """Whether the task has nothing to do in a new home, and so is not worth showing before that is there."""
        return getattr(self, "state", None) == "absent"

    def expand(self) -> Iterable["Resource"]:
        """Check how the arguments go together, and return the resources that they stand for."""
        return [self]

    def reads(self) -> list[Call[Any]]:
        """Return the calls whose results `change` needs. Those of all tasks go in one round trip."""
        return []

    def change(self, state: State) -> Change | None:
        """Return what differs, or None. This is pure: it looks only at the results of `reads`."""
        if self.only_reads:
            return None
        raise NotImplementedError

    def possible_change(self) -> Change | None:
        """Return what the task would do if an earlier step made that necessary, where that can be said ahead."""
        return None

    def preview(self, session: Session, state: State, change: Change) -> Change | None:
        """Find out more about a difference, changing nothing. Return None if there turns out to be none."""
        return change

    def predict(self, state: State, change: Change) -> None:
        """Tell later tasks what the change will have done. By default that is unknown."""
        state.opaque = True

    def apply(self, session: Session, state: State, change: Change) -> Outcome | None:
        """Carry the change out. Only a task whose result cannot be read from the host afterwards returns one."""
        raise NotImplementedError

    def returned(self, state: State) -> Mapping[str, Any]:
        """Return what `register` stores besides `changed` and `failed`, from the results of `reads`.

        It is asked only when the task has nothing left to do. The entries of `ansible_facts` become facts.
        """
        return {}

    def answer_holds(self, state: State) -> bool:
        """Return whether a probe's answer is untouched by `state.files`, when those are all that will change."""
        return False

    def remaining(self, session: Session, state: State) -> Change | None:
        """Return what still differs after `apply`, when the host has been read again. Any difference is a failure."""
        return self.change(state)

    def footprint(self, change: Change) -> Footprint | None:
        """Return what the change replaces, to be kept for a rollback. None means that it cannot be undone."""
        return None

    def source_urls(self) -> list[str]:
        """Return the arguments that say where to download from. The controller's cache serves only these sites."""
        return []

    def downloads(self, change: Change) -> list[Download]:
        """Return the change's own downloads, which are fetched and checked before the run removes anything."""
        return [Download((source,)) for source in change.fetch]

    def lands_in(self, change: Change) -> tuple[str, float] | None:
        """Return where the downloads end up, and about how many times their size they take there."""
        if change.path is None:
            return None
        return change.path, 1

    def complete(self, session: Session, state: State, change: Change) -> None:
        """Do what had to wait until all other steps had changed the env. The checks come next."""

    def settle(self, session: Session, state: State, change: Change, succeeded: bool) -> str | None:
        """Keep a new env or take it back, once the run's outcome is known. Return a note if it was taken back."""
        return None

    def argument_texts(self) -> list[str]:
        """Return every argument as text, for a task in which any of them may name a source."""
        return [str(getattr(self, argument.name)) for argument in declared(type(self))]

    def concerns(self, folder: str) -> bool:
        """Return whether any argument is this folder, or a path in it."""
        # Every field counts, since `expand` may have worked a path out from the arguments.
        values: list[object] = []
        for value in vars(self).values():
            values += value if isinstance(value, tuple) else [value]
        return any(isinstance(value, str) and is_within(value, folder) for value in values)

    def exclusive(self, *names: str, required: bool = False) -> None:
        """Refuse the task if it has more than one of these arguments, or none when one is `required`."""
        given = [name for name in names if getattr(self, name) not in (None, ())]
        choices = " or ".join(f"`{name}`" for name in names)
        if len(given) > 1:
            raise self.origin.error(f"`{given[0]}` and `{given[1]}` do not go together", f"give {choices}")
        if required and not given:
            raise self.origin.error(f"the task needs {choices}", "add it")
