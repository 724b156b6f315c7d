import json
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from provision.facts.parsers import python_packages
from provision.model.change import Change
from provision.model.errors import HostError
from provision.model.facts import InstalledEnv
from provision.model.versions import at_least, cut
from provision.resources.arguments import arg
from provision.resources.base import Resource
from provision.resources.state import NotYet, State
from provision.transport.agent import Call, call
from provision.transport.session import Session

_ENVIRONMENT = {"PIP_NO_INPUT": "1", "PIP_DISABLE_PIP_VERSION_CHECK": "1", "PYTHONUNBUFFERED": "1"}
FIRST_PIP_WITH_RAW_PROGRESS = "24.1"


def _parse(spec: str) -> Requirement | None:
    try:
        return None if spec.endswith((".whl", ".tar.gz", ".zip")) and "@" not in spec else Requirement(spec)
    except InvalidRequirement:
        return None  # a URL or a path: only pip can tell what it holds


def is_met(spec: str, env: InstalledEnv) -> bool:
    requirement = _parse(spec)
    if requirement is None:
        return False
    python = {"python_version": cut(env.python, 2), "python_full_version": env.python} if env.python else {}
    platform = {"sys_platform": "linux", "platform_system": "Linux", "os_name": "posix", "extra": ""}
    if requirement.marker and not requirement.marker.evaluate(python | platform):
        return True
    version = env.pip.get(canonicalize_name(requirement.name))
    if version is None or not requirement.specifier:
        return version is not None
    try:
        return requirement.specifier.contains(version, prereleases=True)
    except ValueError:
        return False


def _download_progress(line: str) -> tuple[int, int, str] | None:
    found = re.fullmatch(r"Progress (\d+) of (\d+)", line.strip())
    return (int(found[1]), int(found[2]), "") if found else None


@contextmanager
def _confined_to(session: Session, env: str | None) -> Iterator[dict[str, str]]:
    """Wheels unpack to gigabytes, which /tmp often lacks; and ~/.local must not stand in for the env."""
    if env is None:
        yield {}
        return
    temporary = f"{env}/.provision-tmp"
    session.do("make_directory", path=temporary)
    try:
        # pip does not count a conda env as a virtualenv.
        yield {"TMPDIR": temporary, "PYTHONNOUSERSITE": "1", "PIP_USER": "0", "PIP_REQUIRE_VIRTUALENV": "0"}
    finally:
        session.do("remove", path=temporary)


