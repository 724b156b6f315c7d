import base64
import json
import re
from collections.abc import Iterable, Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from typing import Any

from packaging.utils import canonicalize_name

from provision.artifacts.credentials import hiding_credentials, without_logins
from provision.artifacts.staging import cache_key, staged
from provision.facts.parsers import python_packages, with_conda_records, with_needs
from provision.model.change import Change, abridged
from provision.model.conda_in_pip import limits_for_pip
from provision.model.errors import HostError
from provision.model.facts import InstalledEnv
from provision.model.lock import Entries
from provision.model.pip_spec import is_installed, is_met, is_pinned, missing_dependencies, name_of, parse
from provision.model.values import ControllerFile
from provision.model.versions import at_least
from provision.model.wheels import Wheel
from provision.remote.env_places import PIP_SCRATCH
from provision.resources.arguments import arg
from provision.resources.base import Download, Footprint, Resource
from provision.resources.env_situation import with_edited_files
from provision.resources.pip_hashes import REQUIRE_HASHES, Hashes, run_with_hashes
from provision.resources.pip_locked import LockedInstall, differing
from provision.resources.pip_run import (
    AS_ASKED,
    FIRST_WITH_RAW_PROGRESS,
    PATIENT,
    QUIET,
    PipRun,
    confined_to,
    network_variables,
)
from provision.resources.state import NotYet, State
from provision.transport.agent import Call, call
from provision.transport.session import Session


def _has_wheel(env: InstalledEnv, wheel: Wheel) -> bool:
    """Old builds for the CPU and for CUDA share one version, and differ only in their address."""
    staged_as = re.search(r"/provision/([0-9a-f]{16})/", env.origins.get(wheel.name, ""))
    same_source = not staged_as or isinstance(wheel.source, ControllerFile) or staged_as[1] == cache_key(wheel.source)
    return env.pip.get(wheel.name) == wheel.version and same_source


def _has_extras(spec: str) -> bool:
    requirement = parse(spec)
    return bool(requirement and requirement.extras)


def _without_extras(spec: str) -> str:
    return re.sub(r"^([\w.-]+)\[.*?\]", r"\1", spec)


def _from_to(spec: str, have: dict[str, str]) -> str:
    name = name_of(spec)
    return f"~ {name} {have[name]} -> {spec}" if name in have and name else f"+ {spec}"


