"""Systems that are given their driver from outside: WSL, where Windows has it, and containers, where their host does.

The PCI bus says nothing of such a system's cards. WSL's has none of them, and a container's has all of its host's.
"""

import re
from dataclasses import replace
from typing import Any

from provision import remote
from provision.facts import parsers
from provision.facts.cards import rows
from provision.facts.files import FileInfo
from provision.model.facts import Facts, Gpu, InstalledDriver, Kernel
from provision.transport.calls import Call
from provision.transport.client import Agent

# WSL2's door to the cards, and the folder of its link to Windows. They tell even where the kernel is one's own.
WSL_MARKS = ["/dev/dxg", "/run/WSL"]
# The marks of Docker, Podman, Apptainer, Kubernetes (two) and LXC.
CONTAINER_MARKS = [
    "/.dockerenv",
    "/run/.containerenv",
    "/.singularity.d",
    "/var/run/secrets/kubernetes.io",
    "/dev/termination-log",
    "/dev/.lxc-boot-id",
]
CONTAINER_MANAGER_FILE = "/run/systemd/container"
_CONTAINER_MANAGERS = ("docker", "podman", "oci", "lxc", "lxc-libvirt", "openvz")
# NVIDIA's container toolkit mounts each of the driver's files, whichever program has started the container.
_MOUNTED_LIBCUDA = re.compile(r"(?m)^\S+ /\S+/libcuda\.so[.\d]* ")
# An image that is being built has no mark, but its root is made of the engine's layers.
_ROOT_OF_LAYERS = re.compile(r"(?m)^\S+ / overlay \S*lowerdir=\S*/(docker|containerd|buildkit|containers)/")

# WSL1 has no Linux kernel, and gives out a release such as 4.4.0-19041-Microsoft.
_WSL1_KERNEL = re.compile(r"4\.4\.0-\d+-Microsoft")

_CARDS_QUERY = ["nvidia-smi", "--query-gpu=pci.bus_id,pci.device_id,driver_version,name", "--format=csv,noheader"]
_CARDS = Call(remote.commands.run, argv=_CARDS_QUERY, timeout=30)
_DEVICE_NODES = Call(remote.files.find, patterns=["/dev/nvidia[0-9]*"])
_DEVICE_NUMBERS = Call(
    remote.probes.first_lines, files="/proc/driver/nvidia/gpus/*/information", pattern="Device Minor"
)
_PCI_ID = re.compile(r"0x(?P<device>[0-9A-Fa-f]{4})10DE")  # as in 0x268410DE
_DRIVER_VERSION = re.compile(r"\d+(\.\d+)+")


def is_wsl(kernel_release: str, marks: list[FileInfo]) -> bool:
    return bool(marks) or "microsoft" in kernel_release.lower()


def is_wsl1(kernel_release: str) -> bool:
    return bool(_WSL1_KERNEL.fullmatch(kernel_release))


def is_container(marks: list[FileInfo], manager: str, mounts: str) -> bool:
    """`manager` is the text of CONTAINER_MANAGER_FILE, and `mounts` that of /proc/mounts."""
    if marks or manager.strip() in _CONTAINER_MANAGERS:
        return True
    return bool(_MOUNTED_LIBCUDA.search(mounts) or _ROOT_OF_LAYERS.search(mounts))


def _listed_cards(listing: str, capabilities_listing: str) -> tuple[tuple[Gpu, ...], str | None]:
    """Return the cards that nvidia-smi lists, and the driver's version. Old drivers give no capabilities."""
    capabilities = parsers.smi_gpus(capabilities_listing)
    gpus = []
    driver_version = None
    for bus_id, pci_id, version, *name_parts in rows(listing, 4):
        if not _DRIVER_VERSION.fullmatch(version):
            continue  # a warning that happens to have commas
        driver_version = version
        address = parsers.pci_address(bus_id)
        _name, capability = capabilities.get(address, (None, None))
        known_id = _PCI_ID.fullmatch(pci_id)
        device_id = known_id["device"].lower() if known_id else ""
        gpus.append(Gpu(address, device_id, ", ".join(name_parts).removeprefix("NVIDIA "), capability))
    return tuple(gpus), driver_version


def _cards_with_device_nodes(
    on_bus: tuple[Gpu, ...], nodes: list[dict[str, Any]], number_lines: dict[str, str]
) -> tuple[Gpu, ...]:
    """Return the cards whose /dev/nvidiaN is here. `number_lines` has each card's line `Device Minor: N`."""
    paths = {node["path"] for node in nodes}
    gpus = []
    for gpu in on_bus:
        line = number_lines.get(f"/proc/driver/nvidia/gpus/{gpu.address}/information", "")
        if "/dev/nvidia" + line.rpartition(":")[2].strip() in paths:
            gpus.append(gpu)
    return tuple(gpus)


def with_given_driver(facts: Facts, agent: Agent, capabilities_listing: str, modules: str) -> Facts:
    """Return the facts of WSL or a container, with the cards and the driver that it can really use.

    `capabilities_listing` is what nvidia-smi has said already, and `modules` is the loaded module's flavour, if known.
    """
    listing, nodes, number_lines = agent.ask_all([_CARDS, _DEVICE_NODES, _DEVICE_NUMBERS])
    gpus: tuple[Gpu, ...] = ()
    version = None
    if listing["status"] == 0:
        gpus, version = _listed_cards(listing["stdout"], capabilities_listing)
    is_listed = bool(gpus)
    if not is_listed and not facts.wsl:
        # A container that was given only the `compute` capability has its cards, but no nvidia-smi.
        gpus = _cards_with_device_nodes(facts.gpus, nodes, number_lines)
        version = facts.loaded_driver if gpus else None

    driver = None
    if version:
        driver = InstalledDriver(version, modules, source="windows" if facts.wsl else "foreign")
    running = facts.kernel.running
    return replace(
        facts,
        gpus=gpus,
        gpus_withheld=max(len(facts.gpus) - len(gpus), 0),
        driver=driver,
        loaded_driver=version,
        driver_works=is_listed,
        # These are the outer system's to look after. A kernel package that is installed here never boots.
        kernel=Kernel(running, next=running, newest=running, best=running, boot_id=facts.kernel.boot_id),
        secure_boot=False,
        nvswitch=False,
        nvswitch_behind_infiniband=False,
    )
