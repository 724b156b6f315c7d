from dataclasses import dataclass

from provision.artifacts.staging import file_name, published_digest, sha256, staged
from provision.model.change import Change
from provision.model.errors import HostError
from provision.resources.arguments import arg
from provision.resources.base import Resource
from provision.resources.state import State
from provision.transport.agent import Call, call
from provision.transport.session import Session

_UNFINISHED = ".provision-installing"


@dataclass(frozen=True, kw_only=True)
class CondaInstall(Resource):
    """Miniforge, Miniconda or Anaconda, from an installer whose SHA-256 is checked. One that is there is left alone."""

    prefix: str = arg("path", "Where it goes")
    urls: tuple[str, ...] = arg("list", "The installer's addresses, tried in order")
    checksums: str = arg("name", "The URL of a page that gives the installer's SHA-256")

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
        return Change("+", f"{file_name(self.urls[0]).removesuffix('.sh')} in {prefix}", prefix, fetch=self.urls[-1:])

    def predict(self, state: State, change: Change) -> None:
        state.will_exist(state.file(self.reads()[0]).holding(None))

    def apply(self, session: Session, state: State, change: Change) -> None:
        digest = published_digest(session, self.checksums, file_name(self.urls[0]))
        with staged(session, self.urls, sha256(digest)) as installer:
            session.do("make_directory", path=change.path)
            session.do("touch", path=f"{change.path}/{_UNFINISHED}")
            session.change(["bash", installer, "-b", "-u", "-p", str(change.path)])
            session.output([f"{change.path}/bin/conda", "--version"])
            session.do("remove", path=f"{change.path}/{_UNFINISHED}")
