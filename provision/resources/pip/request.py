"""The arguments of the `pip` task, what it reads, and how an env falls short of them."""

import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from packaging.utils import canonicalize_name

from provision import remote
from provision.downloads.staging import cache_key
from provision.facts.envs import python_packages, with_needs
from provision.model.builds import BuildHost, Recipe, has_lost_its_torch
from provision.model.facts import InstalledEnv
from provision.model.lock import Entries
from provision.model.pip_spec import is_installed, is_met, missing_dependencies, name_of, parse
from provision.model.values import ControllerFile
from provision.model.wheels import Wheel
from provision.remote.env_places import PIP_SCRATCH
from provision.resources.arguments import arg
from provision.resources.base import Resource
from provision.resources.pip.hashes import HASH_OPTION, REQUIRE_HASHES, Hashes
from provision.resources.pip.locked import entries_not_installed
from provision.resources.pip.run import QUIET_VARIABLES
from provision.resources.state import NotYet, State
from provision.transport.calls import Call

_LARGEST_REQUIREMENTS_FILE = 1 << 20
_COMMENT_OR_HASHES = re.compile(r"(^|\s)(#|--hash).*")
_SOURCE_KEYS = ("file", "url", "folder", "commit")
_SOURCE_OPTIONS = ("-i", "-f", "--index-url", "--extra-index-url", "--find-links", "--trusted-host")
_NAME_WITH_EXTRAS = re.compile(r"^([\w.-]+)\[.*?\]")  # `jax[cuda12]`
# A wheel that we downloaded was installed from a folder that is named by the `cache_key` of its URL.
_STAGING_FOLDER = re.compile(r"/provision/([0-9a-f]{16})/")


def _has_extras(spec: str) -> bool:
    requirement = parse(spec)
    return bool(requirement and requirement.extras)


def without_extras(spec: str) -> str:
    return _NAME_WITH_EXTRAS.sub(r"\1", spec)


def _has_wheel(env: InstalledEnv, wheel: Wheel) -> bool:
    if env.pip.get(wheel.name) != wheel.version:
        return False
    # Old builds for the CPU and for CUDA share one version, and differ only in their address.
    staging_folder = _STAGING_FOLDER.search(env.origins.get(wheel.name, ""))
    if not staging_folder or isinstance(wheel.source, ControllerFile):
        return True
    return staging_folder[1] == cache_key(wheel.source)


def _requirements_in(text: str) -> list[str]:
    """Return the lines of a requirements file, without comments, hashes and the lines that name a source."""
    requirements = []
    for line in text.replace("\\\n", " ").splitlines():
        line = _COMMENT_OR_HASHES.sub("", line).strip()
        if line and not line.startswith(_SOURCE_OPTIONS):
            requirements.append(line)
    return requirements


def _env_from_pip_list(output: str) -> InstalledEnv:
    """Return what `pip list --format=json` shows, with names and versions in the form that an env's listing has."""
    metadata_folders = []
    for package in json.loads(output):
        name = canonicalize_name(package["name"]).replace("-", "_")
        metadata_folders.append(f"{name}-{package['version']}.info")
    return InstalledEnv(None, {}, python_packages(metadata_folders))


