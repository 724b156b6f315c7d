"""One host's exact stack."""

from dataclasses import dataclass, field, replace
from urllib.parse import unquote

from provision.model.facts import CondaRecord, InstalledEnv
from provision.model.projects import RepoSpec
from provision.model.secrets import redact
from provision.model.settings import Settings
from provision.model.stack import Stack

# By package name. apt: version, sha256. conda: url, sha256, md5. pip: version, then file, sha256
# and perhaps index, or url and commit; and for one that provision built, the keys in model/builds.py.
Entries = dict[str, dict[str, str]]


def repo_line(repo: RepoSpec) -> str:
    """Return the line by which a lock knows which repository and ref its commit is of."""
    return f"repo {redact(repo.url)} {repo.ref or ''}".rstrip()


def conda_release(url: str) -> tuple[str, str]:
    """Return the version and the build in a package's address, which ends as in `numpy-2.1.0-py312_0.conda`."""
    file_name = unquote(url.rpartition("/")[2])
    stem = file_name.removesuffix(".conda").removesuffix(".tar.bz2")
    _, version, build = stem.rsplit("-", 2)
    return version, build


@dataclass(frozen=True)
class LockedDriver:
    version: str
    modules: str
    source: str
    packages: Entries = field(default_factory=dict)


@dataclass(frozen=True)
class LockedCudnn:
    version: str
    method: str
    packages: Entries = field(default_factory=dict)


@dataclass(frozen=True)
class LockedToolkit:
    version: str
    source: str  # network, or local
    packages: Entries = field(default_factory=dict)
    cudnn: LockedCudnn | None = None

    def over(self, below: "LockedToolkit") -> "LockedToolkit":
        """Return this toolkit, with the packages or the cuDNN that it lacks taken from another entry for it."""
        cudnn = self.cudnn
        if cudnn is None or (cudnn.method == "apt" and not cudnn.packages):
            cudnn = below.cudnn or cudnn
        return replace(self, packages=self.packages or below.packages, cudnn=cudnn)


@dataclass(frozen=True)
class LockedEnv:
    name: str
    users: tuple[str, ...] = ()
    asked: tuple[str, ...] = ()  # the inventory's packages and channels, which these meet
    conda: Entries = field(default_factory=dict)
    pip: Entries = field(default_factory=dict)
    recorded: tuple[str, ...] = ()  # its `package_names` when it was recorded, so that a lost line shows
    without: tuple[str, ...] = ()  # dependencies that it did without when it was recorded
    commit: str = ""  # of its repository
    implied: tuple[str, ...] = ()  # the frameworks that its packages bring
    python: str = ""  # of a virtualenv, such as 3.12. A conda env has its Python among its packages

    @property
    def package_names(self) -> tuple[str, ...]:
        return (*(f"conda {name}" for name in self.conda), *(f"pip {name}" for name in self.pip))

    @property
    def installed(self) -> InstalledEnv:
        conda = {name: conda_release(entry["url"]) for name, entry in self.conda.items()}
        pip = {name: entry["version"] for name, entry in self.pip.items()}
        records = {name: CondaRecord(entry["url"]) for name, entry in self.conda.items()}
        python = conda["python"][0] if "python" in conda else self.python or None
        return InstalledEnv(python, conda, pip, ours=True, conda_records=records, is_venv=bool(self.python))


@dataclass(frozen=True)
class HostLock:
    system: str  # all that decides which of apt's packages fit
    gpus: tuple[str, ...] = ()
    driver: LockedDriver | None = None
    toolkits: tuple[LockedToolkit, ...] = ()
    envs: tuple[LockedEnv, ...] = ()  # several of one name, where its users' copies differ
    files: dict[str, str] = field(default_factory=dict)  # SHA-256 by address, of installers, archives and wheels
    conda: str = ""  # the installer that the inventory names, such as `anaconda 2021.05`

    def toolkit(self, version: str) -> LockedToolkit | None:
        for toolkit in self.toolkits:
            if toolkit.version == version:
                return toolkit
        return None

    def env(self, name: str, user: str = "") -> LockedEnv | None:
        """Return the user's own entry for an env if there is one, and otherwise the env's first."""
        copies = [env for env in self.envs if env.name == name]
        for env in copies:
            if user in env.users:
                return env
        return copies[0] if copies else None

    def over(self, below: "HostLock") -> "HostLock":
        """Return this lock, with the parts that it lacks taken from another."""
        driver = self.driver
        if driver is None or not driver.packages:
            driver = below.driver or driver

        toolkits = []
        for toolkit in self.toolkits:
            other = below.toolkit(toolkit.version)
            toolkits.append(toolkit.over(other) if other else toolkit)
        toolkits += [toolkit for toolkit in below.toolkits if not self.toolkit(toolkit.version)]

        other_envs = [env for env in below.envs if not self.env(env.name)]
        envs = (*self.envs, *other_envs)
        files = below.files | self.files
        return replace(
            self, driver=driver, toolkits=tuple(toolkits), envs=envs, files=files, conda=self.conda or below.conda
        )

    def _system_versions(self) -> dict[str, str]:
        cudnns = [toolkit.cudnn for toolkit in self.toolkits]
        versions = {}
        for part in (self.driver, *self.toolkits, *cudnns):
            if part is not None:
                for name, entry in part.packages.items():
                    versions[name] = entry["version"]
        for toolkit in self.toolkits:
            if toolkit.cudnn and not toolkit.cudnn.packages:  # it came from an archive
                versions[f"cuDNN in CUDA {toolkit.version}"] = toolkit.cudnn.version
        return versions

    def versions(self) -> dict[str, str]:
        """Return the version of everything in the lock, by a name for people."""
        versions = self._system_versions()
        if self.conda:
            versions["conda's installer"] = self.conda
        for env in self.envs:
            label = f"env {env.name}"
            if env is not self.env(env.name):
                label += f" ({', '.join(env.users)})"
            installed = env.installed
            if env.python:
                versions[f"{label}: python"] = env.python
            if env.commit:
                versions[f"{label}: its repository"] = env.commit[:12]
            for name, (version, build) in installed.conda.items():
                versions[f"{label}: {name} (conda)"] = f"{version} {build}"
            for name, version in installed.pip.items():
                versions[f"{label}: {name}"] = version
        return versions


@dataclass(frozen=True)
class LockedResolution:
    """A stack that was resolved under a host's lock."""

    settings: Settings  # with the lock's versions pinned
    stack: Stack
    in_force: HostLock  # the parts of the lock that still hold
    seeds: dict[str, LockedEnv] = field(default_factory=dict)  # what still holds of envs that no longer match
    stale: list[str] = field(default_factory=list)  # how the inventory has moved on from the lock
    lost: list[str] = field(default_factory=list)  # the parts that cannot stay on this host, each with its reason

    @property
    def is_whole(self) -> bool:
        """Whether the lock decides everything, so that an apply has nothing to add to it."""
        if self.stale or self.lost:
            return False
        return all(toolkit.packages for toolkit in self.in_force.toolkits)
