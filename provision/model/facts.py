"""What was found on a host."""

import re
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Gpu:
    address: str
    device_id: str
    # From nvidia-smi, for cards that the tables lack.
    name: str | None = None
    capability: str | None = None


@dataclass(frozen=True)
class Package:
    version: str
    installed: bool = True
    held: bool = False
    provides: tuple[str, ...] = ()


@dataclass(frozen=True)
class SourceEntry:
    file: str
    url: str
    keyring: str | None


@dataclass(frozen=True)
class InstalledDriver:
    version: str
    modules: str
    source: str  # nvidia, distro, runfile, or foreign: loaded, with no package behind it
    mixed: str = ""  # its main packages, where their versions differ
    server: bool = False  # one of Ubuntu's `-server` drivers
    signed: bool = False  # its module is Ubuntu's prebuilt one, and DKMS builds none
    unfinished: bool = False  # dpkg was interrupted while installing it


@dataclass(frozen=True)
class InstalledToolkit:
    version: str
    packaged: bool
    cudnn: str | None = None


@dataclass(frozen=True)
class CondaRecord:
    url: str
    python_packages: dict[str, str] = field(default_factory=dict)  # those that it installed, with their versions


@dataclass(frozen=True)
class InstalledEnv:
    python: str | None
    conda: dict[str, tuple[str, str]]  # name -> version, build
    pip: dict[str, str]
    ours: bool = False
    origins: dict[str, str] = field(default_factory=dict)  # name -> the URL that pip took it from, if not an index
    arch: str = "x86_64"
    requires: dict[str, tuple[str, ...]] | None = None  # each Python package's requirements, if they were read
    conda_records: dict[str, CondaRecord] = field(default_factory=dict)  # empty unless they were read


@dataclass(frozen=True)
class MissingDependency:
    name: str
    requirement: str
    needed_by: str


@dataclass(frozen=True)
class Conda:
    prefix: str
    envs_folder: str  # in the home where the account may not write to the installation
    envs: dict[str, InstalledEnv] = field(default_factory=dict)


# root's own, since root must not run what an account can change.
SHARED_CONDA = Conda("/opt/conda-shared", "/opt/conda-shared/envs")


@dataclass(frozen=True)
class Account:
    name: str
    home: str
    group: str = ""
    shell: str = "/bin/bash"
    home_exists: bool = True
    home_is_remote: bool = False
    condas: tuple[Conda, ...] = ()  # the preferred one first


@dataclass(frozen=True)
class Kernel:
    running: str = ""
    next: str = ""  # the one that the boot loader will start
    newest: str = ""  # the one that it would start if the boot guard passed over none
    best: str = ""  # the one that the boot guard chooses
    installed: tuple[str, ...] = ()
    # For `next` and `newest`: `initramfs`, `nvidia`, and the names of modules that are in use now.
    lacks: dict[str, tuple[str, ...]] = field(default_factory=dict)
    follows_newest: bool = True  # nobody has chosen an entry of the boot menu
    has_grub: bool = False
    other_system: str = ""  # the title of the default entry, if it starts another operating system
    boot_free: int = 0
    image_bytes: int = 0
    initramfs_bytes: int = 0
    inputs: str = ""  # a digest of what decides which modules the next boot loads
    boot_id: str = ""
    reboot_required: bool = False  # a package has asked for one since this boot
    flavours: tuple[str, ...] = ()  # of the installed linux-image-* metapackages
    with_headers: tuple[str, ...] = ()
    compilers: tuple[str, ...] = ()  # gcc majors that built the running, the next and the newest kernel

    @property
    def old(self) -> list[str]:
        """The kernels that the host neither runs nor is about to."""
        return [kernel for kernel in self.installed if kernel not in (self.running, self.next, self.newest)]

    def lacking(self, kernel: str, with_gpu: bool) -> list[str]:
        """Say in words what a boot into `next` or `newest` would be without."""
        words = []
        for name in self.lacks.get(kernel, ()):
            if name == "initramfs":
                words.append("an initramfs")
            elif name != "nvidia" or with_gpu:
                words.append(f"the {name} module")
        return words


@dataclass(frozen=True)
class Facts:
    hostname: str = ""
    distribution: str = "ubuntu"
    release: str | None = None
    codename: str = ""
    arch: str = "x86_64"
    glibc: str | None = None
    gcc: str | None = None
    cpus: int = 0
    login: str = ""
    boot_id: str = ""
    secure_boot: bool = False
    nvswitch: bool = False
    nvswitch_behind_infiniband: bool = False  # as on B200 boards, where it is not on the PCI bus
    amd_gpu: bool = False
    vgpu_guest: bool = False  # its GPU is a slice of the hypervisor's, which only NVIDIA's guest driver runs
    driver_works: bool = False
    loaded_driver: str | None = None
    kernel: Kernel = Kernel()
    gpus: tuple[Gpu, ...] = ()
    packages: dict[str, Package] = field(default_factory=dict)
    origins: dict[str, str] = field(default_factory=dict)  # `nvidia` or `distro`, for each of the driver's packages
    sources: tuple[SourceEntry, ...] = ()
    has_our_cuda_pin: bool = False
    cuda_pin_blocks_driver: bool = False  # that pin keeps NVIDIA's repository away from the driver
    network_mounts: dict[str, str] = field(default_factory=dict)  # what is mounted, by its folder with a last slash
    driver: InstalledDriver | None = None
    toolkits: tuple[InstalledToolkit, ...] = ()  # the default one first
    accounts: dict[str, Account] = field(default_factory=dict)
    shared_conda: Conda = SHARED_CONDA

    @property
    def system(self) -> str:
        return f"{self.distribution.title()} {self.release or ''}".rstrip()

    @property
    def apt_sources(self) -> list[str]:
        return list(dict.fromkeys(entry.url for entry in self.sources))

    @property
    def nvidia_sources(self) -> list[SourceEntry]:
        return [entry for entry in self.sources if "/compute/cuda/repos/" in entry.url]

    @property
    def has_fabric_manager(self) -> bool:
        return any(name.startswith("nvidia-fabricmanager") for name in self.packages)

    @property
    def needs_fabric_manager(self) -> bool:
        return self.nvswitch or self.nvswitch_behind_infiniband

    @property
    def toolkit_versions(self) -> tuple[str, ...]:
        """The default first, and those without nvcc last."""
        runtimes = (re.fullmatch(r"cuda-cudart-(\d+)-(\d+)", name) for name in self.packages)
        others = [f"{found[1]}.{found[2]}" for found in runtimes if found]
        return tuple(dict.fromkeys([*(toolkit.version for toolkit in self.toolkits), *others]))

    def version_of(self, package: str) -> str | None:
        found = self.packages.get(package)
        return found.version if found and found.installed else None
