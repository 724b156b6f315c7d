"""The chain from a card to a framework, as `doctor` finds it."""

from dataclasses import dataclass, field
from typing import Literal

SHELL_IS_REPLACED = "not checked, since a start-up file replaces or ends bash"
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
class Evidence:
    """What `doctor` reads about the kernel and the driver, besides the host's facts."""

    bound: dict[str, str | None] = field(default_factory=dict)  # each NVIDIA card's driver, by its address
    in_container: bool = False
    module: dict[str, str] | None = None  # modinfo's fields, for the running kernel
    next_module: dict[str, str] | None = None  # the same, for the kernel that boots next
    blocked_in: str = ""  # the modprobe.d file that keeps NVIDIA's module from loading
    cuda_link_dangles: bool = False
    rival_is_blacklisted: bool = False  # the other driver that holds a card, such as nouveau
    initramfs_is_stale: bool = False
    kernel_log: tuple[str, ...] = ()
    build_error: str = ""  # the line of make.log that matters, with its place
    smi_status: int = 127  # nvidia-smi's exit status; 127 means that it was not found
    smi_output: str = ""
    fabric_manager_runs: bool = False


@dataclass
class Diagnosis:
    links: list[Link] = field(default_factory=list)
    cuda: dict[str, str] = field(default_factory=dict)  # the CUDA version of the driver, each toolkit and framework

    @property
    def broken(self) -> Link | None:
        """The first broken link, or None if the chain is whole."""
        for link in self.links:
            if link.status == "broken":
                return link
        return None
