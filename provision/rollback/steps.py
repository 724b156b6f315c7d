"""The steps of a rollback. Each puts back one kind of thing: packages, a file, a link or an env."""

import posixpath
import stat
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from provision import remote
from provision.downloads.session import Session
from provision.model.change import DIFF_LIMIT, Change, abridged
from provision.model.errors import HostError
from provision.model.facts import Package
from provision.remote.kept import copy_name
from provision.resources.apt.kernel_companions import kernels_after
from provision.resources.apt.package_files import ARCHIVES, already_fetched, package_records, space_for
from provision.resources.apt.request import Request, carry_out, simulate_request
from provision.resources.base import Resource, Reversal
from provision.resources.conda.env_status import EnvStatus
from provision.resources.state import PACKAGES, State
from provision.resources.system.alternative_task import Alternative
from provision.resources.system.command_task import Command
from provision.transport.calls import Call

Versions = Mapping[str, str | None]  # by package; None means that it is not installed
AptSpecs = Mapping[str, str | None]  # what to tell apt, by package; None means that its version cannot be had

_COPY_TIMEOUT = 3600
_EXACT_VERSIONS = ("--allow-downgrades", "--no-install-recommends", "--purge")


def differing_from(versions: Versions, packages: Mapping[str, Package]) -> dict[str, str | None]:
    """Return those of the versions that the host does not have. A half-installed package always differs."""
    present = {name: package.version if package.installed else "broken" for name, package in packages.items()}
    return {name: version for name, version in versions.items() if present.get(name) != version}


def specs_to_restore(session: Session, state: State, versions: Versions, folder: str) -> dict[str, str | None]:
    """Return what to tell apt for each package: its kept file in the folder, a version to download, or a removal."""
    wanted = {name: version for name, version in versions.items() if version}
    kept_files = already_fetched(session, folder, wanted) if wanted else {}
    if wanted.keys() - kept_files.keys():
        state.apt.refresh(session, {})
    else:
        state.apt.without_refresh(session)
    offered = package_records(session, state.apt.options, wanted.items())

    specs: dict[str, str | None] = {}
    for name, version in versions.items():
        if version is None:
            specs[name] = f"{name}-"
        elif name in kept_files:
            specs[name] = kept_files[name]
        elif (name, version) in offered and offered[name, version].download is not None:
            specs[name] = f"{name}={version}"
        else:
            specs[name] = None
    return specs


def simulate_restoring(session: Session, state: State, specs: AptSpecs) -> Request:
    """Return a request for exactly these packages, with the transaction that apt would carry out."""
    available = tuple(spec for spec in specs.values() if spec)
    request = Request("install", specs=available, options=_EXACT_VERSIONS, may_release=("*",))
    return simulate_request(session, state, request)


@dataclass(frozen=True, kw_only=True)
class RestoredPackages(Resource):
    """Takes Debian packages back to their former versions, in one transaction."""

    versions: Versions
    folder: str  # holds the kept package files
    automatic: frozenset[str]  # the packages that were marked as automatically installed

    def reads(self) -> list[Call[Any]]:
        return [PACKAGES]

    def change(self, state: State) -> Change | None:
        differing = differing_from(self.versions, state.packages)
        if not differing:
            return None
        actions = [f"{name}={version}" if version else f"{name}-" for name, version in differing.items()]
        return Change("~", f"packages: {abridged(list(differing))}", actions=("install", *sorted(actions)))

    def _request(self, session: Session, state: State) -> Request:
        """Return the request to apt, unless a version cannot be had or apt would remove other packages."""
        differing = differing_from(self.versions, state.packages)
        specs = specs_to_restore(session, state, differing, self.folder)
        unavailable = [f"{name} {differing[name]}" for name, spec in specs.items() if spec is None]
        if unavailable:
            hint = "`provision rollback --partial` undoes the rest; or install those from a copy, and roll back again"
            raise HostError("these cannot be restored, since no repository has them now", unavailable, hint)

        request = simulate_restoring(session, state, specs)
        others = sorted(request.transaction.removals.keys() - differing.keys())
        if others:
            message = f"the rollback would also remove {abridged(others)}, which came since and needs what it undoes"
            raise HostError(message, hint="remove that yourself if you can do without it, then roll back again")
        return request

    def preview(self, session: Session, state: State, change: Change) -> Change | None:
        request = self._request(session, state)
        transaction = request.transaction
        sizes = package_records(session, state.apt.options, transaction.installs.items())
        fetch_bytes = 0
        for (name, version), entry in sizes.items():
            if f"{name}={version}" in request.specs:  # the others come from kept files
                fetch_bytes += entry.download or 0
        automatic = tuple(name for name in transaction.installs if name in self.automatic)
        return replace(
            change,
            summary=transaction.counts() or change.summary,
            details=transaction.lines(),
            packages=transaction.moves(),
            removals=tuple(transaction.removals),
            disruptive=transaction.is_disruptive,
            fetch_bytes=fetch_bytes,
            space=space_for(transaction.moves(), sizes),
            work=replace(request, automatic=automatic),
        )

    def predict(self, state: State, change: Change) -> None:
        transaction = change.work_as(Request).transaction
        state.will_have_packages(transaction.applied_to(state.packages))
        state.will_have_kernel(kernels_after(state.kernel, transaction))
        state.packages_will_change = True

    def apply(self, session: Session, state: State, change: Change) -> None:
        request = change.work_as(Request)
        kept_files = [spec for spec in request.specs if spec.startswith("/")]
        if kept_files:
            # Unless they are in its cache, apt downloads again those that a repository has.
            session.output(["cp", "-t", ARCHIVES, *kept_files], timeout=_COPY_TIMEOUT)
        carry_out(session, state, request)


