"""Why CUDA fails on a host whose module is loaded: device nodes, the driver's libraries, and the cards together."""

import posixpath
import re
from collections.abc import Sequence

from provision.doctor.judging import advice, kernel_log
from provision.doctor.judging.advice import APPLY, Fault
from provision.model.diagnosis import DeviceNode, DriverLibrary, Evidence
from provision.model.facts import Facts
from provision.model.versions import Version, upstream

SMI_OK = 0
SMI_NOT_INSTALLED = 127
WSL_LIBRARIES = "/usr/lib/wsl/"

_CUDA_ERROR = re.compile(r"returned (\d+)")
# CUDA's error codes.
_STUB_LIBRARY = 34
_NOT_READY = 802
_UNKNOWN = 999
_MEANINGS = {
    3: "CUDA could not set itself up. The cause is not known; on some kernels nvidia_uvm needs uvm_disable_hmm=1",
    46: "the card refuses new programs",
    221: "the driver's compiler, libnvidia-ptxjitcompiler, cannot be found",
    304: "a call to the kernel was refused, as a sandbox or a security policy does",
    _NOT_READY: "the cards' NVLink fabric is not set up, or confidential computing has not been set to ready",
    **dict.fromkeys(range(805, 811), "the MPS daemon that this host runs does not serve this account"),
}
_LIBRARY_VERSION = re.compile(r"\.so\.(\d+\.\d[\d.]*)$")
_MAX_QUOTE_LENGTH = 160


def error_code(failure: str) -> int | None:
    found = _CUDA_ERROR.search(failure)
    return int(found[1]) if found else None


def meaning_of(failure: str) -> str:
    """Return what a CUDA error means beyond the driver's own words for it, or ""."""
    return _MEANINGS.get(error_code(failure) or 0, "")


def quote_smi(evidence: Evidence) -> str:
    one_line = " ".join(evidence.smi_output.split())
    return f'nvidia-smi exits {evidence.smi_status}: "{one_line[:_MAX_QUOTE_LENGTH]}"'


# Device nodes


def node_fault(facts: Facts, nodes: Sequence[DeviceNode], account: str) -> Fault | None:
    """Return the fault if the account may not open one of the nodes."""
    for node in nodes:
        if node.error == "EACCES":
            cause = f"{account} may not open {node.path}, which has mode {node.mode:04o} and the group {node.group}"
            if node.group != "root" and node.mode & 0o060 == 0o060:
                return Fault(cause, advice.JOIN_GROUP.format(group=node.group, account=account))
            return Fault(cause, advice.OPEN_NODES)
        if node.has_other_number:
            return Fault(f"{node.path} has another major number than its module has now, so it leads to no driver")
        if node.error == "EPERM" and facts.container:
            cause = f"this container's cgroup denies it {node.path}, as it does after systemd is reloaded on its host"
            return Fault(cause, advice.GIVE_THE_CONTAINER_ITS_GPUS)
        if node.error == "EPERM":
            return Fault(f"a cgroup denies {account} {node.path}, as a scheduler does outside a job that has a GPU")
    return None


def missing_node_fault(facts: Facts, evidence: Evidence) -> Fault | None:
    """Return the fault if the control node, or every card's own, is missing."""
    paths = [node.path for node in evidence.device_nodes]
    has_a_cards_node = any(path[-1].isdigit() for path in paths)
    if facts.wsl or ("/dev/nvidiactl" in paths and has_a_cards_node):
        return None
    missing = "/dev/nvidiactl" if has_a_cards_node else "/dev/nvidia0"
    if facts.container:
        return Fault(f"this container has no {missing}", advice.GIVE_THE_CONTAINER_ITS_GPUS)
    if evidence.smi_status != SMI_OK:
        return None  # the card itself may be at fault
    return Fault(f"{missing} was missing, and without nvidia-modprobe only root's programs can make it")


def uvm_fault(facts: Facts, evidence: Evidence, failure: str) -> Fault | None:
    """Return the fault if it lies in nvidia_uvm, which CUDA needs and nvidia-smi does not."""
    if facts.wsl or evidence.smi_status not in (SMI_OK, SMI_NOT_INSTALLED) or "cuInit" not in failure:
        return None
    has_node = any(node.path == "/dev/nvidia-uvm" for node in evidence.device_nodes)
    is_loaded = "nvidia_uvm" in evidence.loaded_modules
    if facts.container and not has_node:
        return Fault("this container has no /dev/nvidia-uvm, which CUDA needs", advice.GIVE_THE_CONTAINER_ITS_GPUS)
    if not is_loaded and not facts.container:
        cause = "the module nvidia_uvm, which CUDA needs, is not loaded"
        if evidence.uvm_blocked_in:
            blocked = f"{cause}, since {evidence.uvm_blocked_in} keeps it from loading"
            return Fault(blocked, advice.UNBLOCK.format(file=evidence.uvm_blocked_in))
        if refusal := kernel_log.module_fault(evidence.kernel_log):
            return Fault(f"{cause}: {refusal.cause}")
        cause += "; without the program nvidia-modprobe, only root's programs load it"
        return Fault(cause, advice.LOAD_MODULE.format(module="nvidia_uvm"))
    if not has_node:
        return Fault("/dev/nvidia-uvm is missing, and only root can make it", advice.RELOAD_UVM)
    if error_code(failure) == _UNKNOWN:
        has_slept = any("PM: suspend exit" in line for line in evidence.kernel_log)
        when = "since the host was suspended" if has_slept else "as it is after a suspend or a program's crash"
        return Fault(
            f"CUDA gives error 999 although nvidia-smi works: nvidia_uvm is in a bad state, {when}", advice.RELOAD_UVM
        )
    return None


