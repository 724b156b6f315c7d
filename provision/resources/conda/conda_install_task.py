"""The `conda_install` task."""

import re
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from provision import remote
from provision.downloads.session import Session
from provision.downloads.staging import (
    DIGEST_HINT,
    digest_advice,
    file_name,
    published_digest,
    read_page,
    sha256,
    staged,
)
from provision.model.change import Change
from provision.model.errors import HostError, Unreachable
from provision.remote.env_places import CONDA_REMOVED
from provision.resources.arguments import arg
from provision.resources.base import Download, Resource
from provision.resources.conda.conda_records_task import CondaRecords
from provision.resources.conda.output import tips_to_log
from provision.resources.state import State
from provision.transport.calls import Call

# This file is in the prefix while the installer runs, so the next run knows that what it finds there is ours.
_UNFINISHED_MARK = ".provision-installing"
_VERSION_IN_FILE_NAME = re.compile(r"-(\d.*)-(?=Linux)")  # `-25.3.1-0-` in Miniforge3-25.3.1-0-Linux-x86_64.sh
_UNPACKED_PER_DOWNLOADED_BYTE = 3


class _Release(NamedTuple):
    urls: tuple[str, ...]  # of its installer, tried in order
    checksums: str  # the publisher's page that has the installer's digest


class _Installer(NamedTuple):
    urls: tuple[str, ...]
    sha256: str


@dataclass(frozen=True)
class CondaInstallWork:
    installer: _Installer | None = None  # None until the sources have been asked


def _with_digest(session: Session, release: _Release) -> _Installer:
    """Return a release's installer, with the digest from the inventory or lock, or else from the publisher's page."""
    url = release.urls[0]
    if digest := session.network.known_digest(url):
        return _Installer(release.urls, digest)

    if release.checksums.startswith("http://"):
        causes = [f"{release.checksums} is not HTTPS, so anyone on the way could replace it"]
    else:
        try:
            return _Installer(release.urls, published_digest(session, release.checksums, file_name(url)))
        except Unreachable:
            raise
        except HostError as error:
            causes = list(error.problem.causes) or [error.problem.message]
    raise HostError(f"cannot get the digest of {file_name(url)}", [*causes, digest_advice(url)], DIGEST_HINT)


def _run_installer(session: Session, prefix: str, installer: _Installer) -> None:
    mark = f"{prefix}/{_UNFINISHED_MARK}"
    with staged(session, installer.urls, sha256(installer.sha256)) as script:
        session.call(remote.files.make_directory, path=prefix)
        session.call(remote.files.touch, path=mark)
        session.run_job(["bash", script, "-b", "-u", "-p", prefix], progress=tips_to_log(session))
        session.output([f"{prefix}/bin/conda", "--version"])  # an installer can succeed and leave a conda that fails
        session.call(remote.files.remove, path=f"{prefix}/{CONDA_REMOVED}")
        session.call(remote.files.remove, path=mark)


