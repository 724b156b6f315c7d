"""Reads everything that the choice of a stack depends on, in one round trip."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from provision import remote
from provision.facts import nvidia, parsers, pci
from provision.facts.files import FileInfo, joined_text
from provision.facts.kernel import KERNELS, parse_kernels, with_build_facts
from provision.facts.origins import parse_offers
from provision.model.driver_names import DRIVER_PATTERNS
from provision.model.facts import SHARED_CONDA, Account, Conda, Facts, Gpu, InstalledEnv, SourceEntry
from provision.transport.calls import Call
from provision.transport.client import Agent, unwrap

TIMEOUT_SECONDS = 180
APT_SOURCES = ["/etc/apt/sources.list", "/etc/apt/sources.list.d/*.list", "/etc/apt/sources.list.d/*.sources"]

# Prints `apt-cache policy`, and then the same for each installed package that matches one of its arguments.
# apt must not write its cache, since reading facts changes nothing. Where there is none, it makes one in memory.
_POLICY_SCRIPT = """
names=$(dpkg-query -W -f '${db:Status-Abbrev} ${binary:Package}\\n' "$@" 2>/dev/null | awk '!/^.[nc]/ {print $2}')
[ -n "$names" ] || exit 0
policy() { apt-cache "$@" policy && apt-cache "$@" policy $names; }
policy --no-generate || policy -o Dir::Cache::pkgcache= -o Dir::Cache::srcpkgcache="""

# The exit status of an nvidia-smi that has reached the driver, but is too old to know `compute_cap`.
_SMI_UNKNOWN_FIELD = 2


def _find(*patterns: str) -> Call[Any]:
    return Call(remote.files.find, patterns=list(patterns))


def _read(*patterns: str) -> Call[Any]:
    return Call(remote.files.find, patterns=list(patterns), content=4 << 20, follow=True)


def _run(*argv: str) -> Call[Any]:
    return Call(remote.commands.run, argv=list(argv), timeout=30)


_PROBES: dict[str, Call[Any]] = {
    "os_release": _read("/etc/os-release"),
    "machine": Call(remote.probes.machine),
    "gcc": _run("gcc", "-dumpversion"),
    "boot": Call(remote.probes.boot),
    "dpkg": _run(*parsers.DPKG_QUERY),
    "driver_policy": Call(
        remote.commands.run, argv=["sh", "-c", _POLICY_SCRIPT, "sh", *DRIVER_PATTERNS], env={"LC_ALL": "C"}
    ),
    "nvidia_devices": Call(remote.probes.pci_devices, vendor=pci.NVIDIA_VENDOR),
    "nvswitch_bridges": Call(remote.probes.first_lines, files="/sys/class/infiniband/*/device/vpd", pattern="SW_MNG"),
    "amd_devices": Call(remote.probes.pci_devices, vendor=pci.AMD_VENDOR),
    "shared_envs": Call(remote.envs.environments, folder=SHARED_CONDA.envs_folder),
    "smi": _run("nvidia-smi", "--query-gpu=pci.bus_id,name,compute_cap", "--format=csv,noheader"),
    "loaded_driver": _read("/proc/driver/nvidia/version"),
    "runfile_uninstaller": _find("/usr/bin/nvidia-uninstall"),
    "secure_boot": _read("/sys/firmware/efi/efivars/SecureBoot-8be4df61-93ca-11d2-aa0d-00e098032b8c"),
    "shim_validation_off": _read("/sys/firmware/efi/efivars/MokSBStateRT-*"),
    "vgpu_guest_files": _find("/usr/bin/nvidia-gridd", "/etc/nvidia/gridd.conf.template"),
    "kernels": KERNELS,
    "kernel_makefiles": _find("/lib/modules/*/build/Makefile"),
    "kernel_compilers": Call(remote.probes.first_lines, files="/boot/config-*", pattern="CC_VERSION_TEXT|^# Compiler:"),
    "apt_sources": _read(*APT_SOURCES),
    "cuda_pin": _read("/etc/apt/preferences.d/00-provision-cuda.pref"),
    "nvcc": _find("/usr/local/cuda-*.*/bin/nvcc"),
    "default_cuda": Call(remote.files.describe, path="/usr/local/cuda", follow=True),
    "cudnn_headers": _read("/usr/local/cuda-*.*/include/cudnn.h", "/usr/local/cuda-*.*/include/cudnn_version.h"),
    "mounts": _read("/proc/mounts"),
}


def gather(agent: Agent, conda_prefixes: Mapping[str, Sequence[str]]) -> Facts:
    """Read a host's facts. `conda_prefixes` names the accounts to look at, and where each may have conda."""
    conda_prefixes = {agent.login: (), **conda_prefixes}
    calls: dict[str, Call[Any]] = {}
    for name in conda_prefixes:
        calls[f"account {name}"] = Call(remote.probes.account, name=name)
    calls |= _PROBES
    for name, prefixes in conda_prefixes.items():
        calls[f"condas {name}"] = Call(remote.envs.conda_installations, prefixes=list(prefixes)).as_account(name)
    results = dict(zip(calls, agent.batch(list(calls.values()), seconds=TIMEOUT_SECONDS), strict=True))

    passwd_entries = {name: unwrap(results[f"account {name}"]) for name in conda_prefixes}
    found = {name: unwrap(results[name]) for name in _PROBES}
    accounts = {}
    for name, entry in passwd_entries.items():
        if entry:
            # This call may have failed, since without root the agent cannot act as another account.
            condas = results[f"condas {name}"].get("value", [])
            accounts[name] = _account(name, entry, condas, mounts=joined_text(found["mounts"]))
    return _facts(found, agent.login, accounts)


