"""Pure parsers of what hosts report about their system."""

import re
import shlex
from functools import cache
from typing import NamedTuple

from provision.facts.apt_sources import parse_sources
from provision.model.facts import Package, SourceEntry
from provision.model.fstab import is_network_type

DPKG_QUERY = ["dpkg-query", "-W", "-f", "${db:Status-Abbrev}\t${binary:Package}\t${Version}\t${Provides}\n"]
# dpkg's status has three letters: what is wanted, the package's state, and an error flag. These are its states.
_STATES_WITHOUT_FILES = "nc"  # not installed, or only its configuration files are left
_WORKING_STATES = "iWt"  # installed, perhaps with triggers still to run

_SHELL_ASSIGNMENT = re.compile(r"(?m)^\s*(\w+)=(.*)$")
_DRIVER_VERSION = re.compile(r"\d+\.\d+(\.\d+)?")
# Matches `00000000:01:00.0, NVIDIA H200, 9.0`.
_SMI_ROW = re.compile(r"(?m)^([0-9A-Fa-f]+:\S+), (.+), (.+)$")
# Matches `# Compiler: gcc (Ubuntu 9.4.0-1ubuntu1) 9.4.0`, and the setting that has taken that comment's place.
_KERNEL_GCC = re.compile(r"(?:CONFIG_CC_VERSION_TEXT=|# Compiler:).*gcc.*\) (?P<major>\d+)\.\d")


def shell_assignments(text: str) -> dict[str, str]:
    """Return the variables that a file such as os-release or /etc/default/grub sets."""
    values = {}
    for name, raw_value in _SHELL_ASSIGNMENT.findall(text):
        try:
            values[name] = " ".join(shlex.split(raw_value, comments=True))
        except ValueError:
            values[name] = raw_value
    return values


def _provided_names(provides: str) -> tuple[str, ...]:
    """Return the names in a field such as `libfoo (= 1.2), libbar`."""
    if not provides:
        return ()
    return tuple(item.split()[0] for item in provides.split(",") if item.strip())


@cache  # a fleet's hosts have the same lines by the thousand, and this way they share one value for each
def _package_in(line: str) -> tuple[str, Package] | None:
    padded_columns = [*line.split("\t"), "", "", ""]
    status, name, version, provides = padded_columns[:4]
    if len(status) < 2 or status[1] in _STATES_WITHOUT_FILES:
        return None
    is_working = status[1] in _WORKING_STATES and "R" not in status  # R: it must be reinstalled
    is_held = status[0] == "h"
    name = name.removesuffix(":amd64").removesuffix(":arm64")
    return name, Package(version, is_working, is_held, _provided_names(provides))


def dpkg_packages(text: str) -> dict[str, Package]:
    """Return the packages that have files on disk, from the output of `DPKG_QUERY`.

    Only those of a foreign architecture keep their `:arch`.
    """
    packages = {}
    for line in text.splitlines():
        if found := _package_in(line):
            name, package = found
            packages[name] = package
    return packages


def source_entries(file: str, text: str) -> list[SourceEntry]:
    """Return the repositories on the web that one of apt's sources files enables."""
    repositories = []
    for entry in parse_sources(file, text):
        if entry.is_enabled:
            repositories += [SourceEntry(file, url, entry.keyring) for url in entry.web_urls]
    return repositories


def loaded_driver(proc_version: str) -> tuple[str, str] | None:
    """Return the driver's version and its module's flavour, from /proc/driver/nvidia/version."""
    first_line = proc_version.partition("\n")[0]
    version = _DRIVER_VERSION.search(first_line)
    if not version:
        return None
    flavour = "open" if "Open Kernel" in first_line else "proprietary"
    return version[0], flavour


def pci_address(bus_id: str) -> str:
    """Return an address as sysfs writes it. nvidia-smi writes capitals, and a domain of eight digits."""
    domain, _, bus_and_device = bus_id.lower().partition(":")
    return f"{domain.lstrip('0').zfill(4)}:{bus_and_device}"


def smi_gpus(text: str) -> dict[str, tuple[str, str | None]]:
    """Return each GPU's name and compute capability, by its address in sysfs.

    The text is the output of `nvidia-smi --query-gpu=pci.bus_id,name,compute_cap`.
    """
    gpus = {}
    for bus_id, name, capability in _SMI_ROW.findall(text):
        known_capability = capability if capability[0].isdigit() else None
        gpus[pci_address(bus_id)] = (name.removeprefix("NVIDIA "), known_capability)
    return gpus


def cudnn_version(header: str) -> str | None:
    """Return the version that one of cuDNN's headers defines, if it defines one."""
    numbers = []
    for part in ("MAJOR", "MINOR", "PATCHLEVEL"):
        found = re.search(rf"#define CUDNN_{part}\s+(\d+)", header)
        if not found:
            return None
        numbers.append(found[1])
    return ".".join(numbers)


def kernel_compiler(config: str) -> str | None:
    """Return the major version of the gcc that built a kernel, from the first lines of its config."""
    found = _KERNEL_GCC.search(config)
    return found["major"] if found else None


class _Mount(NamedTuple):
    source: str
    folder: str  # with a last slash
    filesystem: str

    @property
    def is_on_network(self) -> bool:
        return is_network_type(self.filesystem)


def _parse_mounts(mounts: str) -> list[_Mount]:
    """Parse /proc/mounts, which writes a space as an octal escape."""
    parsed = []
    for line in mounts.splitlines():
        columns = [column.replace("\\040", " ") for column in line.split()]
        if len(columns) >= 3:
            source, folder, filesystem = columns[:3]
            parsed.append(_Mount(source, folder.rstrip("/") + "/", filesystem))
    return parsed


def network_mounts(mounts: str) -> dict[str, str]:
    """Return what is mounted from the network, by its folder with a last slash."""
    return {mount.folder: mount.source for mount in _parse_mounts(mounts) if mount.is_on_network}


def is_network_path(path: str, mounts: str) -> bool:
    """Return whether the innermost mount that contains this path is a network filesystem."""
    # Of several mounts on one folder, the last hides the others.
    by_folder = {mount.folder: mount for mount in _parse_mounts(mounts)}
    folders_above = [folder for folder in by_folder if f"{path}/".startswith(folder)]
    if not folders_above:
        return False
    return by_folder[max(folders_above, key=len)].is_on_network
