"""The steps of a rollback. Each leaves alone what someone has changed since."""

import stat
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from provision.model.change import DIFF_LIMIT, Change, abridged
from provision.model.errors import HostError
from provision.model.facts import Package
from provision.remote.kept import copy_name
from provision.resources.alternative import Alternative
from provision.resources.apt_files import ARCHIVES, already_fetched, listed, space_for
from provision.resources.apt_request import Request, carry_out, simulated
from provision.resources.apt_run import run_waiting_for_locks
from provision.resources.base import Resource
from provision.resources.env_situation import EnvSituation
from provision.resources.kernel_companions import kernels_after
from provision.resources.state import PACKAGES, State
from provision.transport.agent import Call, call
from provision.transport.session import Session

EXACTLY = Request("install", options=("--allow-downgrades", "--no-install-recommends", "--purge"), may_release=("*",))


def restoring(session: Session, state: State, versions: Mapping[str, str | None], folder: str) -> dict[str, str | None]:
    """Return what to tell apt for each package: its kept file, a version or a removal. None if nowhere has it."""
    wanted = {name: version for name, version in versions.items() if version}
    kept = already_fetched(session, folder, wanted) if wanted else {}
    if wanted.keys() - kept.keys():
        state.apt.refresh(session, {})
    else:
        state.apt.without_refresh(session)
    offered = listed(session, state.apt.options, wanted.items())
    specs: dict[str, str | None] = {}
    for name, version in versions.items():
        if version is None:
            specs[name] = f"{name}-"
        elif name in kept:
            specs[name] = kept[name]
        elif (name, version) in offered and offered[name, version].download is not None:
            specs[name] = f"{name}={version}"
        else:
            specs[name] = None
    return specs


def differing_from(versions: Mapping[str, str | None], packages: Mapping[str, Package]) -> dict[str, str | None]:
    have = {name: package.version if package.installed else "broken" for name, package in packages.items()}
    return {name: version for name, version in versions.items() if have.get(name) != version}


@dataclass(frozen=True, kw_only=True)
class RestoredPackages(Resource):
    versions: Mapping[str, str | None]
    folder: str  # of the kept files
    automatic: frozenset[str]

    def reads(self) -> list[Call]:
        return [PACKAGES]

    def change(self, state: State) -> Change | None:
        differing = differing_from(self.versions, state.packages)
        return Change("~", f"packages: {abridged(list(differing))}") if differing else None

    def preview(self, session: Session, state: State, change: Change) -> Change | None:
        differing = differing_from(self.versions, state.packages)
        specs = restoring(session, state, differing, self.folder)
        if gone := [f"{name} {differing[name]}" for name, spec in specs.items() if spec is None]:
            hint = "`provision rollback --partial` undoes the rest; or install those from a copy, and roll back again"
            raise HostError("these cannot be restored, since no repository has them now", gone, hint)
        request = simulated(session, state, replace(EXACTLY, specs=tuple(filter(None, specs.values()))))
        transaction = request.transaction
        if others := sorted(transaction.removals.keys() - differing.keys()):
            message = f"the rollback would also remove {abridged(others)}, which came since and needs what it undoes"
            raise HostError(message, hint="remove that yourself if you can do without it, then roll back again")
        sizes = listed(session, state.apt.options, transaction.installs.items())
        fetched = [
            entry.download or 0 for (name, version), entry in sizes.items() if f"{name}={version}" in request.specs
        ]
        return replace(
            change,
            summary=transaction.counts() or change.summary,
            details=transaction.lines(),
            packages=transaction.moves(),
            removals=tuple(transaction.removals),
            disruptive=transaction.is_disruptive,
            fetch_bytes=sum(fetched),
            space=space_for(transaction.moves(), sizes),
            work=replace(request, automatic=tuple(name for name in transaction.installs if name in self.automatic)),
        )

    def predict(self, state: State, change: Change) -> None:
        state.will_have_packages(change.work.transaction.applied_to(state.packages))
        state.will_have_kernel(kernels_after(state.kernel, change.work.transaction))
        state.packages_will_change = True

    def apply(self, session: Session, state: State, change: Change) -> None:
        files = [spec for spec in change.work.specs if spec.startswith("/")]
        if files:  # or apt would fetch again those that a repository has
            session.output(["cp", "-t", ARCHIVES, *files], timeout=3600)
        carry_out(session, state, change.work)