def _facts(found: dict[str, Any], login: str, accounts: dict[str, Account]) -> Facts:
    """Put the facts together. `found` has the result of each of the _PROBES."""
    os_release = parsers.shell_assignments(joined_text(found["os_release"]))
    machine = found["machine"]
    gcc_major = found["gcc"]["stdout"].strip().split(".")[0]
    packages = parsers.dpkg_packages(found["dpkg"]["stdout"])
    kernel = with_build_facts(
        parse_kernels(found["kernels"]),
        packages,
        makefiles=FileInfo.all_of(found["kernel_makefiles"]),
        compiler_lines=found["kernel_compilers"],
    )

    origins = nvidia.package_origins(packages, parse_offers(found["driver_policy"]["stdout"]))
    loaded = parsers.loaded_driver(joined_text(found["loaded_driver"]))
    loaded_version = None
    if loaded:
        loaded_version, _flavour = loaded
    smi_answers = found["smi"]["status"] in (0, _SMI_UNKNOWN_FIELD)
    driver = nvidia.installed_driver(packages, origins, loaded, smi_answers, runfile=bool(found["runfile_uninstaller"]))
    toolkits = nvidia.installed_toolkits(
        compilers=FileInfo.all_of(found["nvcc"]),
        default_folder=FileInfo.of(found["default_cuda"]).path,
        cudnn_headers=FileInfo.all_of(found["cudnn_headers"]),
        packages=packages,
    )

    return Facts(
        hostname=machine["name"],
        distribution=os_release.get("ID", "unknown"),
        release=os_release.get("VERSION_ID", "unknown"),
        codename=os_release.get("VERSION_CODENAME", ""),
        arch=machine["arch"],
        glibc=machine["glibc"],
        gcc=gcc_major or None,
        cpus=machine["cpus"],
        login=login,
        boot_id=found["boot"]["id"],
        secure_boot=_efi_flag_is_set(found["secure_boot"]) and not _efi_flag_is_set(found["shim_validation_off"]),
        nvswitch=any(pci.is_nvswitch(device) for device in found["nvidia_devices"]),
        nvswitch_behind_infiniband=bool(found["nvswitch_bridges"]),
        amd_gpu=any(pci.is_display_controller(device) for device in found["amd_devices"]),
        vgpu_guest=bool(found["vgpu_guest_files"]),
        shared_conda=replace(SHARED_CONDA, envs=_envs(found["shared_envs"])),
        loaded_driver=loaded_version,
        driver_works=bool(loaded) and smi_answers,
        kernel=kernel,
        gpus=_gpus(found["nvidia_devices"], found["smi"]["stdout"]),
        packages=packages,
        origins=origins,
        sources=_source_entries(FileInfo.all_of(found["apt_sources"])),
        has_our_cuda_pin=bool(found["cuda_pin"]),
        cuda_pin_blocks_driver="Pin-Priority: -1" in joined_text(found["cuda_pin"]),
        network_mounts=parsers.network_mounts(joined_text(found["mounts"])),
        driver=driver,
        toolkits=toolkits,
        accounts=accounts,
    )


def _efi_flag_is_set(variable: list[dict[str, Any]]) -> bool:
    """Return whether an EFI variable is there and is 1. Its file has four bytes of attributes, and then the value."""
    return joined_text(variable).endswith("\x01")


def _gpus(devices: list[dict[str, Any]], smi_output: str) -> tuple[Gpu, ...]:
    """Return the GPUs that this host can use, with what nvidia-smi says of each, if it works."""
    known_to_smi = parsers.smi_gpus(smi_output)
    gpus = []
    for device in devices:
        if pci.is_gpu(device) and not pci.is_passed_through(device):
            name, capability = known_to_smi.get(device["address"], (None, None))
            gpus.append(Gpu(device["address"], device["device"].removeprefix("0x"), name, capability))
    return tuple(gpus)


def _source_entries(files: list[FileInfo]) -> tuple[SourceEntry, ...]:
    entries: list[SourceEntry] = []
    for file in files:
        entries += parsers.source_entries(file.path, file.printable_text)
    return tuple(entries)


def _envs(listings: dict[str, Any]) -> dict[str, InstalledEnv]:
    if not listings:
        return {}
    from provision.facts.envs import installed_env  # slow to import

    return {name: installed_env(listing) for name, listing in listings.items()}


def _account(name: str, entry: dict[str, Any], condas: list[Any], mounts: str) -> Account:
    return Account(
        name=name,
        home=entry["home"],
        group=entry["group"],
        shell=entry["shell"],
        home_exists=entry["home_exists"],
        home_is_remote=parsers.is_network_path(entry["real_home"], mounts),
        condas=tuple(Conda(conda["prefix"], conda["folder"], _envs(conda["envs"])) for conda in condas),
    )
