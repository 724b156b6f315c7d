from contextlib import suppress
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase

from provision.facts.parsers import dpkg_packages
from provision.model.change import Change, abridged
from provision.model.errors import HostError, Unreachable
from provision.model.facts import Package
from provision.resources.apt_index import DPKG_JOURNAL
from provision.resources.apt_request import holds_released, offered
from provision.resources.apt_run import CONFIGURE_ALL, apt_get, run_waiting_for_locks
from provision.resources.arguments import arg
from provision.resources.base import Footprint, Resource
from provision.resources.state import PACKAGES, LeftAsItWas, State
from provision.transport.agent import Call, call
from provision.transport.session import CommandFailed, Session

_UNRECORDED = call("find", patterns=[DPKG_JOURNAL])


def awaits_its_file(name: str) -> str:
    """Return the warning about a half-unpacked package that only its own .deb can mend."""
    return (
        f"{name} is half unpacked and in no repository, so apt can install nothing else;"
        " install its file again with `sudo apt install ./FILE.deb`"
    )


@dataclass(frozen=True, kw_only=True)
class AptRepair(Resource):
    """Finishes what an interrupted dpkg left. It removes nothing."""

    may_stay: tuple[str, ...] = arg("names", "Patterns for packages that a later task replaces if this fails", ())

    def reads(self) -> list[Call]:
        return [PACKAGES, _UNRECORDED]

    def _unfinished(self, state: State) -> list[str]:
        return [name for name, package in state.packages.items() if not package.installed]

    def change(self, state: State) -> Change | None:
        names = self._unfinished(state)
        if state.apt.will_be_mended or not (names or state.value(_UNRECORDED)):
            return None
        summary = "finish an interrupted dpkg" + f": {abridged(names)}" * bool(names)
        return Change("~", summary)

    def preview(self, session: Session, state: State, change: Change) -> Change | None:
        if not self._unfinished(state):
            return change
        try:
            state.apt.refresh(session, state.files)
            needed = state.apt.simulate(session, ["--fix-broken", "--no-remove"], "install", [])
        except Unreachable:
            raise
        except HostError:  # `may_stay` may yet allow it
            return replace(change, unknown="the packages that those still need")
        return replace(change, details=needed.lines(), packages=needed.moves())

    def footprint(self, change: Change) -> Footprint | None:
        return Footprint(packages=True)

    def predict(self, state: State, change: Change) -> None:
        state.packages.update({name: replace(state.packages[name], installed=True) for name in self._unfinished(state)})
        incoming = {move.name: move.after for move in change.packages if move.after}
        state.packages.update({name: Package(version) for name, version in incoming.items()})
        state.apt.plan([f"{name}={version}" for name, version in incoming.items()])
        state.apt.will_be_mended = state.packages_will_change = True
        state.opaque |= bool(change.unknown)

    def _left(self, state: State) -> list[str]:
        state.forget()
        state.load(self.reads())
        return self._unfinished(state)

    def _must_go(self, names: list[str]) -> list[str]:
        return [name for name in names if not any(fnmatchcase(name, pattern) for pattern in self.may_stay)]

    def _cut_off_while_unpacking(self, state: State) -> list[str]:
        """dpkg marks these with an R. It refuses to configure them, and apt does not unpack them again unasked."""
        state.forget()
        state.load([PACKAGES])
        marked = [line for line in state.value(PACKAGES)["stdout"].splitlines() if line[2:3] == "R"]
        return list(dpkg_packages("\n".join(marked)))

    def _fix_broken(self, session: Session, state: State) -> None:
        fixing = [*state.apt.options, "--fix-broken", "--no-remove"]
        failure = None
        try:
            apt_get(session, [*fixing, "install"])
        except CommandFailed as error:
            failure = error
        names = self._cut_off_while_unpacking(state)
        if failure and not names:
            raise failure
        if names:
            specs = [f"{name}={state.packages[name].version}" for name in names]
            with holds_released(session, [name for name in names if state.packages[name].held]):
                apt_get(session, [*fixing, "--reinstall", "install", *specs])

    def apply(self, session: Session, state: State, change: Change) -> None:
        with suppress(CommandFailed):  # it cannot, where a package or its dependency was never unpacked
            run_waiting_for_locks(session, CONFIGURE_ALL)
        if self._left(state):
            state.apt.refresh(session, {})
            try:
                self._fix_broken(session, state)
            except CommandFailed:
                cut_off = self._cut_off_while_unpacking(state)
                if from_files := sorted(set(cut_off) - set(offered(session, state, cut_off))):
                    # A later task may install that file again, so the run must not stop here.
                    raise LeftAsItWas(awaits_its_file(from_files[0])) from None
                if self._must_go(self._left(state)):
                    raise

    def remaining(self, session: Session, state: State) -> Change | None:
        return self.change(state) if self._must_go(self._unfinished(state)) else None