@dataclass(frozen=True, kw_only=True)
class Pip(Resource):
    """Python packages, in a virtualenv, a conda env, or through a given pip."""

    fetches_with, fetches_ahead = "pip", True
    name: tuple[str, ...] = arg("names", "Requirements, or URLs", ())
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
    first: tuple[str, ...] = arg("list", "Requirements to install before the others, which may need them to build", ())
    wheels: tuple[str, ...] = arg("list", "URLs of wheels, installed first; their downloads resume", ())
    constraints: tuple[str, ...] = arg(
        "list", "Requirements that hold for a package if it is installed. `NAME --hash=...` gives its hashes", ()
    )
    from_conda: tuple[str, ...] = arg("list", "conda specs of the env, whose versions pip must keep to", ())
    replaces: tuple[str, ...] = arg("names", "Packages to uninstall, once `first` and `wheels` are downloaded", ())
    locked: Mapping[str, Any] | None = arg(
        "mapping", "Ours: a lock's packages, installed first and with no solver", None
    )
    declared: tuple[str, ...] = arg(
        "list", "Ours: the requirements that `locked` stands for, for their credentials", ()
    )

    def expand(self) -> Iterable[Resource]:
        if (self.first or self.wheels or self.constraints or self.replaces) and not self.virtualenv:
            raise self.origin.error("`first`, `wheels`, `constraints` and `replaces` need `virtualenv`", "add it")
        try:
            list(map(Wheel.at, self.wheels))
        except ValueError as error:
            raise self.origin.error(str(error), "keep the name that the wheel was published under") from None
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

    @property
    def _hashes(self) -> Hashes:
        return Hashes.among(self.constraints)

    @property
    def _version_limits(self) -> list[str]:
        return [line for line in self.constraints if " --hash=" not in line]

    def _condas_limits(self, session: Session, env: InstalledEnv | None) -> list[str]:
        if env is None or not self.from_conda:
            return []
        env = with_conda_records(env, session.do("conda_needs", prefix=self.virtualenv))
        listed = [*self.first, *self.name, *self._version_limits, *(Wheel.at(url).name for url in self.wheels)]
        return [str(limit) for limit in limits_for_pip(self.from_conda, listed, env)]

    @property
    def _options(self) -> list[str]:
        """Packages that have hashes are installed in a run of their own, and `--require-hashes` is for that one."""
        return [word for word in self.extra_args if word != REQUIRE_HASHES or not self._hashes.allowed]

    @property
    def _wants_dependencies(self) -> bool:
        return not {"--no-deps", "--no-dependencies"} & set(self.extra_args)

    def reads(self) -> list[Call]:
        files = [call("describe", self.account, path=p, follow=True, content=1 << 20) for p in [self.requirements] if p]
        if self.virtualenv:
            folder = call("describe", self.account, path=self.virtualenv)
            scratch = call("describe", self.account, path=f"{self.virtualenv}/{PIP_SCRATCH}")
            needs = call("python_needs", self.account, prefix=self.virtualenv)
            return [call("environment", self.account, prefix=self.virtualenv), folder, scratch, needs, *files]
        return [
            call("run", self.account, argv=[*self._system_pip, "list", "--format=json"], env=QUIET),
            *files,
        ]

    def _env(self, state: State) -> InstalledEnv | None:
        if self.virtualenv:
            env = state.env(self.reads()[0])
            return with_needs(env, state.value(self.reads()[3])) if env and self._wants_dependencies else env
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
            return [*self.first, *self.name]
        if (file := state.file(self.reads()[-1])).content is None:
            raise NotYet(f"{file.path} does not exist on the host")
        lines = [
            re.sub(r"(^|\s)(#|--hash).*", "", line).strip() for line in file.text.replace("\\\n", " ").splitlines()
        ]
        sources = ("-i", "-f", "--index-url", "--extra-index-url", "--find-links", "--trusted-host")
        return [line for line in lines if line and not line.startswith(sources)]

    def _unmet(self, specs: Iterable[str], env: InstalledEnv | None) -> list[str]:
        if env is None:
            return list(specs)
        broken = [spec for spec in self._version_limits if name_of(spec) in env.pip and not is_installed(spec, env)]
        return [*(spec for spec in specs if not is_met(spec, env)), *broken]

    def _extras_left_out_of_lock(self, env: InstalledEnv | None) -> list[str]:
        """Return the declared requirements whose extras need a package that neither the env nor the lock has."""
        if env is None or not self.locked or self.first or self.name:
            return []
        specs = []
        for spec in filter(_has_extras, self.declared):
            lacking = set(missing_dependencies(spec, env)) - set(missing_dependencies(_without_extras(spec), env))
            if any(each.name not in self.locked for each in lacking):
                specs.append(spec)
        return specs

    def _only_pip_can_tell(self, specs: Iterable[str]) -> list[str]:
        """Return the requirements with extras, where there is no env to read what those need."""
        return [] if self.virtualenv or not self._wants_dependencies else list(filter(_has_extras, specs))

    def _missing_wheels(self, env: InstalledEnv | None) -> list[Wheel]:
        return [wheel for wheel in map(Wheel.at, self.wheels) if env is None or not _has_wheel(env, wheel)]

    def _off_lock(self, env: InstalledEnv | None) -> Entries:
        given = [wheel.name for wheel in map(Wheel.at, self.wheels)]
        return differing({name: entry for name, entry in (self.locked or {}).items() if name not in given}, env)

    def _moved_by_hand(self, env: InstalledEnv) -> list[str]:
        """To another release than the lock's. conda's own copy, or a wrong build, is nobody's choice."""
        return [
            name
            for name, entry in self._off_lock(env).items()
            if name in env.pip
            and env.pip[name].partition("+")[0]
            not in (entry["version"].partition("+")[0], env.conda.get(name, ("",))[0])
        ]

    def change(self, state: State) -> Change | None:
        env, specs = self._env(state), self._specs(state)
        path, have = state.file(self.reads()[1]).path if self.virtualenv else None, env.pip if env else {}
        if env is None and not self.virtualenv_command:
            raise NotYet(f"there is no env at {path}", hint="apply the `conda` role first")
        where = f"env {path.rpartition('/')[2]}: " if path else ""
        if self.state == "absent":
            found = [name for name in map(name_of, specs) if name and name in have]
            return Change("-", f"{where}pip {', '.join(found)}", path, env=path, work=found) if found else None
        unmet, wheels = self._unmet(specs, env) if self.state == "present" else specs, self._missing_wheels(env)
        unmet = list(dict.fromkeys([*unmet, *self._only_pip_can_tell(specs), *self._extras_left_out_of_lock(env)]))
        self._hashes.require_allowed(dict(self.locked or {}), str(path).rpartition("/")[2])
        exact = [f"{name}=={entry['version']}" for name, entry in self._off_lock(env).items()]
        if (
            not (unmet := [*exact, *(spec for spec in unmet if name_of(spec) not in map(name_of, exact))])
            and not wheels
            and (env or not path)
        ):
            # It may have ended before a dependency's turn.
            was_cut_off = path and state.file(self.reads()[2]).exists
            return Change("~", f"{where}finish an interrupted pip", path, env=path) if was_cut_off else None
        names = {*map(name_of, unmet), *(wheel.name for wheel in wheels)}
        listed = [*(wheel.file_name for wheel in wheels), *(spec.replace("===", "==") for spec in unmet)]
        outgoing = [name for name in self.replaces if name in have and name not in names]
        return Change(
            "~" if names & have.keys() or outgoing else "+",
            f"{where}pip {abridged(listed) or 'virtualenv'}",
            path,
            details=(*(f"- {name} {have[name]}" for name in outgoing), *(_from_to(spec, have) for spec in listed)),
            unknown="" if self.locked and not (self.first or self.name) else "dependencies",
            disruptive=bool(env and not self.replaces and self._moved_by_hand(env)),
            space={path: 0} if path else {},
            fetch=tuple(wheel.source for wheel in wheels),
            removals=tuple(outgoing),
            env=path if env else None,
        )

    def _pip(self, change: Change) -> list[str]:
        return [f"{change.path}/bin/python", "-m", "pip"] if change.path else self._system_pip

    def _install_arguments(self, state: State) -> list[str]:
        flags = {"latest": ["-U"], "forcereinstall": ["-U", "--force-reinstall"]}.get(self.state, [])
        env = self._env(state)
        # pip would fetch a URL again; the other requirements are named so that they keep holding.
        wanted = [x for x in (*self.first, *self.name) if flags or "://" not in x or not (env and is_met(x, env))]
        wanted += [spec for spec in self._unmet((), env) if spec not in wanted]
        wanted += self._extras_left_out_of_lock(env)
        listed = ["-r", state.file(self.reads()[-1]).path] if self.requirements else []
        return ["install", *flags, *self._options, *listed, *wanted] if listed or wanted else []

    def _replaced(self, state: State, env: InstalledEnv) -> list[str]:
        """Return the installed packages that are known to be replaced or removed. Their dependencies may be too."""
        specs = self._specs(state)
        if self.state == "present":
            specs = [spec for spec in (*specs, *self._version_limits) if not is_installed(spec, env)]
        names = [*map(name_of, specs), *self._off_lock(env), *self.replaces]
        names += [wheel.name for wheel in self._missing_wheels(env)]
        return [name for name in dict.fromkeys(names) if name and name in env.pip]

    def preview(self, session: Session, state: State, change: Change) -> Change | None:
        env = self._env(state)
        if env and self.virtualenv:
            change = with_edited_files(session, change, self._replaced(state, env))
        entries = {name: x for name, x in self._off_lock(env).items() if not self._hashes.has_last_word(name, x)}
        if entries:
            python, name = (env and env.python) or "3", str(change.path).rpartition("/")[2]
            work = LockedInstall.find(session, entries, self._options, python, name)
            space = {str(change.path): 2 * work.size}
            return replace(change, work=work, files=tuple(work.files.values()), fetch_bytes=work.size, space=space)
        specs = self._specs(state)
        is_in_doubt = self.state == "latest" or (self.state == "present" and self._only_pip_can_tell(specs))
        if not is_in_doubt or env is None or not all(is_met(spec, env) for spec in specs):
            return change
        command = [*self._pip(change), *self._install_arguments(state), "--dry-run", "--no-cache-dir"]
        variables = network_variables(session, command)
        if self.break_system_packages:
            variables = variables | {"PIP_BREAK_SYSTEM_PACKAGES": "1"}
        with hiding_credentials(session, "pip", command, QUIET | variables) as (command, variables):
            result = session.look(command, variables, 900)
        return change if result["status"] or "Would install" in result["stdout"] else None

    def footprint(self, change: Change) -> Footprint | None:
        return Footprint(env=change.path) if change.env else None

    def downloads(self, change: Change) -> list[Download]:
        wheels = map(Wheel.at, self.wheels)
        return [Download((wheel.source,), wheel.checksum) for wheel in wheels if wheel.source in change.fetch]

    def lands_in(self, change: Change) -> tuple[str, float] | None:
        return (change.path, 1.5) if change.path else None

    def predict(self, state: State, change: Change) -> None:
        state.packages_will_change = True

    def _install_first(self, pip: PipRun, wheels: list[str], outgoing: list[str]) -> None:
        if outgoing:
            # A failed download must not leave the env with neither the old packages nor the new.
            folder = f"{pip.settings['TMPDIR']}/downloads"
            pip("download", "-d", folder, *self._options, *wheels, *self.first)
            pip("uninstall", "-y", *outgoing)
            with suppress(HostError):  # a source package needs the index to build
                pip("install", "--no-index", "--find-links", folder, *wheels, *self.first)
                return
        pip("install", *self._options, *wheels, *self.first)

    def _hashed_lines(self, env: InstalledEnv | None, wheel_files: dict[str, str]) -> list[str]:
        """Return the lines for all that has hashes, if any of it is still to be installed."""
        hashes = self._hashes
        # An extra that the resolver has added is no part of what the user's hashes cover.
        specs = [*map(_without_extras, self.first), *self.name]
        specs = [spec for spec in specs if hashes.covers(spec) and is_pinned(spec)]
        for name, entry in self._off_lock(env).items():
            if hashes.has_last_word(name, entry) and name not in map(name_of, specs):
                specs.append(f"{name}=={entry['version']}")
        wheels = [hashes.line(path, name) for name, path in wheel_files.items() if hashes.covers(name)]
        is_due = wheels or any(env is None or not is_met(spec, env) for spec in specs)
        return [*wheels, *map(hashes.line, specs)] if is_due else []

    def _install_hashed(self, pip: PipRun, lines: list[str], outgoing: list[str]) -> None:
        covers_dependencies = REQUIRE_HASHES in self.extra_args and bool(self.first or self.name)
        options = self._options if covers_dependencies else [*self._options, "--no-deps"]
        if outgoing:  # a failed download must not leave the env with neither the old packages nor the new
            folder = f"{pip.settings['TMPDIR']}/downloads"
            run_with_hashes(pip, ["download", "--no-deps", "-d", folder, *self._options], lines)
            if others := [spec for spec in self.first if not self._hashes.covers(spec)]:
                pip("download", "-d", folder, *self._options, *others)
            pip("uninstall", "-y", *outgoing)
            options = [*options, "--find-links", folder]
        run_with_hashes(pip, ["install", *options], lines)

    def _install(self, pip: PipRun, state: State) -> None:
        have, missing = pip.env.pip if pip.env else {}, self._missing_wheels(pip.env)
        same_version = [wheel.name for wheel in missing if have.get(wheel.name) == wheel.version]
        outgoing = [name for name in dict.fromkeys([*self.replaces, *same_version]) if name in have]
        is_first_due, others = missing or self._unmet(self.first, pip.env), self._unmet(self.name, pip.env)
        with ExitStack() as stack:
            files = {w.name: stack.enter_context(staged(pip.session, [w.source], w.checksum)) for w in missing}
            if lines := self._hashed_lines(pip.env, files):
                self._install_hashed(pip, lines, outgoing if is_first_due else [])
                outgoing = []
                state.forget()
                state.load(self.reads())
            if is_first_due and (files or (self.first and (outgoing or others))):
                self._install_first(pip, list(files.values()), outgoing)
        if arguments := self._install_arguments(state):
            pip(*arguments)

    def apply(self, session: Session, state: State, change: Change) -> None:
        env, settings = self._env(state), QUIET | PATIENT
        folder = session.do("describe", path=self.chdir)["path"] if self.chdir else None
        if self.break_system_packages:
            settings["PIP_BREAK_SYSTEM_PACKAGES"] = "1"
        if env is None:
            python = [f"-p{self.virtualenv_python}"] if self.virtualenv_python else []
            session.change([*self.virtualenv_command, *python, str(change.path)], cwd=folder)
        elif at_least(env.pip.get("pip", "0"), FIRST_WITH_RAW_PROGRESS):
            settings["PIP_PROGRESS_BAR"] = "raw"
        with confined_to(session, change.path) as confinement:
            # A wheel's version is held too, or a later requirement could swap it for PyPI's.
            held = [*self._version_limits, *(f"{w.name}=={w.version}" for w in map(Wheel.at, self.wheels))]
            held += self._condas_limits(session, env)
            is_inventorys_env = bool(self.virtualenv) and not self.virtualenv_command
            if is_inventorys_env:
                settings |= AS_ASKED
            if held or is_inventorys_env:  # even an empty file takes the place of one in the account's pip.conf
                settings["PIP_CONSTRAINT"] = f"{confinement['TMPDIR']}/constraints.txt"
                content = base64.b64encode(without_logins(session, "\n".join([*held, ""])).encode()).decode()
                session.do("write", path=settings["PIP_CONSTRAINT"], content=content)
            pip = PipRun(session, self._pip(change), settings | confinement, folder, env, self._specs(state))
            if self.state == "absent":
                pip("uninstall", "-y", *change.work)
                return
            if isinstance(change.work, LockedInstall):
                change.work.install(pip, self._options, self.declared, change.removals)
                state.forget()
                state.load(self.reads())
            self._install(replace(pip, env=self._env(state)), state)

    def remaining(self, session: Session, state: State) -> Change | None:
        if self.state == "absent":
            return self.change(state)
        if any(flag.startswith(("-t", "--target", "--prefix", "--root")) for flag in self.extra_args):
            return None  # they went somewhere that was not read
        named = tuple(spec for spec in self._specs(state) if parse(spec))
        if (env := self._env(state)) is None:
            raise HostError(f"{self.virtualenv} was not made")
        # An old pip does not record where a package came from.
        unmet = [spec for spec in self._unmet(named, env) if "://" not in spec or name_of(spec) not in env.pip]
        unmet += self._extras_left_out_of_lock(env)
        unmet += [wheel.file_name for wheel in self._missing_wheels(env)]
        unmet += [] if self.first or self.name else self._off_lock(env)  # other requirements may move them
        return Change("+", f"pip {', '.join(unmet)}") if unmet else None