# The driver's libraries


def _version_of(library: DriverLibrary) -> str:
    found = _LIBRARY_VERSION.search(library.path)
    return found[1] if found else ""


def _how_to_remove(library: DriverLibrary) -> str:
    if library.configured:
        return advice.UNCONFIGURE_FOLDER.format(place=library.configured)
    if library.package:
        return advice.PURGE.format(package=library.package)
    return advice.REMOVE_LIBRARY.format(path=library.path)


def _stray_library(facts: Facts, copies: Sequence[DriverLibrary], failure: str) -> Fault | None:
    """Return the fault if the loader takes another copy of a library than the driver's own."""
    taken = copies[0]
    if "/stubs/" in taken.path or (taken.name == "libcuda.so.1" and error_code(failure) == _STUB_LIBRARY):
        return Fault(f"the loader takes {taken.path}, a stub that is only for linking", _how_to_remove(taken))
    if facts.wsl:
        if taken.path.startswith(WSL_LIBRARIES):
            return None
        cause = f"the loader takes {taken.path}, a Linux driver's, in place of the one that Windows gives to WSL"
        return Fault(cause, _how_to_remove(taken))

    own_name = f"{taken.name.removesuffix('.1')}.{facts.loaded_driver}"
    has_own = any(own_name in copy.siblings for copy in copies)
    if not has_own or posixpath.basename(taken.path) == own_name:
        return None
    kind = (
        "a forward-compatibility library, which only data-centre cards take"
        if "/compat/" in taken.path
        else "left over"
    )
    cause = f"the loader takes {taken.path} ({kind}) in place of the one of driver {facts.loaded_driver}"
    return Fault(cause, _how_to_remove(taken))


def _why_versions_differ(facts: Facts, evidence: Evidence, library: DriverLibrary) -> Fault:
    version = _version_of(library)
    cause = f"module {facts.loaded_driver} is loaded, and the driver has since been changed to {version}"
    if facts.container:
        cause = f"this image has its own {library.path}, and its host's driver is {facts.loaded_driver}"
        return Fault(cause, _how_to_remove(library))
    if (evidence.next_module or {}).get("version") != version:
        cause = f"the module is {facts.loaded_driver} and {library.path} is {version}: two drivers are installed"
        is_from_runfile = facts.driver is not None and facts.driver.source == "runfile"
        return Fault(cause, advice.REPLACE_RUNFILE.format() if is_from_runfile else APPLY)
    if evidence.module_predates_boot:
        return Fault(f"{cause}; the boot took the old one from the initramfs", advice.REBUILD_INITRAMFS)
    return Fault(cause, advice.REBOOT)


def library_fault(facts: Facts, evidence: Evidence, failure: str) -> Fault | None:
    if facts.driver and facts.driver.mixed:
        return Fault(f"the driver's packages are mixed: {facts.driver.mixed}", APPLY)

    by_name: dict[str, list[DriverLibrary]] = {}
    for library in evidence.driver_libraries:
        by_name.setdefault(library.name, []).append(library)
    for copies in by_name.values():
        if stray := _stray_library(facts, copies, failure):
            return stray
    for copies in by_name.values():
        if not facts.wsl and facts.loaded_driver and _version_of(copies[0]) not in ("", facts.loaded_driver):
            return _why_versions_differ(facts, evidence, copies[0])

    lost = re.search(
        r"(libcuda\.so\.1): (cannot open|file too short)|(libnvidia-[\w-]+)", failure + meaning_of(failure)
    )
    if not lost:
        return None
    cause = f"the driver's library {lost[1] or lost[3]} is missing or damaged"
    if facts.wsl:
        return Fault(f"{cause}; WSL has it from Windows, in /usr/lib/wsl/lib", advice.INSTALL_WINDOWS_DRIVER)
    if facts.container:
        cause += "; a container gets it only if NVIDIA_DRIVER_CAPABILITIES has compute"
        return Fault(cause, advice.GIVE_THE_CONTAINER_ITS_GPUS)
    return Fault(cause, APPLY)


def fabric_fault(facts: Facts, evidence: Evidence) -> Fault | None:
    if not facts.needs_fabric_manager or evidence.fabric_manager_runs:
        return None
    state = "Fabric Manager is not installed"
    for name, package in facts.packages.items():
        if name.startswith("nvidia-fabricmanager"):
            version = upstream(package.version)
            state = f"Fabric Manager is {version} and the driver {facts.loaded_driver}"
            if Version(facts.loaded_driver or "").is_release_of(version):
                state = "Fabric Manager is not running"
    return Fault(f"this host has NVSwitch, and {state}, so CUDA gives error 802", APPLY)


# The cards together


def peer_fault(evidence: Evidence, failure: str) -> Fault:
    """Return why traffic between the cards does not arrive."""
    obstacles = []
    if evidence.acs_bridges:
        obstacles.append(f"ACS on the PCI bridge {', '.join(evidence.acs_bridges)} redirects it")
    if any(mode != "identity" for mode in evidence.iommu_modes):
        obstacles.append("the IOMMU translates it" + kernel_log.quote(evidence.kernel_log, "IO_PAGE_FAULT|DMAR"))
    if obstacles:
        cause = f"{failure}: traffic between the cards does not arrive, since {', and '.join(obstacles)}"
        return Fault(cause, advice.ALLOW_PEER_TRAFFIC)
    usual = "ACS and the IOMMU are the usual causes, but neither was seen to be on (ACS shows only to root)"
    return Fault(f"{failure}: peer-to-peer traffic between the cards does not arrive. {usual}")
