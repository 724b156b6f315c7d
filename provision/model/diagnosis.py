"""The chain from a card to a framework, as `doctor` finds it."""

from dataclasses import dataclass, field
from typing import Literal

SHELL_IS_REPLACED = "not checked, since a start-up file replaces or ends bash"


def rival_drivers(bound: dict[str, str | None]) -> list[str]:
    """Return the modules other than NVIDIA's that hold a card. One that is passed through to a guest is no rival."""
    rivals = [driver for driver in bound.values() if driver not in (None, "nvidia", "vfio-pci", "pci-stub")]
    # Nova's driver and its module are spelled differently.
    return list(dict.fromkeys("nova_core" if driver == "NovaCore" else str(driver) for driver in rivals))


@dataclass(frozen=True)
class Link:
    name: str
    status: Literal["ok", "broken", "note"]  # a note does not keep a framework from the GPU today
    evidence: str
    remedy: str = ""


@dataclass(frozen=True)
class Evidence:
    """What the kernel's side of the chain is judged by, besides the facts."""

    bound: dict[str, str | None] = field(default_factory=dict)  # each NVIDIA card's driver, by its address
    in_container: bool = False
    module: dict[str, str] | None = None  # modinfo's fields, for the running kernel
    next_module: dict[str, str] | None = None
    blocked_in: str = ""  # the modprobe.d file that keeps NVIDIA's module from loading
    cuda_link_dangles: bool = False
    rival_is_blacklisted: bool = False  # the other driver that holds a card, such as nouveau
    initramfs_is_stale: bool = False
    kernel_log: tuple[str, ...] = ()
    build_error: str = ""  # the line of make.log that matters, with its place
    smi_status: int = 127
    smi_output: str = ""
    fabric_manager_runs: bool = False


@dataclass
class Diagnosis:
    links: list[Link] = field(default_factory=list)
    cuda: dict[str, str] = field(default_factory=dict)  # the driver's, each toolkit's and each framework's

    @property
    def broken(self) -> Link | None:
        return next((link for link in self.links if link.status == "broken"), None)