@dataclass(frozen=True, kw_only=True)
class Pip(Resource):
    """Python packages, in a virtualenv, a conda env, or through a given pip."""

    name: tuple[str, ...] = arg("names", "Requirements. A bare URL or path is installed on every run", ())
    version: str | None = arg("name", "The version, where `name` is one package", None)
    requirements: str | None = arg("path", "A requirements file on the host", None)
    state: str = arg("name", "How they should be", "present", choices=("present", "absent", "latest", "forcereinstall"))
    virtualenv: str | None = arg("path", "The env's folder; it is made if it is missing", None)
    virtualenv_command: tuple[str, ...] = arg(
        "command", "What makes it; if empty, a missing env is an error", ("virtualenv",)
    )
    virtualenv_python: str | None = arg("name", "The Python for `virtualenv` to use", None)
    executable: str | None = arg("name", "The pip to use, in place of `virtualenv`", None)
    extra_args: tuple[str, ...] = arg("command", "More arguments for pip", ())
    chdir: str | None = arg("path", "The folder to run in", None)
    break_system_packages: bool = arg("bool", "Allow changes to the system's Python", False)

    def expand(self) -> Iterable[Resource]:
        self.exclusive("name", "requirements")
        self.exclusive("executable", "virtualenv")
        if self.version is None:
            return [self]
        if len(self.name) != 1 or self.state == "latest":
            raise self.origin.error("`version` goes with one name, and not with `latest`", "write `name==version`")
        return [replace(self, name=(self.name[0] + "==" * self.version[0].isdigit() + self.version,))]

    @property
    def _system_pip(self) -> list[str]:
        return [self.executable] if self.executable else ["python3", "-m", "pip"]

    def reads(self) -> list[Call]:
        files = [call("describe", self.account, path=p, follow=True, content=1 << 20) for p in [self.requirements] if p]
        if self.virtualenv:
            folder = call("describe", self.account, path=self.virtualenv)
            return [call("environment", self.account, prefix=self.virtualenv), folder, *files]
        return [
            call("run", self.account, argv=[*self._system_pip, "list", "--format=json"], env=_ENVIRONMENT),
            *files,
        ]

    def _env(self, state: State) -> InstalledEnv | None:
        if self.virtualenv:
            return state.env(self.reads()[0])
        result = state.value(self.reads()[0])
        if result["status"]:
            raise NotYet(
                f"`{' '.join(self._system_pip)}` does not run",
                result["stderr"].splitlines()[-2:],
                "install python3-pip",
            )
        names = [
            f"{canonicalize_name(p['name']).replace('-', '_')}-{p['version']}.info"
            for p in json.loads(result["stdout"])
        ]
        return InstalledEnv(None, {}, python_packages(names))

    def _specs(self, state: State) -> list[str]:
        if not self.requirements:
            return list(self.name)
        if (file := state.file(self.reads()[-1])).content is None:
            raise NotYet(f"{file.path} does not exist on the host")
        lines = [
            re.sub(r"(^|\s)(#|--hash).*", "", line).strip() for line in file.text.replace("\\\n", " ").splitlines()
        ]
        sources = ("-i", "-f", "--index-url", "--extra-index-url", "--find-links", "--trusted-host")
        return [line for line in lines if line and not line.startswith(sources)]

    def change(self, state: State) -> Change | None:
        env, specs = self._env(state), self._specs(state)
        path = state.file(self.reads()[1]).path if self.virtualenv else None
        if env is None and not self.virtualenv_command:
            raise NotYet(f"there is no env at {path}", hint="apply the `conda` role first")
        where = f"env {path.rpartition('/')[2]}: " if path else ""
        if self.state == "absent":
            found = [r.name for r in map(_parse, specs) if r and env and canonicalize_name(r.name) in env.pip]
            return Change("-", f"{where}pip {', '.join(found)}", path, work=found) if found else None
        unmet = [spec for spec in specs if env is None or self.state != "present" or not is_met(spec, env)]
        if not unmet and (env or not path):
            return None
        replacing = env and any(r and canonicalize_name(r.name) in env.pip for r in map(_parse, unmet))
        summary = f"{where}pip {', '.join(spec.replace('===', '==') for spec in unmet) or 'virtualenv'}"
        return Change("~" if replacing else "+", summary, path)

    def _pip(self, change: Change) -> list[str]:
        return [f"{change.path}/bin/python", "-m", "pip"] if change.path else self._system_pip

    def _install_arguments(self, state: State) -> list[str]:
        flags = {"latest": ["-U"], "forcereinstall": ["-U", "--force-reinstall"]}.get(self.state, [])
        wanted = ["-r", state.file(self.reads()[-1]).path] if self.requirements else self.name
        return ["install", *flags, *self.extra_args, *wanted]

    def preview(self, session: Session, state: State, change: Change) -> Change | None:
        env = self._env(state)
        if self.state != "latest" or env is None or not all(is_met(spec, env) for spec in self._specs(state)):
            return change
        command = [*self._pip(change), *self._install_arguments(state), "--dry-run", "--no-cache-dir"]
        result = session.look(command, _ENVIRONMENT, 900)
        return change if result["status"] or "Would install" in result["stdout"] else None

    def predict(self, state: State, change: Change) -> None:
        state.packages_will_change = True

    def apply(self, session: Session, state: State, change: Change) -> None:
        env, settings = self._env(state), dict(_ENVIRONMENT)
        folder = session.do("describe", path=self.chdir)["path"] if self.chdir else None
        if self.break_system_packages:
            settings["PIP_BREAK_SYSTEM_PACKAGES"] = "1"
        if env is None:
            python = [f"-p{self.virtualenv_python}"] if self.virtualenv_python else []
            session.change([*self.virtualenv_command, *python, str(change.path)], cwd=folder)
        elif at_least(env.pip.get("pip", "0"), FIRST_PIP_WITH_RAW_PROGRESS):
            settings["PIP_PROGRESS_BAR"] = "raw"
        if self.state == "absent":
            session.change([*self._pip(change), "uninstall", "-y", *change.work], settings, folder)
        elif self.name or self.requirements:
            command = [*self._pip(change), *self._install_arguments(state)]
            with _confined_to(session, change.path) as confinement:
                session.change(command, settings | confinement, folder, progress=_download_progress)

    def remaining(self, session: Session, state: State) -> Change | None:
        if self.state == "absent":
            return self.change(state)
        if any(flag.startswith(("-t", "--target", "--prefix", "--root")) for flag in self.extra_args):
            return None  # they went somewhere that was not read
        named = tuple(spec for spec in self._specs(state) if _parse(spec))
        if (env := self._env(state)) is None:
            raise HostError(f"{self.virtualenv} was not made")
        unmet = [spec for spec in named if not is_met(spec, env)]
        return Change("+", f"pip {', '.join(unmet)}") if unmet else None
