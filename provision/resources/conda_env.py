import base64
import json
import posixpath
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from packaging.utils import canonicalize_name

from provision.facts.parsers import installed_env, requested_packages
from provision.model import pip_spec
from provision.model.change import Change, abridged
from provision.model.conda_spec import CondaSpec
from provision.model.errors import HostError, Unreachable
from provision.model.facts import InstalledEnv
from provision.model.lock import conda_release
from provision.model.versions import cut, matches
from provision.remote.env_places import OWNER_MARKER, building_marker, discarded, set_aside
from provision.resources.arguments import arg
from provision.resources.base import Footprint, Resource
from provision.resources.conda_locked import LockedInstall, differing
from provision.resources.conda_run import Solver, conda_spec_for
from provision.resources.state import FileInfo, NotYet, State
from provision.transport.agent import Call, call
from provision.transport.session import Session

_MARKER = base64.b64encode(json.dumps({"format": 1, "made_by": "provision"}).encode() + b"\n").decode()
CREATE, REBUILD, INSTALL, REMOVE, FINISH = "create", "rebuild", "install", "remove", "finish"


def _from_to(spec: str, env: InstalledEnv) -> str:
    name = CondaSpec.parse(spec).name
    return f"~ {name} {env.conda[name][0]} -> {spec}" if name in env.conda else f"+ {spec}"


