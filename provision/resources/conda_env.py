import base64
import json
import posixpath
from collections.abc import Iterable
from dataclasses import dataclass, replace

from provision.model.change import Change
from provision.model.conda_spec import CondaSpec
from provision.model.errors import HostError
from provision.model.facts import InstalledEnv
from provision.model.versions import cut, matches
from provision.remote.probes import OWNER_MARKER, building_marker
from provision.resources.arguments import arg
from provision.resources.base import Resource
from provision.resources.state import FileInfo, NotYet, State
from provision.transport.agent import Call, call
from provision.transport.session import CommandFailed, Session

_MARKER = base64.b64encode(json.dumps({"format": 1, "made_by": "provision"}).encode() + b"\n").decode()


@dataclass(frozen=True, kw_only=True)
class CondaEnv(Resource):
    """A conda env with a Python, pip and packages. Packages that are there besides stay."""

    prefix: str = arg("path", "The env's folder")
    conda: str = arg("path", "The conda program")
    python: str = arg("name", "Its Python version")
    packages: tuple[str, ...] = arg("list", "conda package specs", ())
    channels: tuple[str, ...] = arg("names", "The only channels used", ("conda-forge",))
    accept_tos: bool = arg("bool", "Accept Anaconda's Terms of Service", False)

    def expand(self) -> Iterable[Resource]:
        try:
            list(map(CondaSpec.parse, self._specs))
        except ValueError as error:
            raise self.origin.error(str(error), "write `name`, `name=1.2` or `name>=1.2`") from None
        return [self]

    @property
    def _specs(self) -> list[str]:
        return [f"python={self.python}", "pip", *self.packages]

    def reads(self) -> list[Call]:
        files = [
            call("describe", self.account, path=p) for p in (self.prefix, building_marker(self.prefix), self.conda)
        ]
        return [call("environment", self.account, prefix=self.prefix), *files]

    def change(self, state: State) -> Change | None:
        env = state.env(self.reads()[0])
        folder, unfinished, conda = map(state.file, self.reads()[1:])
        name = posixpath.basename(self.prefix)
        if not conda.exists:
            raise NotYet(f"there is no conda at {conda.path}", hint="apply the `conda` role first")
        if env is None and folder.exists and not unfinished.exists:
            raise HostError(f"{folder.path} exists and is not a conda env", hint="move it away")
        if env is None or unfinished.exists:
            return Change("+", f"env {name}: {', '.join(self._specs)}", folder.path, work=conda.path)
        if env.python and cut(env.python, 2) != cut(self.python, 2):
            hint = f"changing it is not supported yet: name a new env, or run `conda env remove -n {name}` first"
            raise HostError(f"the env {name} has Python {env.python}, not {self.python}", hint=hint)
        missing = [spec for spec in self._specs if not CondaSpec.parse(spec).met_by(env.conda)]
        return Change("~", f"env {name}: {', '.join(missing)}", folder.path, work=conda.path) if missing else None

    def predict(self, state: State, change: Change) -> None:
        env = state.env(self.reads()[0]) if change.kind == "~" else None
        env = env or InstalledEnv(self.python, {}, {}, ours=True)
        python = env.python if env.python and matches(env.python, self.python) else self.python
        conda = {"pip": ("0", ""), **env.conda, "python": (python, "")}
        state.envs[self.prefix] = replace(env, python=python, conda=conda)
        state.will_exist(FileInfo(str(change.path), "directory", 0o755))
        state.will_exist(FileInfo(building_marker(str(change.path))))

    def _run(self, session: Session, change: Change, verb: str) -> None:
        channels = [word for channel in self.channels for word in ("-c", channel)]
        settings = {"CONDA_PLUGINS_AUTO_ACCEPT_TOS": "yes"} if self.accept_tos else {}
        settings |= {"CONDA_NOTIFY_OUTDATED_CONDA": "false", "PYTHONUNBUFFERED": "1", "PYTHONNOUSERSITE": "1"}
        command = [change.work, verb, "-y", "-p", str(change.path), "--override-channels", *channels]
        session.change([*command, *self._specs], settings)

    def apply(self, session: Session, state: State, change: Change) -> None:
        if change.kind == "~":
            self._run(session, change, "install")
            return
        prefix, marker = str(change.path), building_marker(str(change.path))
        session.do("make_directory", path=posixpath.dirname(prefix))
        session.do("write", path=marker, content=_MARKER)
        session.do("remove", path=prefix)  # only what an interrupted run of ours left can be there
        try:
            self._run(session, change, "create")
        except CommandFailed:
            session.do("remove", path=prefix)
            session.do("remove", path=marker)
            raise
        session.do("move", source=marker, path=f"{prefix}/{OWNER_MARKER}")
