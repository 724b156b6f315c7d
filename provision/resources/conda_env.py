import posixpath
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from provision.facts.parsers import installed_env, with_conda_records
from provision.model import pip_spec
from provision.model.change import Change, abridged
from provision.model.conda_spec import CondaSpec
from provision.model.errors import HostError, Unreachable
from provision.model.facts import InstalledEnv
from provision.model.lock import conda_release
from provision.model.versions import cut, matches
from provision.remote.env_places import set_aside
from provision.resources.added_packages import (
    AddedPackage,
    added_packages,
    carry_conda_packages,
    carry_pip_packages,
)
from provision.resources.arguments import arg
from provision.resources.base import Footprint, Resource
from provision.resources.conda_locked import LockedInstall, differing, require_as_locked
from provision.resources.conda_run import Solver, conda_spec_for
from provision.resources.env_situation import EnvSituation, FilesInEnv, with_edited_files
from provision.resources.state import FileInfo, NotYet, State
from provision.transport.agent import Call, call
from provision.transport.session import Session

CREATE, REBUILD, INSTALL, REMOVE, FINISH, PUT_BACK = "create", "rebuild", "install", "remove", "finish", "put back"


def _from_to(spec: str, env: InstalledEnv) -> str:
    name = CondaSpec.parse(spec).name
    return f"~ {name} {env.conda[name][0]} -> {spec}" if name in env.conda else f"+ {spec}"