@dataclass(frozen=True, kw_only=True)
class CondaEnv(Resource):
    """A conda env with a Python, pip and packages. Packages that are there besides stay, unless it must be rebuilt."""

    fetches_with, makes_env = "conda", True
    prefix: str = arg("path", "The env's folder")
    conda: str = arg("path", "The conda program")
    python: str | None = arg("name", "Its Python version; another minor version means a rebuild", None)
    packages: tuple[str, ...] = arg("list", "conda package specs", ())
    optional: tuple[str, ...] = arg("list", "pip requirements, to take from conda where it has them", ())
    constraints: tuple[str, ...] = arg("list", "Specs that hold for a package if it is installed", ())
    channels: tuple[str, ...] = arg("names", "The only channels used", ("conda-forge",))
    settings: Mapping[str, Any] | None = arg("mapping", "`.condarc` keys for this task alone", None)
    cuda: str | None = arg("name", "The CUDA version that conda is to take the driver to run", None)
    accept_tos: bool = arg("bool", "Accept Anaconda's Terms of Service", False)
    rebuild: str | None = arg("text", "A reason to build it afresh. The old one is put back if that fails", None)
    later: tuple[str, ...] = arg("list", "Packages that later tasks install, which a rebuild does not lose", ())
    locked: Mapping[str, Any] | None = arg("mapping", "A lock's packages, installed first and with no solver", None)
    declared: tuple[str, ...] = arg("list", "The specs that `locked` stands for, for conda's history", ())
    state: str = arg("name", "How it should be", "present", choices=("present", "absent"))

    def expand(self) -> Iterable[Resource]:
        if self.state == "present" and not self.python:
            raise self.origin.error("the task needs `python`", "add it")
        try:
            list(map(CondaSpec.parse, (*self.packages, *self.constraints)))
        except ValueError as error:
            raise self.origin.error(str(error), "write `name`, `name=1.2` or `name>=1.2`") from None
        return [self]

    @property
    def _is_all_locked(self) -> bool:
        return bool(self.locked) and not (self.packages or self.optional)

    def _off_lock(self, env: InstalledEnv | None) -> list[str]:
        return [
            "=".join([name, *conda_release(x["url"])]) for name, x in differing(dict(self.locked or {}), env).items()
        ]

    @property
    def _specs(self) -> list[str]:
        if self.state == "absent" or self._is_all_locked:
            return []
        has_pip = any(CondaSpec.parse(spec).name == "pip" for spec in self.packages)
        return [f"python={self.python}", *["pip"] * (not has_pip), *self.packages]

    def reads(self) -> list[Call]:
        paths = (self.prefix, building_marker(self.prefix), set_aside(self.prefix), self.conda)
        return [
            call("environment", self.account, prefix=self.prefix),
            *(call("describe", self.account, path=p) for p in paths),
        ]

    def _missing(self, env: InstalledEnv) -> list[str]:
        broken = [spec for spec in self.constraints if CondaSpec.parse(spec).name in env.conda]
        return [spec for spec in (*self._specs, *broken) if not CondaSpec.parse(spec).met_by(env.conda)]

    def _offered(self, env: InstalledEnv | None) -> list[str]:
        env = env or InstalledEnv(self.python, {}, {})
        return list(filter(None, (conda_spec_for(spec) for spec in self.optional if not pip_spec.is_met(spec, env))))

    def _summary(self, specs: list[str], env: InstalledEnv | None) -> str:
        offered = [f"where conda has them, {abridged(self._offered(env))}"] * bool(self._offered(env))
        return "; ".join(filter(None, [abridged(specs), *offered]))

    def change(self, state: State) -> Change | None:
        env = state.env(self.reads()[0])
        folder, unfinished, old, conda = map(state.file, self.reads()[1:])
        label, path = f"env {posixpath.basename(self.prefix)}", folder.path
        if self.state == "absent":
            there = env or unfinished.exists or old.exists
            return Change("-", label, path, disruptive=True, env=path, work=REMOVE) if there else None
        if not conda.exists:
            raise NotYet(f"there is no conda at {conda.path}", hint="apply the `conda` role first")
        if env is None and folder.exists and not unfinished.exists:
            raise HostError(f"{folder.path} exists and is not a conda env", hint="move it away")
        specs = [*self._off_lock(None), *self._specs]
        everything = self._summary(
            [f"{len(self.locked)} locked packages", *self._specs] if self.locked else specs, None
        )
        if env is None or unfinished.exists:
            return Change(
                "+", f"{label}: {everything}", path, details=tuple(f"+ {spec}" for spec in specs), work=CREATE
            )
        have, wanted = cut(env.python or str(self.python), 2), cut(str(self.python), 2)
        if reason := f"Python {have} -> {wanted}" if have != wanted else self.rebuild:
            return Change(
                "~", f"{label}: rebuild ({reason}): {everything}", path, disruptive=True, env=path, work=REBUILD
            )
        if (missing := [*self._off_lock(env), *self._missing(env)]) or self._offered(env):
            return Change(
                "~",
                f"{label}: {self._summary(missing, env)}",
                path,
                details=tuple(_from_to(spec, env) for spec in missing),
                # Someone has moved these since they were locked.
                disruptive=any(CondaSpec.parse(spec).name in env.conda for spec in self._off_lock(env)),
                env=path,
                work=INSTALL,
            )
        return Change("~", f"{label}: finish an interrupted rebuild", path, work=FINISH) if old.exists else None

    def _locked_install(self, session: Session, env: InstalledEnv | None) -> LockedInstall:
        entries = differing(dict(self.locked or {}), env)
        return LockedInstall.find(session, entries, self.accept_tos, posixpath.basename(self.prefix))

    def preview(self, session: Session, state: State, change: Change) -> Change | None:
        if change.work in (CREATE, REBUILD, INSTALL):
            exact = self._locked_install(session, state.env(self.reads()[0]) if change.work == INSTALL else None)
            change = replace(
                change,
                unknown="" if self._is_all_locked else "dependencies",
                files=exact.files,
                fetch_bytes=exact.size,
                space={str(change.path): 4 * exact.size},
            )
        if change.work not in (REBUILD, REMOVE):
            return change
        old = state.file(self.reads()[3])
        listing = state.env(self.reads()[0]) or InstalledEnv(None, {}, {})
        found = requested_packages(
            session.do("requested_packages", prefix=old.path if old.exists else change.path), listing
        )
        kept = {
            canonicalize_name(name)
            for name in (*(CondaSpec.parse(spec).name for spec in self._specs), *self.later, *(self.locked or ()))
        }
        lost = {name: text for name, text in found.items() if canonicalize_name(name) not in kept}
        return replace(change, details=tuple(f"- {text} is lost" for text in lost.values()), removals=tuple(lost))

    def footprint(self, change: Change) -> Footprint | None:
        return Footprint(env=change.path)

    def predict(self, state: State, change: Change) -> None:
        path = str(change.path)
        if change.work == REMOVE:
            state.will_exist(FileInfo(path))
            return
        env = state.env(self.reads()[0]) if change.work in (INSTALL, FINISH) else None
        env = env or InstalledEnv(self.python, {}, {}, ours=True)
        python = env.python if env.python and matches(env.python, str(self.python)) else str(self.python)
        state.envs[self.prefix] = replace(
            env, python=python, conda={"pip": ("0", ""), **env.conda, "python": (python, "")}
        )
        state.will_exist(FileInfo(path, "directory", 0o755))
        state.will_exist(FileInfo(building_marker(path)))
        if change.work == REBUILD:
            state.will_exist(FileInfo(f"{path}/etc"))

    def _solver(self, state: State) -> Solver:
        conda = state.file(self.reads()[4]).path
        return Solver(conda, self.channels, self.settings or {}, self.constraints, self.cuda, self.accept_tos)

    def _add_missing(self, session: Session, state: State, prefix: str) -> None:
        env = installed_env(session.do("environment", prefix=prefix))
        if self._missing(env) or self._offered(env):
            # Naming a package that is there would let conda upgrade it.
            exact = [f"python={env.python}"] * matches(env.python or "", str(self.python))
            pinned = [spec for spec in self.packages if CondaSpec.parse(spec).build != "*"]
            specs = list(dict.fromkeys([*exact, *pinned, *self._missing(env)]))
            self._solver(state).install(session, "install", prefix, specs, self._offered(env))

    def _create(self, session: Session, state: State, prefix: str, keep_old: bool) -> None:
        marker = building_marker(prefix)
        session.do("make_directory", path=posixpath.dirname(prefix))
        # An env cannot be moved, so the new one is built in the old one's place.
        if keep_old:
            session.do("move", source=prefix, path=set_aside(prefix))
        session.do("write", path=marker, content=_MARKER)
        session.do("remove", path=prefix)  # only what an interrupted run of ours left can be there
        try:
            if self.locked:
                self._solver(state).install_exactly(
                    session, "create", prefix, self._locked_install(session, None).lines
                )
                session.do("restate_history", prefix=prefix, specs=[f"python={self.python}", *self.declared])
                self._add_missing(session, state, prefix)
            else:
                self._solver(state).install(session, "create", prefix, self._specs, self._offered(None))
        except Unreachable:
            raise
        except HostError:
            session.do("remove", path=prefix)
            session.do("remove", path=marker)
            raise
        session.do("move", source=marker, path=f"{prefix}/{OWNER_MARKER}")

    def apply(self, session: Session, state: State, change: Change) -> None:
        prefix, env = str(change.path), state.env(self.reads()[0])
        if change.work == REMOVE:
            session.do("write", path=building_marker(prefix), content=_MARKER)  # a half-removed env is still ours
            for path in (prefix, set_aside(prefix), building_marker(prefix)):
                session.do("remove", path=path)
        elif change.work == INSTALL:
            if lines := self._locked_install(session, env).lines:
                self._solver(state).install_exactly(session, "install", prefix, lines)
                session.do("restate_history", prefix=prefix, specs=[])
            self._add_missing(session, state, prefix)
        elif change.work != FINISH:
            self._create(session, state, prefix, change.work == REBUILD and not state.file(self.reads()[3]).exists)

    def remaining(self, session: Session, state: State) -> Change | None:
        locked = self.locked if self._is_all_locked else None  # other packages may move them
        left = replace(self, rebuild=None, optional=(), locked=locked).change(state)
        return None if left and left.work == FINISH else left

    def settle(self, session: Session, change: Change, succeeded: bool) -> str | None:
        """Drops an env that was set aside, or puts it back and says so."""
        prefix = str(change.path)
        if session.do("describe", path=set_aside(prefix))["kind"] == "absent":
            return None
        if succeeded:
            session.do("remove", path=discarded(prefix))
            session.do("move", source=set_aside(prefix), path=discarded(prefix))
            session.do("remove", path=discarded(prefix))
            return None
        session.do("write", path=building_marker(prefix), content=_MARKER)
        session.do("remove", path=prefix)
        # In this order, or an interruption would leave the old env looking half-built.
        session.do("remove", path=building_marker(prefix))
        session.do("move", source=set_aside(prefix), path=prefix)
        return f"the env {posixpath.basename(prefix)} was put back as it was"
