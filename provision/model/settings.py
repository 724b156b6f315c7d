"""What the inventory asks of one host, validated."""

from dataclasses import dataclass, field, replace
from typing import Any

from provision.model.errors import Citation
from provision.model.facts import InstalledEnv
from provision.model.projects import BuildSpec, FileSpec, LocalProject, RepoSpec
from provision.model.wheels import Wheel

AUTO = "auto"
LATEST = "latest"
UNMANAGED = "unmanaged"
PIP = "pip"
WHEEL = "wheel"
CPU = "cpu"
DEFAULT_ROLES = ("nouveau", "driver", "cuda", "cudnn", "shell", "conda", "frameworks", "verify")
# The optional roles that have variables of their own, with those variables.
OPTIONAL_ROLES = {
    "mounts": ("mounts_list",),
    "accounts": ("accounts_users", "accounts_groups"),
    "packages": ("packages_apt",),
    "docker": ("docker_settings",),
    "gpu_settings": ("gpu_settings_power_limit", "gpu_settings_compute_mode", "gpu_settings_module_options"),
}


@dataclass(frozen=True)
class DriverSpec:
    """The `driver` variable. Here and below, `cite` is where the setting was written, or None for a default."""

    version: str = AUTO
    source: str = AUTO
    modules: str = AUTO
    cite: Citation | None = None
    replace_runfile: bool = False
    absent: bool = False  # its version is then UNMANAGED, as is that of an absent cuDNN


@dataclass(frozen=True)
class CudnnSpec:
    """The `cudnn` variable, or one toolkit's own `cudnn`."""

    version: str = AUTO
    method: str = AUTO
    archive: str | None = None
    sha256: str | None = None
    cite: Citation | None = None
    absent: bool = False


@dataclass(frozen=True)
class ToolkitSpec:
    """One toolkit of the `cuda` variable."""

    version: str = AUTO
    local_repo: bool | str = False  # the local installer's path or URL, or True for NVIDIA's own
    sha256: str | None = None
    components: tuple[str, ...] = ()
    cudnn: CudnnSpec | None = None
    absent: bool = False
    cite: Citation | None = None


@dataclass(frozen=True)
class CondaSettings:
    """The `conda` variable."""

    distribution: str = AUTO
    prefix: str | None = None
    channels: tuple[str, ...] = ("conda-forge",)
    accept_tos: bool = False
    cite: Citation | None = None
    version: str | None = None  # as the installer's file name has it
    shared: bool = False  # one installation serves all accounts
    absent: bool = False

    @property
    def is_managed(self) -> bool:
        return self.distribution != UNMANAGED and not self.absent

    @property
    def product(self) -> str:
        """The distribution that an account without conda gets."""
        return "miniforge" if self.distribution in (AUTO, UNMANAGED) else self.distribution

    @property
    def release(self) -> str:
        """The installer that is asked for, such as `anaconda 2021.05`, or "" if any will do."""
        return f"{self.product} {self.version}" if self.version and self.is_managed else ""


@dataclass(frozen=True)
class FrameworkSpec:
    """One framework of an env."""

    name: str
    version: str = LATEST
    source: str = PIP  # or WHEEL, or a conda channel
    cite: Citation | None = None
    build: str | None = None  # cpu, or as in cu113
    wheel: Wheel | None = None
    # The rest comes from an environment file.
    range: str = ""  # the versions that it allows, as pip's specifier
    likely_build: str | None = None  # from an index that the file names
    # Packages such as torchvision that the file lists, each with a version or "". None stands for the usual ones.
    companions: dict[str, str] | None = None
    # The file's lines that hold only for the build that it names, such as a pinned cudatoolkit.
    conda: tuple[str, ...] = ()
    pip: tuple[str, ...] = ()
    is_implied: bool = False  # nobody named it, and another package needs it


@dataclass(frozen=True)
class EnvSpec:
    """One env of the `envs` variable, merged with its environment file."""

    name: str
    python: str | None = None
    frameworks: tuple[FrameworkSpec, ...] = ()
    conda: tuple[str, ...] = ()
    pip: tuple[str, ...] = ()
    channels: tuple[str, ...] = ()
    users: tuple[str, ...] = ()
    adopt: bool = False
    shared: bool = False
    absent: bool = False
    cite: Citation | None = None
    python_cite: Citation | None = None
    own_pip: tuple[str, ...] = ()  # those of `pip` that the inventory itself lists
    repo: RepoSpec | None = None
    repo_file: FileSpec = field(default_factory=FileSpec)
    checkout: str = ""  # the folder on the host for `repo`
    as_of: str | None = None  # a date, or AS_OF_COMMIT until the repository has been read
    builds: tuple[BuildSpec, ...] = ()
    jupyter: bool = False
    venv: str | None = None  # the folder of a virtualenv; None for a conda env
    pythons_folder: str = "~/.local/share/provision/python"  # for its Python, if the host lacks that version
    renamed_from: str | None = None
    variables: dict[str, str] = field(default_factory=dict)  # set on activation; its environment file adds to them
    preferred: dict[str, str] = field(default_factory=dict)  # the versions that a saved plan has, by package
    # The rest comes from an environment file.
    has_file: bool = False
    python_choices: tuple[str, ...] = ()  # the Pythons that it allows; empty for any
    through_conda: tuple[str, ...] = ()  # those of `pip` to take from conda where it has them
    wheels: tuple[Wheel, ...] = ()
    pip_options: tuple[tuple[str, ...], ...] = ()
    pip_constraints: tuple[str, ...] = ()
    pip_hashes: dict[str, tuple[str, ...]] = field(default_factory=dict)  # by package name, as in `sha256:...`
    pip_overrides: tuple[str, ...] = ()  # these replace what any package requires of the same name
    editable: tuple[str, ...] = ()  # the packages of `pip` that are listed with `-e`, by name or else by URL
    projects: tuple[LocalProject, ...] = ()
    left_out: tuple[str, ...] = ()  # packages that the file lists, and the env does without
    likely_python: str = ""  # from .python-version
    # From another tool's lock: its versions by package, and the SHA-256 of its files by `NAME==VERSION`.
    locked_versions: dict[str, tuple[str, ...]] = field(default_factory=dict)
    locked_digests: dict[str, tuple[str, ...]] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    locked: InstalledEnv | None = None  # to be kept in place of what is installed
    cites: dict[str, Citation] = field(default_factory=dict)  # where each conda and pip spec was written

    @property
    def uses_pip(self) -> bool:
        has_pip_framework = any(framework.source in (PIP, WHEEL) for framework in self.frameworks)
        return bool(self.pip or self.wheels or self.projects or self.as_of or self.builds or has_pip_framework)

    def framework(self, name: str) -> FrameworkSpec | None:
        for framework in self.frameworks:
            if framework.name == name:
                return framework
        return None


