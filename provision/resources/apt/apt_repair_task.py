"""The `apt_repair` task: finishes the work of a dpkg that was interrupted."""

from contextlib import suppress
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from typing import Any

from provision import remote
from provision.downloads.session import Session
from provision.facts.parsers import dpkg_packages
from provision.model.change import Change, abridged
from provision.model.errors import HostError, Unreachable
from provision.model.facts import Package
from provision.resources.apt.dpkg_status import DPKG_JOURNAL
from provision.resources.apt.request import held_among, holds_released
from provision.resources.apt.run import CONFIGURE_ALL, apt_get, run_waiting_for_locks
from provision.resources.arguments import arg
from provision.resources.base import Footprint, Resource
from provision.resources.state import PACKAGES, LeftAsItWas, State
from provision.transport.calls import Call
from provision.transport.session import CommandFailed

_JOURNAL_FILES = Call(remote.files.find, patterns=[DPKG_JOURNAL])
_FIX_BROKEN = ["--fix-broken", "--no-remove"]


def _read_dpkg_again(state: State) -> None:
    state.forget()
    state.load([PACKAGES])


def _unfinished_packages(state: State) -> list[str]:
    return [name for name, package in state.packages.items() if not package.installed]


def _half_unpacked_packages(state: State) -> list[str]:
    """Return the packages that dpkg was cut off in the middle of. The third letter of their status is R."""
    listing = state.value(PACKAGES)["stdout"]
    marked_lines = [line for line in listing.splitlines() if line[2:3] == "R"]
    return list(dpkg_packages("\n".join(marked_lines)))


def _reinstall(session: Session, state: State, names: list[str]) -> None:
    specs = [f"{name}={state.packages[name].version}" for name in names]
    with holds_released(session, held_among(names, state)):
        apt_get(session, [*state.apt.options, *_FIX_BROKEN, "--reinstall", "install", *specs])


def _fix_with_apt(session: Session, state: State) -> None:
    """Have apt install what the unfinished packages need. If this fails, the state has what is left."""
    try:
        apt_get(session, [*state.apt.options, *_FIX_BROKEN, "install"])
    except CommandFailed:
        _read_dpkg_again(state)
        if not _half_unpacked_packages(state):
            raise
    else:
        _read_dpkg_again(state)

    # dpkg refuses to configure these, and apt does not unpack them again unasked.
    half_unpacked = _half_unpacked_packages(state)
    if not half_unpacked:
        return
    try:
        _reinstall(session, state, half_unpacked)
    except CommandFailed:
        _read_dpkg_again(state)
        raise


def _warn_if_a_file_is_needed(session: Session, state: State) -> None:
    """Raise LeftAsItWas if a half-unpacked package is in no repository, so that only its own .deb can repair it.

    The run must not stop there, since a later task may install that file again. That task withdraws the warning.
    """
    half_unpacked = _half_unpacked_packages(state)
    available = state.apt.available(session, half_unpacked)
    for name in sorted(half_unpacked):
        if name not in available:
            warning = (
                f"{name} is half unpacked and in no repository, so apt can install nothing else;"
                " install its file again with `sudo apt install ./FILE.deb`"
            )
            state.apt.repair_warnings[name] = warning
            raise LeftAsItWas(warning) from None


@dataclass(frozen=True, kw_only=True)
class AptRepair(Resource):
    """Finishes the work of a dpkg that was interrupted. It removes nothing."""

    may_stay: tuple[str, ...] = arg(
        "names", "Patterns for packages that may stay unfinished, because a later task replaces them", ()
    )

    def reads(self) -> list[Call[Any]]:
        return [PACKAGES, _JOURNAL_FILES]

    def change(self, state: State) -> Change | None:
        if state.apt.repair_is_planned:
            return None
        unfinished = _unfinished_packages(state)
        if not unfinished and not state.value(_JOURNAL_FILES):
            return None
        summary = "finish an interrupted dpkg"
        if unfinished:
            summary += f": {abridged(unfinished)}"
        return Change("~", summary, actions=("configure", *unfinished))

    def preview(self, session: Session, state: State, change: Change) -> Change | None:
        if not _unfinished_packages(state):
            return change
        try:
            state.apt.refresh(session, state.files)
            needed = state.apt.simulate(session, _FIX_BROKEN, "install", [])
        except Unreachable:
            raise
        except HostError:
            # This is no error yet, since `may_stay` may allow those packages to stay as they are.
            return replace(change, unknown="the packages that those still need")
        return replace(change, details=needed.lines(), packages=needed.moves())

    def footprint(self, change: Change) -> Footprint | None:
        return Footprint(packages=True)

    def predict(self, state: State, change: Change) -> None:
        for name in _unfinished_packages(state):
            state.packages[name] = replace(state.packages[name], installed=True)
        incoming_specs = []
        for move in change.packages:
            if move.after:
                state.packages[move.name] = Package(move.after)
                incoming_specs.append(f"{move.name}={move.after}")
        state.apt.plan(incoming_specs)
        state.apt.repair_is_planned = True
        state.packages_will_change = True
        if change.unknown:
            state.opaque = True

    def apply(self, session: Session, state: State, change: Change) -> None:
        with suppress(CommandFailed):  # dpkg alone fails where a package, or a dependency of it, was never unpacked
            run_waiting_for_locks(session, CONFIGURE_ALL)
        _read_dpkg_again(state)
        if not _unfinished_packages(state):
            return
        state.apt.refresh(session, {})
        try:
            _fix_with_apt(session, state)
        except CommandFailed:
            _warn_if_a_file_is_needed(session, state)
            if not self._is_finished_enough(state):
                raise

    def _may_stay_unfinished(self, name: str) -> bool:
        return any(fnmatchcase(name, pattern) for pattern in self.may_stay)

    def _is_finished_enough(self, state: State) -> bool:
        return all(self._may_stay_unfinished(name) for name in _unfinished_packages(state))

    def remaining(self, session: Session, state: State) -> Change | None:
        if self._is_finished_enough(state):
            return None
        return self.change(state)


TASK = AptRepair