@dataclass(frozen=True, kw_only=True)
class RestoredFile(Resource):
    """Puts back a file, folder or link from its copy, or removes one that the apply made."""

    path: str
    former: dict[str, Any] | None  # its fingerprint before the apply, or None if it was not there
    seen: dict[str, Any] | None  # its fingerprint when the plan was made
    folder: str  # holds the copy
    hidden: bool = False  # its contents may be secret

    @property
    def target_path(self) -> str | None:
        return self.path

    @property
    def _fingerprint(self) -> Call[Any]:
        return Call(remote.kept.fingerprint, path=self.path).as_account(self.account)

    @property
    def _current_file(self) -> Call[Any]:
        return Call(remote.files.describe, path=self.path, content=DIFF_LIMIT).as_account(self.account)

    @property
    def _copy_file(self) -> Call[Any]:
        copy = f"{self.folder}/{copy_name(self.path)}"
        return Call(remote.files.describe, path=copy, content=DIFF_LIMIT).as_account(self.account)

    def reads(self) -> list[Call[Any]]:
        if not self.former:
            return [self._fingerprint, self._current_file]
        return [self._fingerprint, self._current_file, self._copy_file]

    def _removal(self, is_folder: bool) -> Change:
        change = Change("-", f"remove {self.path}", self.path, actions=("remove",))
        if not is_folder:
            return change
        return replace(change, details=("> it stays if other files are left in it",), actions=("remove", "if-empty"))

    def change(self, state: State) -> Change | None:
        now = state.value(self._fingerprint)
        if now == self.former:
            return None
        if not self.former:
            return self._removal(is_folder=now["kind"] == "directory")

        current = state.file(self._current_file)
        copy = state.file(self._copy_file)
        if self.former["kind"] == "file" and not copy.exists:
            message = f"the copy of {self.path} has been removed from {self.folder}"
            raise HostError(message, hint="restore that file by hand")
        was_private = not self.former["mode"] & stat.S_IROTH
        actions = ("restore", self.former["kind"])
        change = Change("~" if now else "+", self.path, self.path, actions=actions, private=was_private)
        if self.hidden or current.content is None or copy.content is None:
            return change
        return replace(change, before=current.content, after=copy.content)

    def predict(self, state: State, change: Change) -> None:
        state.packages_will_change = True

    def apply(self, session: Session, state: State, change: Change) -> None:
        saved = session.call(
            remote.kept.restore_file, path=self.path, marks=self.former, folder=self.folder, seen=self.seen
        )
        state.note_saved(saved)

    def remaining(self, session: Session, state: State) -> Change | None:
        now = state.value(self._fingerprint)
        if not now:
            return self.change(state)
        if self.former:
            is_done = all(now.get(key) == self.former.get(key) for key in ("kind", "content", "target"))
        else:
            is_done = now["kind"] == "directory"  # it stays, since other files are in it
        return None if is_done else self.change(state)


@dataclass(frozen=True, kw_only=True)
class RestoredLink(Alternative):
    """Points a link at what it pointed at before."""

    def change(self, state: State) -> Change | None:
        # The same apply may have brought the former target, which is then gone again.
        if not state.uncertain and not state.file(self.target_file).exists:
            return None
        return super().change(state)


@dataclass(frozen=True)
class _EnvRestoration:
    needs_copy: bool  # otherwise the env has the right packages, and only an interrupted rebuild is tidied up


def _package_names(contents: list[str] | None) -> set[str]:
    """Return the names of an env's package records, without endings such as `.json` and `.dist-info`."""
    return {name.rpartition(".")[0] for name in contents or ()}