@dataclass(frozen=True)
class CacheSpec:
    """The controller's cache of downloads."""

    folder: str
    size: int = 50 * 10**9
    allow: tuple[str, ...] = ()


@dataclass(frozen=True)
class MirrorSpec:
    """The `mirror` variable, or one mirror of its list."""

    preset: str | None = "official"  # None in a list, for an entry that has URLs alone
    urls: dict[str, str] = field(default_factory=dict)
    channels: dict[str, str] = field(default_factory=dict)
    cite: Citation | None = None
    others: tuple["MirrorSpec", ...] = ()  # to try after this one
    measure: bool = False  # `mirror: auto`: choose among the presets by their speed
    proxy: str | None = field(default=None, repr=False)
    ca: str | None = None  # the certificates themselves
    cache: CacheSpec | None = None
    sha256: dict[str, str] = field(default_factory=dict)  # the user's digests, by how a file's address ends
    huggingface: str | None = None


@dataclass(frozen=True)
class ShellExport:
    """One variable of `shell_exports`."""

    name: str
    value: str
    account: str | None = None  # None for every managed account


@dataclass(frozen=True)
class Settings:
    """All of a host's settings. Each role is the citation of its name."""

    driver: DriverSpec = DriverSpec()
    toolkits: tuple[ToolkitSpec, ...] = (ToolkitSpec(),)
    absent_toolkits: tuple[str, ...] = ()
    cudnn: CudnnSpec = CudnnSpec()
    mirror: MirrorSpec = field(default_factory=MirrorSpec)
    conda: CondaSettings = CondaSettings()
    envs: tuple[EnvSpec, ...] = ()
    gpu_users: tuple[str, ...] | None = None
    shell_exports: tuple[ShellExport, ...] = ()
    ld_library_path: str = AUTO
    reboot: str = AUTO
    gpu: str = AUTO
    compatibility: str | tuple[str, ...] = "strict"  # or `warn`, or the messages of the conflicts that are waived
    roles: tuple[Citation, ...] = ()
    drain_roles: tuple[Citation, ...] = ()
    resume_roles: tuple[Citation, ...] = ()
    # Those of driver, cuda and cudnn that the user has called unmanaged, and `shell` once no shell needs telling.
    lets_go: frozenset[str] = frozenset()
    inventory_name: str = ""  # of the file that says which accounts are managed; "" where `-e` has a say in that
    optional: dict[str, Any] = field(default_factory=dict)  # the optional roles' checked variables, by role

    @property
    def present_envs(self) -> list[EnvSpec]:
        return [env for env in self.envs if not env.absent]

    def with_env(self, changed: EnvSpec) -> "Settings":
        """Return the settings with this env in place of the one that has its name."""
        return replace(self, envs=tuple(changed if env.name == changed.name else env for env in self.envs))

    def _gpu_users(self, login: str) -> tuple[str, ...]:
        return (login,) if self.gpu_users is None else self.gpu_users

    @property
    def exports(self) -> tuple[ShellExport, ...]:
        """The variables for the accounts' shells, with the one that names Hugging Face's mirror."""
        if self.mirror.huggingface is None:
            return self.shell_exports
        return (ShellExport("HF_ENDPOINT", self.mirror.huggingface), *self.shell_exports)

    def accounts(self, login: str) -> list[str]:
        """Return every account that gets the exports. `login` is the one that the host is reached as."""
        names = list(self._gpu_users(login))
        for env in self.envs:
            names += env.users
        names += [export.account for export in self.shell_exports if export.account]
        return list(dict.fromkeys(names))

    def conda_users(self, login: str) -> list[str]:
        """Return the accounts that get conda. One that is named only for a virtualenv or an export does not."""
        names = list(self._gpu_users(login))
        for env in self.envs:
            if not env.venv:
                names += env.users
        return list(dict.fromkeys(names))

    def users_of(self, env: EnvSpec, login: str) -> tuple[str, ...]:
        """Return the accounts that get this env."""
        return env.users or self._gpu_users(login)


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
    on_behalf_of: str | None = None  # in a run on the host itself, the account that counts as having logged in
