import re
from collections.abc import Iterable
from dataclasses import dataclass, replace

from provision.artifacts.network import Network
from provision.artifacts.staging import (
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
from provision.resources.arguments import arg
from provision.resources.base import Download, Resource
from provision.resources.conda_records import CondaRecords
from provision.resources.state import State
from provision.transport.agent import Call, call
from provision.transport.session import Session

_UNFINISHED = ".provision-installing"


@dataclass(frozen=True)
class _Installer:
    urls: tuple[str, ...]
    sha256: str


def _vouched_for(session: Session, urls: tuple[str, ...], checksums: str) -> _Installer:
    """The digest is the inventory's own, or the one on the publisher's page."""
    if digest := Network.of(session).known_digest(urls[0]):
        return _Installer(urls, digest)
    causes: Iterable[str] = [f"{checksums} is not HTTPS, so anyone on the way could replace it"]
    if not checksums.startswith("http://"):
        try:
            return _Installer(urls, published_digest(session, checksums, file_name(urls[0])))
        except Unreachable:
            raise
        except HostError as error:
            causes = error.problem.causes or [error.problem.message]
    raise HostError(f"cannot get the digest of {file_name(urls[0])}", [*causes, digest_advice(urls[0])], DIGEST_HINT)


@dataclass(frozen=True, kw_only=True)
class CondaInstall(Resource):
    """Miniforge, Miniconda or Anaconda, from an installer whose SHA-256 is checked. One that is there is left alone."""

    fetches_ahead = True
    prefix: str = arg("path", "Where it goes")
    urls: tuple[str, ...] = arg("list", "The installer's addresses, tried in order")
    checksums: str = arg("name", "The URL of a page that gives the installer's SHA-256")
    newest_in: str | None = arg("name", "A mirror's folder, tried first, with one release of it", None)

    def expand(self) -> list[Resource]:
        return [self, CondaRecords(origin=self.origin, prefix=self.prefix)]

    def reads(self) -> list[Call]:
        files = [call("describe", self.account, path=f"{self.prefix}/{name}") for name in ("bin/conda", _UNFINISHED)]
        return [*files, call("find", self.account, patterns=[f"{self.prefix}/*"])]

    def change(self, state: State) -> Change | None:
        conda, unfinished = map(state.file, self.reads()[:2])
        if conda.exists and not unfinished.exists:
            return None
        if state.matches(self.reads()[2]) and not unfinished.exists:
            raise HostError(
                f"{self.prefix} holds other files, and no conda",
                hint="move them, or set `conda: {prefix: ...}`",
            )
        prefix = conda.path.removesuffix("/bin/conda")
        name = file_name(self.urls[0]).removesuffix(".sh")
        name = f"the mirror's {name.split('-')[0]}" if self.newest_in else name
        return Change("+", f"{name} in {prefix}", prefix, fetch=self.urls[:1])

    def _mirrors_release(self, session: Session, folder: str) -> tuple[str, str] | None:
        """Return the address of the release that the mirror has, and that of its digest on the publisher's site."""
        product, pinned, platform = re.split(r"-(\d.*)-(?=Linux)", file_name(self.urls[0]))
        try:
            page = read_page(session, folder + "/")
        except Unreachable:
            raise
        except HostError as error:
            session.say("output", f"the mirror has no installer ({error}); using the makers'")
            return None
        found = re.search(rf"{re.escape(product)}-(\d[\d.-]*)-{re.escape(platform)}", page)
        return found and (f"{folder}/{found[0]}", self.checksums.replace(pinned, found[1]))

    def _installer(self, session: Session) -> _Installer:
        release = self._mirrors_release(session, self.newest_in) if self.newest_in else None
        if release is None:
            return _vouched_for(session, self.urls, self.checksums)
        try:
            return _vouched_for(session, release[:1], release[1])
        except Unreachable:
            raise
        except HostError as error:
            try:
                return _vouched_for(session, self.urls, self.checksums)
            except HostError:
                raise error from None  # the publisher is out of reach, so the mirror's release is the one to name

    def preview(self, session: Session, state: State, change: Change) -> Change | None:
        if state.opaque:  # an earlier task may be what opens the way to it
            return change
        installer = self._installer(session)
        return replace(change, fetch=installer.urls[:1], work=installer)

    def downloads(self, change: Change) -> list[Download]:
        installer: _Installer | None = change.work
        # A mirror's own release may fail and still leave the pinned one to try.
        return [Download(self.urls, sha256(installer.sha256))] if installer and installer.urls == self.urls else []

    def lands_in(self, change: Change) -> tuple[str, float] | None:
        return self.prefix, 3

    def predict(self, state: State, change: Change) -> None:
        state.will_exist(state.file(self.reads()[0]).holding(None))

    def _install(self, session: Session, prefix: str, installer: _Installer) -> None:
        with staged(session, installer.urls, sha256(installer.sha256)) as script:
            session.do("make_directory", path=prefix)
            session.do("touch", path=f"{prefix}/{_UNFINISHED}")
            session.change(["bash", script, "-b", "-u", "-p", prefix])
            session.output([f"{prefix}/bin/conda", "--version"])
            session.do("remove", path=f"{prefix}/{_UNFINISHED}")

    def apply(self, session: Session, state: State, change: Change) -> None:
        prefix, installer = str(change.path), change.work or self._installer(session)
        try:
            self._install(session, prefix, installer)
        except Unreachable:
            raise
        except HostError as error:  # as when the newest release needs a newer glibc
            if installer.urls == self.urls:
                raise
            session.say("output", f"the mirror's installer did not serve ({error}); using the makers'")
            self._install(session, prefix, _vouched_for(session, self.urls, self.checksums))
