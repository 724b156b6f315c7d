"""Single .deb files, and the form of the `apt` task that installs one."""

import posixpath
from dataclasses import dataclass, replace
from typing import Any

from provision import remote
from provision.downloads.session import Session
from provision.downloads.staging import fetch_into, file_name, scratch_folder, staged
from provision.downloads.trust import trusted_source
from provision.model.change import Change, PackageMove
from provision.model.errors import HostError
from provision.resources.apt.run import LOCK_TIMEOUT_SECONDS, ONLY_WHAT_IS_NAMED, apt_get
from provision.resources.apt.service_policy import service_policy
from provision.resources.apt.transaction import parse_simulation
from provision.resources.base import Footprint, Resource
from provision.resources.state import PACKAGES, NotYet, State
from provision.transport.calls import Call

# About how many times the size of its file a package takes once it is installed.
_UNPACKED_SIZE_FACTOR = 2


def identify_deb(session: Session, path: str) -> tuple[str, str]:
    """Return the name and the version of the package in a file on the host."""
    result = session.run_readonly(["dpkg-deb", "--show", "--showformat=${Package} ${Version}", path])
    words = result["stdout"].split()
    if result["status"] or len(words) != 2:
        hint = "the download may be an error page or a login page"
        raise HostError(f"{posixpath.basename(path)} is not a Debian package", hint=hint)
    name, version = words
    return name, version


def move_to(state: State, name: str, version: str) -> PackageMove:
    """Return the move from whatever the host has of a package to this version."""
    present = state.packages.get(name)
    return PackageMove(name, before=present.version if present else None, after=version)


def _withdraw_repair_warning(session: Session, state: State, path: str) -> None:
    """An earlier `apt_repair` may have warned that this package needs its file. That no longer holds."""
    if not state.apt.repair_warnings:
        return
    name, _version = identify_deb(session, path)
    warning = state.apt.repair_warnings.pop(name, None)
    while warning in state.left_undone:
        state.left_undone.remove(warning)


@dataclass(frozen=True, kw_only=True)
class AptDeb(Resource):
    """`apt` with `deb`. Only the file itself can say which package it is, so `preview` decides if there is a change."""

    source: str  # a URL, or a path on the host
    options: tuple[str, ...] = ()  # for apt-get
    lock_timeout: int = LOCK_TIMEOUT_SECONDS
    policy_rc_d: int | None = None

    @property
    def _is_url(self) -> bool:
        return "://" in self.source

    @property
    def subject(self) -> str:
        return self.source

    def source_urls(self) -> list[str]:
        return [self.source]

    def reads(self) -> list[Call[Any]]:
        return [PACKAGES]

    def change(self, state: State) -> Change:
        fetch = (self.source,) if self._is_url else ()
        return Change("+", file_name(self.source), actions=("install", file_name(self.source)), fetch=fetch)

    def preview(self, session: Session, state: State, change: Change) -> Change | None:
        if self._is_url:
            change = replace(change, fetch=(trusted_source(session, self.source),))
            with scratch_folder(session) as folder:
                name, version = identify_deb(session, fetch_into(session, folder, change.fetch))
        else:
            if session.call(remote.files.describe, path=self.source, follow=True)["kind"] != "file":
                raise NotYet(f"{self.source} does not exist on the host")
            name, version = identify_deb(session, self.source)

        present = state.packages.get(name)
        if present and present.installed and present.version == version:
            return None
        return replace(change, summary=f"{name} {version}", actions=("install", f"{name}={version}"))

    def footprint(self, change: Change) -> Footprint | None:
        return Footprint(packages=True)

    def lands_in(self, change: Change) -> tuple[str, float] | None:
        return "/usr", _UNPACKED_SIZE_FACTOR

    def apply(self, session: Session, state: State, change: Change) -> None:
        state.apt.refresh(session, state.files)
        if self._is_url:
            with staged(session, change.fetch) as path:
                self._install(session, state, path)
        else:
            self._install(session, state, self.source)

    def _install(self, session: Session, state: State, path: str) -> None:
        with scratch_folder(session) as folder:
            link = f"{folder}/package.deb"  # apt tells a file from a package name by its ending
            session.call(remote.files.link, path=link, target=path)
            options = [option for option in self.options if option != "--auto-remove"]  # apt would refuse the two
            arguments = [*options, "--no-remove", "install", link]
            # If this fails, so does the real command, whose error is the one to show.
            simulation = session.run_readonly(["apt-get", "--simulate", *ONLY_WHAT_IS_NAMED, *arguments])
            state.announce_packages(parse_simulation(simulation["stdout"]).moves())
            with service_policy(session, self.policy_rc_d) as with_policy:
                apt_get(with_policy, arguments, self.lock_timeout)
        _withdraw_repair_warning(session, state, path)

    def remaining(self, session: Session, state: State) -> Change | None:
        if self._is_url:
            return None  # it would have to be downloaded again to tell
        return self.preview(session, state, self.change(state))
