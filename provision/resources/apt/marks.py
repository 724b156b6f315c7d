"""Steps that put apt's holds and automatic marks back, after an interrupted run and in a rollback."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from provision import remote
from provision.downloads.session import Session
from provision.model.change import Change, abridged
from provision.resources.apt.run import run_waiting_for_locks
from provision.resources.base import Resource
from provision.resources.state import PACKAGES, State
from provision.transport.calls import Call

# apt-mark would otherwise write apt's cache, and a plan changes nothing.
_WITHOUT_CACHE = ["-o", "Dir::Cache::pkgcache=", "-o", "Dir::Cache::srcpkgcache="]
_MARKED_AUTOMATIC = Call(remote.commands.run, argv=["apt-mark", *_WITHOUT_CACHE, "showauto"])


@dataclass(frozen=True, kw_only=True)
class RestoredHolds(Resource):
    held: Mapping[str, bool]

    def _differing(self, state: State) -> list[str]:
        names = []
        for name, was_held in self.held.items():
            if name in state.packages and state.packages[name].held != was_held:
                names.append(name)
        return names

    def reads(self) -> list[Call[Any]]:
        return [PACKAGES]

    def change(self, state: State) -> Change | None:
        names = self._differing(state)
        if not names:
            return None
        actions = tuple(f"{name} held={self.held[name]}" for name in names)
        return Change("~", f"put back the holds on {abridged(names, 3)}", actions=actions)

    def predict(self, state: State, change: Change) -> None:
        """No later step depends on a hold."""

    def apply(self, session: Session, state: State, change: Change) -> None:
        names = self._differing(state)
        to_hold = [name for name in names if self.held[name]]
        to_release = [name for name in names if not self.held[name]]
        if to_hold:
            run_waiting_for_locks(session, ["apt-mark", "hold", *to_hold])
        if to_release:
            run_waiting_for_locks(session, ["apt-mark", "unhold", *to_release])


@dataclass(frozen=True, kw_only=True)
class RestoredAutomaticMarks(Resource):
    """A transaction puts these back as its last act, so this has work only after an interrupted one."""

    automatic: frozenset[str]

    def _unmarked(self, state: State) -> list[str]:
        marked = state.value(_MARKED_AUTOMATIC)["stdout"].split()
        return sorted(self.automatic.intersection(state.packages).difference(marked))

    def reads(self) -> list[Call[Any]]:
        return [PACKAGES, _MARKED_AUTOMATIC]

    def change(self, state: State) -> Change | None:
        if state.packages_will_change:
            return None
        names = self._unmarked(state)
        if not names:
            return None
        return Change("~", f"mark {abridged(names, 3)} as automatically installed", actions=("auto", *names))

    def predict(self, state: State, change: Change) -> None:
        """No later step depends on a mark."""

    def apply(self, session: Session, state: State, change: Change) -> None:
        run_waiting_for_locks(session, ["apt-mark", "auto", *self._unmarked(state)])
