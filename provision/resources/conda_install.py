import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from provision.artifacts.staging import file_name, published_digest, read_page, sha256, staged
from provision.model.change import Change
from provision.model.errors import HostError, Unreachable
from provision.resources.arguments import arg
from provision.resources.base import Resource
from provision.resources.state import State
from provision.transport.agent import Call, call
from provision.transport.session import Session

_UNFINISHED = ".provision-installing"


@dataclass(frozen=True, kw_only=True)
class CondaInstall(Resource):
    """Miniforge, Miniconda or Anaconda, from an installer whose SHA-256 is checked. One that is there is left alone."""

    fetches_ahead = True
    prefix: str = arg("path", "Where it goes")
    urls: tuple[str, ...] = arg("list", "The installer's addresses, tried in order")
    checksums: str = arg("name", "The URL of a page that gives the installer's SHA-256")
    newest_in: str | None = arg("name", "A mirror's folder, tried first, with one release of it and its .sha256", None)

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

    def preview(self, session: Session, state: State, change: Change) -> Change | None:
        if self.newest_in:
            try:
                return replace(change, fetch=(self._mirrors_release(session, self.newest_in),))
            except Unreachable:
                raise
            except HostError as error:
                session.say("output", f"the mirror has no installer ({error}); using the makers'")
        return change

    def lands_in(self, change: Change) -> tuple[str, float] | None:
        return self.prefix, 3

    def predict(self, state: State, change: Change) -> None:
        state.will_exist(state.file(self.reads()[0]).holding(None))

    def _install(self, session: Session, prefix: str, urls: Sequence[str], checksums: str) -> None:
        with staged(session, urls, sha256(published_digest(session, checksums, file_name(urls[0])))) as installer:
            session.do("make_directory", path=prefix)
            session.do("touch", path=f"{prefix}/{_UNFINISHED}")
            session.change(["bash", installer, "-b", "-u", "-p", prefix])
            session.output([f"{prefix}/bin/conda", "--version"])
            session.do("remove", path=f"{prefix}/{_UNFINISHED}")

    def _mirrors_release(self, session: Session, folder: str) -> str:
        product, _, platform = re.split(r"-(\d.*)-(?=Linux)", file_name(self.urls[0]))
        found = re.search(rf"{re.escape(product)}-\d[\d.-]*-{re.escape(platform)}", read_page(session, folder + "/"))
        if not found:
            raise HostError(f"{folder} lists no {product}")
        return f"{folder}/{found[0]}"

    def apply(self, session: Session, state: State, change: Change) -> None:
        if (url := change.fetch[0]) not in self.urls:
            try:
                self._install(session, str(change.path), [url], f"{url}.sha256")
                return
            except Unreachable:
                raise
            except HostError as error:  # as when the newest release needs a newer glibc
                session.say("output", f"the mirror's installer did not serve ({error}); using the makers'")
        self._install(session, str(change.path), self.urls, self.checksums)