@dataclass(frozen=True, kw_only=True)
class RestoredHolds(Resource):
    held: Mapping[str, bool]

    def reads(self) -> list[Call]:
        return [PACKAGES]

    def change(self, state: State) -> Change | None:
        names = [
            name for name, held in self.held.items() if name in state.packages and state.packages[name].held != held
        ]
        return Change("~", f"the holds on {abridged(names, 3)}, as they were", work=names) if names else None

    def predict(self, state: State, change: Change) -> None:
        pass

    def apply(self, session: Session, state: State, change: Change) -> None:
        for verb, held in (("hold", True), ("unhold", False)):
            if names := [name for name in change.work if self.held[name] == held]:
                run_waiting_for_locks(session, ["apt-mark", verb, *names])


@dataclass(frozen=True, kw_only=True)
class RestoredAutomaticMarks(Resource):
    """A transaction puts these back as its last act, so this has work only after an interrupted one."""

    automatic: frozenset[str]

    def reads(self) -> list[Call]:
        # apt-mark would otherwise write apt's cache, and a plan changes nothing.
        no_cache = ["-o", "Dir::Cache::pkgcache=", "-o", "Dir::Cache::srcpkgcache="]
        return [PACKAGES, call("run", argv=["apt-mark", *no_cache, "showauto"])]

    def change(self, state: State) -> Change | None:
        if state.packages_will_change:
            return None
        marked = state.value(self.reads()[1])["stdout"].split()
        names = sorted(self.automatic.intersection(state.packages).difference(marked))
        return Change("~", f"mark {abridged(names, 3)} as automatically installed", work=names) if names else None

    def predict(self, state: State, change: Change) -> None:
        pass

    def apply(self, session: Session, state: State, change: Change) -> None:
        run_waiting_for_locks(session, ["apt-mark", "auto", *change.work])


@dataclass(frozen=True, kw_only=True)
class RestoredFile(Resource):
    path: str
    marks: Mapping[str, Any] | None  # None: it was not there
    seen: Mapping[str, Any] | None  # what the plan found there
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
            details = ("> it stays if other files are left in it",) if now["kind"] == "directory" else ()
            return Change("-", self.path, self.path, details=details)
        current, copy = map(state.file, self.reads()[1:])
        if self.marks["kind"] == "file" and not copy.exists:
            raise HostError(
                f"the copy of {self.path} has been removed from {self.folder}", hint="restore that file by hand"
            )
        shown = not self.hidden and current.content is not None and copy.content is not None
        before, after = (current.content, copy.content) if shown else (None, None)
        was_private = not self.marks["mode"] & stat.S_IROTH
        return Change("~" if now else "+", self.path, self.path, before, after, private=was_private)

    def predict(self, state: State, change: Change) -> None:
        state.packages_will_change = True

    def apply(self, session: Session, state: State, change: Change) -> None:
        state.note_saved(
            session.do("restore_file", path=self.path, marks=self.marks, folder=self.folder, seen=self.seen)
        )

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
    was_interrupted: bool  # the run that changed it was cut off, and may have left half a package
    fates: tuple[str, ...]  # what becomes of people's files in it, for the plan

    def reads(self) -> list[Call]:
        return [
            call("sound_env_contents", self.account, prefix=self.prefix),
            call("env_contents", self.account, prefix=self.copy),
            call("env_situation", self.account, prefix=self.prefix),
        ]

    def change(self, state: State) -> Change | None:
        now, kept, found = map(state.value, self.reads())
        situation = EnvSituation.of(found)
        label = f"env {self.prefix.rpartition('/')[2]}"
        is_tidy = not (situation.predecessor or situation.has_leftover or situation.is_half_built)
        if now == self.contents and is_tidy:
            return None
        situation.require_movable(self.prefix.rpartition("/")[2])
        change = Change("-", label, self.prefix, details=self.fates, disruptive=True, env=self.prefix)
        if self.contents is None:
            return change
        if now != self.contents and kept != self.contents:
            raise HostError(
                f"the copy of {label} in {self.copy} is missing or changed", hint="rebuild the env with `apply`"
            )
        going, coming = ({name.rpartition(".")[0] for name in side or ()} for side in (now, self.contents))
        details = [f"- {name}" for name in sorted(going - coming)] + [f"+ {name}" for name in sorted(coming - going)]
        return replace(
            change,
            kind="~" if now else "+",
            summary=f"{label}, as it was",
            details=(*details, *self.fates),
            work=now != self.contents,  # whether the copy is needed
        )

    def predict(self, state: State, change: Change) -> None:
        pass

    def apply(self, session: Session, state: State, change: Change) -> None:
        if self.contents is None:
            saved = session.do("remove_env", prefix=self.prefix)
        elif change.work:
            saved = session.do("restore_env", prefix=self.prefix, copy=self.copy, was_interrupted=self.was_interrupted)
        else:
            saved = session.do("put_env_back", prefix=self.prefix) + session.do("clear_leftover", prefix=self.prefix)
        state.note_saved(saved)
