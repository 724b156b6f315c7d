"""One host's exact stack."""

from dataclasses import dataclass, field, replace
from urllib.parse import unquote

from provision.model.facts import CondaRecord, InstalledEnv

# By package name. apt: version, sha256. conda: url, sha256, md5. pip: version, then file, sha256
# and perhaps index, or url and commit.
Entries = dict[str, dict[str, str]]


def conda_release(url: str) -> tuple[str, str]:
    """The version and build in a package's address."""
    _, version, build = unquote(url.rpartition("/")[2]).removesuffix(".conda").removesuffix(".tar.bz2").rsplit("-", 2)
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


@dataclass(frozen=True)
class LockedEnv:
    name: str
    users: tuple[str, ...] = ()
    asked: tuple[str, ...] = ()  # the inventory's packages and channels, which these meet
    conda: Entries = field(default_factory=dict)
    pip: Entries = field(default_factory=dict)
    recorded: tuple[str, ...] = ()  # its `package_names` when it was recorded, so that a lost line shows
    without: tuple[str, ...] = ()  # dependencies that it did without when it was recorded

    @property
    def package_names(self) -> tuple[str, ...]:
        return (*(f"conda {name}" for name in self.conda), *(f"pip {name}" for name in self.pip))

    @property
    def installed(self) -> InstalledEnv:
        conda = {name: conda_release(entry["url"]) for name, entry in self.conda.items()}
        pip = {name: entry["version"] for name, entry in self.pip.items()}
        records = {name: CondaRecord(entry["url"]) for name, entry in self.conda.items()}
        python = conda["python"][0] if "python" in conda else None
        return InstalledEnv(python, conda, pip, ours=True, conda_records=records)


@dataclass(frozen=True)
class HostLock:
    system: str  # all that decides which of apt's packages fit
    gpus: tuple[str, ...] = ()
    driver: LockedDriver | None = None
    toolkits: tuple[LockedToolkit, ...] = ()
    envs: tuple[LockedEnv, ...] = ()  # several of one name, where its users' copies differ
    files: dict[str, str] = field(default_factory=dict)  # SHA-256 by address, of installers, archives and wheels

    def toolkit(self, version: str) -> LockedToolkit | None:
        return next((toolkit for toolkit in self.toolkits if toolkit.version == version), None)

    def env(self, name: str, user: str = "") -> LockedEnv | None:
        copies = [env for env in self.envs if env.name == name]
        return next((env for env in copies if user in env.users), next(iter(copies), None))

    def over(self, below: "HostLock") -> "HostLock":
        """With the parts that this one lacks taken from the other."""

        def filled(own: LockedToolkit) -> LockedToolkit:
            other = below.toolkit(own.version) or own
            is_whole = own.cudnn and (own.cudnn.packages or own.cudnn.method != "apt")
            cudnn = own.cudnn if is_whole else other.cudnn or own.cudnn
            return replace(own, packages=own.packages or other.packages, cudnn=cudnn)

        return replace(
            self,
            driver=self.driver if self.driver and self.driver.packages else below.driver or self.driver,
            toolkits=(*map(filled, self.toolkits), *(t for t in below.toolkits if not self.toolkit(t.version))),
            envs=(*self.envs, *(env for env in below.envs if not self.env(env.name))),
            files=below.files | self.files,
        )

    def versions(self) -> dict[str, str]:
        """Everything in it, by a name for people."""
        parts = [self.driver, *self.toolkits, *(toolkit.cudnn for toolkit in self.toolkits)]
        found = {name: entry["version"] for part in parts if part for name, entry in part.packages.items()}
        found |= {
            f"cuDNN in CUDA {t.version}": t.cudnn.version for t in self.toolkits if t.cudnn and not t.cudnn.packages
        }
        for env in self.envs:
            label = f"env {env.name}" + f" ({', '.join(env.users)})" * (env is not self.env(env.name))
            found |= {f"{label}: {name} (conda)": " ".join(release) for name, release in env.installed.conda.items()}
            found |= {f"{label}: {name}": version for name, version in env.installed.pip.items()}
        return found
