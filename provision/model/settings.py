"""What the inventory asks of one host, validated."""

from dataclasses import dataclass, field

from provision.model.errors import Citation
from provision.model.facts import InstalledEnv
from provision.model.wheels import Wheel

AUTO = "auto"
LATEST = "latest"
UNMANAGED = "unmanaged"
PIP, WHEEL, CPU = "pip", "wheel", "cpu"
DEFAULT_ROLES = ("nouveau", "driver", "cuda", "cudnn", "shell", "conda", "frameworks", "verify")


@dataclass(frozen=True)
class DriverWish:
    version: str = AUTO
    source: str = AUTO
    modules: str = AUTO
    cite: Citation | None = None
    replace_runfile: bool = False


@dataclass(frozen=True)
class CudnnWish:
    version: str = AUTO
    method: str = AUTO
    archive: str | None = None
    sha256: str | None = None
    cite: Citation | None = None


@dataclass(frozen=True)
class ToolkitWish:
    version: str = AUTO
    local_repo: bool | str = False
    sha256: str | None = None
    components: tuple[str, ...] = ()
    cudnn: CudnnWish | None = None
    absent: bool = False
    cite: Citation | None = None


@dataclass(frozen=True)
class CondaWish:
    distribution: str = AUTO
    prefix: str | None = None
    channels: tuple[str, ...] = ("conda-forge",)
    accept_tos: bool = False
    cite: Citation | None = None


@dataclass(frozen=True)
class FrameworkWish:
    name: str
    version: str = LATEST
    source: str = PIP  # or WHEEL, or a conda channel
    cite: Citation | None = None
    build: str | None = None  # cpu, or as in cu113
    wheel: Wheel | None = None
    # The rest comes from an environment file.
    range: str = ""  # pip's specifier
    likely_build: str | None = None  # from an index that the file names
    companions: dict[str, str] | None = None  # those that it lists, with a version or ""; None for the usual ones
    conda: tuple[str, ...] = ()  # its lines that hold for that one build
    pip: tuple[str, ...] = ()


@dataclass(frozen=True)
class EnvWish:
    name: str
    python: str | None = None
    frameworks: tuple[FrameworkWish, ...] = ()
    conda: tuple[str, ...] = ()
    pip: tuple[str, ...] = ()
    channels: tuple[str, ...] = ()
    users: tuple[str, ...] = ()
    adopt: bool = False
    shared: bool = False
    absent: bool = False
    cite: Citation | None = None
    python_cite: Citation | None = None
    # The rest comes from an environment file.
    has_file: bool = False
    python_choices: tuple[str, ...] = ()
    through_conda: tuple[str, ...] = ()  # those of `pip` to take from conda where it has them
    wheels: tuple[Wheel, ...] = ()
    pip_options: tuple[tuple[str, ...], ...] = ()
    pip_constraints: tuple[str, ...] = ()
    pip_hashes: dict[str, tuple[str, ...]] = field(default_factory=dict)  # by package name, as in `sha256:...`
    variables: dict[str, str] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    locked: InstalledEnv | None = None  # to be kept in place of what is installed
    cites: dict[str, Citation] = field(default_factory=dict)  # where each conda and pip spec was written


@dataclass(frozen=True)
class CacheWish:
    folder: str
    size: int = 50 * 10**9
    allow: tuple[str, ...] = ()


@dataclass(frozen=True)
class MirrorWish:
    preset: str | None = "official"  # None in a list, for an entry that has URLs alone
    urls: dict[str, str] = field(default_factory=dict)
    channels: dict[str, str] = field(default_factory=dict)
    cite: Citation | None = None
    others: tuple["MirrorWish", ...] = ()  # to try after this one
    measure: bool = False
    proxy: str | None = field(default=None, repr=False)
    ca: str | None = None  # the certificates themselves
    cache: CacheWish | None = None
    sha256: dict[str, str] = field(default_factory=dict)  # the user's digests, by how a file's address ends


@dataclass(frozen=True)
class Settings:
    driver: DriverWish = DriverWish()
    toolkits: tuple[ToolkitWish, ...] = (ToolkitWish(),)
    absent_toolkits: tuple[str, ...] = ()
    cudnn: CudnnWish = CudnnWish()
    mirror: MirrorWish = field(default_factory=MirrorWish)
    conda: CondaWish = CondaWish()
    envs: tuple[EnvWish, ...] = ()
    gpu_users: tuple[str, ...] | None = None
    ld_library_path: str = AUTO
    reboot: str = AUTO
    gpu: str = AUTO
    compatibility: str | tuple[str, ...] = "strict"  # or `warn`, or the messages of the conflicts that are waived
    roles: tuple[Citation, ...] = ()
    drain_roles: tuple[Citation, ...] = ()
    resume_roles: tuple[Citation, ...] = ()

    @property
    def present_envs(self) -> list[EnvWish]:
        return [env for env in self.envs if not env.absent]

    def accounts(self, login: str) -> list[str]:
        """Everyone who gets the exports and conda."""
        everyone = (login,) if self.gpu_users is None else self.gpu_users
        return list(dict.fromkeys([*everyone, *(user for env in self.envs for user in env.users)]))

    def users_of(self, env: EnvWish, login: str) -> tuple[str, ...]:
        return env.users or ((login,) if self.gpu_users is None else self.gpu_users)


@dataclass(frozen=True)
class Login:
    """How to reach a host and become root there."""

    name: str
    address: str
    local: bool = False
    port: int | None = None
    user: str | None = None
    key_file: str | None = None
    ssh_args: tuple[str, ...] = ()
    python: str | None = None
    password: str | None = field(default=None, repr=False)
    become_password: str | None = field(default=None, repr=False)
    on_behalf_of: str | None = None  # the account that root takes for the one that logged in
