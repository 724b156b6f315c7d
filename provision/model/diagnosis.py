"""The chain from a card to a framework, as `doctor` finds it."""

from dataclasses import dataclass, field
from typing import Literal

SHELL_IS_REPLACED = "not checked, since a start-up file replaces or ends bash"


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
    module_is_new: bool = False  # since this boot
    blocked_in: str = ""  # the modprobe.d file that keeps NVIDIA's module from loading
    cuda_link_dangles: bool = False
    nouveau_is_blacklisted: bool = False
    initramfs_is_stale: bool = False
    initramfs_is_new: bool = False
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
