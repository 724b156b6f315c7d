"""Everything that the choice of a stack depends on, read in one round trip."""

import base64
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from provision.facts import nvidia, parsers
from provision.facts.kernel import KERNELS, parse_kernels, with_build_facts
from provision.facts.origins import parse_offers
from provision.model.driver_names import DRIVER_PATTERNS
from provision.model.facts import SHARED_CONDA, Account, Conda, Facts, Gpu, InstalledEnv
from provision.transport.agent import Agent, Call, call, unwrap

PATIENCE_SECONDS = 180
_SECURE_BOOT = "/sys/firmware/efi/efivars/SecureBoot-8be4df61-93ca-11d2-aa0d-00e098032b8c"
_SHIM_VALIDATION_OFF = "/sys/firmware/efi/efivars/MokSBStateRT-*"
_GPU_CLASSES, _NVSWITCH_CLASS = ("0x0300", "0x0302"), "0x0680"
APT_SOURCES = ["/etc/apt/sources.list", "/etc/apt/sources.list.d/*.list", "/etc/apt/sources.list.d/*.sources"]
# apt must not write its cache, since reading facts changes nothing. Where there is none, it makes one in memory.
_DRIVER_POLICY = """
names=$(dpkg-query -W -f '${db:Status-Abbrev} ${binary:Package}\\n' "$@" 2>/dev/null | awk '!/^.[nc]/ {print $2}')
[ -n "$names" ] || exit 0
policy() { apt-cache "$@" policy && apt-cache "$@" policy $names; }
policy --no-generate || policy -o Dir::Cache::pkgcache= -o Dir::Cache::srcpkgcache="""
_VGPU_GUEST_FILES = ["/usr/bin/nvidia-gridd", "/etc/nvidia/gridd.conf.template"]


def _contents(*patterns: str) -> Call:
    return call("find", patterns=list(patterns), content=4 << 20, follow=True)


def _command(*argv: str) -> Call:
    return call("run", argv=list(argv), timeout=30)


_PROBES = {
    "os": _contents("/etc/os-release"),
    "machine": call("machine"),
    "gcc": _command("gcc", "-dumpversion"),
    "boot": call("boot"),
    "dpkg": _command(*parsers.DPKG_QUERY),
    "policy": call("run", argv=["sh", "-c", _DRIVER_POLICY, "sh", *DRIVER_PATTERNS], env={"LC_ALL": "C"}),
    "pci": call("pci_devices", vendor="0x10de"),
    "switch_bridges": call("first_lines", files="/sys/class/infiniband/*/device/vpd", pattern="SW_MNG"),
    "amd": call("pci_devices", vendor="0x1002"),
    "shared_envs": call("environments", folder=SHARED_CONDA.envs_folder),
    "smi": _command("nvidia-smi", "--query-gpu=pci.bus_id,name,compute_cap", "--format=csv,noheader"),
    "loaded": _contents("/proc/driver/nvidia/version"),
    "runfile": call("find", patterns=["/usr/bin/nvidia-uninstall"]),
    "secure_boot": _contents(_SECURE_BOOT),
    "shim": _contents(_SHIM_VALIDATION_OFF),
    "vgpu": call("find", patterns=_VGPU_GUEST_FILES),
    "kernels": KERNELS,
    "headers": call("find", patterns=["/lib/modules/*/build/Makefile"]),
    "configs": call("first_lines", files="/boot/config-*", pattern="CC_VERSION_TEXT|^# Compiler:"),
    "sources": _contents(*APT_SOURCES),
    "cuda_pin": _contents("/etc/apt/preferences.d/00-provision-cuda.pref"),
    "nvcc": call("find", patterns=["/usr/local/cuda-*.*/bin/nvcc"]),
    "default_cuda": call("describe", path="/usr/local/cuda", follow=True),
    "cudnn": _contents("/usr/local/cuda-*.*/include/cudnn.h", "/usr/local/cuda-*.*/include/cudnn_version.h"),
    "mounts": _contents("/proc/mounts"),
}


def _text(found: list[dict[str, Any]]) -> str:
    return "\n".join(base64.b64decode(entry.get("content", "")).decode(errors="replace") for entry in found)