@dataclass(frozen=True, kw_only=True)
class CondaInstall(Resource):
    """Installs Miniforge, Miniconda or Anaconda, checking the installer's SHA-256. An existing conda is left alone."""

    fetches_ahead = True
    prefix: str = arg("path", "The folder to install it in")
    urls: tuple[str, ...] = arg("list", "The installer's addresses, tried in order")
    checksums: str = arg("name", "The URL of a page that gives the installer's SHA-256")
    newest_in: str | None = arg(
        "name", "The URL of a mirror's folder that holds a single release. That release is tried before `urls`", None
    )

    def source_urls(self) -> list[str]:
        return [*self.urls, str(self.checksums), str(self.newest_in)]

    @property
    def target_path(self) -> str | None:
        return self.prefix

    def expand(self) -> list[Resource]:
        return [self, CondaRecords(origin=self.origin, prefix=self.prefix)]

    @property
    def _program_read(self) -> Call[Any]:
        return Call(remote.files.describe, path=f"{self.prefix}/bin/conda").as_account(self.account)

    @property
    def _mark_read(self) -> Call[Any]:
        return Call(remote.files.describe, path=f"{self.prefix}/{_UNFINISHED_MARK}").as_account(self.account)

    @property
    def _contents_read(self) -> Call[Any]:
        return Call(remote.files.find, patterns=[f"{self.prefix}/*"]).as_account(self.account)

    @property
    def _removal_mark_read(self) -> Call[Any]:
        return Call(remote.files.describe, path=f"{self.prefix}/{CONDA_REMOVED}").as_account(self.account)

    def reads(self) -> list[Call[Any]]:
        return [self._program_read, self._mark_read, self._removal_mark_read, self._contents_read]

    def change(self, state: State) -> Change | None:
        program = state.file(self._program_read)
        was_interrupted = state.file(self._mark_read).exists
        if program.exists and not was_interrupted:
            return None
        was_removed = state.file(self._removal_mark_read).exists  # what is there is then its envs
        if state.matches(self._contents_read) and not was_interrupted and not was_removed:
            hint = "move them, or set `conda: {prefix: ...}`"
            raise HostError(f"{self.prefix} holds other files, and no conda", hint=hint)

        prefix = program.path.removesuffix("/bin/conda")  # with any `~` expanded
        release = file_name(self.urls[0]).removesuffix(".sh")
        if self.newest_in:
            product, _, _ = release.partition("-")
            summary = f"the mirror's {product} in {prefix}"
            actions = ("install_from_mirror", product)
        else:
            summary = f"{release} in {prefix}"
            actions = ("install", release)
        return Change("+", summary, prefix, actions=actions, fetch=self.urls[:1], work=CondaInstallWork())

    @property
    def _pinned_release(self) -> _Release:
        return _Release(self.urls, self.checksums)

    def _release_on_mirror(self, session: Session) -> _Release | None:
        """Return the release in the mirror's folder, if the task names one and it has a release."""
        if not self.newest_in:
            return None
        product, pinned_version, platform = _VERSION_IN_FILE_NAME.split(file_name(self.urls[0]))
        try:
            page = read_page(session, self.newest_in + "/")
        except Unreachable:
            raise
        except HostError as error:
            session.say("output", f"the mirror has no installer ({error}); using the publisher's")
            return None
        found = re.search(rf"{re.escape(product)}-(?P<version>\d[\d.-]*)-{re.escape(platform)}", page)
        if not found:
            return None
        url = f"{self.newest_in}/{found[0]}"
        return _Release((url,), self.checksums.replace(pinned_version, found["version"]))

    def _choose_installer(self, session: Session) -> _Installer:
        """Return the mirror's release if its digest can be had, and otherwise the pinned one."""
        on_mirror = self._release_on_mirror(session)
        if on_mirror is None:
            return _with_digest(session, self._pinned_release)
        try:
            return _with_digest(session, on_mirror)
        except Unreachable:
            raise
        except HostError as error:
            try:
                return _with_digest(session, self._pinned_release)
            except HostError:
                raise error from None  # the publisher is out of reach, so the mirror's release is the one to name

    def preview(self, session: Session, state: State, change: Change) -> Change | None:
        if state.opaque:  # an earlier task may be what lets the host reach the sources
            return change
        installer = self._choose_installer(session)
        return replace(change, fetch=installer.urls[:1], work=CondaInstallWork(installer))

    def downloads(self, change: Change) -> list[Download]:
        if not change.fetch:  # the plan cannot tell yet what the task will do
            return []
        installer = change.work_as(CondaInstallWork).installer
        # A mirror's own release is not a must: it may fail and still leave the pinned one to try.
        if installer is None or installer.urls != self.urls:
            return []
        return [Download(self.urls, sha256(installer.sha256))]

    def lands_in(self, change: Change) -> tuple[str, float] | None:
        return self.prefix, _UNPACKED_PER_DOWNLOADED_BYTE

    def predict(self, state: State, change: Change) -> None:
        state.will_exist(state.file(self._program_read).holding(None))

    def apply(self, session: Session, state: State, change: Change) -> None:
        prefix = str(change.path)
        installer = change.work_as(CondaInstallWork).installer or self._choose_installer(session)
        try:
            _run_installer(session, prefix, installer)
        except Unreachable:
            raise
        except HostError as error:  # as when the newest release needs a newer glibc
            if installer.urls == self.urls:
                raise
            session.say("output", f"the mirror's installer failed ({error}); using the publisher's")
            _run_installer(session, prefix, _with_digest(session, self._pinned_release))


TASK = CondaInstall