@dataclass(frozen=True, kw_only=True)
class PipRequest(Resource):
    """What a `pip` task asks for."""

    name: tuple[str, ...] = arg("names", "Requirements, or URLs", ())
    version: str | None = arg("name", "The version, if `name` is one package", None)
    requirements: str | None = arg("text", "A requirements file on the host, which may be relative to `chdir`", None)
    state: str = arg(
        "name", "How the packages should be", "present", choices=("present", "absent", "latest", "forcereinstall")
    )
    virtualenv: str | None = arg("text", "The env's folder. It is made if it is missing", None)
    virtualenv_command: tuple[str, ...] = arg(
        "command", "The command that makes the env. If it is empty, a missing env is an error", ("virtualenv",)
    )
    virtualenv_python: str | None = arg("name", "The Python that a new env is made with", None)
    virtualenv_site_packages: bool = arg("bool", "Let a new env see the system's packages", False)
    editable: bool = arg("bool", "Install what `name` lists as editable. pip then runs every time", False)
    umask: str | None = arg("umask", "The umask to run pip with", None)
    executable: str | None = arg("name", "The pip to use, in place of `virtualenv`", None)
    extra_args: tuple[str, ...] = arg("command", "More arguments for pip", ())
    chdir: str | None = arg("any_path", "The folder to run pip in", None)
    break_system_packages: bool = arg("bool", "Allow changes to the system's Python", False)
    first: tuple[str, ...] = arg("list", "Requirements to install before the others, which may need them to build", ())
    wheels: tuple[str, ...] = arg("list", "URLs of wheels to install first. An interrupted download is resumed", ())
    constraints: tuple[str, ...] = arg(
        "list", "Requirements that a package must meet if it is installed. `NAME --hash=...` gives its hashes", ()
    )
    from_conda: tuple[str, ...] = arg("list", "The env's conda specs, whose versions pip must keep to", ())
    replaces: tuple[str, ...] = arg("names", "Packages to uninstall, once `first` and `wheels` are downloaded", ())
    locked: Mapping[str, Any] | None = arg(
        "mapping", "For the bundled roles: a lock's packages, installed first and with no solver", None
    )
    declared: tuple[str, ...] = arg(
        "list", "For the bundled roles: the requirements that `locked` was solved from, with their credentials", ()
    )
    builds: Mapping[str, Any] | None = arg(
        "mapping", "For the bundled roles: how to build those of `locked` that come as source", None
    )

    @cached_property
    def recipes(self) -> dict[str, Recipe]:
        """How each source package is built, in the order in which that is done."""
        return {name: Recipe(**fields) for name, fields in (self.builds or {}).get("packages", {}).items()}

    @property
    def build_host(self) -> BuildHost:
        assert self.builds
        return BuildHost(**self.builds["host"])

    @property
    def named_specs(self) -> list[str]:
        """The requirements that the task itself lists, for pip to solve."""
        return [*self.first, *self.name]

    @property
    def given_wheels(self) -> list[Wheel]:
        return [Wheel.at(url) for url in self.wheels]

    @property
    def hashes(self) -> Hashes:
        return Hashes(self.constraints)

    @property
    def version_constraints(self) -> list[str]:
        return [constraint for constraint in self.constraints if HASH_OPTION not in constraint]

    @property
    def options(self) -> list[str]:
        """The user's arguments for every run of pip."""
        if self.hashes.allowed:
            # Packages that have hashes are installed in a run of their own, and `--require-hashes` is for that one.
            return [argument for argument in self.extra_args if argument != REQUIRE_HASHES]
        return list(self.extra_args)

    @property
    def _wants_dependencies(self) -> bool:
        return "--no-deps" not in self.extra_args and "--no-dependencies" not in self.extra_args

    @property
    def is_for_env_of_inventory(self) -> bool:
        """The bundled roles make their envs in a task of their own, and so give the task no command to make one."""
        return bool(self.virtualenv) and not self.virtualenv_command

    def pip_program(self, env_folder: str | None) -> list[str]:
        """Return the command that starts the pip of this env, or with no env the task's or the system's pip."""
        if env_folder:
            return [f"{env_folder}/bin/python", "-m", "pip"]
        if self.executable:
            return [self.executable]
        return [self.origin.python or "python3", "-m", "pip"]

    @property
    def _listing_read(self) -> Call[Any]:
        return Call(remote.envs.environment, prefix=str(self.virtualenv)).as_account(self.account)

    @property
    def folder_read(self) -> Call[Any]:
        return Call(remote.files.describe, path=str(self.virtualenv)).as_account(self.account)

    @property
    def scratch_read(self) -> Call[Any]:
        """pip's temporary folder is in the env only while pip runs, or after it was interrupted."""
        return Call(remote.files.describe, path=f"{self.virtualenv}/{PIP_SCRATCH}").as_account(self.account)

    @property
    def _dependencies_read(self) -> Call[Any]:
        return Call(remote.env_needs.python_needs, prefix=str(self.virtualenv)).as_account(self.account)

    @property
    def _pip_list_read(self) -> Call[Any]:
        command = [*self.pip_program(None), "list", "--format=json"]
        return Call(remote.commands.run, argv=command, env=QUIET_VARIABLES).as_account(self.account)

    @property
    def _requirements_read(self) -> Call[Any]:
        read = Call(remote.files.describe, path=str(self.requirements), follow=True, content=_LARGEST_REQUIREMENTS_FILE)
        return read.as_account(self.account)

    def reads(self) -> list[Call[Any]]:
        if self.virtualenv:
            reads = [self._listing_read, self.folder_read, self.scratch_read, self._dependencies_read]
        else:
            reads = [self._pip_list_read]
        if self.requirements:
            reads.append(self._requirements_read)
        return reads

    def installed_env(self, state: State) -> InstalledEnv | None:
        """Return what is installed where the task installs. Return None if `virtualenv` does not exist."""
        if self.virtualenv:
            env = state.env(self._listing_read)
            if env and self._wants_dependencies:
                return with_needs(env, state.value(self._dependencies_read))
            return env

        result = state.value(self._pip_list_read)
        if result["status"]:
            program = " ".join(self.pip_program(None))
            raise NotYet(f"`{program}` does not run", result["stderr"].splitlines()[-2:], "install python3-pip")
        return _env_from_pip_list(result["stdout"])

    def specs(self, state: State) -> list[str]:
        """Return the requirements, from the task's arguments or from its requirements file."""
        if not self.requirements:
            return self.named_specs
        file = state.file(self._requirements_read)
        if file.content is None:
            raise NotYet(f"{file.path} does not exist on the host")
        return _requirements_in(file.text)

    def _broken_constraints(self, env: InstalledEnv | None) -> list[str]:
        if env is None:
            return []
        in_force = [constraint for constraint in self.version_constraints if name_of(constraint) in env.pip]
        return [constraint for constraint in in_force if not is_installed(constraint, env)]

    def unmet(self, specs: Iterable[str], env: InstalledEnv | None) -> list[str]:
        """Return those of the specs that the env does not meet, and the constraints that it breaks."""
        if env is None:
            return list(specs)
        unmet_specs = [spec for spec in specs if not is_met(spec, env)]
        return unmet_specs + self._broken_constraints(env)

    def extras_left_out_of_lock(self, env: InstalledEnv | None) -> list[str]:
        """Return the declared requirements whose extras need a package that neither the env nor the lock has."""
        if env is None or not self.locked or self.named_specs:
            return []
        specs = []
        for spec in self.declared:
            if not _has_extras(spec):
                continue
            missing = set(missing_dependencies(spec, env))
            missing_anyway = set(missing_dependencies(without_extras(spec), env))
            if any(dependency.name not in self.locked for dependency in missing - missing_anyway):
                specs.append(spec)
        return specs

    def specs_only_pip_can_judge(self, specs: Iterable[str]) -> list[str]:
        """Return the requirements with extras, if there is no env in which to read what those extras need."""
        if self.virtualenv or not self._wants_dependencies:
            return []
        return [spec for spec in specs if _has_extras(spec)]

    def missing_wheels(self, env: InstalledEnv | None) -> list[Wheel]:
        if env is None:
            return self.given_wheels
        return [wheel for wheel in self.given_wheels if not _has_wheel(env, wheel)]

    def unmet_lock_entries(self, env: InstalledEnv | None) -> Entries:
        """Return the lock's entries that the env does not have as locked, other than those that `wheels` supplies."""
        from_wheels = {wheel.name for wheel in self.given_wheels}
        entries = {name: entry for name, entry in (self.locked or {}).items() if name not in from_wheels}
        unmet = entries_not_installed(entries, env)
        if env is None:
            return unmet
        gets_another_torch = "torch" in unmet or any(wheel.name == "torch" for wheel in self.missing_wheels(env))
        for name, recipe in self.recipes.items():
            if name in env.builds and not self.why_built_again(name, env, gets_another_torch):
                unmet.pop(name, None)
            elif name in env.builds or recipe.broken or "folder" in entries[name] or "editable" in entries[name]:
                unmet[name] = entries[name]
        return unmet

    def why_built_again(self, name: str, env: InstalledEnv, gets_another_torch: bool) -> str | None:
        """Return why a package that provision has built in the env no longer serves, if it does not."""
        assert self.locked
        build = env.builds[name]
        built, wanted, recipe = build["entry"], self.locked[name], self.recipes[name]
        if any(built.get(key) != wanted[key] for key in _SOURCE_KEYS if key in wanted):
            return "its source has changed"
        if ("editable" in built) != ("editable" in wanted) or build["options"] != recipe.options:
            return "its settings have changed"
        if has_lost_its_torch(built, env) or (gets_another_torch and "against" in built):
            return "torch changes"
        if built.get("cards", self.build_host.cards) != self.build_host.cards:
            return "the cards have changed"
        return "it no longer loads" if recipe.broken == build["id"] else None

    def install_arguments(self, state: State) -> list[str]:
        """Return the arguments for the `pip install` that solves the requirements, or none if there are none."""
        flags = []
        if self.state in ("latest", "forcereinstall"):
            flags.append("-U")
        if self.state == "forcereinstall":
            flags.append("--force-reinstall")

        env = self.installed_env(state)
        wanted = []
        for spec in self.named_specs:
            # pip would fetch a URL again. The other requirements that are met are named so that they stay met.
            is_installed_url = "://" in spec and env is not None and is_met(spec, env)
            if self.editable:
                wanted += ["-e", spec]
            elif flags or not is_installed_url:
                wanted.append(spec)
        wanted += [constraint for constraint in self._broken_constraints(env) if constraint not in wanted]
        wanted += self.extras_left_out_of_lock(env)
        if self.requirements:
            wanted = ["-r", state.file(self._requirements_read).path, *wanted]

        if not wanted:
            return []
        return ["install", *flags, *self.options, *wanted]