def _gpus(found: dict[str, Any]) -> tuple[Gpu, ...]:
    known = parsers.smi_gpus(found["smi"]["stdout"])
    return tuple(
        Gpu(d["address"], d["device"].removeprefix("0x"), *known.get(d["address"], (None, None)))
        for d in found["pci"]
        # A card that is passed through to a virtual machine is not this host's to use.
        if d["class"].startswith(_GPU_CLASSES) and d["driver"] not in ("vfio-pci", "pci-stub")
    )


def _envs(listings: dict[str, Any]) -> dict[str, InstalledEnv]:
    return {name: parsers.installed_env(listing) for name, listing in listings.items()}


def _account(name: str, entry: dict[str, Any], condas: list[Any], mounts: str) -> Account:
    installations = tuple(Conda(c["prefix"], c["folder"], _envs(c["envs"])) for c in condas)
    remote = parsers.is_network_path(entry["real_home"], mounts)
    return Account(name, entry["home"], entry["group"], entry["shell"], entry["home_exists"], remote, installations)


def gather(agent: Agent, conda_prefixes: Mapping[str, Sequence[str]]) -> Facts:
    """`conda_prefixes` names the accounts to look at, and where each may have conda."""
    accounts = {agent.login: (), **conda_prefixes}
    probes = {f"account {name}": call("account", name=name) for name in accounts} | _PROBES
    condas = [call("conda_installations", name, prefixes=list(paths)) for name, paths in accounts.items()]
    results = agent.batch([*probes.values(), *condas], seconds=PATIENCE_SECONDS)
    found = {name: unwrap(result) for name, result in zip(probes, results, strict=False)}
    system = parsers.shell_assignments(_text(found["os"]))
    machine = found["machine"]
    packages = parsers.dpkg_packages(found["dpkg"]["stdout"])
    origins = nvidia.package_origins(packages, parse_offers(found["policy"]["stdout"]))
    headers = [(entry["path"].split("/")[3], parsers.cudnn_version(_text([entry]))) for entry in found["cudnn"]]
    cudnn = {folder.removeprefix("cuda-"): version for folder, version in headers if version}
    loaded = parsers.loaded_driver(_text(found["loaded"]))
    answers = found["smi"]["status"] in (0, 2)  # 2: too old to know `compute_cap`
    return Facts(
        hostname=machine["name"],
        distribution=system.get("ID", "unknown"),
        release=system.get("VERSION_ID", "unknown"),
        codename=system.get("VERSION_CODENAME", ""),
        arch=machine["arch"],
        glibc=machine["glibc"],
        gcc=found["gcc"]["stdout"].strip().split(".")[0] or None,
        cpus=machine["cpus"],
        login=agent.login,
        boot_id=found["boot"]["id"],
        secure_boot=_text(found["secure_boot"]).endswith("\1") and not _text(found["shim"]).endswith("\1"),
        nvswitch=any(device["class"].startswith(_NVSWITCH_CLASS) for device in found["pci"]),
        nvswitch_behind_infiniband=bool(found["switch_bridges"]),
        amd_gpu=any(device["class"].startswith("0x03") for device in found["amd"]),
        vgpu_guest=bool(found["vgpu"]),
        shared_conda=replace(SHARED_CONDA, envs=_envs(found["shared_envs"])),
        loaded_driver=loaded and loaded[0],
        driver_works=bool(loaded) and answers,
        kernel=with_build_facts(parse_kernels(found["kernels"]), packages, found["headers"], found["configs"]),
        gpus=_gpus(found),
        packages=packages,
        origins=origins,
        sources=tuple(
            entry for file in found["sources"] for entry in parsers.source_entries(file["path"], _text([file]))
        ),
        has_our_cuda_pin=bool(found["cuda_pin"]),
        cuda_pin_blocks_driver="Pin-Priority: -1" in _text(found["cuda_pin"]),
        network_mounts=parsers.network_mounts(_text(found["mounts"])),
        driver=nvidia.installed_driver(packages, origins, loaded, answers, bool(found["runfile"])),
        toolkits=nvidia.installed_toolkits(found["nvcc"], found["default_cuda"]["path"], cudnn, packages),
        accounts={
            name: _account(name, entry, result.get("value", []), _text(found["mounts"]))
            for name, result in zip(accounts, results[len(probes) :], strict=True)
            if (entry := found[f"account {name}"])
        },
    )
