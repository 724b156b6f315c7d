"""`apt` with `clean` or `autoclean`, which delete the package files that apt has downloaded."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from provision import remote
from provision.downloads.session import Session
from provision.model.change import Change, Outcome
from provision.resources.apt.package_files import ARCHIVES
from provision.resources.apt.run import apt_get, values_of_run
from provision.resources.base import Footprint, Resource
from provision.resources.state import State
from provision.transport.calls import Call

_DOWNLOADED = Call(remote.files.find, patterns=[f"{ARCHIVES}/*.deb"])
# Even a simulation would write apt's caches.
_SIMULATED_AUTOCLEAN = ["apt-get", "-s", "-o", "Dir::Cache::pkgcache=", "-o", "Dir::Cache::srcpkgcache=", "autoclean"]


@dataclass(frozen=True, kw_only=True)
class AptCleaning(Resource):
    verb: str  # clean or autoclean
    lock_timeout: int

    def reads(self) -> list[Call[Any]]:
        return [_DOWNLOADED]

    def change(self, state: State) -> Change | None:
        if not state.matches(_DOWNLOADED):
            return None
        which = "downloaded" if self.verb == "clean" else "outdated"
        return Change("~", f"delete the {which} package files in {ARCHIVES}", actions=(self.verb,))

    def preview(self, session: Session, state: State, change: Change) -> Change | None:
        if self.verb == "autoclean" and "\nDel " not in "\n" + session.output(_SIMULATED_AUTOCLEAN):
            return None
        return change

    def footprint(self, change: Change) -> Footprint | None:
        return Footprint()  # they are only a cache

    def predict(self, state: State, change: Change) -> None:
        """No later step depends on them."""

    def apply(self, session: Session, state: State, change: Change) -> Outcome:
        return Outcome(values_of_run(apt_get(session, [self.verb], self.lock_timeout)))

    def remaining(self, session: Session, state: State) -> Change | None:
        return None

    def returned(self, state: State) -> Mapping[str, Any]:
        return values_of_run([])
