"""The chain from a card to a framework, as `doctor` finds it."""

from dataclasses import dataclass, field
from typing import Literal

SHELL_IS_REPLACED = "not checked, since a start-up file replaces or ends the shell"
# These hold a card for a virtual machine.
_PASSTHROUGH_DRIVERS = ("vfio-pci", "pci-stub")


def rival_drivers(bound: dict[str, str | None]) -> list[str]:
    """Return the modules other than NVIDIA's that hold a card. One that is passed through to a guest is no rival."""
    modules = []
    for driver in bound.values():
        if driver is None or driver == "nvidia" or driver in _PASSTHROUGH_DRIVERS:
            continue
        # Nova's driver and its module are spelled differently.
        module = "nova_core" if driver == "NovaCore" else driver
        if module not in modules:
            modules.append(module)
    return modules


@dataclass(frozen=True)
class Link:
    """One thing that must work for a framework to reach the GPU, with what was found about it."""

    name: str
    status: Literal["ok", "broken", "note"]  # a note does not keep a framework from the GPU today
    evidence: str
    remedy: str = ""


@dataclass(frozen=True)
class DeviceNode:
    path: str
    mode: int
    group: str
    error: str = ""  # the name of the error that the account gets when it opens the node, such as EACCES
    has_other_number: bool = False  # its major number is not that of its module


@dataclass(frozen=True)
class DriverLibrary:
    """One copy of a library of the driver's that the loader knows."""

    name: str  # such as libcuda.so.1
    path: str  # with links resolved, so that it ends in the version
    package: str = ""
    configured: str = ""  # the file and line that give its folder to the loader
    siblings: tuple[str, ...] = ()  # the names of all versions of it in that folder


@dataclass(frozen=True)
class Evidence:
    """What `doctor` reads about the kernel, the driver and the cards, besides the host's facts."""

    bound: dict[str, str | None] = field(default_factory=dict)  # each NVIDIA card's driver, by its address
    module: dict[str, str] | None = None  # modinfo's fields, for the running kernel
    next_module: dict[str, str] | None = None  # the same, for the kernel that boots next
    module_predates_boot: bool = False  # the file of `module` has not changed since the host started
    loaded_modules: tuple[str, ...] = ()  # NVIDIA's
    blocked_in: str = ""  # the modprobe.d file that keeps NVIDIA's module from loading
    uvm_blocked_in: str = ""  # the same for nvidia_uvm
    cuda_link_dangles: bool = False
    rival_is_blacklisted: bool = False  # the other driver that holds a card, such as nouveau
    initramfs_is_stale: bool = False
    kernel_log: tuple[str, ...] = ()
    build_error: str = ""  # the line of make.log that matters, with its place
    smi_status: int = 127  # nvidia-smi's exit status; 127 means that it was not found
    smi_output: str = ""
    cards_xml: str = ""  # the parts of `nvidia-smi -q -x` that tell of the cards' health
    fabric_manager_runs: bool = False
    device_nodes: tuple[DeviceNode, ...] = ()  # as the account that logged in finds them
    driver_libraries: tuple[DriverLibrary, ...] = ()  # in the loader's order
    iommu_modes: tuple[str, ...] = ()  # of the cards' groups, such as DMA or identity
    acs_bridges: tuple[str, ...] = ()  # the bridges above the cards that redirect traffic between them
    vector_flags: tuple[str, ...] | None = None  # the processor's, such as avx2; None where it is not x86
    shared_memory: int | None = None  # the bytes that are free in /dev/shm
    own_name_resolves: bool = True
    interfaces: tuple[str, ...] = ()  # the names of the network's
    is_virtual: bool = False
    options: tuple[str, ...] = ()  # those of the kernel's command line and of NVIDIA's modules that bear on a GPU
    removed_by: str = ""  # the file of a udev rule that takes NVIDIA's devices off the PCI bus
    memory: int = 0  # the host's, in bytes
    programs_killed: int = 0  # since the boot, for want of memory
    nvlinks_are_down: bool = False
    has_libcuda_link: bool = True  # the loader knows libcuda.so, which only linking needs
    docker_is_a_snap: bool = False
    no_cgroups_in: str = ""  # the settings of NVIDIA's container runtime, if they have no-cgroups = true
    has_rdma: bool = False  # InfiniBand or RoCE


# `no_framework` means that nothing is amiss, but that there was no framework to try.
Verdict = Literal["healthy", "notes", "no_framework", "unproven", "broken"]


@dataclass
class Diagnosis:
    links: list[Link] = field(default_factory=list)
    verdict: Verdict = "unproven"
    cuda: dict[str, str] = field(default_factory=dict)  # the CUDA version of the driver, each toolkit and framework
    cudnn: dict[str, str] = field(default_factory=dict)  # the version of each cuDNN, by its folder
    loaded: dict[str, dict[str, str]] = field(default_factory=dict)  # for each env, the file of each module and library

    @property
    def broken(self) -> Link | None:
        """The first broken link, or None if the chain is whole."""
        for link in self.links:
            if link.status == "broken":
                return link
        return None
