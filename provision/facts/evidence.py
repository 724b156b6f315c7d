"""Reads what `doctor` needs to tell why a driver does not work. Whatever needs root comes back empty without it."""

import re
from typing import Any

from provision import remote
from provision.facts import pci
from provision.facts.files import FileInfo
from provision.model.diagnosis import Evidence, rival_drivers
from provision.model.facts import Facts
from provision.transport.calls import Call
from provision.transport.client import Agent

BUILD_LOGS = Call(remote.files.find, patterns=["/var/lib/dkms/nvidia*/*/build/make.log"], content=16 << 20)

_PCI_DEVICES = Call(remote.probes.pci_devices, vendor=pci.NVIDIA_VENDOR)
# The marks of Docker, Podman, Singularity, Kubernetes and WSL.
_CONTAINER_MARKS = Call(
    remote.files.find,
    patterns=["/.dockerenv", "/run/.containerenv", "/.singularity.d", "/var/run/secrets/kubernetes.io", "/dev/dxg"],
)
# Of a link to nothing, only the first of these is found.
_CUDA_LINK = Call(remote.files.find, patterns=["/usr/local/cuda", "/usr/local/cuda/."])
_MODPROBE_FILES = Call(
    remote.files.find, patterns=["/etc/modprobe.d/*.conf", "/lib/modprobe.d/*.conf"], content=1 << 18, follow=True
)
_NVIDIA_SMI = Call(remote.commands.run, argv=["nvidia-smi"], timeout=30)
_FABRIC_MANAGER = Call(remote.commands.run, argv=["systemctl", "is-active", "nvidia-fabricmanager"], timeout=20)
_KERNEL_LOG_SCRIPT = (
    "{ dmesg || journalctl -kb -o cat; } 2>/dev/null | grep -iE 'NVRM|nvidia|key is rejected|unsigned' | tail -60"
)
_KERNEL_LOG = Call(remote.commands.run, argv=["sh", "-c", _KERNEL_LOG_SCRIPT], timeout=20)

# A line of modprobe.d that keeps NVIDIA's module from loading.
_BLOCKS_NVIDIA = re.compile(
    r"(?m)^\s*(blacklist\s+nvidia|alias\s+nvidia\s+off|install\s+nvidia\s+\S*/(false|true))\s*$"
)
_BUILD_ERROR = re.compile(r"\berror:|not found$|No space left|Killed")
_MAX_ERROR_LENGTH = 200
# As in "version:        580.95.05".
_MODINFO_FIELD = re.compile(r"(?m)^(\w+):\s+(.*)$")
# As in "[    4.215302] ".
_LOG_TIMESTAMP = re.compile(r"^\[.*?\] *")


def build_error(logs: list[dict[str, Any]]) -> str:
    """Return the first error in the newest of the BUILD_LOGS that has one, with its file and line, or ""."""
    newest_first = sorted(FileInfo.all_of(logs), key=lambda log: log.modified, reverse=True)
    for log in newest_first:
        for number, line in enumerate(log.printable_text.splitlines(), 1):
            if _BUILD_ERROR.search(line):
                return f"{log.path}:{number}: {line.strip()[:_MAX_ERROR_LENGTH]}"
    return ""


def gather_evidence(agent: Agent, facts: Facts) -> Evidence:
    """Read the evidence from a host, in two round trips."""
    describe_initramfs = Call(remote.files.describe, path=f"/boot/initrd.img-{facts.kernel.next}", follow=True)
    modinfo_running = _modinfo_calls(facts, facts.kernel.running)
    modinfo_next = _modinfo_calls(facts, facts.kernel.next)
    calls: list[Call[Any]] = [_PCI_DEVICES, _CONTAINER_MARKS, _CUDA_LINK, _MODPROBE_FILES, describe_initramfs]
    calls += [BUILD_LOGS, _NVIDIA_SMI, _FABRIC_MANAGER, *modinfo_running]
    if facts.kernel.next != facts.kernel.running:
        calls += modinfo_next
    results = dict(zip(calls, agent.ask_all(calls), strict=True))
    # This is read afterwards: nvidia-smi may try to load the module, and the kernel's answer is the best evidence.
    kernel_log = agent.ask(_KERNEL_LOG)["stdout"]

    bound = {device["address"]: device["driver"] for device in results[_PCI_DEVICES] if pci.is_gpu(device)}
    modprobe_files = FileInfo.all_of(results[_MODPROBE_FILES])
    blacklists = _files_that_blacklist_rival(modprobe_files, bound)
    smi = results[_NVIDIA_SMI]
    return Evidence(
        bound=bound,
        in_container=bool(results[_CONTAINER_MARKS]),
        module=_module_fields([results[call] for call in modinfo_running]),
        next_module=_module_fields([results[call] for call in modinfo_next]),
        blocked_in=_file_that_blocks_nvidia(modprobe_files),
        cuda_link_dangles=len(results[_CUDA_LINK]) == 1,
        rival_is_blacklisted=bool(blacklists),
        initramfs_is_stale=_predates_all(FileInfo.of(results[describe_initramfs]), blacklists),
        kernel_log=tuple(_LOG_TIMESTAMP.sub("", line) for line in kernel_log.splitlines()),
        build_error=build_error(results[BUILD_LOGS]),
        smi_status=smi["status"],
        smi_output=smi["stdout"] + smi["stderr"],
        fabric_manager_runs=results[_FABRIC_MANAGER]["status"] == 0,
    )


def _modinfo_calls(facts: Facts, kernel: str) -> list[Call[Any]]:
    """Return a call to modinfo for each name that Ubuntu's and Debian's packages have given to NVIDIA's module."""
    branch = facts.driver.version.split(".")[0] if facts.driver else "0"
    names = ("nvidia", f"nvidia_{branch}", "nvidia-current", "nvidia-current-open")
    return [Call(remote.commands.run, argv=["modinfo", "-k", kernel, name]) for name in names]


def _module_fields(modinfo_results: list[dict[str, Any]]) -> dict[str, str] | None:
    """Return the fields of the first module that modinfo found, or None if it found none."""
    for result in modinfo_results:
        if result["status"] == 0:
            return dict(_MODINFO_FIELD.findall(result["stdout"]))
    return None


def _file_that_blocks_nvidia(modprobe_files: list[FileInfo]) -> str:
    for file in modprobe_files:
        if _BLOCKS_NVIDIA.search(file.printable_text):
            return file.path
    return ""


def _files_that_blacklist_rival(modprobe_files: list[FileInfo], bound: dict[str, str | None]) -> list[FileInfo]:
    """Return the files that blacklist the other driver that holds a card, such as nouveau, if there is one."""
    rivals = rival_drivers(bound)
    if not rivals:
        return []
    name = re.escape(rivals[0]).replace("_", "[_-]")  # modprobe takes the two for the same
    blacklist_line = re.compile(rf"(?m)^\s*blacklist\s+{name}\b")
    return [file for file in modprobe_files if blacklist_line.search(file.printable_text)]


def _predates_all(initramfs: FileInfo, blacklists: list[FileInfo]) -> bool:
    """Return whether the initramfs was built before any of the blacklists was written, and so contains none."""
    if not initramfs.exists or not blacklists:
        return False
    return all(initramfs.changed < file.changed for file in blacklists)