@dataclass(frozen=True, kw_only=True)
class CondaEnv(Resource):
    """A conda env with a Python, pip and packages. Packages and files that are there besides are kept."""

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
        reads = [
            call("environment", self.account, prefix=self.prefix),
            call("env_situation", self.account, prefix=self.prefix),
            call("describe", self.account, path=self.prefix),
            call("describe", self.account, path=self.conda),
        ]
        if self._names_a_channel:
            reads.append(call("conda_needs", self.account, prefix=self.prefix))
        return reads

    @property
    def _names_a_channel(self) -> bool:
        return any(CondaSpec.parse(spec).channel for spec in self.packages)

    def _env(self, state: State) -> InstalledEnv | None:
        env = state.env(self.reads()[0])
        if env and self._names_a_channel and self.prefix not in state.envs:
            return with_conda_records(env, state.value(self.reads()[4]))
        return env

    def _situation(self, state: State) -> EnvSituation:
        situation = EnvSituation.of(state.value(self.reads()[1]))
        if self.prefix in state.envs or self.prefix in state.rebuilt_envs:  # an earlier task has seen to it
            return EnvSituation(situation.place)
        return situation

    def _conda_program(self, state: State) -> FileInfo:
        return state.file(self.reads()[3])

    @property
    def _name(self) -> str:
        return posixpath.basename(self.prefix)

    def _missing(self, env: InstalledEnv) -> list[str]:
        broken = [spec for spec in self.constraints if CondaSpec.parse(spec).name in env.conda]
        return [spec for spec in (*self._specs, *broken) if not CondaSpec.parse(spec).met_in(env)]

    def _offered(self, env: InstalledEnv | None) -> list[str]:
        env = env or InstalledEnv(self.python, {}, {})
        return list(filter(None, (conda_spec_for(spec) for spec in self.optional if not pip_spec.is_met(spec, env))))

    def _summary(self, specs: list[str], env: InstalledEnv | None) -> str:
        offered = [f"where conda has them, {abridged(self._offered(env))}"] * bool(self._offered(env))
        return "; ".join(filter(None, [abridged(specs), *offered]))

    def _other_python(self, env: InstalledEnv) -> str | None:
        have, wanted = cut(env.python or str(self.python), 2), cut(str(self.python), 2)
        return f"Python {have} -> {wanted}" if have != wanted else None

    @property
    def _everything(self) -> str:
        return self._summary(
            [f"{len(self.locked)} locked packages", *self._specs] if self.locked else self._specs, None
        )

    def _rebuilding(self, path: str, reason: str) -> Change:
        summary = f"env {self._name}: rebuild ({reason}): {self._everything}"
        return Change("~", summary, path, disruptive=True, env=path, work=REBUILD)

    def _installing(self, path: str, env: InstalledEnv) -> Change | None:
        missing = [*self._off_lock(env), *self._missing(env)]
        if not missing and not self._offered(env):
            return None
        return Change(
            "~",
            f"env {self._name}: {self._summary(missing, env)}",
            path,
            details=tuple(_from_to(spec, env) for spec in missing),
            # Someone has moved these since they were locked.
            disruptive=any(CondaSpec.parse(spec).name in env.conda for spec in self._off_lock(env)),
            env=path,
            work=INSTALL,
        )

    def _after_unfinished_rebuild(self, path: str, env: InstalledEnv | None, situation: EnvSituation) -> Change:
        old = situation.predecessor
        assert old
        if env and not situation.is_ours:
            raise HostError(
                f"the env {self._name} was made by hand while a rebuild was unfinished",
                [f"the env from before that rebuild is in {set_aside(situation.place)}"],
                "move away the one that you do not want to use, then apply again",
            )
        reason = self._other_python(old) or self.rebuild
        if not reason:
            summary = f"env {self._name}: put back the env that an unfinished rebuild set aside"
            rest = self._installing(path, old) or Change("~", "")
            return replace(rest, summary=summary, path=path, env=path, work=PUT_BACK)
        if env is None or situation.is_half_built or self._other_python(env) or self._installing(path, env):
            return self._rebuilding(path, reason)
        return Change("~", f"env {self._name}: finish an interrupted rebuild", path, work=FINISH)

    def change(self, state: State) -> Change | None:
        env, situation, path = self._env(state), self._situation(state), state.file(self.reads()[2]).path
        if self.state == "absent":
            is_there = env or situation.predecessor or situation.is_half_built or situation.has_leftover
            return Change("-", f"env {self._name}", path, disruptive=True, env=path, work=REMOVE) if is_there else None

        if not self._conda_program(state).exists:
            raise NotYet(f"there is no conda at {self._conda_program(state).path}", hint="apply the `conda` role first")
        if situation.predecessor:
            return self._after_unfinished_rebuild(path, env, situation)
        if env is None and situation.exists and not (situation.is_half_built or situation.has_leftover):
            raise HostError(f"{path} exists and is not a conda env", hint="move it away")
        if env is None or situation.is_half_built:
            details = tuple(f"+ {spec}" for spec in (*self._off_lock(None), *self._specs))
            in_use = path if situation.exists else None
            return Change("+", f"env {self._name}: {self._everything}", path, details=details, env=in_use, work=CREATE)
        if reason := self._other_python(env) or self.rebuild:
            return self._rebuilding(path, reason)
        if change := self._installing(path, env):
            return change
        if situation.is_unfinished:
            return Change("~", f"env {self._name}: finish what an interrupted run began", path, work=FINISH)
        return None

    def _locked_install(self, session: Session, env: InstalledEnv | None) -> LockedInstall:
        entries = differing(dict(self.locked or {}), env)
        return LockedInstall.find(session, entries, self.accept_tos, self._name)

    def _added_packages(self, session: Session, folder: str) -> list[AddedPackage]:
        declared = [*(CondaSpec.parse(spec).name for spec in self._specs), *self.later, *(self.locked or ())]
        return added_packages(session, folder, declared)

    def _with_downloads(self, session: Session, change: Change, starting_from: InstalledEnv | None) -> Change:
        exact = self._locked_install(session, starting_from)
        return replace(
            change,
            unknown="" if self._is_all_locked else "dependencies",
            files=exact.files,
            fetch_bytes=exact.size,
            space={str(change.path): 4 * exact.size},
        )

    def _with_what_the_env_holds(self, session: Session, situation: EnvSituation, change: Change) -> Change:
        """Say what becomes of everything in an env that is about to be replaced or removed."""
        details, removals = [], []
        outgoing = set_aside(situation.place) if situation.predecessor else situation.place
        for package in self._added_packages(session, outgoing):
            if change.work == REBUILD and package.can_be_carried:
                details.append(f"> {package} is carried over, if it fits the new env")
            else:
                details.append(f"- {package} is lost")
                removals.append(package.name)
        files = FilesInEnv.read(session, situation)
        if change.work == REMOVE:
            return replace(change, details=(*details, *files.lines(None)), removals=(*removals, *files.names))
        return replace(change, details=(*details, *files.lines(str(self.python))), removals=tuple(removals))

    def preview(self, session: Session, state: State, change: Change) -> Change | None:
        situation = self._situation(state)
        if change.work in (CREATE, REBUILD, REMOVE):
            situation.require_movable(self._name)
        if change.work in (CREATE, REBUILD):
            change = self._with_downloads(session, change, None)
        elif change.work == INSTALL and (env := self._env(state)):
            change = self._with_downloads(session, change, env)
            names = [CondaSpec.parse(spec).name for spec in (*self._off_lock(env), *self._missing(env))]
            change = with_edited_files(session, change, [name for name in names if name in env.conda])
        if change.work in (REBUILD, REMOVE):
            change = self._with_what_the_env_holds(session, situation, change)
        elif change.work == PUT_BACK and not situation.is_half_built:
            files = FilesInEnv.read(session, replace(situation, predecessor=None))
            change = replace(change, details=(*change.details, *files.lines(str(self.python))))
        if situation.is_half_built and situation.exists:
            note = f"> what is in the half-built env is moved to {situation.saved_in}"
            change = replace(change, details=(*change.details, note))
        return change

    def footprint(self, change: Change) -> Footprint | None:
        return Footprint(env=change.path)

    def predict(self, state: State, change: Change) -> None:
        path = str(change.path)
        if change.work == REMOVE:
            state.will_exist(FileInfo(path))
            return
        env = None
        if change.work in (INSTALL, FINISH):
            env = self._env(state)
        elif change.work == PUT_BACK:
            env = self._situation(state).predecessor
        env = env or InstalledEnv(self.python, {}, {}, ours=True)
        python = env.python if env.python and matches(env.python, str(self.python)) else str(self.python)
        state.envs[self.prefix] = replace(
            env, python=python, conda={"pip": ("0", ""), **env.conda, "python": (python, "")}
        )
        state.will_exist(FileInfo(path, "directory", 0o755))
        if change.work == REBUILD:
            state.will_exist(FileInfo(f"{path}/etc"))

    def _solver(self, state: State) -> Solver:
        conda = self._conda_program(state).path
        return Solver(conda, self.channels, self.settings or {}, self.constraints, self.cuda, self.accept_tos)

    def _read_afresh(self, session: Session, prefix: str) -> InstalledEnv:
        env = installed_env(session.do("environment", prefix=prefix))
        if self._names_a_channel:
            return with_conda_records(env, session.do("conda_needs", prefix=prefix))
        return env

    def _add_missing(self, session: Session, state: State, prefix: str) -> None:
        env = self._read_afresh(session, prefix)
        if self._missing(env) or self._offered(env):
            # Naming a package that is there would let conda upgrade it.
            exact = [f"python={env.python}"] if matches(env.python or "", str(self.python)) else []
            pinned = [spec for spec in self.packages if CondaSpec.parse(spec).build != "*"]
            specs = list(dict.fromkeys([*exact, *pinned, *self._missing(env)]))
            self._solver(state).install(session, "install", prefix, specs, self._offered(env))
            if self._names_a_channel:
                self._retake_from_named_channels(session, state, prefix)

    def _retake_from_named_channels(self, session: Session, state: State, prefix: str) -> None:
        """conda's solver keeps another channel's package if the named channel has the same version and build."""
        env = self._read_afresh(session, prefix)
        solver, lines = self._solver(state), []
        for spec in map(CondaSpec.parse, self.packages):
            if spec.other_channel_in(env):
                version, build = env.conda[spec.name]
                lines.append(solver.explicit_line(session, f"{spec.channel}::{spec.name}=={version}={build}"))
        if lines:
            solver.install_exactly(session, "install", prefix, lines)
            session.do("restate_history", prefix=prefix, specs=[])

    def _after_locked_create(self, session: Session, prefix: str) -> None:
        require_as_locked(session, prefix, self.locked or {}, is_whole=self._is_all_locked)
        session.do("restate_history", prefix=prefix, specs=[f"python={self.python}", *self.declared])

    def _create(self, session: Session, state: State, place: str, is_rebuild: bool) -> None:
        state.note_saved(session.do("begin_env", prefix=place, is_rebuild=is_rebuild))
        try:
            if self.locked:
                self._solver(state).install_exactly(session, "create", place, self._locked_install(session, None).lines)
                self._after_locked_create(session, place)
                self._add_missing(session, state, place)
            else:
                self._solver(state).install(session, "create", place, self._specs, self._offered(None))
        except Unreachable:
            raise
        except HostError:
            state.note_saved(session.do("abandon_env", prefix=place))
            raise

    def _install(self, session: Session, state: State, prefix: str) -> None:
        env = installed_env(session.do("environment", prefix=prefix))
        if lines := self._locked_install(session, env).lines:
            self._solver(state).install_exactly(session, "install", prefix, lines)
            session.do("restate_history", prefix=prefix, specs=[])
            require_as_locked(session, prefix, self.locked or {}, is_whole=self._is_all_locked)
        self._add_missing(session, state, prefix)

    def _finish(self, session: Session, state: State, place: str) -> None:
        """Mark a whole env as ours, and give it what people had in the env before it."""
        session.do("mark_env", prefix=place)
        # Before the files, which may include pins that only suited the old env.
        carry_conda_packages(session, self._solver(state), place, self._added_packages(session, set_aside(place)))
        state.note_saved(session.do("carry_into_env", prefix=place))
        state.rebuilt_envs.add(self.prefix)

    def apply(self, session: Session, state: State, change: Change) -> None:
        situation, prefix = self._situation(state), str(change.path)
        if change.work == REMOVE:
            state.note_saved(session.do("remove_env", prefix=prefix))
        elif change.work == PUT_BACK:
            state.note_saved(session.do("put_env_back", prefix=prefix))
            self._install(session, state, prefix)
        elif change.work in (CREATE, REBUILD):
            self._create(session, state, situation.place, is_rebuild=change.work == REBUILD)
            self._finish(session, state, situation.place)
        else:
            if self.locked and situation.is_just_created:
                self._after_locked_create(session, prefix)
            if situation.is_unfinished:
                self._finish(session, state, situation.place)
            if change.work == INSTALL:
                self._install(session, state, prefix)

    def remaining(self, session: Session, state: State) -> Change | None:
        locked = self.locked if self._is_all_locked else None  # other packages may move them
        return replace(self, rebuild=None, optional=(), locked=locked).change(state)

    def complete(self, session: Session, state: State, change: Change) -> None:
        """pip's packages are carried over last, so that none of them can choose the framework's build."""
        if self.state == "absent" or change.work == INSTALL:
            return
        place = EnvSituation.of(session.agent.ask(self.reads()[1])).place
        if packages := self._added_packages(session, set_aside(place)):
            carry_pip_packages(session, place, packages)
            env = installed_env(session.do("environment", prefix=place))
            if left := [str(each) for each in packages if each.can_be_carried and not each.is_in(env)]:
                state.notes.append(
                    f"these do not fit the rebuilt env {self._name}, and were left out: {', '.join(left)}"
                )

    def settle(self, session: Session, state: State, change: Change, succeeded: bool) -> str | None:
        """Drop the env that was set aside, or put it back and say so."""
        if not session.agent.ask(self.reads()[1])["predecessor"]:
            return None
        if succeeded:
            state.note_saved(session.do("drop_predecessor", prefix=self.prefix))
            return None
        state.note_saved(session.do("put_env_back", prefix=self.prefix))
        return f"the env {self._name} was put back as it was"