@dataclass(frozen=True, kw_only=True)
class RestoredEnv(Resource):
    """Puts back an env from its copy, or removes one that the apply made."""

    prefix: str
    contents: list[str] | None  # its package records before the apply, or None if it was not there
    copy: str
    was_interrupted: bool  # the run that changed it was cut off, and may have left half a package
    peoples_files: tuple[str, ...]  # the files that people have added to it or edited
    fates: tuple[str, ...]  # lines for the plan that say what becomes of those

    @property
    def target_path(self) -> str | None:
        return self.prefix

    @property
    def _current_contents(self) -> Call[Any]:
        return Call(remote.kept.sound_env_contents, prefix=self.prefix).as_account(self.account)

    @property
    def _contents_of_copy(self) -> Call[Any]:
        return Call(remote.kept.env_contents, prefix=self.copy).as_account(self.account)

    @property
    def _status(self) -> Call[Any]:
        return Call(remote.env_moves.env_status, prefix=self.prefix).as_account(self.account)

    def reads(self) -> list[Call[Any]]:
        return [self._current_contents, self._contents_of_copy, self._status]

    def _package_lines(self, now: list[str] | None) -> list[str]:
        current = _package_names(now)
        former = _package_names(self.contents)
        removed = [f"- {name}" for name in sorted(current - former)]
        added = [f"+ {name}" for name in sorted(former - current)]
        return removed + added

    def change(self, state: State) -> Change | None:
        now = state.value(self._current_contents)
        contents_of_copy = state.value(self._contents_of_copy)
        status = EnvStatus.of(state.value(self._status))
        needs_copy = now != self.contents
        is_untidy = status.predecessor or status.has_leftover or status.is_half_built
        if not needs_copy and not is_untidy:
            return None

        name = posixpath.basename(self.prefix)
        status.require_movable(name)
        if self.contents is None:
            return Change(
                "-",
                f"remove env {name}",
                self.prefix,
                details=self.fates,
                actions=("remove", *self.peoples_files),
                disruptive=True,
                env=self.prefix,
            )

        if needs_copy and contents_of_copy != self.contents:
            message = f"the copy of env {name} in {self.copy} is missing or changed"
            raise HostError(message, hint="rebuild the env with `apply`")
        package_lines = self._package_lines(now)
        return Change(
            "~" if now else "+",
            f"env {name}, as it was",
            self.prefix,
            details=(*package_lines, *self.fates),
            actions=("restore", *package_lines, *self.peoples_files),
            disruptive=True,
            env=self.prefix,
            work=_EnvRestoration(needs_copy),
        )

    def predict(self, state: State, change: Change) -> None:
        """No later step depends on an env."""

    def apply(self, session: Session, state: State, change: Change) -> None:
        if self.contents is None:
            saved = session.call(remote.env_moves.remove_env, prefix=self.prefix)
        elif change.work_as(_EnvRestoration).needs_copy:
            saved = session.call(
                remote.env_moves.restore_env, prefix=self.prefix, copy=self.copy, was_interrupted=self.was_interrupted
            )
        else:
            saved = session.call(remote.env_moves.put_env_back, prefix=self.prefix)
            saved = saved + session.call(remote.env_moves.clear_leftover, prefix=self.prefix)
        state.note_saved(saved)


@dataclass(frozen=True, kw_only=True)
class Reversed(Resource):
    """Runs the command that undoes a change such as a mount."""

    reversal: Reversal

    @property
    def _is_done_read(self) -> Call[Any]:
        return Call(remote.commands.run, argv=list(self.reversal.is_done)).as_account(self.reversal.account)

    def reads(self) -> list[Call[Any]]:
        return [self._is_done_read]

    def change(self, state: State) -> Change | None:
        if state.value(self._is_done_read)["status"] == 0:
            return None
        return Change("~", self.reversal.summary, actions=("run", *self.reversal.argv))

    def predict(self, state: State, change: Change) -> None:
        """No later step depends on it."""

    def apply(self, session: Session, state: State, change: Change) -> None:
        session.run_job(self.reversal.argv)


def title_of(resource: Resource) -> str:
    """Return the title of a rollback's step."""
    if isinstance(resource, Reversed):
        return resource.reversal.summary
    if isinstance(resource, Command):
        return f"run {' '.join(resource.argv)}"
    is_new_file = isinstance(resource, RestoredFile) and not resource.former
    is_new_env = isinstance(resource, RestoredEnv) and resource.contents is None
    verb = "remove" if is_new_file or is_new_env else "restore"
    return f"{verb} {resource.subject or 'packages'}"
