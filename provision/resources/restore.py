"""The steps of a rollback. Each leaves alone what someone has changed since."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from provision.model.change import DIFF_LIMIT, Change, abridged
from provision.model.errors import HostError
from provision.model.facts import Package
from provision.remote.kept import copy_name
from provision.resources.alternative import Alternative
from provision.resources.apt import disturbs
from provision.resources.apt_files import ARCHIVES, already_fetched, listed, space_for
from provision.resources.apt_run import apt_get, run_waiting_for_locks
from provision.resources.base import Resource
from provision.resources.state import PACKAGES, State
from provision.transport.agent import Call, call
from provision.transport.session import Session

_EXACTLY = ["--allow-downgrades", "--allow-change-held-packages", "--ignore-hold", "--no-install-recommends", "--purge"]


@dataclass(frozen=True, kw_only=True)
class RestoredPackages(Resource):
    versions: Mapping[str, str | None]
    folder: str  # of the kept files
    automatic: frozenset[str]

    def reads(self) -> list[Call]:
        return [PACKAGES]

    def _differing(self, state: State) -> dict[str, str | None]:
        have = {name: package.version if package.installed else "broken" for name, package in state.packages.items()}
        return {name: version for name, version in self.versions.items() if have.get(name) != version}

    def change(self, state: State) -> Change | None:
        return Change("~", f"packages: {abridged(list(differing))}") if (differing := self._differing(state)) else None

    def preview(self, session: Session, state: State, change: Change) -> Change | None:
        differing = self._differing(state)
        wanted = {name: version for name, version in differing.items() if version}
        kept = already_fetched(session, self.folder, wanted) if wanted else {}
        if wanted.keys() - kept.keys():
            state.apt.refresh(session, {})
        else:
            state.apt.without_refresh(session)
        sizes = listed(session, state.apt.options, wanted.items())
        offered = {name for (name, _), entry in sizes.items() if entry.download is not None}
        if gone := [
            f"{name} {version}" for name, version in wanted.items() if name not in kept and name not in offered
        ]:
            hint = "install those by hand from a copy, or from a repository that has them; then roll back again"
            raise HostError("these cannot be restored, since no repository has them now", gone, hint)
        specs = [
            kept.get(name) or (f"{name}={version}" if version else f"{name}-") for name, version in differing.items()
        ]
        transaction = state.apt.simulate(session, _EXACTLY, "install", specs)
        if others := sorted(transaction.removals.keys() - differing.keys()):
            message = f"the rollback would also remove {abridged(others)}, which came since and needs what it undoes"
            raise HostError(message, hint="remove that yourself if you can do without it, then roll back again")
        fetched = [sizes[name, version].download or 0 for name, version in wanted.items() if name not in kept]
        return replace(
            change,
            summary=transaction.counts() or change.summary,
            details=transaction.lines(),
            packages=transaction.moves(),
            removals=tuple(transaction.removals),
            disruptive=disturbs(transaction),
            fetch_bytes=sum(fetched),
            space=space_for(transaction.moves(), sizes),
            work=(specs, list(kept.values())),
        )

    def predict(self, state: State, change: Change) -> None:
        for name, version in self.versions.items():
            state.packages.pop(name, None)
            state.packages.update({name: Package(version)} if version else {})
        state.packages_will_change = True

    def apply(self, session: Session, state: State, change: Change) -> None:
        specs, files = change.work
        if files:  # or apt would fetch again those that a repository has
            session.output(["cp", "-t", ARCHIVES, *files], timeout=3600)
        apt_get(session, [*_EXACTLY, "install", *specs])
        if automatic := [move.name for move in change.packages if move.after and move.name in self.automatic]:
            run_waiting_for_locks(session, ["apt-mark", "auto", *automatic])


@dataclass(frozen=True, kw_only=True)
class RestoredHolds(Resource):
    held: Mapping[str, bool]

    def reads(self) -> list[Call]:
        return [PACKAGES]

    def change(self, state: State) -> Change | None:
        names = [
            name for name, held in self.held.items() if name in state.packages and state.packages[name].held != held
        ]
        return Change("~", f"the holds on {len(names)} packages, as they were", work=names) if names else None

    def predict(self, state: State, change: Change) -> None:
        pass

    def apply(self, session: Session, state: State, change: Change) -> None:
        for verb, held in (("hold", True), ("unhold", False)):
            if names := [name for name in change.work if self.held[name] == held]:
                run_waiting_for_locks(session, ["apt-mark", verb, *names])


@dataclass(frozen=True, kw_only=True)
class RestoredFile(Resource):
    path: str
    marks: Mapping[str, Any] | None  # None: it was not there
    folder: str
    hidden: bool = False  # its contents may be secret

    def reads(self) -> list[Call]:
        contents = [self.path, f"{self.folder}/{copy_name(self.path)}"] if self.marks else [self.path]
        return [
            call("fingerprint", self.account, path=self.path),
            *(call("describe", self.account, path=path, content=DIFF_LIMIT) for path in contents),
        ]

    def change(self, state: State) -> Change | None:
        now = state.value(self.reads()[0])
        if now == self.marks:
            return None
        if not self.marks:
            return Change("-", self.path, self.path)
        current, copy = map(state.file, self.reads()[1:])
        if self.marks["kind"] == "file" and not copy.exists:
            raise HostError(
                f"the copy of {self.path} has been removed from {self.folder}", hint="restore that file by hand"
            )
        shown = not self.hidden and current.content is not None and copy.content is not None
        return Change("~" if now else "+", self.path, self.path, *((current.content, copy.content) if shown else ()))

    def predict(self, state: State, change: Change) -> None:
        state.packages_will_change = True

    def apply(self, session: Session, state: State, change: Change) -> None:
        session.do("restore_file", path=self.path, marks=self.marks, folder=self.folder)

    def remaining(self, session: Session, state: State) -> Change | None:
        now = state.value(self.reads()[0])
        is_full_folder = not self.marks and now and now["kind"] == "directory"
        same = now and self.marks and all(now.get(key) == self.marks.get(key) for key in ("kind", "content", "target"))
        return None if is_full_folder or same else self.change(state)


@dataclass(frozen=True, kw_only=True)
class RestoredLink(Alternative):
    def change(self, state: State) -> Change | None:
        """The same apply may have brought what it first pointed at."""
        return super().change(state) if state.uncertain or state.file(self.reads()[1]).exists else None


@dataclass(frozen=True, kw_only=True)
class RestoredEnv(Resource):
    prefix: str
    contents: list[str] | None  # None: it was not there
    copy: str

    def reads(self) -> list[Call]:
        return [
            call("env_contents", self.account, prefix=self.prefix),
            call("env_contents", self.account, prefix=self.copy),
        ]

    def change(self, state: State) -> Change | None:
        now, kept = map(state.value, self.reads())
        label = f"env {self.prefix.rpartition('/')[2]}"
        if now == self.contents:
            return None
        if self.contents is None:
            return Change("-", label, self.prefix, disruptive=True, env=self.prefix)
        if kept != self.contents:
            raise HostError(
                f"the copy of {label} in {self.copy} is missing or changed", hint="rebuild the env with `apply`"
            )
        sides = [{name.rpartition(".")[0] for name in side or ()} for side in (now, kept)]
        details = [
            *(f"- {name}" for name in sorted(sides[0] - sides[1])),
            *(f"+ {name}" for name in sorted(sides[1] - sides[0])),
        ]
        return Change(
            "~" if now else "+",
            f"{label}, as it was",
            self.prefix,
            details=tuple(details),
            disruptive=True,
            env=self.prefix,
        )

    def predict(self, state: State, change: Change) -> None:
        pass

    def apply(self, session: Session, state: State, change: Change) -> None:
        session.do("restore_env", prefix=self.prefix, copy=None if self.contents is None else self.copy)
