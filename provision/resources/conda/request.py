"""The arguments of the `conda_env` task, what it reads, and how an env falls short of them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from provision import remote
from provision.downloads.session import Session
from provision.facts.envs import with_conda_records
from provision.model import pip_spec
from provision.model.conda_spec import CondaSpec
from provision.model.facts import InstalledEnv
from provision.model.lock import Entries, conda_release
from provision.model.versions import Version
from provision.resources.arguments import arg
from provision.resources.conda.locked import LockedInstall, entries_not_installed
from provision.resources.conda.replaceable import ReplaceableEnv
from provision.resources.state import State
from provision.stack.frameworks.registry import framework_packages
from provision.transport.calls import Call


def package_name(spec: str) -> str:
    return CondaSpec.parse(spec).name


def _as_conda_spec(requirement: str) -> str | None:
    """Return a pip requirement as conda would write it, or None if only pip can install it."""
    parsed = pip_spec.parse(requirement)
    if parsed is None or parsed.url or parsed.extras:
        return None
    versions = str(parsed.specifier)
    if "+" in versions:  # a local version, such as 2.7.1+cu128
        return None
    return parsed.name.lower() + versions.replace("===", "==")


@dataclass(frozen=True, kw_only=True)
class EnvRequest(ReplaceableEnv):
    """What a `conda_env` task asks for."""

    conda: str = arg("path", "The conda program")
    packages: tuple[str, ...] = arg("list", "conda package specs", ())
    optional: tuple[str, ...] = arg("list", "pip requirements that are taken from conda if it has them", ())
    constraints: tuple[str, ...] = arg("list", "Specs that a package must meet if it is installed", ())
    channels: tuple[str, ...] = arg("names", "The channels to use. No others are used", ("conda-forge",))
    settings: Mapping[str, Any] | None = arg("mapping", "`.condarc` settings for this task alone", None)
    cuda: str | None = arg("name", "The CUDA version that conda should assume the driver supports", None)
    accept_tos: bool = arg("bool", "Accept Anaconda's Terms of Service", False)
    locked: Mapping[str, Any] | None = arg("mapping", "A lock's packages, installed first and with no solver", None)
    declared: tuple[str, ...] = arg("list", "The specs that `locked` was solved from, for conda's history", ())

    @property
    def lock_entries(self) -> Entries:
        return dict(self.locked or {})

    @property
    def is_all_locked(self) -> bool:
        """Whether the lock says everything, so that no solver has to run."""
        return bool(self.locked) and not self.packages and not self.optional

    @property
    def names_a_channel(self) -> bool:
        """Whether a package must come from a certain channel, as in `defaults::six`."""
        return any(CondaSpec.parse(spec).channel for spec in self.packages)

    @property
    def specs(self) -> list[str]:
        """What conda's solver is asked for when it makes the env."""
        if self.state == "absent" or self.is_all_locked:
            return []
        specs = [f"python={self.python}"]
        if not any(package_name(spec) == "pip" for spec in self.packages):
            specs.append("pip")
        return [*specs, *self.packages]

    @property
    def conda_program_read(self) -> Call[Any]:
        return Call(remote.files.describe, path=self.conda).as_account(self.account)

    @property
    def records_read(self) -> Call[Any]:
        """conda's records say which channel each package came from. They are slow to read."""
        return Call(remote.env_needs.conda_needs, prefix=self.prefix).as_account(self.account)

    def reads(self) -> list[Call[Any]]:
        reads = [self.listing_read, self.status_read, self.folder_read, self.conda_program_read]
        if self.names_a_channel:
            reads.append(self.records_read)
        return reads

    def installed_env(self, state: State) -> InstalledEnv | None:
        env = state.env(self.listing_read)
        is_predicted = self.prefix in state.envs
        if env and self.names_a_channel and not is_predicted:
            return with_conda_records(env, state.value(self.records_read))
        return env

    def has_wanted_python(self, env: InstalledEnv) -> bool:
        return Version(env.python or "").is_release_of(str(self.python))

    def unmet_lock_specs(self, env: InstalledEnv | None) -> list[str]:
        """Return `NAME=VERSION=BUILD` for each locked package that the env does not have as locked."""
        specs = []
        for name, entry in entries_not_installed(self.lock_entries, env).items():
            version, build = conda_release(entry["url"])
            specs.append(f"{name}={version}={build}")
        return specs

    def unmet_specs(self, env: InstalledEnv) -> list[str]:
        """Return the specs that the env does not meet, and the constraints that it breaks."""
        constraints = [spec for spec in self.constraints if package_name(spec) in env.conda]
        wanted = [*self.specs, *constraints]
        return [spec for spec in wanted if not CondaSpec.parse(spec).met_in(env, framework_packages())]

    def optional_specs(self, env: InstalledEnv | None) -> list[str]:
        """Return, as conda specs, those of `optional` that the env lacks and that conda may have."""
        env = env or InstalledEnv(self.python, {}, {})
        specs = []
        for requirement in self.optional:
            if pip_spec.is_met(requirement, env):
                continue
            if spec := _as_conda_spec(requirement):
                specs.append(spec)
        return specs

    def locked_install(self, session: Session, env: InstalledEnv | None) -> LockedInstall:
        """Return the locked files that this env lacks. With no env, that is all of them."""
        entries = entries_not_installed(self.lock_entries, env)
        return LockedInstall.find(session, entries, self.accept_tos, self.env_name)

    def declared_packages(self) -> list[str]:
        return [*map(package_name, self.specs), *self.later, *self.lock_entries]
